// maybeset._native.shards: divides keys among the shards of an index.
#include "binding/module.hpp"
#include "kernel/index/ordered_table.hpp"

namespace maybeset {
namespace {

// By the lowest bits, which choose neither a table's slot nor a filter's bits. Stored states
// depend on it. The number of shards is a power of two.
size_t shard_of(u64 first_word, size_t shards) {
    return storable({first_word, 0}).low & (shards - 1);
}

// For small batches, taking the GIL back would cost more than the work.
void without_gil_if_many(size_t count, auto work) { count < 2048 ? work() : without_gil(work); }

// Each key is `width` words: a digest has two, and a short key one.
void count_by_shard(size_t width, std::span<const u64> keys, std::span<u64> counts) {
    require(width - 1 < 2 && std::has_single_bit(counts.size()), "the sizes disagree");
    without_gil_if_many(keys.size() / width, [&] {
        std::vector<u64> own(counts.size());
        for (size_t at = 0; at < keys.size(); at += width) ++own[shard_of(keys[at], own.size())];
        std::ranges::copy(own, counts.begin());
    });
}

// Copies each key to the next free place of its shard in `grouped`, from `starts` on, and notes
// that place.
void group_by_shard(size_t width, std::span<const u64> keys, std::span<const u64> starts,
                    std::span<u64> grouped, std::span<u64> places) {
    require(
        width - 1 < 2 && std::has_single_bit(starts.size()) && places.size() * width == keys.size(),
        "the sizes disagree");
    without_gil_if_many(places.size(), [&] {
        std::vector<u64> next(starts.begin(), starts.end());
        const size_t room = grouped.size() / width, last = width - 1;
        for (size_t i = 0; i < places.size(); ++i) {
            const u64 place = places[i] = next[shard_of(keys[i * width], next.size())]++;
            require(place < room, "a shard has too little room");
            grouped[place * width] = keys[i * width];
            grouped[place * width + last] = keys[i * width + last];
        }
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_shards() {
    return make_module("maybeset._native.shards", {function<count_by_shard>("count_by_shard"),
                                                   function<group_by_shard>("group_by_shard")});
}

}  // namespace maybeset
