// The ordered hash table that an exact index keeps in memory and, for digests, in its runs on disk.
//
// Entries lie in falling order of `low`, each at its home slot or as soon after it as that order
// allows. An empty slot is all zeros, so it ends a search as a smaller digest does. Being sorted, a
// table grows, spills and merges by streaming.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "kernel/integers.hpp"

namespace maybeset {

struct DigestEntry {
    Hash digest;
};

struct ValueEntry {
    Hash digest;
    i64 value;
};

// A key of 64 bits, in the place of a digest's `low`, with its value.
struct ShortEntry {
    struct {
        u64 low;
    } digest;
    i64 value;

    // Returns the digest under which a filter holds the key.
    static Hash widened(u64 key) { return {key, mix(key)}; }
};

// The low byte of `high` is a mark, which leaves 120 bits to tell keys apart. See marks.hpp.
struct MarkedEntry {
    static constexpr u64 MARK_BITS = 0xff;

    Hash digest;

    static MarkedEntry of(Hash digest, u8 mark) {
        return {{digest.low, (digest.high & ~MARK_BITS) | mark}};
    }
    u8 mark() const { return u8(digest.high); }
};

template <class Entry>
concept Valued = requires(Entry entry) { entry.value; };

template <class Entry>
[[gnu::always_inline]] inline bool holds(const Entry& entry, Hash digest) {
    if constexpr (std::is_same_v<Entry, ShortEntry>) {
        return entry.digest.low == digest.low;
    } else {
        constexpr u64 IGNORED = std::is_same_v<Entry, MarkedEntry> ? MarkedEntry::MARK_BITS : 0;
        return entry.digest.low == digest.low &&
               (entry.digest.high | IGNORED) == (digest.high | IGNORED);
    }
}

// A `low` of zero marks an empty slot, so such a digest is stored under an arbitrary other one.
inline Hash storable(Hash digest) { return {digest.low ? digest.low : GOLDEN, digest.high}; }

// Returns the hash that a run's Bloom filter is given, so that its lines follow the slots' order.
inline Hash rising(Hash digest) { return {~digest.low, digest.high}; }

inline u64 home_slot(Hash digest, u64 homes) { return scale(~digest.low, homes); }

template <class Entry>
struct DigestTable {
    Entry* slots;
    u64 homes, size;  // the slots past `homes` take the overflow of the last ones

    [[gnu::always_inline]] void prefetch(Hash digest) const {
        const char* home = reinterpret_cast<const char*>(slots + home_slot(digest, homes));
        prefetch_line(home);
        prefetch_line(home + 64);
    }

    // The slot that holds `digest`, or the one where it belongs.
    [[gnu::always_inline]] Entry* seek(Hash digest) const {
        Entry *slot = slots + home_slot(digest, homes), *const last = slots + size - 1;
        while (slot < last && slot->digest.low > digest.low) ++slot;
        while (slot->digest.low == digest.low && !holds(*slot, digest) && slot < last) ++slot;
        return slot;
    }

    // Puts `entry` where `seek` said. False, with no change, if the overflow slots are used up.
    [[gnu::always_inline]] bool insert(Entry* slot, Entry entry) const {
        Entry* const last = slots + size - 1;
        if (last[-1].digest.low) [[unlikely]]
            return false;
        for (; entry.digest.low; ++slot) std::swap(entry, *slot);
        return true;
    }

    // Spreads the entries over a larger table that starts at the same address and is empty beyond
    // this one. Packed at its far end first, no entry is overwritten before it has moved.
    void spread(DigestTable larger) const {
        Entry* const end = slots + larger.size - 1;
        Entry* packed = end;
        for (Entry* slot = slots + size - 1; slot-- > slots;) {
            const Entry entry = std::exchange(*slot, Entry{});
            packed[-1] = entry;
            packed -= entry.digest.low != 0;
        }
        for (Entry* next = slots; packed < end; ++packed) {
            const Entry entry = std::exchange(*packed, Entry{});
            Entry* const home = slots + home_slot({entry.digest.low, 0}, larger.homes);
            next = std::min(packed, std::max(next, home));
            *next++ = entry;
        }
    }
};

// Writes the next `window` of the table that holds every entry of `sources` in `homes` slots. The
// window starts at slot `first`; `cursors` say how far each source has been read. Returns whether
// entries remain. `keep(source, entry, heads)` may change an entry or leave it out; `heads` has the
// next `low` of each source, and of equal ones the earliest source's comes first.
template <class Entry, class Keep>
bool merge_tables(const std::vector<DigestTable<Entry>>& sources, std::span<u64> cursors, u64 homes,
                  u64 first, std::span<Entry> window, Keep keep) {
    std::ranges::fill(window, Entry{});
    std::vector<u64> heads(sources.size());
    const auto advance = [&](size_t source) __attribute__((always_inline)) {
        const auto [slots, _, size] = sources[source];
        u64 at = cursors[source];
        while (at < size && !slots[at].digest.low) ++at;
        cursors[source] = at;
        heads[source] = at < size ? slots[at].digest.low : 0;
    };
    for (size_t source = 0; source < sources.size(); ++source) advance(source);
    for (u64 next = first;;) {
        size_t source = 0;
        u64 largest = heads[0];
        for (size_t other = 1; other < heads.size(); ++other) {
            source = heads[other] > largest ? other : source;
            largest = std::max(largest, heads[other]);
        }
        if (!largest) return false;
        if (Entry entry = sources[source].slots[cursors[source]]; keep(source, entry, heads)) {
            next = std::max(next, home_slot({largest, 0}, homes));
            if (next - first >= window.size()) return true;
            window[next++ - first] = entry;
        }
        ++cursors[source];
        advance(source);
    }
}

// As `merge_tables`, for one source whose entries are all kept. It has no branch that depends on
// whether a slot is empty, which the processor could not predict.
template <class Entry>
bool copy_table(DigestTable<Entry> source, u64& cursor, u64 homes, u64 first,
                std::span<Entry> window) {
    std::ranges::fill(window, Entry{});
    for (u64 at = cursor, next = first; at < source.size; ++at) {
        const Entry entry = source.slots[at];
        const u64 is_used = entry.digest.low != 0;
        next = std::max(next, home_slot({entry.digest.low, 0}, homes) & -is_used);
        if (next - first < window.size()) window[next - first] = entry, next += is_used;
        else if (is_used) return cursor = at, true;
    }
    return cursor = source.size, false;
}

}  // namespace maybeset
