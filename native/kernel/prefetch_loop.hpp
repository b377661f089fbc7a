// A prefetching loop, which overlaps the cache misses of consecutive keys.
#pragma once

#include <algorithm>

#include "kernel/integers.hpp"

namespace maybeset {

// Keys hashed at a time: their hashes stay in the first-level cache.
inline constexpr size_t CHUNK_KEYS = 1024;
// Keys between a prefetch and its use: enough to keep every miss slot of a core busy.
inline constexpr size_t LOOKAHEAD = 32;

// Calls `step(i)` for each i below `count`, some time after `prefetch(i)`.
// Stops at the first step that returns false, and gives the number that returned true.
template <class Prefetch, class Step>
[[gnu::always_inline]] inline size_t pipeline(size_t count, Prefetch prefetch, Step step) {
    const size_t lead = std::min(count, LOOKAHEAD);
    for (size_t i = 0; i < lead; ++i) prefetch(i);
    for (size_t i = 0; i < count; ++i) {
        if (i + lead < count) prefetch(i + lead);
        if (!step(i)) return i;
    }
    return count;
}

}  // namespace maybeset
