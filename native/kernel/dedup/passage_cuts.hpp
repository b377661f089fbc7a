// Turns the repeated runs of a document into the cuts of `substring`.
#pragma once

#include "kernel/dedup/passages.hpp"

namespace maybeset::passages {

// Chooses the pieces of a document to cut. It keeps its buffers between documents.
class CutChooser {
public:
    CutChooser(size_t min_words, bool keeps_scraps)
        : min_words_(min_words), scrap_words_(keeps_scraps ? std::min(min_words / 2, SCRAP) : 0) {}

    // Calls `take(start_byte, end_byte)` for each cut, and returns whether the cuts leave no word.
    template <class Take>
    bool choose(std::span<const Word> words, Statuses<const u8> statuses,
                std::span<const Piece> pieces, Take take) {
        repeated_.assign(pieces.size(), false);
        size_t next = 0;
        // A piece must lie in one passage: two that meet in it may make a new sentence.
        each_stretch(statuses.runs, seen, [&](size_t first, size_t end) {
            end = run_end(words, end - 1, min_words_);
            while (end < words.size() && statuses.extended[end] == seen) ++end;
            while (next < pieces.size() && pieces[next].first_word < first) ++next;
            while (next < pieces.size() && pieces[next].end_word <= end) repeated_[next++] = true;
        });
        if (!next) return false;
        goes_ = repeated_;
        keep_headings(pieces, words.size());
        size_t cut_words = 0;
        for (size_t first = 0, end; first < pieces.size(); first = end) {
            end = first + 1;
            if (!goes_[first]) continue;
            while (end < pieces.size() && goes_[end] && pieces[end].follows) ++end;
            const bool meets_spared = !pieces[first].follows || (first && repeated_[first - 1]) ||
                                      (end < pieces.size() ? !pieces[end].follows || repeated_[end]
                                                           : pieces.back().end_word < words.size());
            const Piece& last = pieces[end - 1 - ends_in_label(pieces, first, end)];
            const size_t held = last.end_word - pieces[first].first_word;
            if (meets_spared && is_scrap(words, pieces[first].first_word, last.end_word)) continue;
            take(pieces[first].start_byte, last.end_byte);
            cut_words += held;
        }
        return cut_words == words.size();
    }

private:
    // A repeat of fewer words than this is kept if it stands beside code or a heading that stays,
    // since it mostly explains that or belongs to it.
    static constexpr size_t SCRAP = 20;

    bool is_scrap(std::span<const Word> words, size_t first, size_t end) const {
        if (!scrap_words_) return false;
        return starts_end(words, first, std::min(end, words.size()), scrap_words_) == first;
    }

    // Returns whether the pieces end in a label, such as "Returns", over a text that stays. Several
    // labels in a row are more likely a list or a menu.
    static bool ends_in_label(std::span<const Piece> pieces, size_t first, size_t end) {
        return end - first > 1 && pieces[end - 1].rank == Piece::label &&
               pieces[end - 2].rank == Piece::text && end < pieces.size() &&
               pieces[end].rank < Piece::term;
    }

    // Keeps each heading that stands over something that stays. A heading with no text of its own
    // stays if the next one does, and the first title stands over the whole document.
    void keep_headings(std::span<const Piece> pieces, size_t words) {
        if (pieces.empty()) return;
        bool all_go = pieces.back().end_word == words, section_goes = all_go, entry_goes = all_go;
        size_t first_title = pieces.size();
        bool first_title_goes = false;
        for (size_t at = pieces.size(); at--;) {
            const Piece& piece = pieces[at];
            if (piece.rank == Piece::title) {
                goes_[at] &= section_goes;
                first_title = at, first_title_goes = all_go;
                const bool is_first_below = at && pieces[at - 1].rank == Piece::title;
                section_goes = goes_[at] || !is_first_below;
            } else {
                if (piece.rank == Piece::term) goes_[at] &= entry_goes;
                section_goes &= goes_[at];
            }
            entry_goes = piece.rank >= Piece::term || (entry_goes && goes_[at]);
            all_go &= goes_[at];
            if (!piece.follows) all_go = section_goes = entry_goes = false;
        }
        if (first_title < pieces.size()) goes_[first_title] &= first_title_goes;
    }

    const size_t min_words_, scrap_words_;
    std::vector<u8> repeated_, goes_;
};

}  // namespace maybeset::passages
