// What decontamination knows of the benchmark items. docs/decontamination.md has the rules.
//
// A text is held in two forms. Its *words* are all its tokens. Its *wording* leaves out numbers and
// single letters, so that neither a changed number nor an option's label changes it. A word of the
// wording is *distinctive* unless it lies in a template: a window that many questions share.
#pragma once

#include "kernel/dedup/window_index.hpp"
#include "kernel/text/tokens.hpp"

namespace maybeset {

// These lengths are sums of the tokens' weights. The first is the least that identifies an item: a
// shorter question needs its answer or options beside it, and no shorter overlap counts.
inline constexpr u32 MIN_MATCH_LENGTH = 8 * WORD;
// The least length of a short question and the fields beside it: six words, to the nearest word.
inline constexpr u32 MIN_LENGTH_WITH_ANSWER = 6 * WORD - HALF_WORD;
// The least length of a reference solution that matches by itself.
inline constexpr u32 MIN_SOLUTION_LENGTH = 6 * WORD;
// A shorter part of a short question may be a stock phrase, and needs the answer beside it.
inline constexpr u32 MIN_QUESTION_PART_LENGTH = 13 * WORD, SHORT_QUESTION_LENGTH = 24 * WORD;
// The questions about one passage count as one sharer of it, up to this many.
inline constexpr size_t MOST_QUESTIONS_OF_PASSAGE = 64;
// Text that more than this many different questions share is a template.
inline constexpr size_t MOST_SHARERS = 10;
// The windows by which a long run of words and a short question are found.
inline constexpr size_t LONG_WINDOW = 8, SHORT_WINDOW = 2;

inline Word word_of(const Token& token) {
    return u32(token.hash >> 32) << 6 | token.trivial << 5 | token.weight;
}
inline bool is_wording(Word word) { return !(word & 32); }

inline u32 weight(Words words) {
    u32 sum = 0;
    for (const Word word : words) sum += weight(word);
    return sum;
}

// What a field is for. corpus/steps/item_roles.py explains each.
enum class Role : u8 {
    question,
    prompt,
    instruction,
    other,
    passage,
    option,
    answer,
    ignored,
    task,
    canary,
};

// An item has one such field at most.
inline bool is_question(Role role) {
    return role == Role::question || role == Role::task || role == Role::canary;
}

struct Range {
    u32 start, end;

    u32 size() const { return end - start; }
    Words of(Words all) const { return all.subspan(start, size()); }
};

struct Field {
    Range words;
    Role role;
    // For a solution that matches by itself, the position of the window by which it is found.
    u32 anchor = 0;
};

// The arithmetic signs that stand between numbers or single letters.
struct Operators {
    u32 hash = 0, count = 0;

    bool operator==(const Operators&) const = default;

    void add_from(std::string_view text) {
        static constexpr std::pair<std::string_view, char> SPELLINGS[] = {
            {"−", '-'}, {"×", '*'}, {"÷", '/'}};
        static constexpr auto IS_SIGN = [] {
            std::array<bool, 256> table{};
            for (const char sign : std::string_view("+-*/^=<>%")) table[u8(sign)] = true;
            return table;
        }();
        for (size_t at = 0; at < text.size(); ++at) {
            char sign = text[at];
            if (u8(sign) > 127) {
                for (const auto& [spelling, plain] : SPELLINGS)
                    if (text.substr(at).starts_with(spelling)) sign = plain;
            }
            if (IS_SIGN[u8(sign)]) hash = hash * 131 + u8(sign), ++count;
        }
    }

    // Collects the operators between the words. `spans` has the place of each word in `text`.
    static Operators between(Words words, std::span<const Span> spans, std::string_view text) {
        Operators found;
        for (size_t i = 1; i < words.size(); ++i) {
            if (is_wording(words[i - 1]) && is_wording(words[i])) continue;
            const auto gap = size_t(std::max<i64>(spans[i].start - spans[i - 1].end, 0));
            const std::string_view signs = text.substr(size_t(spans[i - 1].end), gap);
            // Beside a word, a lone dash or slash is punctuation.
            Operators with = found;
            with.add_from(signs);
            const bool beside_word = is_wording(words[i - 1]) || is_wording(words[i]);
            if (!beside_word || signs.find_first_of("+*^=") != signs.npos) found = with;
        }
        return found;
    }
};

// How much of an item's question a document must hold in order to match.
enum class Finding : u8 {
    never,
    by_overlap,  // enough of its distinctive words
    by_wording,  // all its wording, since little of that is distinctive
    by_words,    // all its words and operators, since the wording is short or a template
    with_answer  // the same, and another field beside it
};

struct Item {
    Range words, wording, question_words, question_wording, fields;
    // The first item that asks the same question.
    u32 original;
    // The position of the window by which a question is found as a whole.
    u32 anchor;
    Operators operators;
    Finding finding;
};

struct MatchRules {
    // 0 asks for nothing but whole questions and unbroken runs, which may then cross fields.
    double min_overlap;
    size_t run_words;

    size_t long_window() const { return std::min(LONG_WINDOW, run_words); }
};

template <template <class> class Array>
struct ItemTables {
    Array<Item> items;
    Array<Field> fields;
    // The words and the wording of all items. A zero separates items and, in `words`, also fields.
    Array<Word> words, wording;
    // For each of `words`, whether it is distinctive.
    Array<u8> is_distinctive;
    // For each position in `wording`, the length of the distinctive words before it.
    Array<u32> distinctive_before;
    WindowIndex<Array> wording_windows, long_windows, short_windows, single_words;

    void each_array(auto visit) {
        visit(items), visit(fields), visit(words), visit(wording);
        visit(is_distinctive), visit(distinctive_before);
        for (auto* index : {&wording_windows, &long_windows, &short_windows, &single_words})
            index->each_array(visit);
    }

    // Returns the length of the distinctive words in a range of `wording`, or 0 if the range is
    // reversed.
    u32 distinctive_length(u32 start, u32 end) const {
        return start < end ? distinctive_before[end] - distinctive_before[start] : 0;
    }
    u32 distinctive_length(Range range) const { return distinctive_length(range.start, range.end); }
};

}  // namespace maybeset
