// Speeds up a large batch for a large Bloom filter by sorting its keys by region.
//
// Out of cache, most of a probe's time goes to translating its address. Keys of one region share a
// few pages, and regions share no bits, so threads can write different ones at once. Within a
// region keys keep their order, so the answers are those of adding one by one.
#pragma once

#include <memory>

#include "kernel/filters/bloom.hpp"
#include "kernel/threads.hpp"

namespace maybeset {

class ByRegion {
public:
    // A smaller filter mostly stays in the cache, so sorting does not pay.
    static constexpr size_t LEAST_FILTER_BYTES = 16 << 20;

    // Returns how many keys to sort at once: enough to touch each page of the filter many times.
    static size_t batch_keys(const BloomBits& bits) {
        return std::clamp<size_t>(bits.blocks() / 4 / PIECE_KEYS, 8, 128) * PIECE_KEYS;
    }

    // Keys are sorted into groups, each of which covers one or more whole regions.
    ByRegion(const BloomBits& bits, size_t threads)
        : regions_(bits.regions),
          shift_(std::bit_width((regions_ - 1) / MOST_GROUPS)),
          groups_(((regions_ - 1) >> shift_) + 1),
          threads_(threads),
          pieces_(batch_keys(bits) / PIECE_KEYS),
          sorted_(std::make_unique_for_overwrite<Piece[]>(pieces_)) {}

    // Hashes and sorts `count` keys, at most `batch_keys`. `hash(from, to, out)` hashes a range of
    // them.
    template <class HashKeys>
    void sort(size_t count, HashKeys hash) {
        pieces_ = (count + PIECE_KEYS - 1) / PIECE_KEYS;
        for_each_index(pieces_, threads_, [&](size_t index) {
            const size_t from = index * PIECE_KEYS, size = std::min(PIECE_KEYS, count - from);
            const auto hashes = std::make_unique_for_overwrite<Hash[]>(size);
            hash(from, from + size, hashes.get());
            Piece& piece = sorted_[index];
            u16 next[MOST_GROUPS + 1] = {};
            for (size_t i = 0; i < size; ++i) ++next[group(hashes[i]) + 1];
            std::partial_sum(next, next + groups_ + 1, next);
            std::copy_n(next, groups_ + 1, piece.starts);
            for (size_t i = 0; i < size; ++i) {
                piece.hashes[piece.places[i] = next[group(hashes[i])]++] = hashes[i];
            }
        });
    }

    // Inserts or tests the sorted keys, and returns how many were new, or were found.
    u64 probe(const BloomBits& bits, bool insert) {
        std::atomic<u64> total = 0;
        for_each_index(groups_, threads_, [&](size_t group) {
            u64 sum = 0;
            for (size_t index = 0; index < pieces_; ++index) {
                Piece& piece = sorted_[index];
                const size_t start = piece.starts[group], size = piece.starts[group + 1] - start;
                if (index + 1 < pieces_) sorted_[index + 1].prefetch(group);
                u8* const answers = piece.answers + start;
                if (insert) bits.insert_many(piece.hashes + start, size, answers);
                else bits.test_many(piece.hashes + start, size, answers);
                sum += std::accumulate(answers, answers + size, u32(0));
            }
            total += sum;
        });
        return total;
    }

    // Writes the answers to `out`, in the keys' original order.
    void answer(u8* out) const {
        for_each_index(pieces_, threads_, [&](size_t index) {
            const Piece& piece = sorted_[index];
            u8* const own = out + index * PIECE_KEYS;
            for (size_t i = 0, size = piece.starts[groups_]; i < size; ++i)
                own[i] = piece.answers[piece.places[i]];
        });
    }

private:
    // Keys are sorted in chunks of this size, which fit the second-level cache.
    static constexpr size_t PIECE_KEYS = 16 << 10, MOST_GROUPS = 128;

    struct Piece {
        Hash hashes[PIECE_KEYS];  // sorted by group
        u8 answers[PIECE_KEYS];   // in the order of `hashes`
        u16 places[PIECE_KEYS];   // each key's index in `hashes`
        u16 starts[MOST_GROUPS + 1];

        void prefetch(size_t group) const {
            for (size_t i = 0; i < LOOKAHEAD; i += 4)
                prefetch_line(hashes + std::min(starts[group] + i, PIECE_KEYS - 1));
        }
    };

    size_t group(Hash hash) const { return scale(hash.low, regions_) >> shift_; }

    const u64 regions_;
    const int shift_;
    const size_t groups_, threads_;
    size_t pieces_;
    const std::unique_ptr<Piece[]> sorted_;
};

}  // namespace maybeset
