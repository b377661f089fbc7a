// The digest that stands for a text too short to have a signature. Stored states depend on it.
#pragma once

#include <string>
#include <utility>

#include "kernel/hash/key_hash.hpp"
#include "kernel/text/sign_neighbours.hpp"
#include "kernel/text/utf8.hpp"

namespace maybeset {

// Two texts have one digest if they are equal but for case, spacing and sentence punctuation.
// Signs, symbols and emoji count, and so does all of a text that has no words. Where a mark may be
// either, it counts. Use one for each thread.
class ShortDigester {
public:
    Hash operator()(std::string_view text) {
        const auto words = normal_form(text);
        // Inverting the high word keeps these apart from the digests of texts with words.
        return words.empty() ? Hash{xxh3(text).low, ~xxh3(text).high} : xxh3(words);
    }

    // Returns the text without what is ignored, valid until the next call. It is empty if the text
    // has no words.
    std::string_view normal_form(std::string_view text) {
        const auto folded = fold_case(text);
        if (kept_.size() < 2 * folded.size() + 4) kept_.resize(2 * folded.size() + 4);
        const Surroundings around(folded);
        char* out = kept_.data();
        // A gap is written only where two words would otherwise run together.
        bool has_words = false, after_word = false, gap = false;
        for (const char *at = folded.data(), *const end = at + folded.size(); at < end;) {
            // Small letters, which are most of the text, and the spaces among them.
            if (u8(*at - 'a') < 26) {
                if (gap && after_word) *out++ = ' ';
                at += copy_plain_words(at, end, out);
                has_words = after_word = true, gap = false;
                continue;
            }
            const char* const from = at;
            const u32 point = around.next(at);
            const Kind kind = point == EMOJI_STYLE ? Kind::separator : kind_of(point);
            if (kind == Kind::separator &&
                (is_space(point) || is_punctuation(around, point, from, at))) {
                gap = true;
                continue;
            }
            const bool in_word = kind == Kind::letter || kind == Kind::digit;
            if (gap && after_word && in_word) *out++ = ' ';
            if (point < 0x80) *out++ = char(point);
            else out = std::copy(from, at, out);
            has_words |= kind != Kind::separator, after_word = in_word, gap = false;
        }
        return {kept_.data(), has_words ? out : kept_.data()};
    }

private:
    using Kind = unicode::Kind;
    static constexpr u32 EMOJI_STYLE = 0xfe0f;

    static Kind kind_of(u32 point) { return unicode::properties(point).kind(); }

    // Copies the small letters at `from`, and each single space between them. Returns their bytes.
    static size_t copy_plain_words(const char* from, const char* end, char*& out) {
        const auto is_small = [](char byte) { return u8(byte - 'a') < 26; };
        const char* at = from + 1;
        while (end - at > 1 && (is_small(*at) | ((*at == ' ') & is_small(at[1])))) ++at;
        out = std::copy(from, at, out);
        return size_t(at - from);
    }

    // Recognizes powers, indexes, fractions and mathematical alphabets, which NFKC would make
    // plain. In a text of a few words, "10²" and "102" must stay different.
    static bool has_meaningful_form(u32 point) {
        return unicode::properties(point).unstable() &&
               (point - U'²' < 2 || point == U'¹' || point - U'¼' < 3 || point - 0x2b0 < 0x35 ||
                point - 0x1d2c < 0x94 || point - 0x2070 < 0xb5 || point - 0x2150 < 0x10 ||
                point - 0x1d400 < 0x400);
    }

    // Applies NFKC and case folding, except to meaningful forms and to bytes that are not UTF-8.
    std::string_view fold_case(std::string_view text) {
        folded_.assign(text);
        u8 any = 0;
        for (char& byte : folded_) any |= u8(byte), byte |= u8(byte - 'A') < 26 ? 0x20 : 0;
        if (any < 0x80) return folded_;
        folded_.clear();
        const char* copied = nullptr;
        const auto take = [&](u32 point, Kind, const char* from, const char* to) {
            if ((point | u8(*from)) < 0x80) return folded_.push_back(char(point));
            const char* at = from;
            const u32 source = unicode::decode(at, to);
            if (source == unicode::REPLACEMENT || has_meaningful_form(source)) {
                if (std::exchange(copied, from) != from) folded_.append(from, size_t(to - from));
            } else {
                char bytes[4];
                folded_.append(bytes, size_t(put_utf8(bytes, point) - bytes));
            }
        };
        unicode::normalize(text.data(), text.data() + text.size(), std::false_type(), points_,
                           take);
        return folded_;
    }

    // Returns whether the mark at `from` is mere sentence punctuation. For a run of dashes it moves
    // `to` to the run's end.
    static bool is_punctuation(const Surroundings& around, u32 point, const char* from,
                               const char*& to) {
        if (point == '-') return is_hyphen_or_pause(around, from, to);
        if (!is_mark(point) || point >= 0x80) return is_mark(point);
        const u32 before = around.before(from), after = around.after(to);
        const bool after_word = kind_of(before) != Kind::separator;
        const bool before_word = kind_of(after) != Kind::separator;
        const bool after_term = !is_space(before) && around.left_of(from).is == Neighbour::term;
        // 3.5, 1,000, 12:30
        if (kind_of(before) == Kind::digit && kind_of(after) == Kind::digit) return false;
        switch (point) {
            case ',':  // (1,)
                return after != ')' && after != ']';
            case '\'':  // f'(x), 5", name="text"
            case '"':
                if (Characters("([=").has(before)) return false;
                return before_word || !(after_term || before == point);
            case '!':  // n!
                if (after_term) return false;
        }
        // .5, .NET, !done and a[i:j], but not "one.Two" or "...and"
        if (before_word) {
            if (!after_word) return point == '.' && before == '.';
            return !after_term || around.right_of(to).is != Neighbour::term;
        }
        // a != b, a[1:], std::map, :)
        if (after == ')') return point != ':' && point != ';';
        return is_space(after) || (is_mark(after) && !(point == ':' && after == ':'));
    }

    static bool is_mark(u32 point) {
        if (point < 0x80) return Characters(".,:;?!'\"").has(point);
        return MARKS.find(char32_t(point)) != MARKS.npos;
    }

    static bool is_hyphen_or_pause(const Surroundings& around, const char* from, const char*& to) {
        if (around.before(from) == '-') return false;
        const char* end = to;
        const bool doubled = around.after(end) == '-';
        if (doubled) around.next(end);
        const Neighbour left = around.left_of(from), right = around.right_of(end);
        // A dash on one side of a word is a sign or an option: "HER2- cells", "ls -la".
        if (!left.is_operand() || !right.is_operand() || left.spaced != right.spaced) return false;
        if (is_minus(left, right)) return false;
        return to = end, true;
    }

    // Other scripts' stops, commas and quotation marks, long dashes, and invisible breaks.
    static constexpr std::u32string_view MARKS =
        U"¡¿«»‹›‘’‚“”„—―、。「」『』・،؛؟۔।॥։።፣\u00ad\u200b\ufeff";

    std::string folded_, kept_;
    std::vector<u32> points_;
};

// The rule of version 1 states: only case and the amount of white space are ignored.
inline Hash version_1_digest(std::string_view text, std::string& scratch) {
    // Folding makes at most three times the bytes.
    if (scratch.size() < 3 * text.size()) scratch.resize(3 * text.size());
    char* out = scratch.data();
    bool gap = false;
    for (const char *at = text.data(), *const end = at + text.size(); at < end;) {
        const char* const from = at;
        const u32 point = unicode::decode(at, end);
        if (is_space(point)) {
            gap = out != scratch.data();
            continue;
        }
        if (gap) *out++ = ' ', gap = false;
        if (point < 0x80) {
            *out++ = char(point - 'A' < 26 ? point | 0x20 : point);
        } else if (unicode::properties(point).folds()) {
            for (const u32 part : unicode::folded(point)) out = put_utf8(out, part);
        } else {
            out = std::copy(from, at, out);
        }
    }
    return xxh3({scratch.data(), out});
}

}  // namespace maybeset
