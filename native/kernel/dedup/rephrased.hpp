// Finds the passages of a document that share many terms with a benchmark's question, and measures
// them. corpus/steps/rephrased_index.py builds the tables, and rephrased.py judges the measures.
//
// A *view* is the text by which an item is looked for, as its distinct terms in order. Its
// *anchors* are the rarest of them. Only where enough anchors stand together is a view compared.
#pragma once

#include <span>

#include "kernel/text/escapes.hpp"
#include "kernel/text/terms.hpp"

namespace maybeset {

inline constexpr u32 ANCHOR_BITS = 4, MOST_VIEW_TERMS = 255;

struct View {
    // Its part of `ViewTables::view_terms`.
    u32 start, end;
    // The most terms that a passage may have.
    u32 reach;
    // What a passage must hold to be measured.
    u32 least_anchors;
    float least_weight;
};

// A term's id is its index in `terms`.
struct ViewTables {
    // In ascending order. The last is above all real terms, and is in no view.
    std::span<const Term> terms;
    // For each value of a term's highest bits, the first id with that value or a higher one.
    std::span<const u32> directory;
    std::span<const float> weights;
    // Each id's part of `postings` starts here, and ends where the next one's starts.
    std::span<const u32> posting_starts;
    // A view's index, followed by ANCHOR_BITS that say which of its anchors the term is.
    std::span<const u32> postings;
    std::span<const View> views;
    std::span<const u32> view_terms;

    // Whether every index in the tables lies within the table that it points to.
    bool are_consistent() const {
        const auto all_below = [](std::span<const u32> values, size_t limit) {
            return values.empty() || std::ranges::max(values) < limit;
        };
        const auto fits = [&](const View& view) {
            return view.start <= view.end && view.end <= view_terms.size() &&
                   view.end - view.start <= MOST_VIEW_TERMS && view.reach - 1 < 0xffff;
        };
        return !terms.empty() && terms.back() == ~Term(0) && weights.size() == terms.size() &&
               !directory.empty() && all_below(directory, terms.size()) &&
               posting_starts.size() == terms.size() + 1 &&
               std::ranges::is_sorted(posting_starts) && posting_starts.back() == postings.size() &&
               all_below(postings, views.size() << ANCHOR_BITS) &&
               std::ranges::all_of(views, fits) && all_below(view_terms, terms.size());
    }

    u32 unknown_id() const { return u32(terms.size() - 1); }

    u32 id_of(Term term) const {
        u32 id = directory[scale(term, directory.size())];
        while (terms[id] < term) ++id;
        return terms[id] == term ? id : unknown_id();
    }
};

// What a passage shares with a view. Shared terms count once, however often they occur.
struct Passage {
    i64 document, view;
    // In bytes.
    i64 start, end;
    i64 document_words;
    float word_weight, number_weight;
    u32 words, numbers;
    // The numbers of the passage that the view lacks.
    u32 other_numbers;
    // The passage's terms, and how many of them the view has, both with repeats.
    u32 length, hits;
    // The most shared terms that come in the view's order.
    u32 in_order;
};

// Use one for each thread.
class PassageFinder {
public:
    explicit PassageFinder(const ViewTables& tables)
        : tables_(tables), ranks_(tables.terms.size()) {
        for (const View& view : tables.views)
            sightings_.push_back({0, 0, 0, u16(view.reach), u16(view.least_anchors)});
        compared_until_.resize(sightings_.size());
    }

    void find(std::string_view text, i64 document, std::vector<Passage>& passages) {
        ids_.clear(), places_.clear();
        const size_t words =
            reader_.read(unescaper_.decode(text), [&](Term term, size_t start, size_t end) {
                ids_.push_back(tables_.id_of(term));
                places_.push_back({start, u32(end - start), is_number(term)});
            });
        const size_t before = passages.size();
        for (size_t at = 0; at < ids_.size(); ++at) {
            const u32 first = tables_.posting_starts[ids_[at]];
            const u32 count = tables_.posting_starts[ids_[at] + 1] - first;
            for (const u32 posting : tables_.postings.subspan(first, count)) {
                const u32 view = posting >> ANCHOR_BITS, anchor = posting % (1 << ANCHOR_BITS);
                if (sightings_[view].add(anchor, clock_ + i64(at))) [[unlikely]]
                    compare_around(at, view, passages);
            }
        }
        for (Passage& passage : std::span(passages).subspan(before))
            passage.document = document, passage.document_words = i64(words);
        clock_ += std::ssize(ids_) + BETWEEN_DOCUMENTS;
    }

private:
    // Farther than any view reaches.
    static constexpr i64 BETWEEN_DOCUMENTS = 1 << 18;
    // A passage takes in a further shared term if that weighs more than this for each term between.
    static constexpr float GAP_COST = 0.06f;

    // The anchors of a view that were seen in the present period of `reach` terms, and in the one
    // before. Between them, these cover every passage that ends here.
    struct Sightings {
        i64 period_end;
        u16 present, earlier;
        u16 reach, least_anchors;

        // Whether enough anchors have now been seen.
        bool add(u32 anchor, i64 now) {
            // Masks, since no branch on these could be predicted.
            const i64 goes_on = -i64(now < period_end), adjoins = -i64(now < period_end + reach);
            earlier = u16((earlier & goes_on) | (present & ~goes_on & adjoins));
            present = u16((present & goes_on) | 1 << anchor);
            period_end = (period_end & goes_on) | ((now + reach) & ~goes_on);
            return std::popcount(u16(present | earlier)) >= least_anchors;
        }
    };

    struct Place {
        size_t start;
        u32 bytes;
        bool is_number;
    };

    // A term of the document that the view has.
    struct Hit {
        size_t at;
        // The index of the last hit of the same term, or -1.
        int previous;
        float weight;
        u8 rank;
    };

    void compare_around(size_t at, u32 view_index, std::vector<Passage>& passages) {
        const View& view = tables_.views[view_index];
        if (clock_ + i64(at) < compared_until_[view_index]) return;
        // This comparison also serves the anchors of the next half reach.
        const size_t served = at + view.reach / 2;
        compared_until_[view_index] = clock_ + i64(served);
        const float weight = collect_hits(view, at - std::min<size_t>(at, view.reach),
                                          std::min(served + view.reach, ids_.size()));
        if (weight < view.least_weight || hits_.empty()) return;
        Passage passage = measure(densest_hits(view.reach));
        passage.view = view_index;
        if (passage.word_weight + passage.number_weight >= view.least_weight)
            passages.push_back(passage);
    }

    // Fills `hits_` from that part of the document, and returns the weight of their distinct terms.
    float collect_hits(const View& view, size_t start, size_t end) {
        const auto terms = tables_.view_terms.subspan(view.start, view.end - view.start);
        int latest[MOST_VIEW_TERMS + 1];
        for (size_t i = 0; i < terms.size(); ++i) ranks_[terms[i]] = u8(i + 1), latest[i + 1] = -1;
        hits_.clear();
        float distinct_weight = 0;
        for (size_t at = start; at < end; ++at) {
            const u8 rank = ranks_[ids_[at]];
            if (!rank) continue;
            const float weight = tables_.weights[ids_[at]];
            distinct_weight += latest[rank] < 0 ? weight : 0;
            hits_.push_back({at, latest[rank], weight, rank});
            latest[rank] = int(hits_.size() - 1);
        }
        for (const u32 id : terms) ranks_[id] = 0;
        return distinct_weight;
    }

    // The consecutive hits whose distinct terms weigh most, less the cost of the gaps between.
    std::span<const Hit> densest_hits(size_t reach) const {
        std::span<const Hit> best = std::span(hits_).first(1);
        float best_gain = 0;
        for (size_t first = 0; first < hits_.size(); ++first) {
            float gain = 0;
            for (size_t last = first; last < hits_.size(); ++last) {
                const Hit& hit = hits_[last];
                if (last > first) gain -= GAP_COST * float(hit.at - hits_[last - 1].at - 1);
                if (gain < 0 || hit.at - hits_[first].at >= reach) break;
                if (hit.previous >= int(first)) continue;
                gain += hit.weight;
                if (gain > best_gain)
                    best_gain = gain, best = std::span(hits_).subspan(first, last - first + 1);
            }
        }
        return best;
    }

    Passage measure(std::span<const Hit> hits) const {
        const size_t first = hits.front().at, last = hits.back().at;
        Passage passage{};
        passage.start = i64(unescaper_.original(places_[first].start));
        passage.end = i64(unescaper_.original(places_[last].start + places_[last].bytes));
        passage.length = u32(last - first + 1), passage.hits = u32(hits.size());
        for (size_t at = first; at <= last; ++at) passage.other_numbers += places_[at].is_number;
        // For each length of a rising series of ranks, the lowest rank with which one ends.
        u8 lowest_ends[MOST_VIEW_TERMS];
        for (const Hit& hit : hits) {
            const bool number = places_[hit.at].is_number;
            passage.other_numbers -= number;
            u8* const end = std::lower_bound(lowest_ends, lowest_ends + passage.in_order, hit.rank);
            passage.in_order += end == lowest_ends + passage.in_order;
            *end = hit.rank;
            if (hit.previous >= hits.data() - hits_.data()) continue;
            ++(number ? passage.numbers : passage.words);
            (number ? passage.number_weight : passage.word_weight) += hit.weight;
        }
        return passage;
    }

    const ViewTables tables_;
    Unescaper unescaper_;
    TermReader reader_;
    // Counts terms through all documents, so that nothing has to be cleared between them.
    i64 clock_ = BETWEEN_DOCUMENTS;
    // For each view.
    std::vector<Sightings> sightings_;
    std::vector<i64> compared_until_;
    // For each term of the present document.
    std::vector<u32> ids_;
    std::vector<Place> places_;
    // For each id, its position from 1 in the view that is being compared, or 0.
    std::vector<u8> ranks_;
    std::vector<Hit> hits_;
};

}  // namespace maybeset
