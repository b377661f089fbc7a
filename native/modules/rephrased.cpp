// maybeset._native.rephrased: the per-word work of `decontaminate --rephrased`.
#include "kernel/dedup/rephrased.hpp"

#include "binding/texts.hpp"

namespace maybeset {
namespace {

// The terms of all texts, one text after another. `counts` gets the number that each text has.
std::vector<Term> terms(Texts texts, std::span<i64> counts) {
    require(counts.size() == texts.size(), "there is one count for each text");
    std::vector<Term> all;
    without_gil([&] {
        Unescaper unescaper;
        TermReader reader;
        for (size_t i = 0; i < texts.size(); ++i) {
            const size_t before = all.size();
            reader.read(unescaper.decode(texts[i]),
                        [&](Term term, size_t, size_t) { all.push_back(term); });
            counts[i] = i64(all.size() - before);
        }
    });
    return all;
}

// The passages of all texts. The other arguments are the members of `ViewTables`.
std::vector<Passage> passages(Texts texts, std::span<const Term> terms,
                              std::span<const u32> directory, std::span<const float> weights,
                              std::span<const u32> posting_starts, std::span<const u32> postings,
                              std::span<const View> views, std::span<const u32> view_terms) {
    const ViewTables tables = {terms,    directory, weights,   posting_starts,
                               postings, views,     view_terms};
    std::vector<Passage> found;
    without_gil([&] {
        require(tables.are_consistent(), "the tables do not belong together");
        PassageFinder finder(tables);
        for (size_t i = 0; i < texts.size(); ++i) finder.find(texts[i], i64(i), found);
    });
    return found;
}

}  // namespace

PyMODINIT_FUNC PyInit_rephrased() {
    return make_module("maybeset._native.rephrased",
                       {function<terms>("terms"), function<passages>("passages")});
}

}  // namespace maybeset
