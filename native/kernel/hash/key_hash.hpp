// Keys to 128-bit hashes. docs/format.md specifies every bit; stored files depend on them.
#pragma once

#define XXH_INLINE_ALL
#include <arrow/vendored/xxhash/xxhash.h>

#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "kernel/hash/siphash.hpp"
#include "kernel/integers.hpp"

namespace maybeset {

// An integer key whose magnitude fits 64 bits. Larger ones are hashed as their text.
struct Integer {
    u64 magnitude;
    bool negative;

    template <class T>
    static Integer of(T value) {
        if constexpr (std::is_signed_v<T>) {
            if (value < 0) return {0 - u64(std::int64_t(value)), true};
        }
        return {u64(value), false};
    }

    // Parses the canonical text of an integer: "7", but not "07", "+7" or "-0".
    static std::optional<Integer> parse(std::string_view text) {
        if (text.size() - 1 > 20) return {};
        const bool negative = text[0] == '-';
        text.remove_prefix(negative);
        if (text.empty() || u8(text[0] - '0') > 9 || u8(text.back() - '0') > 9) return {};
        if (text[0] == '0' && (negative || text.size() > 1)) return {};
        u64 magnitude = 0;
        const auto [end, error] = std::from_chars(text.begin(), text.end(), magnitude);
        if (error != std::errc() || end != text.end()) return {};
        return Integer{magnitude, negative};
    }

    std::string_view spell(char (&out)[21]) const {
        out[0] = '-';
        return {out, std::to_chars(out + negative, out + sizeof out, magnitude).ptr};
    }
};

// The encoding of a tuple key, which is hashed apart from plain bytes.
struct Composite {
    std::string_view encoded;
};

// XXH3-128 of 17 to 128 bytes.
[[gnu::always_inline]] inline Hash xxh3_medium(std::string_view bytes) {
    // The empty asm hides the secret's value from the compiler, so that it is loaded from memory.
    // As constants, each of its words would take four instructions on Arm.
    const u8* secret = XXH3_kSecret;
    asm("" : "+r"(secret));
    const XXH128_hash_t hash = XXH3_len_17to128_128b(reinterpret_cast<const u8*>(bytes.data()),
                                                     bytes.size(), secret, sizeof XXH3_kSecret, 0);
    return {hash.low64, hash.high64};
}

[[gnu::always_inline]] inline Hash xxh3(std::string_view bytes) {
    if (bytes.size() - 17 <= 128 - 17) [[likely]]
        return xxh3_medium(bytes);
    const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
    return {hash.low64, hash.high64};
}

// The default hash: fast, and predictable by anyone.
struct PublicHash {
    [[gnu::always_inline]] Hash operator()(std::string_view bytes) const {
        if (const auto integer = Integer::parse(bytes)) return (*this)(*integer);
        return xxh3(bytes);
    }

    Hash operator()(Integer key) const {
        // This has no branch, since keys of random sign would make one unpredictable.
        const u64 sign = 0 - u64(key.negative), step = (GOLDEN ^ sign) - sign;
        const u64 low = mix(key.magnitude + step);
        return {low, fold(low, step)};
    }

    Hash operator()(Composite key) const {
        const XXH128_hash_t hash = XXH3_128bits_withSeed(key.encoded.data(), key.encoded.size(), 1);
        return {hash.low64, hash.high64};
    }
};

// The public hashes of a run of 64-bit integers, computed on demand. A probe loop that hashes as
// it goes does that work while it waits for memory.
struct WordHashes {
    const char* words;
    std::ptrdiff_t stride;
    u64 sign_bit;  // zero if they are unsigned

    [[gnu::always_inline]] Hash operator[](size_t i) const {
        const u64 word = load<u64>(words + std::ptrdiff_t(i) * stride);
        const u64 sign = u64(i64(word & sign_bit) >> 63);
        return PublicHash()(Integer{(word ^ sign) - sign, sign != 0});
    }
};

// The hash under `secret=`.
struct SecretHash {
    u64 k0, k1;

    Hash operator()(std::string_view bytes) const { return siphash13(k0, k1, bytes); }

    Hash operator()(Integer key) const {
        char digits[21] = {};
        return (*this)(key.spell(digits));
    }

    Hash operator()(Composite key) const { return siphash13(k0, ~k1, key.encoded); }
};

// The hash function of one structure: the secret one if it has a secret, else the public one.
struct Hasher {
    std::optional<SecretHash> secret;

    template <class Key>
    [[gnu::always_inline]] Hash operator()(Key key) const {
        if (secret) [[unlikely]]
            return keyed(key);
        return PublicHash()(key);
    }

private:
    template <class Key>
    [[gnu::noinline]] Hash keyed(Key key) const {
        return (*secret)(key);
    }
};

}  // namespace maybeset
