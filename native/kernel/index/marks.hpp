// An exact set that forgets. The runs never change, so a newer entry for a key overrules the older
// ones, and its mark says what has become of the key: discarded, or last added in some time slice.
#pragma once

#include <optional>
#include <ranges>

#include "kernel/index/lsm_tree.hpp"

namespace maybeset {

// maybeset.lsm.marks.Marks reads and sets these.
struct Marks {
    static constexpr u8 DISCARDED = 0;
    // The mark of every entry of a run from before the set had marks.
    static constexpr u8 FIRST = 1;

    // The keys whose newest entry has each mark. A slice expires when its count is set to zero.
    u64 counts[256];
    u64 current;  // what an added key gets; DISCARDED while no slice is open
    u64 changes;
    double next_expiry, next_slice;

    bool alive(u8 mark) const { return mark != DISCARDED && counts[mark]; }

    // Whether the slices are as they should be at the time `now`.
    bool up_to_date(Operation operation, double now) const {
        return now < next_expiry && (operation != Operation::add || now < next_slice);
    }
};

struct MarkedLsm {
    Lsm& tree;
    Marks& marks;

    // Whether the key was there; nothing if the operation needs room or an open slice.
    std::optional<bool> apply(Operation operation, Hash digest) const {
        digest = storable(digest);
        for (const Run& run : tree.runs) run.filter.prefetch(rising(digest), 1);
        MarkedEntry* const slot = tree.table<MarkedEntry>().seek(digest);
        const u8 mark = holds(*slot, digest) ? slot->mark() : mark_in_runs(digest);
        const bool present = marks.alive(mark);
        if (!change(operation, slot, digest, mark)) return {};
        return present;
    }

    // As `Lsm::answer_some`. For `insert`, the digests are entries of the log, with their marks.
    size_t answer_some(Operation operation, Queries queries) const {
        queries.size = std::min(queries.size, tree.scratch.size() / Lsm::SCRATCH_BYTES);
        if (operation != Operation::ask && tree.journal_room<MarkedEntry>() < queries.size)
            return 0;
        // Until the table has been asked, each answer's byte holds the mark that the runs have.
        std::fill_n(queries.absent, queries.size, Marks::DISCARDED);
        if (operation != Operation::insert && !tree.runs.empty()) {
            tree.sweep_runs<MarkedEntry>(
                queries, true, [](const Run& run, Hash digest) { return run.filter_key(digest); },
                [&](const Run& run, size_t index, const MarkedEntry& slot, Hash digest) {
                    const std::optional<u8> mark = mark_of(run, slot, digest);
                    if (mark) queries.absent[index] = *mark;
                    return mark.has_value();
                });
        }
        const auto table = tree.table<MarkedEntry>();
        return pipeline(
            queries.size, [&](size_t i) { table.prefetch(queries.digest<MarkedEntry>(i)); },
            [&](size_t i) {
                const Hash digest = queries.digest<MarkedEntry>(i);
                MarkedEntry* const slot = table.seek(digest);
                const u8 mark = holds(*slot, digest) ? slot->mark() : queries.absent[i];
                queries.absent[i] = !marks.alive(mark);
                return change(operation, slot, digest, mark);
            });
    }

    // As `merge_tables`, of the table and the newest runs, one for each of `cursors` but one. It
    // leaves out what is overruled or expired, and discards too if no older run is left behind.
    bool merge(std::span<u64> cursors, u64 homes, u64 first, std::span<MarkedEntry> window) const {
        const auto merged = std::span(tree.runs).last(cursors.size() - 1);
        const bool keep_discards = merged.size() < tree.runs.size();
        std::vector<DigestTable<MarkedEntry>> sources;
        for (const Run& run : merged) sources.push_back(run.table<MarkedEntry>());
        sources.push_back(tree.table<MarkedEntry>());
        const auto keep = [&](size_t source, MarkedEntry& entry, std::span<const u64> heads) {
            if (source < merged.size() && !merged[source].marked)
                entry = MarkedEntry::of(entry.digest, Marks::FIRST);
            for (size_t newer = source + 1; newer < sources.size(); ++newer) {
                if (heads[newer] == entry.digest.low &&
                    holds(*sources[newer].seek(entry.digest), entry.digest))
                    return false;
            }
            return entry.mark() == Marks::DISCARDED ? keep_discards : marks.alive(entry.mark());
        };
        return merge_tables(sources, cursors, homes, first, window, keep);
    }

private:
    static std::optional<u8> mark_of(const Run& run, const MarkedEntry& slot, Hash digest) {
        if (!holds(slot, digest)) return {};
        return run.marked ? slot.mark() : Marks::FIRST;
    }

    u8 mark_in_runs(Hash digest) const {
        for (const Run& run : tree.runs | std::views::reverse) {
            if (!run.may_contain(digest)) continue;
            if (const auto mark = mark_of(run, run.find<MarkedEntry>(digest), digest)) return *mark;
        }
        return Marks::DISCARDED;
    }

    // `old` is the key's mark so far. False, with no change, if it needs room or an open slice.
    [[gnu::always_inline]] bool change(Operation operation, MarkedEntry* slot, Hash digest,
                                       u8 old) const {
        if (operation == Operation::ask) return true;
        if (operation == Operation::insert) return put(slot, {digest});
        const bool present = marks.alive(old), adding = operation == Operation::add;
        const u8 mark = adding ? u8(marks.current) : Marks::DISCARDED;
        if (adding && mark == Marks::DISCARDED) return false;
        if (present ? old == mark : !adding) return true;
        if (!put(slot, MarkedEntry::of(digest, mark))) return false;
        marks.counts[old] -= present, marks.counts[mark] += adding, ++marks.changes;
        return true;
    }

    [[gnu::always_inline]] bool put(MarkedEntry* slot, MarkedEntry entry) const {
        Lsm::Counters& tally = *tree.counters;
        // A forked child has a limit of zero, and so overwrites nothing either.
        if (tally.count >= tally.limit || tree.journal_room<MarkedEntry>() == 0) return false;
        if (!holds(*slot, entry.digest))
            return tree.store(tree.table<MarkedEntry>(), tally, slot, entry);
        tree.note_in_journal(tally, *slot = entry);
        return true;
    }
};

}  // namespace maybeset
