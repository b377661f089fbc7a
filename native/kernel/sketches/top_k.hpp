// Heavy hitters after Misra and Gries, with the table purged by halves (Anderson et al., 2017).
//
// A tracked key was added from `least` to `most` times, and any other at most `floor` times. A
// purge that lifts the floor by d takes d from the lead of each key that stays, and an add gives
// back only its count, so floor <= total / (counters / 2).
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "kernel/integers.hpp"

namespace maybeset {

struct TopK {
    struct State {
        u64 total, floor, used;
    };

    // A tracked key. Its name ends at `name_end` in `names`, and starts where the previous entry's
    // ends.
    struct Entry {
        Hash hash;
        u64 least, most, name_end;
    };

    // What is stored so that a key can be returned: letters for its types, then its bytes.
    struct Name {
        std::string_view form, bytes;
        size_t size() const { return form.size() + bytes.size(); }
    };

    State* state;
    std::span<Entry> entries;
    // Linear probing; a slot holds an entry's number from 1, or 0. It is at most a quarter full.
    std::span<u32> index;
    std::span<char> names;

    u64 name_start(u64 entry) const { return entry ? entries[entry - 1].name_end : 0; }

    bool fits(u64 count) const { return count <= ~state->total; }

    // Raises the key's bounds, and returns 0. `name()` is called only for a key that is not
    // tracked. If `names` has no room for that name, nothing is added and the missing bytes are
    // returned.
    template <class MakeName>
    [[gnu::always_inline]] u64 raise(Hash hash, u64 least, u64 most, MakeName name) {
        const u32 number = slot(hash);
        if (!number) return track(hash, least, most, name());
        entries[number - 1].least += least;
        entries[number - 1].most += most;
        return 0;
    }

    template <class MakeName>
    [[gnu::always_inline]] u64 add(Hash hash, u64 count, MakeName name) {
        const u64 lacking = count ? raise(hash, count, count, name) : 0;
        if (!lacking) state->total += count;
        return lacking;
    }

    // Adds the counts of `other`. `names` must have room for its names, and the total must not
    // overflow.
    void merge(const TopK& other) {
        const u64 floor = other.state->floor;
        for (u64 i = 0; i < other.state->used; ++i) {
            const Entry& entry = other.entries[i];
            const std::string_view name(other.names.data() + other.name_start(i),
                                        other.names.data() + entry.name_end);
            raise(entry.hash, entry.least, entry.most - floor, [&] { return Name{"", name}; });
        }
        for (Entry& entry : entries.first(state->used)) entry.most += floor;
        state->floor += floor;
        state->total += other.state->total;
    }

    // Whether every stored position stays within its section.
    bool is_sound() const {
        if (state->used > entries.size()) return false;
        for (u64 i = 0; i < state->used; ++i) {
            if (entries[i].name_end < name_start(i) || entries[i].name_end > names.size())
                return false;
        }
        return std::ranges::max(index) <= state->used &&
               index.size() - u64(std::ranges::count(index, 0u)) == state->used;
    }

private:
    [[gnu::always_inline]] u32& slot(Hash hash) {
        size_t at = scale(hash.low, index.size());
        while (index[at] && entries[index[at] - 1].hash != hash) {
            if (++at == index.size()) at = 0;
        }
        return index[at];
    }

    [[gnu::noinline]] u64 track(Hash hash, u64 least, u64 most, Name name) {
        if (state->used == entries.size()) purge();
        const u64 start = name_start(state->used), end = start + name.size();
        if (end > names.size()) return end - names.size();
        std::ranges::copy(name.bytes, std::ranges::copy(name.form, names.data() + start).out);
        entries[state->used] = {hash, least, state->floor + most, end};
        slot(hash) = u32(++state->used);
        return 0;
    }

    // Frees half of the entries. It keeps those with the highest `most`, and the older among
    // equals.
    void purge() {
        const size_t keep = entries.size() / 2;
        std::vector<u64> ranked(entries.size());
        std::ranges::transform(entries, ranked.begin(), &Entry::most);
        std::ranges::nth_element(ranked, ranked.begin() + keep, std::greater());
        const u64 floor = state->floor = ranked[keep];
        auto equals = std::count(ranked.begin(), ranked.begin() + keep, floor);

        std::ranges::fill(index, 0);
        u64 used = 0, from = 0, to = 0;
        for (Entry entry : entries) {
            const u64 size = entry.name_end - from;
            if (entry.most > floor || (entry.most == floor && equals-- > 0)) {
                if (to != from) std::copy_n(names.data() + from, size, names.data() + to);
                entry.name_end = to += size;
                entries[used] = entry;
                slot(entry.hash) = u32(++used);
            }
            from += size;
        }
        // A saved file should hold no trace of the keys that were dropped.
        std::fill(names.data() + to, names.data() + from, 0);
        std::ranges::fill(entries.subspan(used), Entry{});
        state->used = used;
    }
};

}  // namespace maybeset
