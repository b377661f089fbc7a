// What `paragraph` and `ngram` know of a batch of documents: digests, and the lines that use them.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernel/dedup/distinct_digests.hpp"
#include "kernel/hash/record_digest.hpp"
#include "kernel/text/invisible.hpp"
#include "kernel/text/line_blocks.hpp"
#include "kernel/text/shingles.hpp"

namespace maybeset {

class LineDigests {
public:
    struct Rules {
        size_t ngram;  // 0 compares whole lines only
        size_t min_words;
        bool cut_code;
        size_t version;
    };

    // A line that may be cut. Its digests are those at `uses[previous line's end : end]`. It is cut
    // only together with the other lines of its block, which are listed next to it.
    struct Line {
        u32 document, number, end;
        u32 joined;  // 0 in the first line of a block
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

    LineDigests(Rules rules, std::span<const u8> secret)
        : rules_(rules),
          secret_(secret),
          visible_(rules.version),
          blocks_(rules.cut_code),
          tokenizer_(rules.version) {
        if (rules.ngram) shingler_.emplace(rules.ngram);
    }

    void add(std::string_view text) {
        const size_t first_digest = digests.size(), first_line = lines.size();
        found_.clear();
        spans_.clear();
        const auto all = blocks_.read(visible_(text));
        u32 with_text = 0;
        for (const TextLine& line : all) {
            if (line.role == Role::blank) continue;
            ++with_text;
            if (Blocks::holds_text(line) && !line.joined) close_block(all);
            const size_t before = found_.size();
            const bool long_enough = find_digests(line.text, line.indented);
            if (!Blocks::holds_text(line)) continue;
            block_spared_ |= blocks_.spares(line);
            if (block_spared_) continue;
            block_.push_back(
                {u32(&line - all.data()), before, long_enough ? found_.size() : before});
        }
        close_block(all);
        const u32* places = distinct_.append(found_, digests).data();
        for (size_t i = 0; i < spans_.size(); ++i) {
            uses.insert(uses.end(), places + spans_[i].first, places + spans_[i].second);
            lines[first_line + i].end = u32(uses.size());
        }
        documents.push_back({u32(digests.size() - first_digest), with_text});
    }

private:
    // A line of the open block, and its part of `found_`, which is empty if the line is short.
    struct Member {
        u32 number;
        size_t first, end;

        bool is_short() const { return first == end; }
    };

    // Lists the open block's lines, if it may be cut. A short line says too little to be judged
    // alone: it is a repeat if an earlier document has its whole block.
    void close_block(std::span<const TextLine> all) {
        const size_t short_lines = size_t(std::ranges::count_if(block_, &Member::is_short));
        if (!block_spared_ && short_lines < block_.size()) {
            if (short_lines) found_.push_back(block_digest(all));
            for (const Member& line : block_) {
                if (line.is_short()) spans_.push_back({found_.size() - 1, found_.size()});
                else spans_.push_back({line.first, line.end});
                lines.push_back({u32(documents.size()), line.number, 0, &line != block_.data()});
            }
        }
        block_.clear();
        block_spared_ = false;
    }

    // Digests the open block's text. That holds an LF, so its digest is never that of a line.
    Hash block_digest(std::span<const TextLine> all) {
        block_text_.clear();
        for (const Member& line : block_) block_text_.append(all[line.number].text).push_back('\n');
        return xxh3_with_secret(block_text_, secret_);
    }

    // Appends the line's digests to `found_`, and returns whether it has enough words to be cut.
    bool find_digests(std::string_view line, bool indented) {
        const size_t before = found_.size(), least = WORD * rules_.min_words;
        // Only an indented line could equal this one, and none of those is cut.
        const bool unwanted_whole = indented && !rules_.cut_code;
        bool long_enough;
        if (shingler_) {
            const auto tokens = tokenizer_.tokenize(line);
            shingler_->each(tokens, [&](size_t, size_t, Hash hash) { found_.push_back(hash); });
            long_enough = has_weight(tokens, least);
        } else {
            long_enough = !unwanted_whole && weighs(line, least);
        }
        if (long_enough && found_.size() == before && !unwanted_whole) {
            found_.push_back(xxh3_with_secret(line, secret_));
        }
        return long_enough;
    }

    bool weighs(std::string_view line, size_t least) {
        // The first 64 bytes mostly decide it and, if they are ASCII, counting their runs of
        // letters is enough.
        char start[64] = {};
        if (line.size() >= sizeof start) std::memcpy(start, line.data(), sizeof start);
        else line.copy(start, sizeof start);
        u64 bits = 0;
        for (size_t at = 0; at < sizeof start; at += 8) bits |= load<u64>(start + at);
        const auto count = [&](std::string_view text) {
            return total_weight(tokenizer_.tokenize(text));
        };
        const u64 letters = possible_word_bytes(start);
        if (bits & 0x8080808080808080 && surely_weighs(line, least)) return true;
        const size_t at_start = bits & 0x8080808080808080
                                    ? count(line.substr(0, sizeof start))
                                    : WORD * size_t(std::popcount(letters & ~(letters << 1)));
        if (line.size() <= sizeof start) return at_start >= least;
        // One extra word is required, since the last one may have been split at the 64th byte.
        return at_start >= least + WORD || count(line) >= least;
    }

    // Returns true if the line certainly weighs `least`. It counts without normalising or hashing,
    // and errs towards false where normalising could change the count.
    bool surely_weighs(std::string_view line, size_t least) const {
        using unicode::Kind;
        size_t count = 0;
        bool in_word = false;
        for (const char *at = line.data(), *end = at + line.size(); at < end;) {
            const u32 point = unicode::decode(at, end);
            const auto is = unicode::properties(point);
            if (is.attaches()) return false;
            if (count >= least) return true;
            // Whatever an unstable character turns into, it may join the words on both sides.
            if (is.unstable()) {
                in_word = true;
                continue;
            }
            const bool spaced = is.kind() == Kind::letter || is.kind() == Kind::digit;
            if (is.kind() == Kind::unspaced) count += unspaced_weight(point, rules_.version);
            count += WORD * (spaced && !in_word);
            in_word = spaced;
        }
        return count >= least;
    }

    const Rules rules_;
    const std::span<const u8> secret_;
    VisibleText visible_;
    Blocks blocks_;
    std::vector<Member> block_;
    bool block_spared_ = false;
    std::string block_text_;
    Tokenizer tokenizer_;
    std::optional<Shingler<Hash>> shingler_;
    std::vector<Hash> found_;
    std::vector<std::pair<size_t, size_t>> spans_;
    DistinctDigests distinct_;
};

}  // namespace maybeset
