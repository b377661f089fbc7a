// The cuckoo filter: a multiset of fingerprints. Further copies of a fingerprint, and the rare one
// for which the buckets have no place, are counted in a side table that Python grows.
#pragma once

#include <span>

#include "kernel/buckets.hpp"
#include "kernel/pipeline.hpp"

namespace maybeset {

// A linear-probing table whose size is a power of two.
struct SideTable {
    struct Entry {
        u64 fingerprint : 63;
        u64 homeless : 1;  // the buckets hold no copy
        u32 bucket;        // the lower of the two
        u32 copies;        // zero in a free entry; the largest value is never decreased
    };

    std::span<Entry> entries;

    // The entry for this key, or the free one where it belongs. Null if neither exists.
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

    // Closes the gap, so that no search ends early.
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
        u64 cramped;  // set when a key was refused for want of a side entry
    };

    Buckets buckets;
    SideTable side;
    Counts* counts;
    u64 limit;
    // Different keys share a fingerprint at the error rate. The buckets keep room for this many
    // second copies, so a filter without repeated keys hardly needs a side table.
    u64 twin_limit;

    u64 room() const { return limit - std::min(counts->distinct, limit); }

    void prefetch(Hash hash) const { buckets.prefetch(buckets.home(hash)); }

    bool contains(Hash hash) const {
        const Home home = buckets.home(hash);
        if (counts->homeless && on_side(home)) [[unlikely]]
            return true;
        return buckets.holds(home);
    }

    void contains_many(const Hash* hashes, size_t size, u8* found) const {
        const Buckets table = buckets;  // which the stores to `found` cannot alias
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
            const unsigned copies = buckets.copies(home);
            if (SideTable::Entry* entry = on_side(home)) return add_copies(*entry, 1), Added::seen;
            if (copies == 1 && counts->twins < twin_limit && buckets.place(home, home.fingerprint))
                return ++counts->twins, Added::seen;
            if (copies) return put_on_side(home, false) ? Added::seen : Added::full;
        }
        if (!room() || !(buckets.place(home, home.fingerprint) || put_on_side(home, true)))
            [[unlikely]]
            return Added::full;
        return ++counts->distinct, Added::fresh;
    }

    // False if the key is certainly absent. The side table gives up its copies first, so whatever
    // is not homeless stays visible in the buckets.
    bool remove(Hash hash) {
        const Home home = buckets.home(hash);
        if (SideTable::Entry* entry = counts->side_entries ? on_side(home) : nullptr) {
            if (entry->copies == MOST_COPIES || --entry->copies) return true;
            counts->homeless -= entry->homeless, counts->distinct -= entry->homeless;
            return --counts->side_entries, side.erase(entry), true;
        }
        const auto slot = buckets.find(home);
        if (!slot) return false;
        buckets.set(*slot, 0);
        --(buckets.holds(home) ? counts->twins : counts->distinct);
        return true;
    }

    // Adds the slots and then the side entries of a filter of the same shape, from number `next`.
    // Returns false, with `next` at the one that was refused.
    bool absorb(const Cuckoo& other, u64& next) {
        const u64 slots = buckets.slot_count();
        for (; next < slots; ++next) {
            const Home home = other.buckets.home_of_slot(next);
            if (home.fingerprint && add(home) == Added::full) return false;
        }
        for (; next - slots < other.side.entries.size(); ++next) {
            const SideTable::Entry theirs = other.side.entries[next - slots];
            if (!theirs.copies || !buckets.can_hold(theirs.bucket, theirs.fingerprint)) continue;
            const Home home = buckets.home(theirs.bucket, theirs.fingerprint);
            if (SideTable::Entry* mine = on_side(home)) {
                add_copies(*mine, theirs.copies);
                continue;
            }
            const bool homeless = !buckets.holds(home);
            if ((homeless && !room()) || !put_on_side(home, homeless, theirs.copies)) return false;
            counts->distinct += homeless;
        }
        return true;
    }

private:
    static void add_copies(SideTable::Entry& entry, u32 copies) {
        entry.copies += std::min(copies, MOST_COPIES - entry.copies);
    }

    [[gnu::noinline]] SideTable::Entry* on_side(Home home) const {
        SideTable::Entry* entry = side.seek(home);
        return entry && entry->copies ? entry : nullptr;
    }

    [[gnu::noinline]] bool put_on_side(Home home, bool homeless, u32 copies = 1) {
        SideTable::Entry* free = side.seek(home);
        if (!free || counts->side_entries >= side.entries.size() / 4 * 3)
            return counts->cramped = 1, false;
        *free = {home.fingerprint, homeless, u32(std::min(home.first, home.second)), copies};
        ++counts->side_entries, counts->homeless += homeless;
        return true;
    }
};

}  // namespace maybeset
