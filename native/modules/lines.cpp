// maybeset._native.lines: the per-line work of `paragraph` and `ngram`.
#include "kernel/lines.hpp"

#include "binding/texts.hpp"

namespace maybeset {
namespace {

using Line = LineDigests::Line;

auto fingerprint(Texts texts, std::span<const u8> secret, size_t ngram, size_t min_words,
                 bool cut_code) {
    require(secret.size() >= XXH3_SECRET_SIZE_MIN, "the secret is too short");
    LineDigests found({ngram, min_words, cut_code}, secret);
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

// Marks each line whose share of digests that are `seen` reaches the threshold.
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
        }
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_lines() {
    return make_module("maybeset._native.lines", {function<fingerprint>("fingerprint"),
                                                  function<mark_repeated>("mark_repeated")});
}

}  // namespace maybeset
