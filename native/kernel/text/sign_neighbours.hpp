// Classifies what stands on either side of a sign, which tells a minus from a hyphen and a product
// from emphasis. Stored states depend on these rules.
#pragma once

#include <string_view>

#include "kernel/text/unicode.hpp"

namespace maybeset {

inline bool is_space(u32 point) {
    return point - '\t' < 5 || point == ' ' || point == 0x85 || point == 0xa0 || point == 0x1680 ||
           point - 0x2000 < 11 || point - 0x2028 < 2 || point == 0x202f || point == 0x205f ||
           point == 0x3000;
}

// A set of ASCII characters.
struct Characters {
    u64 bits[2] = {};

    consteval Characters(const char* members) {
        for (; *members; ++members) bits[*members / 64] |= u64(1) << *members % 64;
    }
    bool has(u32 point) const { return point < 128 && bits[point / 64] >> point % 64 & 1; }
};

// The nearest thing on the same line, to the left or to the right of a sign.
struct Neighbour {
    // A `term` is plainly mathematical: a word with one letter at most (`12`, `x`, `2n`), a call
    // or a bracket. A `word` is any other word, or a quoted one.
    enum { nothing, line_edge, word, term } is;
    bool spaced;

    bool is_operand() const { return is >= word; }
};

// Whether a single dash is a minus, and not a hyphen ("x-ray") or a pause ("wait - there").
inline bool is_minus(Neighbour left, Neighbour right) {
    const int terms = (left.is == Neighbour::term) + (right.is == Neighbour::term);
    return terms >= (left.spaced || right.spaced ? 1 : 2);
}

// Reads a text in both directions. Beyond its ends are line breaks.
class Surroundings {
public:
    explicit Surroundings(std::string_view text)
        : begin_(text.data()), end_(begin_ + text.size()) {}

    // These two return the next or the previous character, and move `at` over it.
    u32 next(const char*& at) const {
        if (at == end_) return '\n';
        return u8(*at) < 0x80 ? u32(*at++) : plain(unicode::decode(at, end_));
    }
    u32 previous(const char*& at) const {
        if (at == begin_) return '\n';
        if (u8(at[-1]) < 0x80) return u32(*--at);
        const char* start = at - 1;
        while (start > begin_ && at - start < 4 && (*start & 0xc0) == 0x80) --start;
        const char* stop = start;
        const u32 point = unicode::decode(stop, at);
        if (stop != at) return --at, unicode::REPLACEMENT;
        return at = start, plain(point);
    }
    u32 after(const char* at) const { return next(at); }
    u32 before(const char* at) const { return previous(at); }

    Neighbour left_of(const char* at) const {
        u32 point = previous(at);
        const bool spaced = is_blank(point);
        while (is_blank(point)) point = previous(at);
        if (is_in_word(point)) {
            const bool term = is_term(point, [&] { return previous(at); });
            return {term ? Neighbour::term : Neighbour::word, spaced};
        }
        if (Characters(")]}%").has(point) || is_constant(point)) return {Neighbour::term, spaced};
        if (Characters("'\"`$").has(point)) return {Neighbour::word, spaced};
        return {is_space(point) ? Neighbour::line_edge : Neighbour::nothing, spaced};
    }

    Neighbour right_of(const char* at) const {
        u32 point = next(at);
        const bool spaced = is_blank(point);
        while (is_blank(point)) point = next(at);
        // An operand may have a sign of its own, a currency or a leading decimal point.
        if (Characters("-+!").has(point) || point == U'√') point = next(at);
        if (point == '$' || point == U'£' || point == U'€') point = next(at);
        if (point == '.' && after(at) - '0' < 10) point = next(at);
        if (is_in_word(point)) {
            if ((point | 0x20) == 'a' && starts_next_word(at)) return {Neighbour::word, spaced};
            const bool term = is_term(point, [&] { return point = next(at); });
            while (!term && is_in_word(point) && kind(point) != Kind::unspaced) point = next(at);
            return {term || point == '(' ? Neighbour::term : Neighbour::word, spaced};
        }
        if (Characters("([{\\").has(point) || is_constant(point)) return {Neighbour::term, spaced};
        if (Characters("'\"`_").has(point)) return {Neighbour::word, spaced};
        return {is_space(point) ? Neighbour::line_edge : Neighbour::nothing, spaced};
    }

    // Infinity, the empty set and degrees are among the signs in Unicode, but are operands.
    static bool is_constant(u32 point) { return point == U'∞' || point == U'∅' || point == U'°'; }

private:
    using Kind = unicode::Kind;

    // Maps full-width forms, and the hyphens, en dash and minus, to their ASCII equivalents.
    static u32 plain(u32 point) {
        if (point - 0xff01 < 94) return point - 0xff01 + '!';
        return point - 0x2010 < 4 || point == 0x2212 ? '-' : point;
    }
    static Kind kind(u32 point) { return unicode::properties(point).kind(); }
    static bool is_in_word(u32 point) { return kind(point) != Kind::separator; }
    static bool is_blank(u32 point) {
        return point == ' ' || point == '\t' || (point >= 0xa0 && is_space(point));
    }

    // Returns whether a space and a letter follow, as after the article in "Cancer - a review",
    // which is then not a variable.
    bool starts_next_word(const char* at) const {
        return next(at) == ' ' && kind(next(at)) == Kind::letter;
    }

    template <class Step>
    static bool is_term(u32 point, Step step) {
        if (kind(point) == Kind::unspaced) return false;
        for (int letters = 0; is_in_word(point) && kind(point) != Kind::unspaced; point = step()) {
            if ((letters += kind(point) == Kind::letter) > 1) return false;
        }
        return true;
    }

    const char *begin_, *end_;
};

}  // namespace maybeset
