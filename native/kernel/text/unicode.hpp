// NFKC and case folding, by tables that do not change with the system or the Python version.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "kernel/text/unicode_tables.hpp"

namespace maybeset::unicode {

// Marks count as letters. An `unspaced` character is of a script written without spaces.
enum class Kind : u8 { separator, letter, digit, unspaced };

// The format characters that are never drawn, and the variation selectors: the first and last of
// each range. `VisibleText` looks for their first two bytes.
inline constexpr std::pair<u32, u32> INVISIBLE_RANGES[] = {
    {0xad, 0xad},       {0x61c, 0x61c},     {0x180b, 0x180f},  {0x200b, 0x200f},
    {0x202a, 0x202e},   {0x2060, 0x206f},   {0xfe00, 0xfe0f},  {0xfeff, 0xfeff},
    {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff}};

struct Properties {
    static constexpr u32 INVISIBLE = 64;

    u32 bits;

    Kind kind() const { return Kind(bits & 3); }
    // Hangul syllables are left whole: nothing depends on taking them apart.
    bool decomposes() const { return bits & 4; }
    bool folds() const { return bits & 8; }
    // Normalisation may combine or swap it with the character before.
    bool attaches() const { return bits & 16; }
    // NFKC changes it even where it stands alone.
    bool unstable() const { return bits & 32; }
    bool invisible() const { return bits & INVISIBLE; }
    u8 combining_class() const { return u8(bits >> 8); }
};

template <class Run, size_t Count>
const Run& run_of(const Run (&runs)[Count], u32 point) {
    return std::ranges::upper_bound(runs, point, {}, &Run::first)[-1];
}

inline const auto BASIC_PLANE = [] {
    std::array<u16, 0x10000> plane;
    for (const PropertyRun* run = PROPERTY_RUNS; run->first < plane.size(); ++run) {
        std::fill(&plane[run->first], plane.data() + std::min(run[1].first, 0x10000u), run->bits);
    }
    for (const auto& [first, last] : INVISIBLE_RANGES) {
        for (u32 point = first; point <= last && point < plane.size(); ++point)
            plane[point] |= Properties::INVISIBLE;
    }
    return plane;
}();

[[gnu::noinline]] inline Properties rare_properties(u32 point) {
    const auto holds = [&](auto range) { return range.first <= point && point <= range.second; };
    return {run_of(PROPERTY_RUNS, point).bits |
            Properties::INVISIBLE * std::ranges::any_of(INVISIBLE_RANGES, holds)};
}

inline Properties properties(u32 point) {
    return point < BASIC_PLANE.size() ? Properties{BASIC_PLANE[point]} : rare_properties(point);
}

inline bool is_invisible(u32 point) { return properties(point).invisible(); }

// Whether an `unspaced` character is of Thai, Lao, Khmer, Burmese or a related script. These spell
// a word with several letters, where Chinese and Japanese take one or two characters.
inline bool is_southeast_asian(u32 point) { return point < 0x3000 || point - 0xa980 < 0x160; }

inline std::span<const u32> mapped(const MappingRun& run, const u32* points, u32 point) {
    return {points + run.at + (point - run.first) * run.length, run.length};
}

// Returns the case folding of a point, for which `folds` must be true.
inline std::span<const u32> folded(u32 point) {
    return mapped(run_of(FOLDING_RUNS, point), FOLDING_POINTS, point);
}

inline void append_decomposed(u32 point, std::vector<u32>& out) {
    if (!properties(point).decomposes()) return out.push_back(point);
    const auto parts = mapped(run_of(DECOMPOSITION_RUNS, point), DECOMPOSITION_POINTS, point);
    out.insert(out.end(), parts.begin(), parts.end());
}

// Returns the character that the two compose to, or 0.
inline u32 composed(u32 first, u32 second) {
    // Hangul composes by arithmetic: section 3.12 of the Unicode Standard.
    constexpr u32 SYLLABLE = 0xac00, LEAD = 0x1100, VOWEL = 0x1161, TAIL = 0x11a7;
    constexpr u32 LEADS = 19, VOWELS = 21, TAILS = 28;
    if (first - LEAD < LEADS && second - VOWEL < VOWELS) {
        return SYLLABLE + ((first - LEAD) * VOWELS + second - VOWEL) * TAILS;
    }
    if (first - SYLLABLE < LEADS * VOWELS * TAILS && (first - SYLLABLE) % TAILS == 0 &&
        second - TAIL - 1 < TAILS - 1) {
        return first + second - TAIL;
    }
    const auto key = [](const Composition& pair) { return u64(pair.first) << 32 | pair.second; };
    const u64 wanted = key({first, second, 0});
    const auto* found = std::ranges::lower_bound(COMPOSITIONS, wanted, {}, key);
    return found != std::end(COMPOSITIONS) && key(*found) == wanted ? found->composed : 0;
}

// Turns decomposed characters into their normal form: marks in order, then composed.
inline void compose(std::vector<u32>& points) {
    const auto rank = [](u32 point) { return properties(point).combining_class(); };
    for (auto from = points.begin(); from != points.end();) {
        const auto to = std::find_if_not(from, points.end(), rank);
        if (!std::ranges::is_sorted(from, to, {}, rank)) {
            std::ranges::stable_sort(from, to, {}, rank);
        }
        from = std::find_if(to, points.end(), rank);
    }
    size_t count = 0;
    u32* starter = nullptr;
    for (const u32 point : points) {
        const bool reaches =
            starter && (starter == &points[count - 1] || rank(points[count - 1]) < rank(point));
        if (const u32 both = reaches ? composed(*starter, point) : 0) {
            *starter = both;
            continue;
        }
        if (rank(point) == 0) starter = &points[count];
        points[count++] = point;
    }
    points.resize(count);
}

inline constexpr u32 REPLACEMENT = 0xfffd;

// Reads one code point and moves `at` past it. A byte that starts no valid sequence gives
// REPLACEMENT.
inline u32 decode(const char*& at, const char* end) {
    const u32 lead = u8(*at++);
    if (lead < 0x80) return lead;
    const int trailing = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    if (lead < 0xc2 || lead > 0xf4 || end - at < trailing) return REPLACEMENT;
    u32 point = lead & 0x3f >> trailing;
    for (int i = 0; i < trailing; ++i) {
        if ((at[i] & 0xc0) != 0x80) return REPLACEMENT;
        point = point << 6 | (at[i] & 0x3f);
    }
    constexpr u32 LOWEST[] = {0, 0x80, 0x800, 0x10000};
    if (point < LOWEST[trailing] || point > 0x10ffff || point >> 11 == 0xd800 >> 11) {
        return REPLACEMENT;
    }
    return at += trailing, point;
}

// Calls `take(point, kind, from, to)` for each character of the text after NFKC and case folding.
// `from` and `to` enclose its source, which several characters may share. With `skips_invisible`, a
// bool or a constant, the text is read as if it had no invisible characters.
template <class Take>
void normalize(const char* at, const char* end, auto skips_invisible, std::vector<u32>& scratch,
               Take take) {
    const u32 skipped = skips_invisible ? Properties::INVISIBLE : 0;
    const char *from = at, *to = at, *ahead_from = at;
    u32 ahead = 0;
    Properties ahead_is{};
    const auto advance = [&] {
        to = at;
        do {
            ahead_from = at;
            ahead = at < end ? decode(at, end) : 0;
            ahead_is = properties(ahead);
        } while (ahead_is.bits & skipped);
    };
    const auto fold = [&](u32 point, Properties is) {
        if (!is.folds()) return take(point, is.kind(), from, to);
        if (point < 0x80) return take(point | 0x20, Kind::letter, from, to);
        for (const u32 part : folded(point)) take(part, properties(part).kind(), from, to);
    };
    for (advance(); ahead_from < end;) {
        from = ahead_from;
        const u32 point = ahead;
        const Properties is = ahead_is;
        advance();
        if (!is.unstable() && !ahead_is.attaches()) [[likely]] {
            fold(point, is);
            continue;
        }
        scratch.clear();
        append_decomposed(point, scratch);
        for (; ahead_is.attaches(); advance()) append_decomposed(ahead, scratch);
        compose(scratch);
        for (const u32 part : scratch) fold(part, properties(part));
    }
}

}  // namespace maybeset::unicode
