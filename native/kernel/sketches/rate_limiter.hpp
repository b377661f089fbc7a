// A sliding-window rate limiter: a hash table with a short history for each key that called lately.
// Keys with one tag share a history, which can only deny more.
#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <optional>

#include "kernel/integers.hpp"

namespace maybeset {

// A slot is the tick of the key's last allowed call (0 when the slot is empty), its tag, and cells.
// Up to a limit of PARTS, the cells are the ages of its last calls, in ticks before the last one.
// Above that, they count its calls in each of the latest PARTS + 1 parts of a window, newest first.
//
// A process may be killed between any two stores to a shared table. Their order makes calls look
// younger or more than they are until the last store, so a kill can only make that one key wait.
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

    // Converts a reading of the clock to a tick, which is never before the latest tick. It returns
    // nothing for a reading that is not finite, or is out of range.
    std::optional<u64> tick_at(double reading) const {
        // WINDOW_TICKS last a little longer than the window, so rounding expires nothing early.
        const double ticks =
            (reading - (state->now ? state->origin : reading)) / window * (WINDOW_TICKS - 1);
        if (!(std::abs(ticks) < 0x1p62)) return {};
        return std::max(state->now, 1 + u64(std::max(ticks, 0.0)));
    }

    void advance(double reading, u64 tick) {
        if (!state->now) store(&state->origin, reading);
        store(&state->now, tick);
    }

    u8* slot(u64 at) const { return table + at * slot_bytes(); }

    bool is_live(const u8* slot) const {
        const u64 last = load<u64>(slot);
        return last && state->now - last <= WINDOW_TICKS;
    }

    void prefetch(Hash hash) const { prefetch_line(slot(scale(hash.low, slots))); }

    // Counts `cost` calls, or none. `crowded` changes nothing: the table must be rebuilt first.
    Verdict allow(Hash hash, u64 cost) {
        if (cost > limit) return Verdict::denied;
        u8* const found = find(hash);
        if (!found) return Verdict::crowded;
        if (!is_live(found)) {
            const bool empty = !load<u64>(found);
            if (empty && state->used >= slots - slots / 8) return Verdict::crowded;
            state->used += empty;
            std::memcpy(found + 8, &hash, tag_bytes);
            clear_history(found);
            // The calls have the age 0, or are the count of the newest part.
            if (keeps_ages()) std::memset(history(found), 0, 2 * cost);
            else std::memcpy(history(found), &cost, cell_bytes());
            return stamp(found), Verdict::allowed;
        }
        return Verdict(keeps_ages()        ? log_calls(found, cost)
                       : cell_bytes() == 1 ? count_calls<u8>(found, cost)
                       : cell_bytes() == 2 ? count_calls<u16>(found, cost)
                                           : count_calls<u32>(found, cost));
    }

    // Returns the seconds from `reading`, which is at `tick`, until `allow` would count `cost`
    // calls.
    double wait(Hash hash, u64 cost, double reading, u64 tick) const {
        if (cost > limit) return INFINITY;
        u8* const found = find(hash);
        if (!found || !is_live(found)) return 0;
        const u64 free = first_free_tick(found, cost);
        if (free <= tick) return 0;
        // The wait ends in the middle of that tick, so that rounding cannot make it too short.
        return state->origin - reading + (double(free) - 0.5) / (WINDOW_TICKS - 1) * window;
    }

    // The highest cost that `allow` would count at `tick`.
    u64 remaining(Hash hash, u64 tick) const {
        u8* const found = find(hash);
        if (!found || !is_live(found)) return limit;
        const u8* const cells = history(found);
        const u64 last = load<u64>(found);
        if (tick - last > WINDOW_TICKS) return limit;
        if (keeps_ages()) {
            u64 calls = limit;
            while (calls && load<u16>(cells + 2 * (calls - 1)) + (tick - last) > WINDOW_TICKS)
                --calls;
            return limit - calls;
        }
        u64 calls = 0;
        for (u64 i = 0; i + (tick / PART_TICKS - last / PART_TICKS) <= PARTS; ++i)
            calls += count_in_part(cells, i);
        return limit - std::min(calls, limit);
    }

    // Forgets a key's calls. Its slot stays until it expires, as searches for other keys pass it.
    void reset(Hash hash) {
        u8* const found = find(hash);
        if (found && is_live(found)) clear_history(found);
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
    // Makes one store, which the compiler may not reorder with any other.
    template <class T>
    static void store(void* to, T value) {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        std::memcpy(to, &value, sizeof value);
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }

    // Records the current tick in a slot. The tick may lie across two pages, and on Arm a kill
    // during the second page's fault could leave half of it stored. So both pages are written to
    // first.
    void stamp(u8* slot) const {
        store(slot, slot[0]), store(slot + 7, slot[7]), store(slot, state->now);
    }

    u8* history(u8* slot) const { return slot + 8 + tag_bytes; }

    void clear_history(u8* slot) const {
        std::memset(history(slot), keeps_ages() ? 0xff : 0, history_bytes());
    }

    u32 count_in_part(const u8* cells, u64 part) const {
        u32 count = 0;
        std::memcpy(&count, cells + part * cell_bytes(), cell_bytes());
        return count;
    }

    // Returns the key's slot or, if it has none, the first expired or empty slot of its probe
    // sequence.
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

    bool log_calls(u8* slot, u64 cost) const {
        u8* const cells = history(slot);
        const u64 passed = state->now - load<u64>(slot);
        const auto age = [=](u64 i) { return load<u16>(cells + 2 * i) + passed; };
        if (age(limit - cost) <= WINDOW_TICKS) return false;
        stamp(slot);
        for (u64 i = limit; i--;)
            store(cells + 2 * i, u16(i < cost ? 0 : std::min<u64>(age(i - cost), LONG_AGO)));
        return true;
    }

    template <class Cell>
    bool count_calls(u8* slot, u64 cost) const {
        u8* const cells = history(slot);
        const u64 passed = std::min(state->now / PART_TICKS - load<u64>(slot) / PART_TICKS, PARTS);
        const auto count = [=](u64 i) { return load<Cell>(cells + i * sizeof(Cell)); };
        u64 calls = cost;
        for (u64 i = 0; i + passed <= PARTS; ++i) calls += count(i);
        if (calls > limit) return false;
        stamp(slot);
        for (u64 i = PARTS + 1; passed && i--;)
            store(cells + i * sizeof(Cell), i < passed ? Cell(0) : count(i - passed));
        store(cells, Cell(count(0) + cost));
        return true;
    }

    // Returns the tick from which `cost` more calls fit in a live slot, or 0 if they fit already.
    u64 first_free_tick(u8* slot, u64 cost) const {
        const u8* const cells = history(slot);
        const u64 last = load<u64>(slot), expiry = last + WINDOW_TICKS + 1;
        if (keeps_ages())
            return expiry - std::min<u64>(load<u16>(cells + 2 * (limit - cost)), expiry);
        for (u64 i = 0, calls = cost; i <= PARTS; ++i) {
            if ((calls += count_in_part(cells, i)) > limit)
                return std::min((last / PART_TICKS + PARTS + 1 - i) * PART_TICKS, expiry);
        }
        return 0;
    }
};

}  // namespace maybeset
