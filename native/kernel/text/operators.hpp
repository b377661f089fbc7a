// Finds the signs and operators that `near` counts as words: those between operands on one line
// ("a + b", "x<y"), and a sign before its operand ("-5"). Hyphens within words, bullets, rules,
// table borders, emphasis and tags are not among them. Stored states depend on these rules.
#pragma once

#include "kernel/text/sign_neighbours.hpp"
#include "kernel/text/tokens.hpp"

namespace maybeset {

class OperatorFinder {
public:
    explicit OperatorFinder(std::string_view text)
        : around_(text), begin_(text.data()), read_(begin_), end_(begin_ + text.size()) {}

    // Replaces `found` with the operators in `piece`. Pieces are consecutive parts of the text.
    void find(std::string_view piece, std::vector<Insertion>& found) {
        found.clear();
        for (size_t block = 0; block < piece.size(); block += 64) {
            const char* const first = piece.data() + block;
            for (u64 mask = mask_at<possible_starts>(piece, block); mask;) {
                const char* const at = first + std::countr_zero(mask);
                mask &= mask - 1;
                if (at < read_ || is_plainly_hyphen_or_path(at)) continue;
                if (const u64 hash = read(at)) found.push_back({size_t(at - piece.data()), hash});
                mask = read_ - first < 64 ? mask & ~u64(0) << (read_ - first) : 0;
            }
        }
    }

private:
    // Adjacent signs, such as "<=".
    struct Signs {
        u32 first = 0;
        size_t length = 0;
        bool all_alike = true, has_equals = false;
        u64 hash = 0;
    };

    // More signs than these in a row are a rule or a border.
    static constexpr size_t LONGEST = 3;

    // Returns whether the character is a sign. A vertical bar is not: it is far more often a
    // table's border.
    static bool is_sign(u32 point) {
        if (point < 0x80) return Characters("!%&*+-/<=>^").has(point);
        // The arrows, and after them the mathematical operators.
        return point == U'¬' || point == U'±' || point == U'×' || point == U'÷' ||
               (point - 0x2190 < 0x170 && !Surroundings::is_constant(point));
    }

    // Returns a mask of the bytes that are ASCII signs, or the first bytes of other signs.
    [[gnu::always_inline]] static u64 possible_starts(const char* bytes) {
        return bytes_that(bytes, [](auto byte) {
#if defined(__aarch64__)
            // The same set as below: a byte is in it if its two halves' entries share a bit.
            constexpr auto HALVES = [] {
                std::array<std::array<u8, 16>, 2> halves{};
                for (const u8 member : std::string_view("!%&*+-/<=>^\xc2\xc3\xe2\xef")) {
                    const u8 bit = u8(1 << member / 16 % 8);
                    halves[0][member % 16] |= bit, halves[1][member / 16] = bit;
                }
                return halves;
            }();
            return vtstq_u8(vqtbl1q_u8(std::bit_cast<uint8x16_t>(HALVES[0]), byte & 15),
                            vqtbl1q_u8(std::bit_cast<uint8x16_t>(HALVES[1]), byte >> 4));
#else
            return (byte - '<' < 3) | (byte - '*' < 2) | (byte - '%' < 2) | ((byte | 2) == '/') |
                   (byte == '!') | (byte == '^') | (byte - 0xc2 < 2) | (byte == 0xe2) |
                   (byte == 0xef);
#endif
        });
    }

    static bool is_ascii_letter(char byte) { return u8((byte | 0x20) - 'a') < 26; }

    // Quickly rules out the commonest signs: a hyphen or slash between a word and a letter, or
    // after a backslash.
    bool is_plainly_hyphen_or_path(const char* at) const {
        if (at - begin_ < 2 || end_ - at < 2) return false;
        const bool in_word =
            is_ascii_letter(at[-2]) & is_ascii_letter(at[-1]) & is_ascii_letter(at[1]);
        return ((*at | 2) == '/') & (in_word | (at[-1] == '\\'));
    }

    // Reads past the signs or the tag at `start`. Returns the operator's hash, or else 0.
    u64 read(const char* const start) {
        if ((read_ = tag_end(start))) return 0;
        // A rule, which may be long, is passed over at once.
        for (read_ = start; read_ < end_ && *read_ == *start;) ++read_;
        if (size_t(read_ - start) > LONGEST) return 0;
        Signs signs;
        read_ = start;
        for (const char* at = start;; read_ = at) {
            const u32 point = around_.next(at);
            if (!is_sign(point)) break;
            if (signs.length) {
                // The minus in "x=-5" belongs to the number.
                const bool has_own_operand = point == '-' && signs.first != '-' &&
                                             !is_sign(around_.after(at)) &&
                                             !is_space(around_.after(at));
                if (has_own_operand || tag_end(read_)) break;
            }
            if (!signs.length++) signs.first = point;
            signs.all_alike &= point == signs.first, signs.has_equals |= point == '=';
            signs.hash = (signs.hash + point) * GOLDEN;
        }
        if (!signs.length) return ++read_, 0;
        if (signs.length > LONGEST) return 0;
        const Neighbour left = around_.left_of(start);
        if (!left.is_operand() && (signs.length > 1 || !may_be_prefix(signs.first))) return 0;
        const Neighbour right = around_.right_of(read_);
        const bool counts =
            right.is_operand() && (is_infix(signs, left, right) || is_prefix(signs, left, right));
        return counts ? mix(signs.hash) | 1 : 0;
    }

    static bool is_infix(const Signs& signs, Neighbour left, Neighbour right) {
        if (!left.is_operand()) return false;
        // Emphasis and other markup have a space on one side only.
        const bool even = left.spaced == right.spaced, single = signs.length == 1;
        if (!signs.all_alike) return even || signs.has_equals;
        const int terms = (left.is == Neighbour::term) + (right.is == Neighbour::term);
        switch (signs.first) {
            case '-': return single && is_minus(left, right);
            case '/':  // Not in "and/or", a path or a comment.
                return even && ((single && left.spaced) || terms == 2);
            case '*': return even && (single || (signs.length == 2 && terms));
            case '%':
            case '&':
            case '^': return even;
            default: return signs.first != '!';
        }
    }

    // Returns whether the sign may precede an operand: signs of numbers, negation, and from "∀" on
    // the quantifiers, sums and the like.
    static bool may_be_prefix(u32 point) {
        return Characters("-+!").has(point) || point == U'¬' || point == U'±' || point == U'√' ||
               point - U'∀' < 0x14;
    }

    bool is_prefix(const Signs& signs, Neighbour left, Neighbour right) const {
        if (signs.length > 1 || right.spaced || (left.is_operand() && !left.spaced)) return false;
        switch (signs.first) {
            case '-':
            case '+':  // At the start of a line it may be a bullet that lacks its space.
                return right.is == Neighbour::term || left.is != Neighbour::line_edge;
            case '!':  // "![" starts an image in Markdown.
                return around_.after(read_) != '[';
            default: return may_be_prefix(signs.first);
        }
    }

    // Returns the end of a tag that starts here, such as "<b>", "</b>", "<br />" or "<a href='…'>",
    // or null.
    const char* tag_end(const char* at) const {
        if (*at++ != '<') return nullptr;
        if (at < end_ && *at == '/') ++at;
        if (at == end_ || !is_ascii_letter(*at)) return nullptr;
        bool has_space = false, has_attribute = false;
        for (; at < end_ && *at != '<' && *at != '\n'; ++at) {
            if (*at == '>') return !has_space || has_attribute || at[-1] == '/' ? at + 1 : nullptr;
            has_space |= *at == ' ';
            has_attribute |= at[-1] == '=' && (*at == '"' || *at == '\'');
        }
        return nullptr;
    }

    Surroundings around_;
    const char *begin_, *read_, *end_;  // all before `read_` is dealt with
};

}  // namespace maybeset
