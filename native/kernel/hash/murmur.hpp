// Austin Appleby's MurmurHash3, in the two forms that Guava's and Spark's Bloom filters use.
#pragma once

#include <string_view>

#include "kernel/integers.hpp"

namespace maybeset {

// Up to eight bytes as a little-endian word. It reads nothing outside them.
[[gnu::always_inline]] inline u64 load_short(const char* at, size_t size) {
    if (size >= 4) return load<u32>(at) | u64(load<u32>(at + size - 4)) << 8 * (size - 4);
    if (size == 0) return 0;
    const auto byte = [at](size_t index) { return u64(u8(at[index])) << 8 * index; };
    return byte(0) | byte(size / 2) | byte(size - 1);
}

// The x64 128-bit form, with seed 0.
[[gnu::always_inline]] inline Hash murmur3_128(std::string_view bytes) {
    constexpr u64 C1 = 0x87c37b91114253d5, C2 = 0x4cf5ad432745937f;
    const auto scramble_low = [](u64 word) { return std::rotl(word * C1, 31) * C2; };
    const auto scramble_high = [](u64 word) { return std::rotl(word * C2, 33) * C1; };
    const auto avalanche = [](u64 word) {
        word = (word ^ word >> 33) * 0xff51afd7ed558ccd;
        word = (word ^ word >> 33) * 0xc4ceb9fe1a85ec53;
        return word ^ word >> 33;
    };
    u64 low = 0, high = 0;
    const char* at = bytes.data();
    size_t left = bytes.size();
    for (; left >= 16; at += 16, left -= 16) {
        low = (std::rotl(low ^ scramble_low(load<u64>(at)), 27) + high) * 5 + 0x52dce729;
        high = (std::rotl(high ^ scramble_high(load<u64>(at + 8)), 31) + low) * 5 + 0x38495ab5;
    }
    if (left > 8) {
        low ^= scramble_low(load<u64>(at));
        high ^= scramble_high(load<u64>(at + left - 8) >> 8 * (16 - left));
    } else {
        low ^= scramble_low(load_short(at, left));
    }
    low ^= bytes.size(), high ^= bytes.size();
    low += high, high += low;
    low = avalanche(low), high = avalanche(high);
    low += high, high += low;
    return {low, high};
}

// The x86 32-bit form as Spark has it: each byte after the last whole block is sign-extended and
// taken as a block of its own. It agrees with the standard only on multiples of four bytes.
[[gnu::always_inline]] inline u32 spark_murmur3_32(std::string_view bytes, u32 seed) {
    u32 hash = seed;
    const auto take = [&hash](u32 block) {
        hash =
            std::rotl(hash ^ std::rotl(block * 0xcc9e2d51, 15) * 0x1b873593, 13) * 5 + 0xe6546b64;
    };
    size_t at = 0;
    for (; at + 4 <= bytes.size(); at += 4) take(load<u32>(bytes.data() + at));
    for (; at < bytes.size(); ++at) take(u32(std::int8_t(bytes[at])));
    hash ^= u32(bytes.size());
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

}  // namespace maybeset
