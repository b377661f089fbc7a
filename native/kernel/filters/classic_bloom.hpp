// The textbook Bloom filter: `hashes` independent positions among `bits`.
#pragma once

#include <algorithm>

#include "kernel/integers.hpp"

namespace maybeset {

struct Classic {
    struct Counts {
        u64 keys, set_bits;
    };

    u64* words;
    Counts* counts;
    u64 bits, hashes;
    // It takes `capacity` keys, and more while at most `set_bits_limit` bits would be set.
    u64 capacity, set_bits_limit;

    // Returns a key's bit number `index`. The sum is mixed because plain double hashing repeats
    // positions in small filters, which spoils low error rates.
    u64 position(Hash hash, u64 index) const {
        return scale(mix(hash.low + index * (hash.high | 1)), bits);
    }

    u64 room() const { return capacity - std::min(counts->keys, capacity); }

    void prefetch(Hash hash) const {
        for (u64 i = 0; i < hashes; ++i) prefetch_line(words + position(hash, i) / 64);
    }

    bool contains(Hash hash) const {
        for (u64 i = 0; i < hashes; ++i) {
            const u64 at = position(hash, i);
            if (!(words[at / 64] >> at % 64 & 1)) return false;
        }
        return true;
    }

    Added add(Hash hash) {
        if (!room() && counts->set_bits + hashes > set_bits_limit) {
            return contains(hash) ? Added::seen : Added::full;
        }
        u64 flipped = 0;
        for (u64 i = 0; i < hashes; ++i) {
            const u64 at = position(hash, i);
            flipped += ~words[at / 64] >> at % 64 & 1;
            words[at / 64] |= u64(1) << at % 64;
        }
        counts->set_bits += flipped;
        counts->keys += flipped != 0;
        return Added(flipped != 0);
    }
};

}  // namespace maybeset
