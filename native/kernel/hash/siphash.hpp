// SipHash-1-3 with 128 bits of output (Aumasson and Bernstein).
#pragma once

#include <string_view>

#include "kernel/integers.hpp"

namespace maybeset {

inline Hash siphash13(u64 k0, u64 k1, std::string_view bytes) {
    u64 a = k0 ^ 0x736f6d6570736575, b = k1 ^ 0x646f72616e646f6d ^ 0xee;
    u64 c = k0 ^ 0x6c7967656e657261, d = k1 ^ 0x7465646279746573;
    const auto round = [&]() __attribute__((always_inline)) {
        a += b, c += d;
        b = std::rotl(b, 13) ^ a, d = std::rotl(d, 16) ^ c;
        a = std::rotl(a, 32) + d, c += b;
        b = std::rotl(b, 17) ^ c, d = std::rotl(d, 21) ^ a;
        c = std::rotl(c, 32);
    };
    const auto absorb = [&](u64 word)
                            __attribute__((always_inline)) { d ^= word, round(), a ^= word; };
    const auto squeeze = [&]() __attribute__((always_inline)) {
        round(), round(), round();
        return a ^ b ^ c ^ d;
    };

    const size_t size = bytes.size(), spare = size % 8;
    for (size_t at = 0; at + 8 <= size; at += 8) absorb(load<u64>(bytes.data() + at));
    u64 tail = 0;
    if (size >= 8) {
        tail = load<u64>(bytes.data() + size - 8) >> 8 >> (56 - 8 * spare);
    } else {
        for (size_t at = 0; at < size; ++at) tail |= u64(u8(bytes[at])) << (8 * at);
    }
    absorb(tail | u64(size) << 56);
    c ^= 0xee;
    const u64 low = squeeze();
    b ^= 0xdd;
    return {low, squeeze()};
}

}  // namespace maybeset
