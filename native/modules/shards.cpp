// maybeset._native.shards: deals digests out to the shards of an index.
#include "binding/module.hpp"
#include "kernel/digests.hpp"

namespace maybeset {
namespace {

// By the lowest bits, which choose neither a table's slot nor a filter's bits. Stored states
// depend on it. The number of shards is a power of two.
size_t shard_of(Hash digest, size_t shards) { return storable(digest).low & (shards - 1); }

// For small batches, taking the GIL back would cost more than the work.
void without_gil_if_many(size_t count, auto work) { count < 2048 ? work() : without_gil(work); }

void count_by_shard(std::span<const Hash> digests, std::span<u64> counts) {
    require(std::has_single_bit(counts.size()), "there is one count for each shard");
    without_gil_if_many(digests.size(), [&] {
        std::vector<u64> own(counts.size());
        for (const Hash digest : digests) ++own[shard_of(digest, own.size())];
        std::ranges::copy(own, counts.begin());
    });
}

// Copies each digest to the next free place of its shard in `dealt`, from `starts` on, and notes
// that place.
void deal(std::span<const Hash> digests, std::span<const u64> starts, std::span<Hash> dealt,
          std::span<u64> places) {
    require(std::has_single_bit(starts.size()) && places.size() == digests.size(),
            "the sizes disagree");
    without_gil_if_many(digests.size(), [&] {
        std::vector<u64> next(starts.begin(), starts.end());
        for (size_t i = 0; i < digests.size(); ++i) {
            const u64 place = next[shard_of(digests[i], next.size())]++;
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
