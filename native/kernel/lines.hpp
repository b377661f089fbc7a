// What `paragraph` and `ngram` know of a batch of documents: digests, and the lines that use them.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/digest.hpp"
#include "kernel/shingles.hpp"

namespace maybeset {

// Follows Markdown's fenced code through a document, line by line.
class Fences {
public:
    // Whether the line is a fence, or between two.
    bool covers(std::string_view line) {
        const size_t above = std::exchange(above_, line.size());
        while (line.starts_with(' ') || line.starts_with('\t')) line.remove_prefix(1);
        if (!line.starts_with("```") && !line.starts_with("~~~")) return length_ != 0;
        const size_t run = std::min(line.find_first_not_of(line[0]), line.size());
        const bool bare = line.find_first_not_of(" \t", run) == line.npos;
        if (length_) {
            if (line[0] == mark_ && run >= length_ && bare) length_ = 0;
            return true;
        }
        const bool underlines_heading = line[0] == '~' && bare && above && run >= above;
        const bool inline_code = line[0] == '`' && line.find('`', run) != line.npos;
        if (underlines_heading || inline_code) return false;
        mark_ = line[0], length_ = run;
        return true;
    }

private:
    char mark_ = 0;
    size_t length_ = 0, above_ = 0;
};

class LineDigests {
public:
    struct Rules {
        size_t ngram;  // 0 compares whole lines only
        size_t min_words;
        bool cut_code;
    };

    // A line that may be cut. Its digests are those at `uses[previous line's end : end]`.
    struct Line {
        u32 document, number, end;
    };

    struct Document {
        u32 digests;
        u32 lines;  // that hold any text, whether or not they may be cut
    };

    // Each document's distinct digests: one that is not new came from an earlier document.
    std::vector<Hash> digests;
    std::vector<u32> uses;
    std::vector<Line> lines;
    std::vector<Document> documents;

    LineDigests(Rules rules, std::span<const u8> secret) : rules_(rules), secret_(secret) {
        if (rules.ngram) shingler_.emplace(rules.ngram);
    }

    void add(std::string_view text) {
        const size_t first_digest = digests.size(), first_line = lines.size();
        found_.clear();
        spans_.clear();
        Fences fences;
        u32 with_text = 0;
        for (u32 number = 0; !text.empty(); ++number) {
            std::string_view line = text.substr(0, text.find('\n'));
            text.remove_prefix(std::min(line.size() + 1, text.size()));
            if (line.ends_with('\r')) line.remove_suffix(1);
            const bool fenced = fences.covers(line);
            if (std::ranges::all_of(line,
                                    [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }))
                continue;
            ++with_text;
            const bool indented = line[0] == ' ' || line[0] == '\t';
            const size_t before = found_.size();
            if (find_digests(line, indented) && (rules_.cut_code || !(indented || fenced))) {
                spans_.push_back({before, found_.size()});
                lines.push_back({u32(documents.size()), number, 0});
            }
        }
        keep_distinct();
        for (size_t i = 0; i < spans_.size(); ++i) {
            uses.insert(uses.end(), &places_[spans_[i].first], places_.data() + spans_[i].second);
            lines[first_line + i].end = u32(uses.size());
        }
        documents.push_back({u32(digests.size() - first_digest), with_text});
    }

private:
    // Tells whether the line has words enough to be cut.
    bool find_digests(std::string_view line, bool indented) {
        const size_t before = found_.size(), least = 2 * rules_.min_words;
        // Only an indented line could equal this one, and none of those is cut.
        const bool unwanted_whole = indented && !rules_.cut_code;
        bool long_enough;
        if (shingler_) {
            const auto tokens = tokenizer_.tokenize(line);
            shingler_->each(tokens, [&](size_t, size_t, Hash hash) { found_.push_back(hash); });
            long_enough = tokens.size() >= least || count_half_words(tokens) >= least;
        } else {
            long_enough = !unwanted_whole && has_half_words(line, least);
        }
        if (long_enough && found_.size() == before && !unwanted_whole) {
            found_.push_back(xxh3_with_secret(line, secret_));
        }
        return long_enough;
    }

    bool has_half_words(std::string_view line, size_t least) {
        // The start of a line mostly settles it, and if that is ASCII, its runs of letters do.
        char start[64] = {};
        if (line.size() >= sizeof start) std::memcpy(start, line.data(), sizeof start);
        else line.copy(start, sizeof start);
        u64 bits = 0;
        for (size_t at = 0; at < sizeof start; at += 8) bits |= load<u64>(start + at);
        const auto count = [&](std::string_view text) {
            return count_half_words(tokenizer_.tokenize(text));
        };
        const u64 letters = possible_word_bytes(start);
        const size_t at_start = bits & 0x8080808080808080
                                    ? count(line.substr(0, sizeof start))
                                    : 2 * size_t(std::popcount(letters & ~(letters << 1)));
        if (line.size() <= sizeof start) return at_start >= least;
        // A word to spare allows for the one that is split.
        return at_start >= least + 2 || count(line) >= least;
    }

    // Appends the distinct ones of `found_` to `digests`; `places_` says where each went.
    void keep_distinct() {
        slots_.assign(std::bit_ceil(4 * found_.size() + 1), VACANT);
        places_.resize(found_.size());
        const size_t wrap = slots_.size() - 1;
        for (size_t i = 0; i < found_.size(); ++i) {
            size_t slot = found_[i].low & wrap;
            while (slots_[slot] != VACANT && digests[slots_[slot]] != found_[i])
                slot = (slot + 1) & wrap;
            if (slots_[slot] == VACANT) {
                slots_[slot] = u32(digests.size());
                digests.push_back(found_[i]);
            }
            places_[i] = slots_[slot];
        }
    }

    static constexpr u32 VACANT = ~u32(0);

    const Rules rules_;
    const std::span<const u8> secret_;
    Tokenizer tokenizer_;
    std::optional<Shingler<Hash>> shingler_;
    std::vector<Hash> found_;
    std::vector<std::pair<size_t, size_t>> spans_;
    std::vector<u32> slots_, places_;
};

}  // namespace maybeset
