// The cuckoo filter: a multiset of fingerprints. Further copies of a fingerprint, and the rare one
// for which the buckets have no place, are counted in a side table that Python resizes.
// Where many keys have copies, Python widens every slot by a counter instead.
#pragma once

#include <span>

#include "kernel/filters/cuckoo_buckets.hpp"
#include "kernel/prefetch_loop.hpp"

namespace maybeset {

// A linear-probing table whose size is a power of two.
struct SideTable {
    struct Entry {
        u64 fingerprint : 63;
        u64 homeless : 1;  // set if the buckets hold no copy
        u32 bucket;        // the lower of its two buckets
        u32 copies;        // zero in a free entry; the largest value is never decreased
    };

    std::span<Entry> entries;

    // Returns the entry for this key, or the free one where it belongs, or null if neither exists.
    Entry* seek(u64 bucket, u64 fingerprint) const {
        for (size_t step = 0, at = start(bucket, fingerprint); step < entries.size(); ++step) {
            Entry& entry = entries[wrap(at + step)];
            if (!entry.copies || (entry.bucket == bucket && entry.fingerprint == fingerprint))
                return &entry;
        }
        return nullptr;
    }

    Entry* seek(Buckets::Home home) const {
        return seek(std::min(home.first, home.second), home.fingerprint);
    }

    // Removes an entry, and shifts later ones back so that no search ends early at the gap.
    void erase(Entry* gone) const {
        size_t gap = size_t(gone - entries.data());
        entries[gap] = {};
        for (size_t at = wrap(gap + 1); entries[at].copies; at = wrap(at + 1)) {
            const size_t wanted = start(entries[at].bucket, entries[at].fingerprint);
            if (wrap(at - wanted) < wrap(at - gap)) continue;
            std::swap(entries[gap], entries[at]);
            gap = at;
        }
    }

private:
    size_t wrap(size_t at) const { return at & (entries.size() - 1); }

    size_t start(u64 bucket, u64 fingerprint) const {
        return scale(mix(bucket * GOLDEN + fingerprint), entries.size());
    }
};

struct Cuckoo {
    using Home = Buckets::Home;
    static constexpr u32 MOST_COPIES = ~u32(0);

    struct Counts {
        u64 distinct;  // fingerprints, which alone decide the error rate
        u64 twins;     // second copies in the buckets
        u64 side_entries, homeless;
        u64 side_is_full;  // set when a key was refused for want of a side entry
    };

    // Only a filter whose slots have counters stores these.
    struct Counters {
        u64 bits;
        u64 in_use;  // slots whose counter is not zero
    };

    Buckets buckets;
    SideTable side;
    Counts* counts;
    u64 limit;
    // Different keys share a fingerprint at the error rate. The buckets keep room for this many
    // second copies, so a filter without repeated keys hardly needs a side table.
    u64 twin_limit;
    Counters* counters;  // or null
    u64 most_counted;    // the largest value of a counter, or zero
    u64 few_counters;    // with so few in use, the counters should be dropped

    u64 room() const { return limit - std::min(counts->distinct, limit); }

    void prefetch(Hash hash) const { buckets.prefetch(buckets.home(hash)); }

    bool contains(Hash hash) const {
        const Home home = buckets.home(hash);
        if (counts->homeless && on_side(home)) [[unlikely]]
            return true;
        return buckets.holds(home);
    }

    void contains_many(const Hash* hashes, size_t size, u8* found) const {
        const Buckets table = buckets;  // Stores to `found` cannot alias this copy.
        Home homes[2 * LOOKAHEAD];
        pipeline(
            size,
            [&](size_t i) { table.prefetch(homes[i % std::size(homes)] = table.home(hashes[i])); },
            [&](size_t i) { return found[i] = table.holds(homes[i % std::size(homes)]), true; });
        for (size_t i = 0; counts->homeless && i < size; ++i)
            found[i] |= on_side(table.home(hashes[i])) != nullptr;
    }

    Added add(Hash hash) { return add(buckets.home(hash)); }

    Added add(Home home) {
        if (buckets.holds(home) || counts->homeless) [[unlikely]] {
            if (buckets.holds(home) || on_side(home))
                return add_more(home, 1) ? Added::seen : Added::full;
        }
        if (!room() || !(buckets.place(home, home.fingerprint) || put_on_side(home, true)))
            [[unlikely]]
            return Added::full;
        return ++counts->distinct, Added::fresh;
    }

    // Removes one copy, or returns false if the key is certainly absent. Copies in the side table
    // go first, so a key that has a slot keeps it until its last copy is removed.
    bool remove(Hash hash) {
        const Home home = buckets.home(hash);
        if (SideTable::Entry* entry = counts->side_entries ? on_side(home) : nullptr) {
            if (entry->copies == MOST_COPIES || --entry->copies) return true;
            counts->homeless -= entry->homeless, counts->distinct -= entry->homeless;
            return --counts->side_entries, side.erase(entry), true;
        }
        const auto slot = buckets.find(home);
        if (!slot) return false;
        if (const u64 counted = counters ? buckets.tag(*slot) : 0) {
            counters->in_use -= counted == 1;
            return buckets.set_tag(*slot, counted - 1), true;
        }
        buckets.set(*slot, 0);
        --(buckets.holds(home) ? counts->twins : counts->distinct);
        return true;
    }

    // Returns whether removals have left so much memory unused that Python should shrink the
    // filter.
    bool should_shrink() const {
        return (counters && counters->in_use <= few_counters) ||
               (side.entries.size() > 4 && counts->side_entries <= side.entries.size() / 8);
    }

    // Adds all keys of a filter with as many buckets: its slots, its counters and then its side
    // entries, numbered in that order and starting at `next`. If one does not fit, it returns false
    // with `next` at that one.
    bool absorb(const Cuckoo& other, u64& next) {
        const u64 slots = buckets.slot_count();
        for (; next < slots; ++next) {
            const Home home = other.buckets.home_of_slot(next);
            if (home.fingerprint && add(home) == Added::full) return false;
        }
        if (!other.counters) next = std::max(next, 2 * slots);
        for (; next < 2 * slots; ++next) {
            const Home home = other.buckets.home_of_slot(next - slots);
            const u64 counted = other.buckets.tag(other.buckets.slot_of_index(next - slots));
            if (home.fingerprint && counted && !add_more(home, u32(counted))) return false;
        }
        for (; next - 2 * slots < other.side.entries.size(); ++next) {
            const SideTable::Entry theirs = other.side.entries[next - 2 * slots];
            if (!theirs.copies || !buckets.can_hold(theirs.bucket, theirs.fingerprint)) continue;
            const Home home = buckets.home(theirs.bucket, theirs.fingerprint);
            if (buckets.holds(home) || on_side(home)) {
                if (!add_more(home, theirs.copies)) return false;
            } else {
                if (!room() || !put_on_side(home, true, theirs.copies)) return false;
                ++counts->distinct;
            }
        }
        return true;
    }

private:
    // Adds copies of a key that is already held. If the side table has no room, it adds none and
    // returns false.
    [[gnu::noinline]] bool add_more(Home home, u32 copies) {
        if (SideTable::Entry* entry = counts->side_entries ? on_side(home) : nullptr)
            return entry->copies += std::min(copies, MOST_COPIES - entry->copies), true;
        const auto slot = buckets.find(home);
        if (counters && slot && copies != MOST_COPIES) {
            const u64 counted = buckets.tag(*slot);
            const u32 taken = u32(std::min<u64>(copies, most_counted - counted));
            if (taken < copies && !put_on_side(home, false, copies - taken)) return false;
            counters->in_use += !counted && taken;
            return buckets.set_tag(*slot, counted + taken), true;
        }
        if (copies == 1 && counts->twins < twin_limit && buckets.copies(home) == 1 &&
            buckets.place(home, home.fingerprint))
            return ++counts->twins, true;
        return put_on_side(home, false, copies);
    }

    [[gnu::noinline]] SideTable::Entry* on_side(Home home) const {
        SideTable::Entry* entry = side.seek(home);
        return entry && entry->copies ? entry : nullptr;
    }

    [[gnu::noinline]] bool put_on_side(Home home, bool homeless, u32 copies = 1) {
        SideTable::Entry* free = side.seek(home);
        if (!free || counts->side_entries >= side.entries.size() / 4 * 3)
            return counts->side_is_full = 1, false;
        *free = {home.fingerprint, homeless, u32(std::min(home.first, home.second)), copies};
        ++counts->side_entries, counts->homeless += homeless;
        return true;
    }
};

}  // namespace maybeset
