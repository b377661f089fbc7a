// Finds where in the benchmark items a window occurs: a few consecutive words of a document.
#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "kernel/prefetch_loop.hpp"
#include "kernel/text/tokens.hpp"
#include "kernel/threads.hpp"

namespace maybeset {

// From the highest bit: 26 bits of a word's hash, whether it is a number or a single letter, and
// in five bits its weight. Zero is no word, and separates texts.
using Word = u32;
using Words = std::span<const Word>;

inline u32 weight(Word word) { return word & 31; }

// Where a window starts among the words of all items.
struct Posting {
    u32 item, position;
};

// Hashes a window. A match is confirmed word by word, so a cheap hash will do.
inline u64 window_hash(const Word* first, size_t length) {
    u64 sum = 0;
    size_t at = 0;
    for (; at + 2 <= length; at += 2) sum = std::rotl(sum, 13) + load<u64>(first + at);
    return (at < length ? std::rotl(sum, 13) + first[at] : sum) * GOLDEN;
}

// The windows of an index have one shape, which tells the length of the window at a word, and its
// hash. Both may read up to `LOOK_AHEAD` words, so a text needs that many zeros behind it.
inline constexpr size_t LOOK_AHEAD = 3 * MOST_WORD_TOKENS;

// `Length` is size_t, or a std::integral_constant for speed.
template <class Length>
struct FixedShape {
    Length words;

    size_t length(const Word*) const { return words; }
    u64 hash(const Word* first) const { return window_hash(first, words); }
};

template <size_t Length>
inline constexpr FixedShape<std::integral_constant<size_t, Length>> FIXED_SHAPE{};

// Four words, or six if one of those four is only a character of Chinese or Japanese. If one is a
// letter of Thai or the like, as many more as make the weight of three words.
struct WordingShape {
    static_assert(WORD & 16 && !((HALF_WORD | LETTER) & 16) && WORD & HALF_WORD & ~LETTER & 2);

    static u64 common_bits(const Word* first) {
        const u64 both = load<u64>(first) & load<u64>(first + 2);
        return both & both >> 32;
    }
    static bool is_spaced(const Word* first) { return common_bits(first) & 16; }
    static bool has_letters(const Word* first) { return !(common_bits(first) & 2); }

    size_t length(const Word* first) const {
        if (!has_letters(first)) return is_spaced(first) ? 4 : 6;
        size_t count = 0;
        for (u32 held = 0; count < 6 || (held < 3 * WORD && count < LOOK_AHEAD);)
            held += weight(first[count++]);
        return count;
    }

    u64 hash(const Word* first) const {
        if (has_letters(first)) [[unlikely]]
            return window_hash(first, length(first));
        const u64 more = load<u64>(first + 4) & (u64(is_spaced(first)) - 1);
        return (std::rotl(load<u64>(first), 13) + load<u64>(first + 2) + std::rotl(more, 26)) *
               GOLDEN;
    }
};

// Postings in buckets by the hash of their windows, behind a Bloom filter. `Array` is a vector
// while the index is built, and a span when it is used.
template <template <class> class Array>
struct WindowIndex {
    // If the filter outgrows the cache, windows are first tested in a sieve: a smaller filter of
    // this many bits, with one bit for each window.
    static constexpr size_t SIEVE_BITS = 1 << 23;

    Array<u64> sieve, filter;
    Array<u32> bucket_starts;
    Array<Posting> postings;

    void each_array(auto visit) {
        visit(sieve), visit(filter), visit(bucket_starts), visit(postings);
    }

    static u64 filter_bits(u64 hash) {
        return u64(1) << (hash >> 14 & 63) | u64(1) << (hash >> 20 & 63) |
               u64(1) << (hash >> 26 & 63);
    }

    static u32 sieve_bit(u64 hash) { return place_among(hash, SIEVE_BITS); }

    // Maps a hash to a place. It uses 32-bit factors, which multiply several times as fast on some
    // processors.
    static u32 place_among(u64 hash, size_t places) {
        return u32((hash >> 32) * u32(places) >> 32);
    }

    u32 filter_word(u64 hash) const { return place_among(hash, filter.size()); }
    u32 bucket_of(u64 hash) const { return place_among(hash, bucket_starts.size() - 1); }

    // Hashes the `count` windows from `first`. Lists in `passed` those that the filter may hold,
    // and returns how many they are.
    size_t sift(const Word* first, size_t count, auto shape, u64* hashes, u32* passed) const {
        size_t found = 0;
        const auto hash = [&](size_t i) { return hashes[i] = shape.hash(first + i); };
        const auto test = [&](size_t i) {
            passed[found] = u32(i);
            return found += !(filter_bits(hashes[i]) & ~filter[filter_word(hashes[i])]), true;
        };
        if (sieve.empty()) {
            pipeline(count, [&](size_t i) { prefetch_line(&filter[filter_word(hash(i))]); }, test);
            return found;
        }
        u32 likely[CHUNK_KEYS];
        size_t likely_count = 0;
        pipeline(
            count, [&](size_t i) { prefetch_near(&sieve[sieve_bit(hash(i)) / 64]); },
            [&](size_t i) {
                const u32 bit = sieve_bit(hashes[i]);
                likely[likely_count] = u32(i);
                return likely_count += sieve[bit / 64] >> bit % 64 & 1, true;
            });
        pipeline(
            likely_count, [&](size_t i) { prefetch_line(&filter[filter_word(hashes[likely[i]])]); },
            [&](size_t i) { return test(likely[i]); });
        return found;
    }

    // Calls `take(at, posting)` for each window of `text` that is also a posted one of `items`.
    void find(Words text, auto shape, Words items, auto take) const {
        if (postings.empty()) return;
        u64 hashes[CHUNK_KEYS];
        u32 places[CHUNK_KEYS], passed[CHUNK_KEYS];
        for (size_t first = 0; first < text.size(); first += CHUNK_KEYS) {
            const size_t count = std::min(CHUNK_KEYS, text.size() - first);
            const size_t found = sift(&text[first], count, shape, hashes, passed);
            // Each loop prefetches what the next one reads.
            for (size_t i = 0; i < found; ++i)
                prefetch_near(&bucket_starts[places[i] = bucket_of(hashes[passed[i]])]);
            for (size_t i = 0; i < found; ++i) prefetch_near(bucket(places[i]).data());
            for (size_t i = 0; i < found; ++i)
                for (const Posting posting : bucket(places[i]))
                    prefetch_near(&items[posting.position]);
            for (size_t i = 0; i < found; ++i) {
                const size_t at = first + passed[i], length = shape.length(&text[at]);
                for (const Posting posting : bucket(places[i])) {
                    const Word* const theirs = &items[posting.position];
                    if (text[at] == *theirs && std::equal(theirs, theirs + length, &text[at]))
                        take(at, posting);
                }
            }
        }
    }

    std::span<const Posting> bucket(u32 number) const {
        return {postings.data() + bucket_starts[number],
                postings.data() + bucket_starts[number + 1]};
    }
};

template <class T>
using Owned = std::vector<T>;
template <class T>
using Viewed = std::span<const T>;

// Fills a `WindowIndex`: it starts with some postings, and `finish` keeps those that are wanted.
template <class Shape>
class WindowIndexBuilder {
public:
    WindowIndexBuilder(Words items, Shape shape, std::vector<Posting> candidates, size_t threads)
        : items_(items),
          shape_(shape),
          candidates_(std::move(candidates)),
          threads_(std::min(threads, MOST_THREADS)) {
        auto& starts = index_.bucket_starts;
        starts.resize(candidates_.size() / 2 + 2);
        index_.postings.resize(candidates_.size());
        const auto with_bucket_start = [&](auto step) {
            in_places(std::span(starts).first(starts.size() - 1), step);
        };
        with_bucket_start([](u32& start, u64, Posting) { ++start; });
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
        with_bucket_start(
            [&](u32& start, u64, Posting posting) { index_.postings[--start] = posting; });
    }

    // Calls `take(postings)`, in the order of their positions, for each window with more than
    // `most` postings.
    void each_crowded_window(size_t most, auto take) {
        const auto window = [&](Posting at) {
            return items_.subspan(at.position, shape_.length(&items_[at.position]));
        };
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

    // Returns the index of the wanted postings. `wanted` has a flag for each position.
    WindowIndex<Owned> finish(std::span<const u8> wanted) {
        std::erase_if(candidates_, [&](Posting at) { return !wanted[at.position]; });
        auto& [sieve, filter, starts, postings] = index_;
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
        // With fewer windows the filter fits the cache, and with more the sieve would pass most.
        if (candidates_.size() > index_.SIEVE_BITS / 8 && candidates_.size() < index_.SIEVE_BITS) {
            sieve.resize(index_.SIEVE_BITS / 64);
            in_places(std::span(sieve), [&](u64& word, u64 hash, Posting) {
                word |= u64(1) << index_.sieve_bit(hash) % 64;
            });
        }
        in_places(std::span(filter),
                  [&](u64& word, u64 hash, Posting) { word |= index_.filter_bits(hash); });
        return std::move(index_);
    }

private:
    // Every thread hashes all the candidates, so more would gain little.
    static constexpr size_t MOST_THREADS = 8;

    // Calls `step(place, hash, posting)` for each candidate, with the one of `places` that its hash
    // picks. Each thread has a range of them to itself.
    template <class Place>
    void in_places(std::span<Place> places, auto step) const {
        for_each_index(threads_, threads_, [&](size_t thread) {
            u64 hashes[CHUNK_KEYS];
            Posting own[CHUNK_KEYS];
            const auto place = [&](size_t i) {
                return index_.place_among(hashes[i], places.size());
            };
            const size_t first = places.size() * thread / threads_;
            const size_t owned = places.size() * (thread + 1) / threads_ - first;
            for (size_t at = 0, count = 0; at < candidates_.size(); count = 0) {
                for (; count < CHUNK_KEYS && at < candidates_.size(); ++at) {
                    own[count] = candidates_[at];
                    hashes[count] = shape_.hash(&items_[own[count].position]);
                    count += place(count) - first < owned;
                }
                pipeline(
                    count, [&](size_t i) { prefetch_near(&places[place(i)]); },
                    [&](size_t i) { return step(places[place(i)], hashes[i], own[i]), true; });
            }
        });
    }

    Words items_;
    Shape shape_;
    std::vector<Posting> candidates_;
    size_t threads_;
    WindowIndex<Owned> index_;
};

}  // namespace maybeset
