// Judges from the start and the end of a text whether a sentence begins or ends there, in any
// script.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>
#include <utility>

#include "kernel/text/unicode.hpp"

namespace maybeset {

enum class Ending : u8 {
    full_stop,
    likely_stop,  // an ellipsis, "etc." or a stop inside quotes: a lower-case word may follow
    open,         // no sign either way: a heading, a menu, or the middle of a sentence
    unfinished,   // a comma, an abbreviation, or a word such as "the"
    colon,
};

enum class Opening : u8 {
    other,     // a capital, a digit or a sign
    caseless,  // a letter of a script that has no capitals
    lower,
    attached,  // a comma, a closing bracket or a particle, which no sentence starts with
    item,      // a bullet or a list's number
};

inline bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_ascii_letter(char c) { return u8((c | 0x20) - 'a') < 26; }

inline std::string_view trimmed(std::string_view text) {
    // Indentation is skipped by eight spaces at most, with no branch on its depth.
    while (text.size() >= 8 && text[0] == ' ') {
        const u64 others = load<u64>(text.data()) ^ 0x2020202020202020;
        text.remove_prefix(size_t(std::countr_zero(others)) / 8);
    }
    while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    return text;
}

// Returns about how wide the text is on a terminal, where East Asian characters take two columns.
inline size_t columns(std::string_view text) {
    u32 count = 0;
    for (const char c : text) count += ((u8(c) & 0xc0) != 0x80) + (u8(c) >= 0xe3);
    return count;
}

namespace sentences {

// A set of ASCII words of up to eight characters, given with a space after each.
class ShortWords {
public:
    constexpr explicit ShortWords(std::string_view words) {
        for (size_t end; (end = words.find(' ')) != words.npos; words.remove_prefix(end + 1)) {
            const u64 word = packed(words.substr(0, end));
            slots_[slot_of(word)] = word;
        }
    }

    constexpr bool has(std::string_view word) const {
        return word.size() <= 8 && slots_[slot_of(packed(word))];
    }

    // Whether what follows the text's last space is in the set. Nearly every line of prose is
    // asked, so no branch depends on the word's length.
    bool has_last_word_of(std::string_view text) const {
        if (text.size() < 8) return has(text.substr(text.rfind(' ') + 1));
        constexpr u64 EACH_BYTE = 0x0101010101010101;
        const u64 end = __builtin_bswap64(load<u64>(text.data() + text.size() - 8));
        const u64 others = end ^ EACH_BYTE * ' ';
        const u64 spaces = (others - EACH_BYTE) & ~others & EACH_BYTE << 7;
        return slots_[slot_of(end & (((spaces & -spaces) >> 7) - 1))];
    }

private:
    static constexpr u64 packed(std::string_view word) {
        u64 bytes = 0;
        for (const char c : word) bytes = bytes << 8 | u8(c);
        return bytes;
    }

    constexpr size_t slot_of(u64 word) const {
        size_t slot = word * GOLDEN >> 53;
        while (slots_[slot] && slots_[slot] != word) slot = (slot + 1) % slots_.size();
        return slot;
    }

    std::array<u64, 2048> slots_{};
};

// Articles, prepositions, conjunctions and auxiliaries of English, German, French, Spanish,
// Italian, Portuguese and Dutch. Those that often end a menu, as in "Sign in", are left out.
inline constexpr ShortWords LINKING_WORDS(
    "a an the The A of to for from with by at as into than that which whose and or but nor if "
    "when whether because is are was were be been has have can may must should will would its "
    "their see See between under using via through without within "
    "der die das den dem des Der Die Das eine einen einem einer eines und oder von vom zum zur "
    "im mit bei durch dass als "
    "le la les un une du de et ou pour dans sur par avec que qui au aux "
    "el los las una del y con para por il lo gli di della che e da do dos em um uma het een van ");

inline constexpr ShortWords ABBREVIATIONS(
    "e.g E.g i.e I.e eg ie cf Cf vs viz resp approx incl Mr Mrs Ms Dr Prof St Fig fig Eq Sec No "
    "Vol pp z.B d.h bzw vgl ca ggf Nr Mme Sr Sra U.S ");

inline bool among(u32 point, std::u32string_view points) {
    u32 found = 0;
    for (const u32 other : points) found |= other == point;
    return found;
}

// These take a character off a text that is not empty.
inline u32 take_first(std::string_view& text) {
    const char* at = text.data();
    const u32 point = unicode::decode(at, at + text.size());
    text.remove_prefix(size_t(at - text.data()));
    return point;
}

inline u32 take_last(std::string_view& text) {
    size_t size = 1;
    while (size < std::min<size_t>(4, text.size()) && (text[text.size() - size] & 0xc0) == 0x80)
        ++size;
    std::string_view last = text.substr(text.size() - size);
    text.remove_suffix(size);
    return take_first(last);
}

// Returns what follows the last space or opening bracket, or only its end if that is too long for
// `ShortWords`.
inline std::string_view last_word(std::string_view text) {
    size_t size = 0;
    for (; size < std::min<size_t>(9, text.size()); ++size) {
        const char c = text[text.size() - size - 1];
        if (c == ' ' || c == '\t' || c == '(') break;
    }
    return text.substr(text.size() - size);
}

// Judges whether a period ends a sentence. `text` is what stands before it.
inline Ending ending_at_period(std::string_view text) {
    const std::string_view word = last_word(text);
    const bool initial = word.size() == 1 && word[0] >= 'A' && word[0] <= 'Z';
    if (initial || ABBREVIATIONS.has(word)) return Ending::unfinished;
    const bool doubtful = word.ends_with('.') || word == "etc" || word == "al" || word == "Inc" ||
                          (word.size() > 1 && word[word.size() - 2] == '.');
    return doubtful ? Ending::likely_stop : Ending::full_stop;
}

// Takes off a roff font change or a reference such as "[12]", and tells whether there was one.
inline bool drop_trailing_markup(std::string_view& text) {
    size_t keep = text.size();
    if (keep >= 3 && text[keep - 3] == '\\' && text[keep - 2] == 'f') {
        keep -= 3;
    } else if (text.ends_with("\\&")) {
        keep -= 2;
    } else if (keep >= 3 && text.back() == ']') {
        const size_t before = text.find_last_not_of("0123456789", keep - 2);
        if (before < keep - 2 && text[before] == '[') keep = before;
    }
    return std::exchange(text, text.substr(0, keep)).size() != keep;
}

inline bool starts_item(std::string_view text) {
    const auto space_at = [&](size_t at) { return at < text.size() && is_space(text[at]); };
    if (text[0] == '-' || text[0] == '*' || text[0] == '+') return space_at(1);
    if (u8(text[0]) >= 0x80) return among(take_first(text), U"•‣◦▪●○■□・※→");
    const size_t start = text[0] == '(';
    size_t at = start;
    while (at < text.size() && (is_digit(text[at]) || (at > start && text[at] == '.'))) ++at;
    if (at > start && text[at - 1] == '.') return space_at(at);
    if (at == start) ++at;
    return at < text.size() && text[at] == ')' && space_at(at + 1);
}

}  // namespace sentences

inline Ending ending_of(std::string_view text) {
    using namespace sentences;
    Ending stop = Ending::full_stop;
    while (!text.empty()) {
        if (drop_trailing_markup(text)) continue;
        if (is_ascii_letter(text.back())) {
            return LINKING_WORDS.has_last_word_of(text) ? Ending::unfinished : Ending::open;
        }
        switch (const u32 point = take_last(text)) {
            case ' ':
            case '\t':
            case '*':
            case '_':
            case 0xa0:
            case 0x3000: continue;
            case '"':
            case '\'':
            case ')':
            case ']': stop = Ending::likely_stop; continue;
            case '.': return std::max(stop, ending_at_period(text));
            case '!':
            case '?': return stop;
            case ':':
            case U'：': return Ending::colon;
            case ',':
            case ';':
            case '(':
            case '[':
            case '{':
            case '\\':
            case '&': return Ending::unfinished;
            case '-': return text.ends_with('-') ? Ending::open : Ending::unfinished;
            case U'…': return Ending::likely_stop;
            default:
                if (point < 0x80) return Ending::open;
                if (among(point, U"。！？．｡।॥؟۔።։។။")) return stop;
                if (among(point, U"、，；､،؛（「『–—\u00ad‐はがをにでとのへもてや的和与與或在是"))
                    return Ending::unfinished;
                if (!among(point, U"”’“»«」』）】》")) return Ending::open;
                stop = Ending::likely_stop;
        }
    }
    return Ending::open;
}

// Classifies how the text opens. It must not start with a space.
inline Opening opening_of(std::string_view text) {
    using namespace sentences;
    if (text.empty()) return Opening::other;
    if (text.size() > 1 && is_ascii_letter(text[0]) && text[1] != ')')
        return text[0] >= 'a' ? Opening::lower : Opening::other;
    if (starts_item(text)) return Opening::item;
    while (!text.empty()) {
        if (text.size() >= 3 && text.starts_with("\\f")) {
            text.remove_prefix(3);
            continue;
        }
        const u32 point = take_first(text);
        if (point < 0x80) {
            if (is_ascii_letter(char(point))) return point >= 'a' ? Opening::lower : Opening::other;
            if (among(point, U",;)]}")) return Opening::attached;
            if (!among(point, U"([\"'`*_")) return Opening::other;
            continue;
        }
        if (among(point, U"、。，；）」』をがのはにへっゃゅょんー")) return Opening::attached;
        if (among(point, U"“‘„«（「『")) continue;
        const auto is = unicode::properties(point);
        if (is.kind() == unicode::Kind::separator || is.kind() == unicode::Kind::digit ||
            is.folds())
            return Opening::other;
        // Latin, Greek, Cyrillic and Armenian.
        const bool has_case = point < 0x590 || (point >= 0x1e00 && point < 0x2000);
        return has_case ? Opening::lower : Opening::caseless;
    }
    return Opening::other;
}

}  // namespace maybeset
