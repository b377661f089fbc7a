// Guava's and Spark's Bloom filters. docs/jvm.md specifies every bit.
//
// All four schemes walk from a start by a fixed step, drop the sign, and take the remainder by the
// number of bits. So here a key's `Hash` is its walk: `low` is the start and `high` the step.
#pragma once

#include <algorithm>

#include "kernel/murmur.hpp"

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

// Turns each point of a walk into the number of a bit.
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

    u64 room() const { return capacity - std::min(counts->keys, capacity); }

    bool is_set(u64 bit) const { return words[bit / 64] >> bit % 64 & 1; }

    void prefetch(Hash walk) const {
        for (u64 i = 0; i < hashes; ++i, walk.low += walk.high)
            prefetch_line(words + position(walk.low) / 64);
    }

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
        if (!room() && counts->set_bits + hashes > set_bits_limit) {
            return contains(walk) ? Added::seen : Added::full;
        }
        // A copy, which the compiler knows that no store to `words` changes.
        const JvmBloom filter = *this;
        u64 flipped = 0;
        for (u64 i = 0; i < filter.hashes; ++i, walk.low += walk.high) {
            const u64 bit = filter.position(walk.low);
            flipped += !filter.is_set(bit);
            filter.words[bit / 64] |= u64(1) << bit % 64;
        }
        counts->set_bits += flipped;
        counts->keys += flipped != 0;
        return Added(flipped != 0);
    }
};

}  // namespace maybeset
