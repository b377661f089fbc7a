// An exact set or map of digests: a table that takes the new ones, before runs that never change.
// No digest is in two of them, unless they have marks (marks.hpp). Python owns the memory and the
// files.
#pragma once

#include "kernel/digests.hpp"
#include "kernel/filters/bloom.hpp"

namespace maybeset {

struct Run {
    void* slots;
    u64 homes, size;
    BloomBits filter;
    bool marked;

    // What the filter knows of a digest. Bits that pick no block stand in for a mark.
    [[gnu::always_inline]] Hash filter_key(Hash digest) const {
        return marked ? MarkedEntry::of(digest, u8(digest.low)).digest : digest;
    }

    template <class Entry>
    DigestTable<Entry> table() const {
        return {static_cast<Entry*>(slots), homes, size};
    }

    // Writes the filter's blocks from `first` on into `window`, reading slots from `at`. Returns
    // the slot to go on from.
    template <class Entry>
    u64 fill_filter(u64 at, u64 first, std::span<u64> window) const {
        std::ranges::fill(window, 0);
        with_lanes(8, [&, run = *this](auto lanes) __attribute__((always_inline)) {
            for (; at < run.size; ++at) {
                const Hash digest = run.table<Entry>().slots[at].digest;
                if (!digest.low) continue;
                const auto [block, picks] = run.filter.probe(rising(run.filter_key(digest)), 0);
                if (block - first >= window.size() / 8) return;
                lanes.set(&window[8 * (block - first)], picks);
            }
        });
        return at;
    }
};

// A batch and its answers. `values` go in for new digests and come out for the others.
struct Queries {
    const Hash* digests;
    size_t size;
    u8* absent;
    i64* values;

    Queries slice(size_t from, size_t count) const {
        return {digests + from, count, absent + from, values ? values + from : nullptr};
    }

    template <class Entry>
    [[gnu::always_inline]] bool answer(size_t index, const Entry& slot, Hash digest) const {
        if (slot.digest != digest) return false;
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

    bool valued;
    Counters* counters;
    std::span<u8> slots, journal, scratch;
    std::vector<Run> runs;
    Marks* marks = nullptr;  // if there are any, `MarkedLsm` does the work
    // Before a single call, the clock must be read; Python must be told.
    bool timed = false, watched = false;

    template <class Work>
    [[gnu::always_inline]] auto with_entry(Work work) const {
        return valued ? work(ValueEntry{}) : work(KeyEntry{});
    }

    template <class Entry>
    DigestTable<Entry> table() const {
        return {reinterpret_cast<Entry*>(slots.data()), counters->homes, counters->size};
    }

    bool contains(Hash digest) const {
        digest = storable(digest);
        for (const Run& run : runs) run.filter.prefetch(rising(digest), 1);
        return table<KeyEntry>().seek(digest)->digest == digest || in_runs(digest);
    }

    Added add(Hash digest) {
        digest = storable(digest);
        for (const Run& run : runs) run.filter.prefetch(rising(digest), 1);
        KeyEntry* const slot = table<KeyEntry>().seek(digest);
        if (slot->digest == digest || in_runs(digest)) return Added::seen;
        if (journal_room<KeyEntry>() == 0) return Added::full;
        return store(table<KeyEntry>(), *counters, slot, {digest}) ? Added::fresh : Added::full;
    }

    // Answers the first of `queries`, adding the absent ones if `Add`, and returns how many. None
    // means that the journal must be emptied or the table is full.
    template <class Entry, bool Add>
    size_t answer_some(Queries queries) {
        queries.size = std::min(queries.size, scratch.size() / SCRATCH_BYTES);
        if (Add && journal_room<Entry>() < queries.size) return 0;
        std::fill_n(queries.absent, queries.size, true);
        if (runs.empty()) {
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

private:
    friend struct MarkedLsm;

    static constexpr u32 ANSWERED = UINT32_MAX;

    template <class Entry>
    size_t journal_room() const {
        return journal.empty() ? SIZE_MAX : journal.size() / sizeof(Entry) - counters->journaled;
    }

    bool in_runs(Hash digest) const {
        return std::ranges::any_of(runs, [&](const Run& run) {
            const auto test = [&](auto lanes) {
                return run.filter.may_contain(lanes, rising(digest));
            };
            return with_lanes(8, test) && run.table<KeyEntry>().seek(digest)->digest == digest;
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
                __attribute__((always_inline)) { view.prefetch(queries.digests[index(i)]); },
            [&](size_t i) __attribute__((always_inline)) {
                Entry entry;
                entry.digest = storable(queries.digests[index(i)]);
                Entry* const slot = view.seek(entry.digest);
                if (queries.answer(index(i), *slot, entry.digest) || !Add) return true;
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
        u32 *const origins = reinterpret_cast<u32*>(sorted + queries.size), *const maybes =
                                                                                origins +
                                                                                queries.size;
        sort_roughly(queries, sorted, origins, maybes);
        size_t count = queries.size;
        for (size_t step = 0; step < runs.size(); ++step) {
            const Run run = runs[last_first ? runs.size() - 1 - step : step];
            size_t doubts = 0, found = 0;
            run.filter.for_each(sorted, count,
                                [=, &doubts](BloomBits view, auto lanes, size_t i)
                                    __attribute__((always_inline)) {
                                        maybes[doubts] = u32(i);
                                        const Hash key = filter_key(run, rising(sorted[i]));
                                        doubts += view.may_contain(lanes, rising(key));
                                    });
            const DigestTable<Entry> view = run.table<Entry>();
            pipeline(
                doubts, [=](size_t i) { view.prefetch(rising(sorted[maybes[i]])); },
                [&](size_t i) {
                    const Hash digest = rising(sorted[maybes[i]]);
                    u32& origin = origins[maybes[i]];
                    if (origin < queries.size && answer(run, origin, *view.seek(digest), digest))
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
    static void sort_roughly(const Queries queries, Hash* sorted, u32* origins, u32* starts) {
        const size_t buckets = std::clamp<size_t>(queries.size / 16, 1, 4096);
        const auto bucket = [=](Hash digest) { return home_slot(digest, buckets); };
        std::fill_n(starts, buckets, 0);
        for (size_t i = 0; i < queries.size; ++i) ++starts[bucket(storable(queries.digests[i]))];
        std::exclusive_scan(starts, starts + buckets, starts, u32(0));
        for (size_t i = 0; i < queries.size; ++i) {
            const Hash digest = storable(queries.digests[i]);
            // Another thread could change the digests between the two passes.
            const size_t to = std::min<size_t>(starts[bucket(digest)]++, queries.size - 1);
            sorted[to] = rising(digest), origins[to] = u32(i);
        }
    }
};

}  // namespace maybeset
