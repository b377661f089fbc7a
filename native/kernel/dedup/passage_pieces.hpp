// Divides a document into the pieces that `substring` cuts only whole: sentences and lines, or
// words.
#pragma once

#include <optional>
#include <vector>

#include "kernel/text/line_blocks.hpp"
#include "kernel/text/tokens.hpp"

namespace maybeset {

// Pieces that always stay are not listed. Positions count from the start of the document.
struct Piece {
    // What a piece may be the heading of. A title heads everything up to the next title, and a man
    // page's term everything up to the next term or title. A label is a few words with no stop,
    // which may or may not be a heading.
    enum Rank : u16 { text, label, term, title };

    u32 first_word, end_word;
    u32 start_byte, end_byte;
    Rank rank;
    u16 follows;  // 1 if nothing that must stay lies between it and the piece before
};

// Each stretch between spaces is a piece, so that "don't" and "3.14" are not split. In a script
// without spaces only punctuation shows where a word surely ends. Unless code is cut, lines of code
// and formulas are in no piece, and a table is one. Use one for each thread.
class WordPieces {
public:
    explicit WordPieces(bool cut_code) : cut_code_(cut_code), blocks_(cut_code) {}

    void add(std::string_view text, Tokenizer::Located words, std::vector<Piece>& pieces) {
        const size_t first = pieces.size();
        add_stretches(text, words, pieces);
        if (!cut_code_) pieces.resize(first + spare(text, std::span(pieces).subspan(first)));
    }

private:
    static void add_stretches(std::string_view text, Tokenizer::Located words,
                              std::vector<Piece>& pieces) {
        const auto [tokens, spans] = words;
        size_t start = spans.empty() ? 0 : size_t(spans[0].start);
        while (start && !is_space(text[start - 1])) --start;
        for (size_t first = 0, last = 0; last < tokens.size(); ++last) {
            const bool is_final = last + 1 == tokens.size();
            size_t end = size_t(spans[last].end);
            size_t next = is_final ? text.size() : size_t(spans[last + 1].start);
            const bool parts_phrases =
                end < next && !is_final && tokens[last].weight + tokens[last + 1].weight < 2 * WORD;
            while (end < next && !is_space(text[end])) ++end;
            if (end >= next && !is_final && !parts_phrases) continue;
            while (next > end && !is_space(text[next - 1])) --next;
            pieces.push_back({u32(first), u32(last + 1), u32(start), u32(end), Piece::text, 1});
            first = last + 1, start = next;
        }
    }

    // Drops the pieces in code and formulas, and joins those of a table, in place. Returns how many
    // are left.
    size_t spare(std::string_view text, std::span<Piece> pieces) {
        size_t next = 0, left = 0;
        bool follows = true, table_has_piece = false;
        const TextLine* above = nullptr;
        u32 table_start = 0;
        for (const TextLine& line : blocks_.read(text)) {
            if (line.role == Role::blank) continue;
            const std::string_view content = trimmed(line.text);
            const u32 start = u32(content.data() - text.data()), end = start + u32(content.size());
            const bool stays = blocks_.spares_as_code(line);
            const bool is_row = !stays && (line.role == Role::table || Blocks::has_columns(line));
            if (!is_row || !above || (!line.joined && above + 1 != &line))
                table_start = start, table_has_piece = false;
            above = is_row ? &line : nullptr;
            follows &= !stays;
            for (; next < pieces.size() && pieces[next].start_byte < end; ++next) {
                if (stays) continue;
                if (table_has_piece) {
                    pieces[left - 1].end_word = pieces[next].end_word;
                    continue;
                }
                Piece& piece = pieces[left++] = pieces[next];
                piece.follows = std::exchange(follows, true);
                if (is_row) piece.start_byte = table_start, table_has_piece = true;
            }
            if (table_has_piece) pieces[left - 1].end_byte = end;
        }
        return left;
    }

    const bool cut_code_;
    Blocks blocks_;
};

// Follows brackets and quotes along a block's lines, to find where sentences end outside them.
class SentenceEnds {
public:
    // Calls `take(end, next)` where a sentence ends before the line does, and the next one starts.
    template <class Take>
    void each(std::string_view line, Take take) {
        std::optional<bool> has_own_stops;
        for (size_t block = 0; block < line.size(); block += 64) {
            for (u64 marks = mask_at<possible_marks>(line, block); marks; marks &= marks - 1) {
                const size_t at = block + size_t(std::countr_zero(marks));
                std::string_view rest = line.substr(at);
                const u32 point = sentences::take_first(rest);
                if (point == '`' && rest.starts_with('`')) continue;
                const size_t end = line.size() - rest.size();
                const bool stops = !is_southeast_asian_letter(point) && is_stop(point);
                if (depth_ || quotes_) continue;
                if (!stops) {
                    if (!rest.starts_with(' ') || !space_parts(line.substr(0, end), trimmed(rest)))
                        continue;
                    // Khmer and Burmese have full stops. Where those are used, spaces only separate
                    // phrases.
                    if (!has_own_stops)
                        has_own_stops = line.find("។") != line.npos || line.find("။") != line.npos;
                    if (!*has_own_stops) take(line.data() + end, trimmed(rest).data());
                    continue;
                }
                if (point < 0x80 && (rest.empty() || !is_space(rest[0]))) continue;
                rest = trimmed(rest);
                if (parts(line.substr(0, end), rest)) take(line.data() + end, rest.data());
            }
        }
    }

private:
    // Returns a mask of ASCII stops, brackets and quotes, and of the first bytes of other scripts'
    // ones.
    static u64 possible_marks(const char* bytes) {
        return bytes_that(bytes, [](auto byte) {
            return (byte == '.') | (byte == '?') | (byte - '!' < 2) | (byte == '$') |
                   (byte - '(' < 2) | (byte == '[') | (byte == ']') | (byte == '`') |
                   (byte == 0xc2) | (byte == 0xd8) | (byte == 0xdb) | (byte - 0xe0 < 4) |
                   (byte == 0xef);
        });
    }

    // Returns whether the character is a stop. It also tracks the opening and closing of brackets
    // and quotes.
    bool is_stop(u32 point) {
        switch (point) {
            case '(':
            case '[':
            case U'（':
            case U'「':
            case U'『': ++depth_; return false;
            case ')':
            case ']':
            case U'）':
            case U'」':
            case U'』': depth_ -= depth_ > 0; return false;
            // Languages differ on which of these opens.
            case '"':
            case U'“':
            case U'”':
            case U'„':
            case U'«':
            case U'»': quotes_ ^= 1; return false;
            case '`': quotes_ ^= 2; return false;
            case '$': quotes_ ^= 4; return false;
            default: return sentences::among(point, U".!?。！？．।؟۔።។။");
        }
    }

    static bool parts(std::string_view before, std::string_view after) {
        if (after.size() < 2 || ending_of(before) != Ending::full_stop) return false;
        // As in "am 3. Oktober" and "Jan. 5".
        const std::string_view word = sentences::last_word(before);
        if ((word.size() <= 3 && is_digit(word[0])) || is_digit(after[0])) return false;
        // After a cut, a sign that starts the line might be read as markup.
        if (u8(after[0]) < 0x80 && !is_ascii_letter(after[0]) &&
            !sentences::among(after[0], U"\"(`\\"))
            return false;
        std::string_view rest = after;
        if (sentences::among(sentences::take_first(rest), U"。！？”’»")) return false;
        const Opening opening = opening_of(after);
        if (opening == Opening::caseless) return !ends_in_latin_name(before);
        return opening == Opening::other;
    }

    // Whether the text ends in too few Latin words to be a sentence. Within another script, the
    // stop is then theirs, as in "#NUM!", "Yahoo!" or "Corp.".
    static bool ends_in_latin_name(std::string_view text) {
        constexpr size_t SENTENCE_WORDS = 4;
        size_t words = 0;
        bool in_word = false;
        for (; !text.empty() && u8(text.back()) < 0x80; text.remove_suffix(1)) {
            const bool was_in_word = in_word;
            in_word = !is_space(text.back()) && (in_word || is_ascii_letter(text.back()));
            if ((words += in_word && !was_in_word) == SENTENCE_WORDS) return false;
        }
        return words;
    }

    static bool is_southeast_asian_letter(u32 point) {
        return point >= 0xe00 && unicode::is_southeast_asian(point) &&
               unicode::properties(point).kind() == unicode::Kind::unspaced;
    }

    // Whether a space may end a sentence: it stands between two such letters, and beside no Thai or
    // Lao word that links two phrases.
    static bool space_parts(std::string_view before, std::string_view after) {
        // "And", "or", "which", and the signs for a repeated and for a shortened word.
        static constexpr std::string_view CONTINUING[] = {"และ", "หรือ", "ซึ่ง",  "ๆ", "ฯ",
                                                          "ແລະ", "ຫຼື",   "ເຊິ່ງ", "ໆ"};
        // "And", "or", "that", "is", "namely" and "such as".
        static constexpr std::string_view UNFINISHED[] = {"และ", "หรือ", "ว่า", "คือ", "ได้แก่", "เช่น",
                                                          "ແລະ", "ຫຼື",   "ວ່າ", "ຄື",  "ເຊັ່ນ"};
        // A quotation mark may stand between the letter and the space.
        const auto has_letter = [](std::string_view text, auto take) {
            u32 point = text.empty() ? 0 : take(text);
            if (!text.empty() && (point == '"' || point == U'“' || point == U'”'))
                point = take(text);
            return is_southeast_asian_letter(point);
        };
        return has_letter(before, sentences::take_last) &&
               has_letter(after, sentences::take_first) &&
               std::ranges::none_of(CONTINUING,
                                    [&](auto word) { return after.starts_with(word); }) &&
               std::ranges::none_of(UNFINISHED, [&](auto word) { return before.ends_with(word); });
    }

    size_t depth_ = 0;
    u8 quotes_ = 0;
};

// A piece is a block of lines or, where a block is plain prose, each of its sentences.
// Keeps its buffers between texts; use one for each thread.
class SentencePieces {
public:
    explicit SentencePieces(bool cut_code) : blocks_(cut_code) {}

    void add(std::string_view text, std::span<const Span> words, std::vector<Piece>& pieces) {
        text_ = text.data(), words_ = words, pieces_ = &pieces;
        word_ = 0, start_ = nullptr, follows_ = true;
        bool request_between = false;
        for (const TextLine& line : blocks_.read(text)) {
            if (!Blocks::holds_text(line)) {
                request_between |= line.role == Role::request && !only_spaces_text(line);
                continue;
            }
            const std::string_view content = trimmed(line.text);
            if (!line.joined || !start_) {
                close();
                follows_ &= !request_between;
                open(content.data());
                ends_ = {}, in_list_ = false;
            } else {
                stays_ |= request_between;
            }
            request_between = false;
            note(line);
            in_list_ |= line.opening == Opening::item;
            if (!in_list_ && is_plain_prose(line, content)) {
                ends_.each(content, [&](const char* end, const char* next) {
                    end_ = end, is_open_ = false;
                    close();
                    open(next);
                });
            }
            end_ = content.data() + content.size();
            is_open_ = line.role == Role::prose && line.ending == Ending::open;
        }
        close();
    }

private:
    static constexpr size_t LABEL_WORDS = 2;

    // Returns whether a man page's request only adds space, and so opens nothing that another must
    // close.
    static bool only_spaces_text(const TextLine& line) {
        static constexpr sentences::ShortWords SPACING(". .PP .P .LP .Pp .IP .sp .br ");
        return SPACING.has(line.body) || line.body.starts_with(".IX ");
    }

    bool is_plain_prose(const TextLine& line, std::string_view content) const {
        return line.role == Role::prose && !line.indented && line.body.size() == content.size() &&
               !blocks_.spares(line) && !Blocks::has_columns(line);
    }

    void note(const TextLine& line) {
        const std::string_view body = line.body;
        if (line.role == Role::title || Blocks::is_numbered_heading(line)) {
            rank_ = Piece::title;
            stays_ |= blocks_.spares_as_code(line);
        } else if (line.role == Role::directive && blocks_.is_roff()) {
            rank_ = std::max(rank_, Piece::term);
        } else {
            const bool frames_code = body.starts_with("```") || body.starts_with("~~~") ||
                                     (blocks_.is_roff() && body.starts_with('.'));
            stays_ |= blocks_.spares(line) || (line.role == Role::code && frames_code);
        }
    }

    void open(const char* start) { start_ = start, rank_ = Piece::text, stays_ = false; }

    u32 words_before(const char* place) {
        while (word_ < words_.size() && words_[word_].start < place - text_) ++word_;
        return u32(word_);
    }

    // Ends the open piece. One without words is not listed, so it is cut only between two others
    // that are.
    void close() {
        if (!start_) return;
        if (stays_) return void(follows_ = false);
        const u32 first = words_before(start_), end = words_before(end_);
        if (first == end) return;
        if (rank_ == Piece::text && is_open_ && end - first <= LABEL_WORDS) rank_ = Piece::label;
        pieces_->push_back({first, end, u32(start_ - text_), u32(end_ - text_), rank_,
                            std::exchange(follows_, true)});
    }

    Blocks blocks_;
    SentenceEnds ends_;
    const char* text_ = nullptr;
    std::span<const Span> words_;
    size_t word_ = 0;
    std::vector<Piece>* pieces_ = nullptr;
    // These describe the open piece.
    const char *start_ = nullptr, *end_ = nullptr;
    Piece::Rank rank_ = Piece::text;
    bool stays_ = false, follows_ = true, in_list_ = false, is_open_ = false;
};

}  // namespace maybeset
