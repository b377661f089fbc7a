// maybeset._native.shards: deals digests out to the shards of an index.
#include "binding/module.hpp"
#include "kernel/digests.hpp"

namespace maybeset {
namespace {

constexpr size_t SHARDS = 32;

// By the lowest bits, which choose neither a table's slot nor a filter's bits. Stored states
// depend on it.
size_t shard_of(Hash digest) { return storable(digest).low % SHARDS; }

// For small batches, taking the GIL back would cost more than the work.
void without_gil_if_many(size_t count, auto work) { count < 2048 ? work() : without_gil(work); }

void count_by_shard(std::span<const Hash> digests, std::span<u64> counts) {
    require(counts.size() == SHARDS, "there is one count for each shard");
    without_gil_if_many(digests.size(), [&] {
        u64 own[SHARDS] = {};
        for (const Hash digest : digests) ++own[shard_of(digest)];
        std::ranges::copy(own, counts.begin());
    });
}

// Copies each digest to the next free place of its shard in `dealt`, from `starts` on, and notes
// that place.
void deal(std::span<const Hash> digests, std::span<const u64> starts, std::span<Hash> dealt,
          std::span<u64> places) {
    require(starts.size() == SHARDS && places.size() == digests.size(), "the sizes disagree");
    without_gil_if_many(digests.size(), [&] {
        u64 next[SHARDS];
        std::ranges::copy(starts, next);
        for (size_t i = 0; i < digests.size(); ++i) {
            const u64 place = next[shard_of(digests[i])]++;
            if (place >= dealt.size()) throw std::invalid_argument("a shard has too little room");
            dealt[place] = digests[i], places[i] = place;
        }
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_shards() {
    return make_module("maybeset._native.shards",
                       {function<count_by_shard>("count_by_shard"), function<deal>("deal")});
}

}  // namespace maybeset
