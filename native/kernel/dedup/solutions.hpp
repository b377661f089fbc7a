// Tells which answers of a benchmark are programs that identify their item by themselves.
#pragma once

#include "kernel/dedup/benchmark_items.hpp"

namespace maybeset {

// Some line opens with a keyword, or ends as a statement or the head of a block does.
inline bool is_code(std::string_view text) {
    static constexpr std::string_view OPENINGS[] = {"def ", "return ", "import ", "class ",
                                                    "for ", "print(",  "SELECT ", "select ",
                                                    "fn ",  "func "};
    const bool has_signs = text.find_first_of("(=[*") != text.npos;
    while (has_signs && !text.empty()) {
        std::string_view line = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(line.size() + 1, text.size()));
        const size_t first = line.find_first_not_of(" \t\r");
        if (first == line.npos) continue;
        line = line.substr(first, line.find_last_not_of(" \t\r") + 1 - first);
        if (line.ends_with(';') || line.ends_with('{')) return true;
        for (const std::string_view opening : OPENINGS)
            if (line.starts_with(opening)) return true;
    }
    return false;
}

class SolutionRule {
public:
    SolutionRule() {
        Tokenizer tokenizer;
        for (const Token& token :
             tokenizer.tokenize("if elif else for in range while return true false"))
            keywords_.push_back(word_of(token));
    }

    // A program of little but keywords, such as the textbook's test for primes, is everybody's.
    // So it needs two other words, or one that it uses three times.
    bool identifies(Words wording) const {
        if (weight(wording) < MIN_SOLUTION_LENGTH) return false;
        Word name = 0;
        size_t uses = 0;
        for (const Word word : wording) {
            if (std::ranges::count(keywords_, word)) continue;
            if (++uses == 3 || (name && word != name)) return true;
            name = word;
        }
        return false;
    }

private:
    std::vector<Word> keywords_;
};

}  // namespace maybeset
