// Finds where in the benchmark items a window occurs: a few consecutive words of a document.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "kernel/pipeline.hpp"

namespace maybeset {

// A word as 29 bits of its hash and three flags. Zero is no word, and separates texts.
using Word = u32;
using Words = std::span<const Word>;

// Where a window starts among the words of all items.
struct Posting {
    u32 item, position;
};

// A match is confirmed word by word, so a cheap hash will do.
inline u64 window_hash(const Word* first, size_t length) {
    u64 sum = 0;
    size_t at = 0;
    for (; at + 2 <= length; at += 2) sum = (std::rotl(sum, 29) ^ load<u64>(first + at)) * GOLDEN;
    return fold(at < length ? sum + first[at] : sum, GOLDEN);
}

// Postings in buckets by the hash of their windows, behind a Bloom filter. `Array` is a vector
// while the index is built, and a span when it is used.
template <template <class> class Array>
struct WindowIndex {
    Array<u64> filter;
    Array<u32> bucket_starts;
    Array<Posting> postings;

    void each_array(auto visit) { visit(filter), visit(bucket_starts), visit(postings); }

    static u64 filter_bits(u64 hash) {
        return u64(1) << (hash & 63) | u64(1) << (hash >> 6 & 63) | u64(1) << (hash >> 12 & 63);
    }

    size_t bucket_of(u64 hash) const { return scale(hash, bucket_starts.size() - 1); }

    // Calls `take(at, posting)` for each window of `text` that is also a posted one of `items`.
    template <size_t FixedLength = 0>
    void find(Words text, size_t length, Words items, auto take) const {
        if constexpr (FixedLength) length = FixedLength;
        if (postings.empty() || text.size() < length) return;
        constexpr size_t CHUNK = 256;
        u64 hashes[CHUNK];
        u32 passed[CHUNK];
        for (size_t first = 0, windows = text.size() - length + 1; first < windows;
             first += CHUNK) {
            const size_t count = std::min(CHUNK, windows - first);
            for (size_t i = 0; i < count; ++i) {
                hashes[i] = window_hash(&text[first + i], length);
                prefetch_line(&filter[scale(hashes[i], filter.size())]);
            }
            size_t found = 0;
            for (size_t i = 0; i < count; ++i) {
                passed[found] = u32(i);
                found += !(filter_bits(hashes[i]) & ~filter[scale(hashes[i], filter.size())]);
            }
            for (size_t i = 0; i < found; ++i)
                prefetch_line(&bucket_starts[bucket_of(hashes[passed[i]])]);
            for (size_t i = 0; i < found; ++i)
                prefetch_line(postings.data() + bucket_starts[bucket_of(hashes[passed[i]])]);
            for (size_t i = 0; i < found; ++i) {
                const size_t at = first + passed[i], bucket = bucket_of(hashes[passed[i]]);
                for (u32 p = bucket_starts[bucket]; p < bucket_starts[bucket + 1]; ++p) {
                    if (std::ranges::equal(text.subspan(at, length),
                                           items.subspan(postings[p].position, length)))
                        take(at, postings[p]);
                }
            }
        }
    }
};

template <class T>
using Owned = std::vector<T>;
template <class T>
using Viewed = std::span<const T>;

// Fills a `WindowIndex`: it starts with some postings, and `finish` keeps those that are wanted.
class WindowIndexBuilder {
public:
    // `candidates` come in the order of their positions.
    WindowIndexBuilder(Words items, size_t length, std::vector<Posting> candidates)
        : items_(items), length_(length), candidates_(std::move(candidates)) {
        auto& starts = index_.bucket_starts;
        starts.resize(candidates_.size() / 2 + 2);
        std::vector<u32> places(candidates_.size());
        for (size_t i = 0; i < places.size(); ++i)
            places[i] = u32(index_.bucket_of(hash_at(candidates_[i].position)));
        const auto prefetch_start = [&](size_t i) { prefetch_line(&starts[places[i]]); };
        pipeline(places.size(), prefetch_start, [&](size_t i) { return ++starts[places[i]]; });
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
        pipeline(places.size(), prefetch_start,
                 [&](size_t i) { return places[i] = --starts[places[i]], true; });
        index_.postings.resize(places.size());
        pipeline(
            places.size(), [&](size_t i) { prefetch_line(&index_.postings[places[i]]); },
            [&](size_t i) { return index_.postings[places[i]] = candidates_[i], true; });
    }

    // Calls `take(postings)`, in the order of their positions, for each window with over `most`.
    void each_crowded_window(size_t most, auto take) {
        const auto window = [&](Posting at) { return items_.subspan(at.position, length_); };
        const auto& starts = index_.bucket_starts;
        for (size_t bucket = 0; bucket + 1 < starts.size(); ++bucket) {
            auto rest = std::span(index_.postings)
                            .subspan(starts[bucket], starts[bucket + 1] - starts[bucket]);
            if (rest.size() <= most) continue;
            std::ranges::sort(rest, {}, &Posting::position);
            while (rest.size() > most) {
                const Words first = window(rest[0]);
                const auto others = std::ranges::stable_partition(
                    rest, [&](Posting at) { return std::ranges::equal(window(at), first); });
                if (rest.size() - others.size() > most)
                    take(rest.first(rest.size() - others.size()));
                rest = others;
            }
        }
    }

    // `wanted` has a flag for each position.
    WindowIndex<Owned> finish(std::span<const u8> wanted) {
        std::erase_if(candidates_, [&](Posting at) { return !wanted[at.position]; });
        auto& [filter, starts, postings] = index_;
        if (candidates_.size() < postings.size()) {
            u32 kept = 0;
            for (size_t bucket = 0, at = 0; bucket + 1 < starts.size(); ++bucket) {
                for (starts[bucket] = kept; at < starts[bucket + 1]; ++at) {
                    postings[kept] = postings[at];
                    kept += wanted[postings[at].position];
                }
            }
            postings.resize(starts.back() = kept);
        }
        // 16 bits for each window, and more while that stays within the cache.
        filter.resize(
            std::max(candidates_.size() / 4, std::min<size_t>(candidates_.size(), 1 << 15)));
        const auto hash = [&](size_t i) { return hash_at(candidates_[i].position); };
        pipeline(
            candidates_.size(),
            [&](size_t i) { prefetch_line(&filter[scale(hash(i), filter.size())]); },
            [&](size_t i) {
                return filter[scale(hash(i), filter.size())] |= index_.filter_bits(hash(i)), true;
            });
        return std::move(index_);
    }

private:
    u64 hash_at(u32 position) const { return window_hash(&items_[position], length_); }

    Words items_;
    size_t length_;
    std::vector<Posting> candidates_;
    WindowIndex<Owned> index_;
};

}  // namespace maybeset
