// The Count-Min sketch: a key has one counter in each row, and its estimate is the least of them.
#pragma once

#include <algorithm>

#include "kernel/integers.hpp"

namespace maybeset {

// No counter exceeds `total`, so none wraps as long as that does not.
struct CountMin {
    u64* total;
    u64* counters;
    u64 width, depth;

    template <class Visit>
    [[gnu::always_inline]] void for_each_counter(Hash hash, Visit visit) const {
        // Without the fold, two keys that met in two rows would meet in all the others.
        u64 word = hash.low;
        for (u64 *row = counters, *end = row + width * depth; row != end; row += width) {
            visit(row[scale(fold(word, GOLDEN), width)]);
            word += hash.high;
        }
    }

    void prefetch(Hash hash) const {
        for_each_counter(hash, [](u64& at) { prefetch_line(&at); });
    }

    u64 estimate(Hash hash) const {
        u64 least = ~u64(0);
        for_each_counter(hash, [&](u64 counter) { least = std::min(least, counter); });
        return least;
    }

    u64 room() const { return ~*total; }

    // Returns the new estimate. There must be room for `count`.
    u64 add(Hash hash, u64 count) const {
        u64 least = ~u64(0);
        *total += count;
        for_each_counter(hash, [&](u64& counter) { least = std::min(least, counter += count); });
        return least;
    }
};

}  // namespace maybeset
