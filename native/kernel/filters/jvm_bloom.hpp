// Guava's and Spark's Bloom filters. docs/reference/jvm.md specifies every bit.
//
// All four schemes walk from a start by a fixed step, drop the sign, and take the remainder by the
// number of bits. So here a key's `Hash` is its walk: `low` is the start and `high` the step.
#pragma once

#include <algorithm>

#include "kernel/hash/murmur.hpp"

namespace maybeset {

// The numbers are those of `Scheme` in maybeset/integrations/jvm.py.
enum class Scheme : u8 { guava_32, guava_64, spark_1, spark_2 };

[[gnu::always_inline]] inline Hash walk_of(std::string_view key, Scheme scheme, u32 seed) {
    // A 32-bit walk runs in the high halves of the words, where it wraps as Java's int does.
    const auto narrow = [](u32 base, u32 step) {
        return Hash{u64(base + step) << 32, u64(step) << 32};
    };
    if (scheme == Scheme::guava_64 || scheme == Scheme::guava_32) {
        const Hash hash = murmur3_128(key);
        return scheme == Scheme::guava_64 ? hash : narrow(u32(hash.low), u32(hash.low >> 32));
    }
    const u32 first = spark_murmur3_32(key, seed), second = spark_murmur3_32(key, first);
    if (scheme == Scheme::spark_1) return narrow(first, second);
    const i64 step = std::int32_t(second);
    return {u64(i64(std::int32_t(first)) * INT32_MAX + step), u64(step)};
}

// Maps each value of a key's walk to a bit's position, as the Java library does.
class WalkPositions {
public:
    WalkPositions() = default;
    WalkPositions(Scheme scheme, u64 words)
        : words_(words),
          reciprocal_(~u64(0) / words),
          negative_flip_(scheme == Scheme::guava_64 ? u64(1) << 63 : ~u64(0)),
          shift_(scheme == Scheme::guava_32 || scheme == Scheme::spark_1 ? 32 : 0) {}

    [[gnu::always_inline]] u64 operator()(u64 point) const {
        const u64 positive = (point ^ (u64(i64(point) >> 63) & negative_flip_)) >> shift_;
        // The remainder without a division. The quotient is exact or one too low.
        const u64 bits = 64 * words_;
        const u64 rest = positive - scale(positive / 64, reciprocal_) * bits;
        return std::min(rest, rest - bits);
    }

private:
    u64 words_ = 0, reciprocal_ = 0, negative_flip_ = 0, shift_ = 0;
};

struct JvmBloom {
    struct Counts {
        u64 keys, set_bits;
    };

    u64* words;
    Counts* counts;
    WalkPositions position;
    u64 hashes;
    // It takes `capacity` keys, and more while at most `set_bits_limit` bits would be set.
    u64 capacity, set_bits_limit;

    // Returns a number of adds that are sure to succeed.
    u64 room() const {
        const u64 by_count = capacity - std::min(counts->keys, capacity);
        return by_count ? by_count
                        : (set_bits_limit - std::min(counts->set_bits, set_bits_limit)) / hashes;
    }

    bool is_set(u64 bit) const { return words[bit / 64] >> bit % 64 & 1; }

    bool contains(Hash walk) const {
        for (u64 i = 0; i < hashes; ++i, walk.low += walk.high) {
            if (!is_set(position(walk.low))) return false;
        }
        return true;
    }

    // Tests one bit of every key that is still in doubt, round after round. An absent key then
    // costs about two reads, and no branch depends on a bit.
    void contains_many(const Hash* walks, size_t count, u8* found) const {
        constexpr size_t GROUP_KEYS = 256;
        u64 bits[GROUP_KEYS];
        u32 doubtful[GROUP_KEYS];
        std::fill_n(found, count, 0);
        for (size_t start = 0; start < count; start += GROUP_KEYS) {
            size_t left = std::min(GROUP_KEYS, count - start);
            for (size_t i = 0; i < left; ++i) doubtful[i] = u32(start + i);
            for (u64 round = 0; round < hashes && left; ++round) {
                for (size_t i = 0; i < left; ++i) {
                    const Hash walk = walks[doubtful[i]];
                    bits[i] = position(walk.low + round * walk.high);
                    prefetch_line(words + bits[i] / 64);
                }
                size_t kept = 0;
                for (size_t i = 0; i < left; ++i) {
                    doubtful[kept] = doubtful[i];
                    kept += is_set(bits[i]);
                }
                left = kept;
            }
            for (size_t i = 0; i < left; ++i) found[doubtful[i]] = 1;
        }
    }

    Added add(Hash walk) {
        if (!room()) return contains(walk) ? Added::seen : Added::full;
        const auto bit = [walk, at = position](u64 i) { return at(walk.low + i * walk.high); };
        return Added(set_key(bit));
    }

    // Returns how many keys it took. It finds and prefetches the bits of a group of keys, and then
    // sets them; near its limit it takes one key at a time.
    size_t add_many(const Hash* walks, size_t count, u8* fresh) {
        constexpr size_t GROUP_BITS = 512;
        u64 bits[GROUP_BITS];
        for (size_t done = 0; done < count;) {
            const size_t group = std::min<u64>({count - done, room(), GROUP_BITS / hashes});
            if (group == 0) {
                const Added added = add(walks[done]);
                if (added == Added::full) return done;
                fresh[done++] = added == Added::fresh;
                continue;
            }
            find_bits(walks + done, group, bits);
            for (size_t key = 0; key < group; ++key)
                fresh[done++] = set_key([own = bits + key * hashes](u64 i) { return own[i]; });
        }
        return count;
    }

private:
    void find_bits(const Hash* walks, size_t count, u64* __restrict bits) const {
        for (size_t key = 0; key < count; ++key) {
            Hash walk = walks[key];
            for (u64 i = 0; i < hashes; ++i, walk.low += walk.high)
                prefetch_line(words + (*bits++ = position(walk.low)) / 64);
        }
    }

    // Sets `bit(i)` for each of a key's hashes. True if any was clear.
    [[gnu::always_inline]] bool set_key(auto bit) {
        u64 flipped = 0;
        for (u64 i = 0, end = hashes; i < end; ++i) {
            const u64 at = bit(i);
            flipped += !is_set(at);
            words[at / 64] |= u64(1) << at % 64;
        }
        counts->set_bits += flipped;
        counts->keys += flipped != 0;
        return flipped != 0;
    }
};

}  // namespace maybeset
