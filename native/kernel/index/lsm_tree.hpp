// The log-structured merge tree: an exact set or map with a table that takes new entries, and runs
// that never change. No key is in two of them, unless they have marks (marks.hpp). Python owns the
// memory and the files.
#pragma once

#include "kernel/index/run.hpp"

namespace maybeset {

// maybeset.lsm.entries.EntryType has the same numbers.
enum class EntryType : u8 { digest, digest_with_value, short_key_with_value };

template <class Work>
[[gnu::always_inline]] inline auto with_entry(EntryType type, Work work) {
    if (type == EntryType::digest) return work(DigestEntry{});
    return type == EntryType::digest_with_value ? work(ValueEntry{}) : work(ShortEntry{});
}

// `insert` adds without asking the runs. It is for a log, and for keys that are known to be new.
enum class Operation : u8 { ask, add, discard, insert };

// A batch and its answers. `values` go in for new keys and come out for the others.
struct Queries {
    const u64* keys;  // one word for each short key, or two for each digest
    size_t size;
    u8* absent;
    i64* values;

    // Returns that key in the form in which it is stored.
    template <class Entry>
    [[gnu::always_inline]] Hash digest(size_t index) const {
        if constexpr (Packed<Entry>) return ShortEntry::widened(storable({keys[index], 0}).low);
        else return storable({keys[2 * index], keys[2 * index + 1]});
    }

    template <class Entry>
    [[gnu::always_inline]] bool answer(size_t index, const Entry& slot, Hash digest) const {
        if (!holds(slot, digest)) return false;
        if constexpr (Valued<Entry>) values[index] = slot.value;
        absent[index] = false;
        return true;
    }
};

struct Marks;

struct Lsm {
    // maybeset.lsm.table.MemoryTable reads and resets these.
    struct Counters {
        u64 homes, size, limit, count, journaled;
    };

    // Scratch space for one digest of a batch.
    static constexpr size_t SCRATCH_BYTES = sizeof(Hash) + 2 * sizeof(u32);

    EntryType type;
    Counters* counters;
    std::span<u8> slots, journal, scratch;
    std::vector<Run> runs;
    Marks* marks = nullptr;  // if there are any, `MarkedLsm` does the work
    // Whether a call for one key must first read the clock, or first call Python in any case.
    bool timed = false, watched = false;

    template <class Entry>
    DigestTable<Entry> table() const {
        return {reinterpret_cast<Entry*>(slots.data()), counters->homes, counters->size};
    }

    bool contains(Hash digest) const {
        digest = storable(digest);
        for (const Run& run : runs) run.filter.prefetch(rising(digest), 1);
        return table<DigestEntry>().seek(digest)->digest == digest || in_runs(digest);
    }

    Added add(Hash digest) {
        digest = storable(digest);
        for (const Run& run : runs) run.filter.prefetch(rising(digest), 1);
        DigestEntry* const slot = table<DigestEntry>().seek(digest);
        if (slot->digest == digest || in_runs(digest)) return Added::seen;
        if (journal_room<DigestEntry>() == 0) return Added::full;
        return store(table<DigestEntry>(), *counters, slot, {digest}) ? Added::fresh : Added::full;
    }

    // Answers the first of `queries`, adding the absent ones if `Add`, and returns how many. None
    // means that the journal must be emptied or the table is full. Damage changes nothing.
    template <class Entry, bool Add>
    size_t answer_some(Queries queries, bool asks_runs) {
        queries.size = std::min(queries.size, scratch.size() / SCRATCH_BYTES);
        if (Add && journal_room<Entry>() < queries.size) return 0;
        std::fill_n(queries.absent, queries.size, true);
        if (runs.empty() || !asks_runs) {
            return ask_table<Entry, Add>(queries, queries.size, [](size_t i) { return i; });
        }
        sweep_runs<Entry>(
            queries, false, [](const Run&, Hash digest) { return digest; },
            [&](const Run&, size_t index, const Entry& slot, Hash digest) {
                return queries.answer(index, slot, digest);
            });
        u32* const left = reinterpret_cast<u32*>(scratch.data());
        size_t count = 0;
        for (size_t i = 0; i < queries.size; ++i) left[count] = u32(i), count += queries.absent[i];
        return ask_table<Entry, Add>(queries, count, [=](size_t i) { return left[i]; });
    }

    // As `merge_into_blocks`, of the table and the last runs, one for each cursor after the first.
    bool merge_packed(std::span<u64> cursors, std::span<PackedBlock> window) const {
        const auto merged = std::span(runs).last(cursors.size() - 1);
        const DigestTable<ShortEntry> own = table<ShortEntry>();
        return merge_into_blocks(cursors, window, [&](size_t source, u64 chunk, BlockEntries& out) {
            if (source) return merged[source - 1].unpack(chunk, out);
            if (chunk > own.size / out.size()) return i64(-1);
            size_t count = 0;
            for (u64 at = chunk * out.size(); at < std::min(own.size, (chunk + 1) * out.size());
                 ++at)
                out[count] = own.slots[at], count += own.slots[at].digest.low != 0;
            return i64(count);
        });
    }

private:
    friend struct MarkedLsm;

    static constexpr u32 ANSWERED = UINT32_MAX;

    template <class Entry>
    size_t journal_room() const {
        return journal.empty() ? SIZE_MAX : journal.size() / sizeof(Entry) - counters->journaled;
    }

    bool in_runs(Hash digest) const {
        return std::ranges::any_of(runs, [&](const Run& run) {
            return run.may_contain(digest) && run.find<DigestEntry>(digest).digest == digest;
        });
    }

    template <class Entry>
    [[gnu::always_inline]] bool store(DigestTable<Entry> table, Counters& tally, Entry* slot,
                                      Entry entry) const {
        if (tally.count >= tally.limit) return false;
        if (!table.insert(slot, entry)) return tally.limit = tally.count, false;
        ++tally.count;
        note_in_journal(tally, entry);
        return true;
    }

    template <class Entry>
    [[gnu::always_inline]] void note_in_journal(Counters& tally, Entry entry) const {
        if (!journal.empty()) reinterpret_cast<Entry*>(journal.data())[tally.journaled++] = entry;
    }

    template <class Entry, bool Add, class Index>
    size_t ask_table(const Queries queries, size_t count, Index index) {
        const DigestTable<Entry> view = table<Entry>();
        Counters tally = *counters;
        const size_t done = pipeline(
            count,
            [=](size_t i)
                __attribute__((always_inline)) { view.prefetch(queries.digest<Entry>(index(i))); },
            [&](size_t i) __attribute__((always_inline)) {
                const Hash digest = queries.digest<Entry>(index(i));
                Entry* const slot = view.seek(digest);
                if (queries.answer(index(i), *slot, digest) || !Add) return true;
                Entry entry;
                if constexpr (Packed<Entry>) entry.digest = {digest.low};
                else entry.digest = digest;
                if constexpr (Valued<Entry>) entry.value = queries.values[index(i)];
                return store(view, tally, slot, entry);
            });
        *counters = tally;
        return done < count ? index(done) : queries.size;
    }

    // In sorted order, each filter and each run is swept once from its start to its end. A
    // query goes on to the next run until `answer(run, index, slot, digest)` is true.
    template <class Entry, class FilterKey, class Answer>
    void sweep_runs(const Queries queries, bool last_first, FilterKey filter_key, Answer answer) {
        Hash* const sorted = reinterpret_cast<Hash*>(scratch.data());
        u32* const origins = reinterpret_cast<u32*>(sorted + queries.size);
        u32* const maybes = origins + queries.size;
        sort_roughly<Entry>(queries, sorted, origins, maybes);
        size_t count = queries.size;
        for (size_t step = 0; step < runs.size(); ++step) {
            const Run run = runs[last_first ? runs.size() - 1 - step : step];
            size_t doubts = 0, found = 0;
            for (size_t i = 0; run.filter_needs_checks() && i < count; ++i)
                run.check_filter(sorted[i]);
            run.filter.for_each(sorted, count,
                                [=, &doubts](BloomBits view, auto lanes, size_t i)
                                    __attribute__((always_inline)) {
                                        maybes[doubts] = u32(i);
                                        const Hash key = filter_key(run, rising(sorted[i]));
                                        doubts += view.may_contain(lanes, rising(key));
                                    });
            pipeline(
                doubts, [&](size_t i) { run.prefetch<Entry>(rising(sorted[maybes[i]])); },
                [&](size_t i) {
                    const Hash digest = rising(sorted[maybes[i]]);
                    u32& origin = origins[maybes[i]];
                    if (origin < queries.size &&
                        answer(run, origin, run.find<Entry>(digest), digest))
                        origin = ANSWERED, ++found;
                    return true;
                });
            if (found < count / 8 || step + 1 == runs.size()) continue;
            size_t kept = 0;
            for (size_t i = 0; i < count; ++i) {
                sorted[kept] = sorted[i], origins[kept] = origins[i];
                kept += origins[i] != ANSWERED;
            }
            count = kept;
        }
    }

    // One pass of a counting sort, by the leading bits of the rising digests.
    template <class Entry>
    static void sort_roughly(const Queries queries, Hash* sorted, u32* origins, u32* starts) {
        const size_t buckets = std::clamp<size_t>(queries.size / 16, 1, 4096);
        const auto bucket = [=](Hash digest) { return home_slot(digest, buckets); };
        std::fill_n(starts, buckets, 0);
        for (size_t i = 0; i < queries.size; ++i) ++starts[bucket(queries.digest<Entry>(i))];
        std::exclusive_scan(starts, starts + buckets, starts, u32(0));
        for (size_t i = 0; i < queries.size; ++i) {
            const Hash digest = queries.digest<Entry>(i);
            // Another thread could change the digests between the two passes.
            const size_t to = std::min<size_t>(starts[bucket(digest)]++, queries.size - 1);
            sorted[to] = rising(digest), origins[to] = u32(i);
        }
    }
};

}  // namespace maybeset
