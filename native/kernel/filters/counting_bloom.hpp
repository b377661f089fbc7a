// The counting Bloom filter. A key picks `probes` cache lines, and one of the 32 four-bit counters
// in each quarter of a line. A counter that reaches 15 stays there.
#pragma once

#include <algorithm>

#include "kernel/integers.hpp"

namespace maybeset {

struct Counting {
    static constexpr unsigned QUARTERS = 4, SATURATED = 15;

    u8* counters;
    u64* occupied;  // counters above zero; no new key is taken once there are `limit`
    u64 lines, limit;
    unsigned probes;

    u64 room() const { return (limit - std::min(*occupied, limit)) / (QUARTERS * probes); }

    void prefetch(Hash hash) const {
        for (unsigned index = 0; index < probes; ++index) prefetch_line(line(word(hash, index)));
    }

    unsigned count(Hash hash) const {
        unsigned least = SATURATED;
        each_counter(hash, [&](u8& pair, unsigned shift) {
            least = std::min(least, unsigned(pair) >> shift & 15);
        });
        return least;
    }

    bool contains(Hash hash) const { return count(hash) != 0; }

    Added add(Hash hash) {
        if (*occupied >= limit && !contains(hash)) [[unlikely]]
            return Added::full;
        u64 woken = 0;
        each_counter(hash, [&](u8& pair, unsigned shift) {
            const unsigned value = pair >> shift & 15;
            woken += value == 0;
            pair += unsigned(value != SATURATED) << shift;
        });
        *occupied += woken;
        return Added(woken != 0);
    }

    // Removes one copy of the key, or returns false if it is certainly absent.
    bool remove(Hash hash) {
        if (!contains(hash)) return false;
        u64 emptied = 0;
        each_counter(hash, [&](u8& pair, unsigned shift) {
            const unsigned value = pair >> shift & 15;
            emptied += value == 1;
            // Two probes can share a counter, so a key that was never added can meet a zero.
            pair -= unsigned(value - 1 < SATURATED - 1) << shift;
        });
        *occupied -= emptied;
        return true;
    }

private:
    // Returns the word for one probe. Its high bits pick a cache line, and its low 20 bits the
    // counters.
    static u64 word(Hash hash, unsigned index) {
        if (index < 2) return index ? hash.high : hash.low;
        return mix(hash.low + index * (hash.high | 1));
    }

    u8* line(u64 word) const { return counters + 64 * scale(word, lines); }

    template <class Visit>
    [[gnu::always_inline]] void each_counter(Hash hash, Visit visit) const {
        const Counting view = *this;  // Stores to the counters cannot alias this copy.
        const auto probe = [&](unsigned index) __attribute__((always_inline)) {
            const u64 picks = word(hash, index);
            u8* const start = view.line(picks);
            for (unsigned quarter = 0; quarter < QUARTERS; ++quarter) {
                const unsigned pick = picks >> 5 * quarter & 31;
                visit(start[16 * quarter + pick / 2], pick % 2 * 4);
            }
        };
        probe(0);
        if (view.probes > 1) probe(1);
        for (unsigned index = 2; index < view.probes; ++index) probe(index);
    }
};

}  // namespace maybeset
