// maybeset._native.contamination: the per-word work of `decontaminate`.
#include "kernel/contamination.hpp"

#include "binding/texts.hpp"

namespace maybeset {
namespace {

using Slot = PatternTable::Slot;

// The patterns and anchors of items numbered from `first`, and how many are too short for any.
auto item_patterns(Texts items, Texts ids, u64 first, size_t ngram) {
    require(ids.size() == items.size(), "there is one id for each item");
    ItemPatterns found(ngram);
    without_gil([&] {
        for (size_t i = 0; i < items.size(); ++i) {
            const bool is_string = ids[i].size() > 2 && ids[i][0] == '"';
            found.add(items[i], is_string ? ids[i].substr(1, ids[i].size() - 2) : "", first + i);
        }
    });
    return std::tuple(std::move(found.patterns), std::move(found.anchors), found.too_short);
}

void add_patterns(std::span<Slot> slots, std::span<u64> filter, std::span<const Pattern> patterns,
                  bool as_lists) {
    PatternTable table(slots, filter);
    without_gil([&] {
        pipeline(
            patterns.size(), [&](size_t i) { table.prefetch(patterns[i].hash); },
            [&](size_t i) {
                if (as_lists) table.add_to_list(patterns[i].hash, u32(patterns[i].value));
                else table.add(patterns[i].hash, u32(patterns[i].value));
                return true;
            });
    });
}

// Ray hands out read-only arrays. Matching never writes to them.
template <class T>
std::span<T> unfrozen(std::span<const T> items) {
    return {const_cast<T*>(items.data()), items.size()};
}

// For each text: the item that it holds, or -1, and the bytes that match.
void match(Texts texts, size_t ngram, std::span<const Slot> slots, std::span<const u64> filter,
           std::span<const Slot> anchor_slots, std::span<const u64> anchor_filter,
           std::span<Matcher::Match> out) {
    require(out.size() == texts.size(), "there is one match for each text");
    const PatternTable patterns(unfrozen(slots), unfrozen(filter)),
        anchors(unfrozen(anchor_slots), unfrozen(anchor_filter));
    Matcher matcher(ngram, patterns, anchors);
    without_gil([&] {
        for (size_t i = 0; i < texts.size(); ++i)
            out[i] = matcher.find(texts[i]).value_or(Matcher::Match{-1, 0, 0});
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_contamination() {
    return make_module("maybeset._native.contamination",
                       {function<item_patterns>("item_patterns"),
                        function<add_patterns>("add_patterns"), function<match>("match")});
}

}  // namespace maybeset
