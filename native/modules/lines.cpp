// maybeset._native.lines: the per-line work of `paragraph` and `ngram`.
#include "kernel/dedup/line_digests.hpp"

#include "binding/texts.hpp"

namespace maybeset {
namespace {

using Line = LineDigests::Line;

auto fingerprint(Texts texts, std::span<const u8> secret, size_t ngram, size_t min_words,
                 bool cut_code, size_t rules_version) {
    require(secret.size() >= XXH3_SECRET_SIZE_MIN, "the secret is too short");
    LineDigests found({ngram, min_words, cut_code, rules_version}, secret);
    without_gil([&] {
        size_t bytes = 0;
        for (size_t i = 0; i < texts.size(); ++i) bytes += texts[i].size();
        // Normalising gives a byte at most two words, so 32 bits count them.
        require(bytes < 1u << 31, "a batch of text must be under 2 GiB");
        if (ngram) found.digests.reserve(bytes / 8), found.uses.reserve(bytes / 8);
        for (size_t i = 0; i < texts.size(); ++i) found.add(texts[i]);
    });
    return std::tuple(std::move(found.digests), std::move(found.uses), std::move(found.lines),
                      std::move(found.documents));
}

// For each line, the block that it may be cut with, counted from 0, or -1 if it always stays.
std::vector<i64> blocks(std::span<const u8> utf8, bool cut_code) {
    Blocks finder(cut_code);
    const auto lines = finder.read({reinterpret_cast<const char*>(utf8.data()), utf8.size()});
    std::vector<i64> numbers;
    std::vector<bool> spared;
    for (const TextLine& line : lines) {
        numbers.push_back(-1);
        if (!Blocks::holds_text(line)) continue;
        if (!line.joined) spared.push_back(false);
        if (finder.spares(line)) spared.back() = true;
        numbers.back() = i64(spared.size()) - 1;
    }
    for (i64& number : numbers) {
        if (number >= 0 && spared[size_t(number)]) number = -1;
    }
    return numbers;
}

// Marks the blocks in which each line's share of digests that are `seen` reaches the threshold.
void mark_repeated(std::span<const Line> lines, std::span<const u32> uses, std::span<const u8> seen,
                   double threshold, std::span<u8> repeated) {
    require(repeated.size() == lines.size(), "there is one mark for each line");
    without_gil([&] {
        for (size_t i = 0, at = 0; i < lines.size(); ++i) {
            require(at < lines[i].end && lines[i].end <= uses.size(),
                    "a line's uses are out of range");
            const double all = double(lines[i].end - at);
            size_t found = 0;
            for (; at < lines[i].end; ++at) {
                require(uses[at] < seen.size(), "a use names no digest");
                found += seen[uses[at]];
            }
            repeated[i] = double(found) / all >= threshold;
            if (i && lines[i].joined) repeated[i] &= repeated[i - 1];
        }
        for (size_t i = lines.size(); i-- > 1;) {
            if (lines[i].joined) repeated[i - 1] = repeated[i];
        }
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_lines() {
    return make_module("maybeset._native.lines",
                       {function<fingerprint>("fingerprint"), function<blocks>("blocks"),
                        function<mark_repeated>("mark_repeated")});
}

}  // namespace maybeset
