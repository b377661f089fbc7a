// maybeset._native.words: the tokens and shingles of one text.
#include "binding/module.hpp"
#include "kernel/text/invisible.hpp"
#include "kernel/text/licence_comment.hpp"
#include "kernel/text/operators.hpp"
#include "kernel/text/shingles.hpp"

namespace maybeset {
namespace {

// Five words for each token: its start, end, hash, weight, and whether it is trivial.
std::vector<u64> tokens(std::span<const char> text) {
    std::vector<u64> rows;
    without_gil([&] {
        Tokenizer tokenizer;
        const auto [found, spans] = tokenizer.locate({text.data(), text.size()});
        for (size_t i = 0; i < found.size(); ++i) {
            rows.insert(rows.end(), {u64(spans[i].start), u64(spans[i].end), found[i].hash,
                                     found[i].weight, found[i].trivial});
        }
    });
    return rows;
}

// Four words for each shingle: its first token, its end token and its 128-bit hash.
std::vector<u64> shingles(std::span<const char> text, size_t words) {
    std::vector<u64> rows;
    without_gil([&] {
        const auto add = [&](size_t first, size_t end, Hash hash) {
            rows.insert(rows.end(), {first, end, hash.low, hash.high});
        };
        Shingler<Hash>(words).each(Tokenizer().tokenize({text.data(), text.size()}), add);
    });
    return rows;
}

// The hash of each shingle that `near` takes, for which operators are words.
std::vector<u64> near_shingles(std::span<const char> bytes, size_t words) {
    std::vector<u64> hashes;
    without_gil([&] {
        VisibleText visible(3);
        const std::string_view text = visible({bytes.data(), bytes.size()});
        std::vector<Insertion> operators;
        OperatorFinder(text).find(text, operators);
        const auto add = [&](size_t, size_t, u64 hash) { hashes.push_back(hash); };
        Shingler<u64>(words).each(Tokenizer().tokenize(text, operators), add);
    });
    return hashes;
}

// The byte at which each operator starts.
std::vector<u64> operators(std::span<const char> bytes) {
    const std::string_view text(bytes.data(), bytes.size());
    std::vector<Insertion> found;
    without_gil([&] { OperatorFinder(text).find(text, found); });
    std::vector<u64> starts;
    for (const Insertion& each : found) starts.push_back(each.at);
    return starts;
}

// What `near` compares besides the whole text: the text without invisible characters, and without
// the licence comment that it opens with. The flag tells whether there is such a comment.
std::tuple<bool, std::string> without_licence(std::span<const char> bytes) {
    VisibleText visible(3);
    const std::string_view text = visible({bytes.data(), bytes.size()});
    const size_t end = licence_comment_end(text);
    return {end > 0, std::string(text.substr(end))};
}

}  // namespace

PyMODINIT_FUNC PyInit_words() {
    return make_module("maybeset._native.words",
                       {function<tokens>("tokens"), function<shingles>("shingles"),
                        function<near_shingles>("near_shingles"), function<operators>("operators"),
                        function<without_licence>("without_licence")});
}

}  // namespace maybeset
