// A sliding-window rate limiter: a hash table with a short history for each key that called lately.
// Keys with one tag share a history, which can only deny more.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernel/words.hpp"

namespace maybeset {

// A slot is the tick of the key's last allowed call (0 when the slot is empty), its tag, and cells.
// Up to a limit of PARTS, the cells are the ages of its last calls, in ticks before the last one.
// Above that, they count its calls in each of the latest PARTS + 1 parts of a window, newest first.
struct RateLimiter {
    static constexpr u64 WINDOW_TICKS = 60000, PARTS = 16, PART_TICKS = WINDOW_TICKS / PARTS;
    static constexpr u16 LONG_AGO = 0xffff;

    struct State {
        double origin;  // the first reading of the clock, which is tick 1
        u64 now;        // the highest tick so far, or 0
        u64 used;       // slots that are not empty, expired ones too
    };

    enum class Verdict : u8 { denied, allowed, crowded };

    State* state;
    u8* table;
    u64 slots, limit, tag_bytes;
    double window;

    bool keeps_ages() const { return limit <= PARTS; }
    u64 cell_bytes() const { return keeps_ages() ? 2 : limit >> 8 ? limit >> 16 ? 4 : 2 : 1; }
    u64 history_bytes() const { return cell_bytes() * (keeps_ages() ? limit : PARTS + 1); }
    u64 slot_bytes() const { return 8 + tag_bytes + history_bytes(); }

    // Moves time on, never back. False for a reading that is no time.
    bool advance(double reading) {
        const double origin = state->now ? state->origin : reading;
        // WINDOW_TICKS last a little longer than the window, so rounding expires nothing early.
        const double ticks = (reading - origin) / window * (WINDOW_TICKS - 1);
        if (!(std::abs(ticks) < 0x1p62)) return false;
        state->origin = origin;
        state->now = std::max(state->now, 1 + u64(std::max(ticks, 0.0)));
        return true;
    }

    u8* slot(u64 at) const { return table + at * slot_bytes(); }

    bool is_live(const u8* slot) const {
        const u64 last = load<u64>(slot);
        return last && state->now - last <= WINDOW_TICKS;
    }

    void prefetch(Hash hash) const { prefetch_line(slot(scale(hash.low, slots))); }

    // `crowded` changes nothing: the table must be rebuilt first.
    Verdict allow(Hash hash) {
        u8* const found = find(hash);
        if (!found) return Verdict::crowded;
        u8* const history = found + 8 + tag_bytes;
        u64 last = load<u64>(found);
        if (!is_live(found)) {
            if (!last && state->used >= slots - slots / 8) return Verdict::crowded;
            state->used += !last;
            last = state->now;
            std::memcpy(found + 8, &hash, tag_bytes);
            std::memset(history, keeps_ages() ? 0xff : 0, history_bytes());
        }
        const bool allowed = keeps_ages()        ? log_call(history, last)
                             : cell_bytes() == 1 ? count_call<u8>(history, last)
                             : cell_bytes() == 2 ? count_call<u16>(history, last)
                                                 : count_call<u32>(history, last);
        if (allowed) std::memcpy(found, &state->now, 8);
        return Verdict(allowed);
    }

    u64 count_live() const {
        u64 live = 0;
        for (u64 at = 0; at < slots; ++at) live += is_live(slot(at));
        return live;
    }

    // Copies the live keys of a table like this one into this empty one, which has room for them.
    void take_live(const RateLimiter& old) {
        *state = {old.state->origin, old.state->now, 0};
        for (u64 at = 0; at < old.slots; ++at) {
            const u8* const from = old.slot(at);
            if (!is_live(from)) continue;
            Hash hash{};
            std::memcpy(&hash, from + 8, tag_bytes);
            if (u8* const to = find(hash)) std::memcpy(to, from, slot_bytes()), ++state->used;
        }
    }

private:
    // The key's slot; for a key without one, the first on its way that is expired or empty.
    u8* find(Hash hash) const {
        u8* spare = nullptr;
        u64 at = scale(hash.low, slots);
        for (u64 left = slots; left--; at = at + 1 == slots ? 0 : at + 1) {
            u8* const here = slot(at);
            if (!load<u64>(here)) return spare ? spare : here;
            if (load<u64>(here + 8) == hash.low &&
                (tag_bytes == 8 || load<u64>(here + 16) == hash.high))
                return here;
            if (!spare && !is_live(here)) spare = here;
        }
        return spare;
    }

    bool log_call(u8* history, u64 last) const {
        const u64 passed = state->now - last;
        const auto age = [&](u64 i) { return load<u16>(history + 2 * i) + passed; };
        if (age(limit - 1) <= WINDOW_TICKS) return false;
        for (u64 i = limit; i--;) {
            const u16 shifted = i ? u16(std::min<u64>(age(i - 1), LONG_AGO)) : 0;
            std::memcpy(history + 2 * i, &shifted, 2);
        }
        return true;
    }

    template <class Cell>
    bool count_call(u8* history, u64 last) const {
        const u64 passed = std::min(state->now / PART_TICKS - last / PART_TICKS, PARTS);
        Cell counts[PARTS + 1] = {};
        std::memcpy(counts + passed, history, sizeof counts - passed * sizeof(Cell));
        if (std::accumulate(counts, counts + PARTS + 1, u64(0)) >= limit) return false;
        ++counts[0];
        std::memcpy(history, counts, sizeof counts);
        return true;
    }
};

}  // namespace maybeset
