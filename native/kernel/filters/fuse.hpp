// The binary fuse filter of Graf and Lemire. A key picks one cell in each of three neighbouring
// segments, and the three are chosen to XOR to its fingerprint.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "kernel/filters/packed_fields.hpp"
#include "kernel/prefetch_loop.hpp"

namespace maybeset {

// Returns the word from which a key's cells are chosen. Two hashes that collide under one seed do
// not under the next.
inline u64 fuse_word(Hash hash, u64 seed) { return mix(hash.low + fold(hash.high, seed)); }

struct Fuse {
    Packed cells;
    u64 keys, seed, segment_cells;
    u64 first_cells;  // the cells that can be a key's first: all but the last two segments
    unsigned width;

    u64 cell_count() const { return first_cells + 2 * segment_cells; }

    std::array<u64, 3> positions(Hash hash) const {
        const u64 word = fuse_word(hash, seed), first = scale(word, first_cells);
        const u64 within = segment_cells - 1;
        return {first, (first + segment_cells) ^ (word >> 18 & within),
                (first + 2 * segment_cells) ^ (word & within)};
    }

    // Returns the XOR of the key's fingerprint and its three cells, which is zero for a member.
    u64 mismatch(Hash hash, const std::array<u64, 3>& at) const {
        const auto cell = [&](int i) { return cells.from(at[i] * width); };
        return (hash.high ^ cell(0) ^ cell(1) ^ cell(2)) & low_bits(width);
    }

    void prefetch(Hash hash) const {
        for (const u64 cell : positions(hash)) cells.prefetch(cell * width);
    }

    bool contains(Hash hash) const { return (mismatch(hash, positions(hash)) == 0) & (keys != 0); }
};

// Calls `step(i)` for each `i` below `count`, and now and then `pause()`, which may throw.
[[gnu::always_inline]] inline void count_up(size_t count, auto& pause, auto step) {
    constexpr size_t STEPS = 1 << 16;
    for (size_t i = 0; i < count; pause()) {
        for (const size_t end = std::min(count, i + STEPS); i < end; ++i) step(i);
    }
}

// Copies each distinct hash to `out`, roughly in the order of its cells, so that solving works on
// a few segments at a time. Returns how many there are.
inline size_t arrange_for_fuse(std::span<const Hash> hashes, Hash* out, u64 seed, auto pause) {
    const size_t groups = hashes.size() / 4096 + 1;
    const auto group = [=](Hash hash) { return scale(fuse_word(hash, seed), groups); };
    std::vector<size_t> ends(groups);
    count_up(hashes.size(), pause, [&](size_t i) { ++ends[group(hashes[i])]; });
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), size_t(0));
    count_up(hashes.size(), pause, [&](size_t i) { out[ends[group(hashes[i])]++] = hashes[i]; });

    // An entry is a kept hash's index plus one. Those of earlier groups count as free.
    std::vector<size_t> table;
    size_t kept = 0, next = 0;
    for (const size_t end : ends) {
        pause();
        const size_t group_start = kept, sparse = std::min<size_t>(8 * (end - next), 1 << 15);
        table.resize(std::max({table.size(), sparse, (end - next) * 5 / 4 + 1}));
        for (; next < end; ++next) {
            const Hash hash = out[next];
            size_t at = scale(hash.low + hash.high * seed, table.size());
            while (table[at] > group_start && out[table[at] - 1] != hash)
                at = at + 1 == table.size() ? 0 : at + 1;
            if (table[at] > group_start) continue;
            out[kept] = hash;
            table[at] = ++kept;
        }
    }
    return kept;
}

// Fills the zeroed cells of `filter` for distinct hashes. Returns false, with the cells untouched,
// if this seed has no solution. `tallies` is zeroed; it and `queue` have a word for each cell, and
// `queue` one more. The result does not depend on the order of the hashes.
inline bool solve_fuse(const Fuse filter, std::span<const Hash> hashes, u64* tallies, u64* queue,
                       auto pause) {
    // A cell's tally holds the count of its keys in the low bits, and the sum of their indexes
    // above. So the tally of a cell with one key gives that key's index.
    constexpr unsigned COUNT_BITS = 24;
    const auto entry = [](u64 index) { return index << COUNT_BITS | 1; };
    const auto lone = [](u64 tally) { return (tally & low_bits(COUNT_BITS)) == 1; };
    u64 reached = 0;
    count_up(hashes.size(), pause, [&](size_t index) {
        for (const u64 cell : filter.positions(hashes[index]))
            reached |= tallies[cell] += entry(index);
    });
    if (reached >> (COUNT_BITS - 1) & 1) return false;  // a count may have overflowed

    // Peels off the keys that have a cell to themselves, among the cells before `scanned`. A cell
    // is queued at most once. The consumed front of the queue is reused to record each peeled key,
    // and which of its three cells it owns.
    size_t peeled = 0;
    for (u64 scanned = 0; scanned < filter.cell_count(); pause()) {
        size_t head = peeled, tail = peeled;
        for (const u64 end = scanned + filter.segment_cells; scanned < end; ++scanned) {
            queue[tail] = scanned;
            tail += lone(tallies[scanned]);
        }
        // Each step waits for memory, so it is done for many keys before the next step.
        while (head < tail) {
            constexpr size_t ROUND = 64;
            struct {
                u64 own, tally;
                std::array<u64, 3> at;
            } round[ROUND];
            size_t count = 0;
            for (const size_t end = std::min(tail, head + ROUND); head < end; ++head) {
                const u64 own = queue[head], tally = tallies[own];
                round[count].own = own, round[count].tally = tally;
                count += lone(tally);
            }
            for (size_t i = 0; i < count; ++i) prefetch_line(&hashes[round[i].tally >> COUNT_BITS]);
            for (size_t i = 0; i < count; ++i) {
                round[i].at = filter.positions(hashes[round[i].tally >> COUNT_BITS]);
                for (const u64 cell : round[i].at) prefetch_line(tallies + cell);
            }
            for (const auto& [own, tally, at] : std::span(round, count)) {
                if (tallies[own] != tally) continue;  // peeled from another cell in this round
                const u64 gone = tally, which = u64(own == at[1]) | u64(own == at[2]) << 1;
                for (const u64 cell : at) {
                    const u64 left = tallies[cell] -= gone;
                    queue[tail] = cell;
                    tail += lone(left) & (cell < scanned);
                }
                queue[peeled++] = gone >> COUNT_BITS << 2 | which;
            }
        }
    }
    if (peeled != hashes.size()) return false;

    count_up(hashes.size(), pause, [&](size_t) {
        if (--peeled >= LOOKAHEAD) prefetch_line(&hashes[queue[peeled - LOOKAHEAD] >> 2]);
        const Hash hash = hashes[queue[peeled] >> 2];
        const auto at = filter.positions(hash);
        filter.cells.flip(at[queue[peeled] & 3] * filter.width, filter.mismatch(hash, at));
    });
    return true;
}

}  // namespace maybeset
