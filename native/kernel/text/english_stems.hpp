// Reduces an English word to what a rephrasing is likely to keep of it.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "kernel/integers.hpp"

namespace maybeset::english {

inline constexpr size_t STEM_LETTERS = 6;

// The first eight letters of a word in lower case, the first in the lowest byte, and its length.
struct Letters {
    u64 first = 0;
    size_t length = 0;

    static constexpr Letters of(std::string_view word) {
        u64 first = 0;
        for (size_t i = std::min<size_t>(word.size(), 8); i--;) first = first << 8 | u8(word[i]);
        return {first, word.size()};
    }

    constexpr bool operator==(const Letters&) const = default;
};

// Words that say nothing of a text's subject. The last are what splitting leaves of "isn't",
// "19th".
inline constexpr std::string_view STOP_WORDS =
    "about above according after again against all also although am among an and another any are "
    "as at be because been before being below between both but by can cannot could did do does "
    "doing done down during each either else every few following for from further get gets given "
    "got had has have having he her here hers herself him himself his how however if in into is it "
    "its itself just let many may me might more most much must my neither no nor not now of off on "
    "once only onto or other others our ours out over own per same shall she should since so some "
    "such than that the their theirs them themselves then there these they this those though "
    "through thus to too under until up upon us very was we were what when where whereas whether "
    "which while who whom whose why will with within without would yet you your yours "
    "aren didn doesn don isn wasn ll re ve nd rd st th ";

// Words that stand for a number, and irregular forms.
inline constexpr std::string_view REPLACEMENTS =
    "zero=0 one=1 two=2 three=3 four=4 five=5 six=6 seven=7 eight=8 nine=9 ten=10 eleven=11 "
    "twelve=12 thirteen=13 fourteen=14 fifteen=15 sixteen=16 seventeen=17 eighteen=18 nineteen=19 "
    "twenty=20 thirty=30 forty=40 fifty=50 sixty=60 seventy=70 eighty=80 ninety=90 hundred=100 "
    "thousand=1000 twice=2 double=2 thrice=3 triple=3 dozen=12 "
    "ate=eat began=begin bought=buy brought=bring built=build caught=catch children=child "
    "chose=choose drank=drink drove=drive feet=foot found=find gave=give grew=grow held=hold "
    "kept=keep lost=lose made=make men=man paid=pay ran=run said=say sold=sell spent=spend "
    "taught=teach thought=think took=take went=go women=woman won=win wrote=write ";

struct ListedWord {
    Letters word;
    // Empty for a stop word.
    Letters replacement;
};

inline constexpr size_t LIST_SLOTS = 2048;

constexpr size_t slot_of(Letters word) { return word.first * GOLDEN >> 53; }

// Both lists as a hash table with linear probing.
inline constexpr auto LISTED_WORDS = [] {
    std::array<ListedWord, LIST_SLOTS> table{};
    for (std::string_view list : {STOP_WORDS, REPLACEMENTS}) {
        for (size_t end; (end = list.find(' ')) != list.npos; list.remove_prefix(end + 1)) {
            const std::string_view entry = list.substr(0, end);
            const size_t sign = std::min(entry.find('='), end);
            const Letters word = Letters::of(entry.substr(0, sign));
            size_t slot = slot_of(word);
            while (table[slot].word.length) slot = (slot + 1) % LIST_SLOTS;
            table[slot] = {word, Letters::of(entry.substr(std::min(sign + 1, end)))};
        }
    }
    return table;
}();

// Returns the word's replacement, which may be digits; no letters for a stop word; or else the
// word.
inline Letters replaced(Letters word) {
    for (size_t slot = slot_of(word); LISTED_WORDS[slot].word.length;
         slot = (slot + 1) % LIST_SLOTS)
        if (LISTED_WORDS[slot].word == word) return LISTED_WORDS[slot].replacement;
    return word;
}

// Returns the word without its inflection, cut to STEM_LETTERS: "bakes", "baked" and "baking" give
// "bak".
inline u64 stem(Letters word) {
    size_t length = word.length;
    // A longer word's ending lies beyond the cut.
    if (length <= 8) {
        const auto ends_with = [&](std::string_view ending, size_t least_left) {
            if (length < ending.size() + least_left) return false;
            const u64 last = word.first << 8 * (8 - length) >> 8 * (8 - ending.size());
            return last == Letters::of(ending).first;
        };
        length -= ends_with("s", 3) & !ends_with("ss", 0);
        length -= 3 * ends_with("ing", 3) + 2 * (ends_with("ed", 3) | ends_with("ly", 4));
        length -= ends_with("e", 3);
        length -= ends_with("y", 3) | ends_with("i", 3);
        // Drop a doubled last letter, as in "running".
        if (length > 3)
            length -= u8(word.first >> 8 * (length - 1)) == u8(word.first >> 8 * (length - 2));
    }
    return word.first & ((u64(1) << 8 * std::min(length, STEM_LETTERS)) - 1);
}

}  // namespace maybeset::english
