// maybeset._native.contamination: the per-word work of `decontaminate`.
#include "kernel/contamination.hpp"

#include "binding/texts.hpp"

namespace maybeset {
namespace {

using Slot = PatternTable::Slot;

// The patterns, anchors and windows of items numbered from `first`, and how many are too short.
auto item_patterns(Texts items, Texts ids, u64 first, size_t ngram) {
    require(ids.size() == items.size(), "there is one id for each item");
    ItemPatterns found(ngram);
    without_gil([&] {
        for (size_t i = 0; i < items.size(); ++i) {
            const bool is_string = ids[i].size() > 2 && ids[i][0] == '"';
            found.add(items[i], is_string ? ids[i].substr(1, ids[i].size() - 2) : "", first + i);
        }
    });
    return std::tuple(std::move(found.patterns), std::move(found.anchors), std::move(found.windows),
                      std::move(found.anchor_windows), found.too_short);
}

// Adds those of the patterns that are this part's, so that all `parts` can be added at once.
void add_patterns(std::span<Slot> slots, std::span<const Pattern> patterns, size_t part,
                  size_t parts) {
    require(part < parts && parts <= PatternTable::SHARDS, "a part is out of range");
    PatternTable table(slots);
    without_gil([&] {
        bool owned[PatternTable::SHARDS];
        for (size_t shard = 0; shard < PatternTable::SHARDS; ++shard)
            owned[shard] = shard % parts == part;
        Pattern own[CHUNK_KEYS];
        for (size_t at = 0; at < patterns.size();) {
            size_t count = 0;
            for (; count < CHUNK_KEYS && at < patterns.size(); ++at) {
                own[count] = patterns[at];
                count += owned[PatternTable::shard(patterns[at].hash)];
            }
            pipeline(
                count, [&](size_t i) { table.prefetch(own[i].hash); },
                [&](size_t i) { return table.add(own[i].hash, u32(own[i].value)), true; });
        }
    });
}

void add_anchors(std::span<Slot> slots, std::span<const Pattern> anchors) {
    PatternTable table(slots);
    without_gil([&] {
        pipeline(
            anchors.size(), [&](size_t i) { table.prefetch(anchors[i].hash); },
            [&](size_t i) {
                return table.add_to_list(anchors[i].hash, u32(anchors[i].value)), true;
            });
    });
}

void add_windows(std::span<u64> filter, std::span<const u64> windows) {
    const WindowSet set(filter);
    std::vector<u8> unused;
    without_gil([&] { set.add(windows, unused); });
}

// Ray hands out read-only arrays. Matching never writes to them.
template <class T>
std::span<T> unfrozen(std::span<const T> items) {
    return {const_cast<T*>(items.data()), items.size()};
}

// For each text: the item that it holds, or -1, and the bytes that match.
void match(Texts texts, size_t ngram, std::span<const Slot> patterns, std::span<const Slot> anchors,
           std::span<const u64> windows, std::span<const u64> anchor_windows,
           std::span<Matcher::Match> out) {
    require(out.size() == texts.size(), "there is one match for each text");
    Matcher matcher(ngram, {PatternTable(unfrozen(patterns)), PatternTable(unfrozen(anchors)),
                            WindowSet(unfrozen(windows)), WindowSet(unfrozen(anchor_windows))});
    without_gil([&] {
        for (size_t i = 0; i < texts.size(); ++i)
            out[i] = matcher.find(texts[i]).value_or(Matcher::Match{-1, 0, 0});
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_contamination() {
    return make_module(
        "maybeset._native.contamination",
        {function<item_patterns>("item_patterns"), function<add_patterns>("add_patterns"),
         function<add_anchors>("add_anchors"), function<add_windows>("add_windows"),
         function<match>("match")});
}

}  // namespace maybeset
