// The blocked Bloom filter. A key picks `probes` blocks of one region and one bit in each of their
// words. A block is a cache line, except at high error rates.
#pragma once

#include <numeric>

#include "kernel/lanes.hpp"
#include "kernel/pipeline.hpp"

namespace maybeset {

// A view of the bits alone. The first block of a key rises with `hash.low`.
struct BloomBits {
    u64* bits;
    u64 regions, region_blocks;
    unsigned block_words, probes;

    struct Probe {
        u64 block, picks;
    };

    u64 blocks() const { return regions * region_blocks; }

    [[gnu::always_inline]] Probe probe(Hash hash, unsigned index) const {
        if (index == 0) return {scale(hash.low, blocks()), hash.high};
        const u64 region_start = scale(hash.low, regions) * region_blocks, step = index * GOLDEN;
        return {region_start + scale(mix(hash.low + step), region_blocks), mix(hash.high + step)};
    }

    [[gnu::always_inline]] void prefetch(Hash hash, unsigned first_probes) const {
        for (unsigned index = 0; index < first_probes; ++index) {
            prefetch_line(bits + probe(hash, index).block * block_words);
        }
    }

    template <class Lanes>
    [[gnu::always_inline]] bool may_contain(Lanes, Hash hash) const {
        const auto test = [&](Probe at) {
            return Lanes::test(bits + at.block * Lanes::words, at.picks);
        };
        bool found = test(probe(hash, 0));
        for (unsigned index = 1; index < probes && found; ++index) found = test(probe(hash, index));
        return found;
    }

    // Tells whether the key is certainly new.
    template <class Lanes>
    [[gnu::always_inline]] bool insert(Lanes, Hash hash) const {
        const auto set = [&](Probe at) {
            return Lanes::set(bits + at.block * Lanes::words, at.picks);
        };
        bool before = set(probe(hash, 0));
        for (unsigned index = 1; index < probes; ++index) before &= set(probe(hash, index));
        return !before;
    }

    // Runs `step(view, lanes, i)` for each hash, with its blocks prefetched. The view is a copy
    // that the compiler can keep in registers, and the usual single probe is a constant in it.
    template <class Step>
    void for_each(const Hash* hashes, size_t count, Step step) const {
        with_lanes(block_words, [&](auto lanes) __attribute__((always_inline)) {
            const auto run = [=](BloomBits view) __attribute__((always_inline)) {
                pipeline(
                    count,
                    [=](size_t i)
                        __attribute__((always_inline)) { view.prefetch(hashes[i], view.probes); },
                    [=](size_t i)
                        __attribute__((always_inline)) { return step(view, lanes, i), true; });
            };
            if (probes == 1) run({bits, regions, region_blocks, lanes.words, 1});
            else run({bits, regions, region_blocks, lanes.words, probes});
        });
    }

    // Runs `step(lanes, block, picks, i)` on the first probe of each hash. Each is read once.
    template <class Hashes, class Step>
    void for_each_first(Hashes hashes, size_t count, Step step) const {
        constexpr size_t NEAR = 8;
        with_lanes(block_words,
                   [=, bits = bits, blocks = blocks()](auto lanes) __attribute__((always_inline)) {
                       struct {
                           u64* block;
                           u64 picks;
                       } ring[2 * LOOKAHEAD] = {};
                       pipeline(
                           count,
                           [&](size_t i) __attribute__((always_inline)) {
                               const Hash hash = hashes[i];
                               u64* const block = bits + scale(hash.low, blocks) * lanes.words;
                               ring[i % std::size(ring)] = {block, hash.high};
                               prefetch_line(block);
                           },
                           [&](size_t i) __attribute__((always_inline)) {
                               prefetch_near(ring[(i + NEAR) % std::size(ring)].block);
                               const auto [block, picks] = ring[i % std::size(ring)];
                               return step(lanes, block, picks, i), true;
                           });
                   });
    }

    // Whether each hash passes its first probe.
    template <class Hashes>
    void test_first(Hashes hashes, size_t count, u8* passed) const {
        for_each_first(
            hashes, count,
            [=](auto lanes, u64* block, u64 picks, size_t i)
                __attribute__((always_inline)) { passed[i] = lanes.test(block, picks); });
    }
};

// The bits with a count of the keys that were new, which stops at `limit`.
struct Bloom {
    BloomBits bits;
    u64* count;
    u64 limit;

    u64 room() const { return limit - std::min(*count, limit); }

    [[gnu::always_inline]] bool contains(Hash hash) const {
        return with_lanes(bits.block_words,
                          [this, hash](auto lanes) { return bits.may_contain(lanes, hash); });
    }

    [[gnu::always_inline]] Added add(Hash hash) {
        if (*count >= limit) [[unlikely]]
            return contains(hash) ? Added::seen : Added::full;
        const bool fresh = predicted(with_lanes(
            bits.block_words, [this, hash](auto lanes) { return bits.insert(lanes, hash); }));
        *count += fresh;
        return Added(fresh);
    }

    // Whether the batch calls may be given `WordHashes`, which are costly to read twice.
    bool reads_hashes_once() const { return bits.probes == 1; }

    template <class Hashes>
    void contains_many(Hashes hashes, size_t size, u8* found) const {
        if constexpr (std::is_pointer_v<Hashes>) {
            if (!reads_hashes_once()) {
                return bits.for_each(hashes, size,
                                     [=](BloomBits view, auto lanes, size_t i)
                                         __attribute__((always_inline)) {
                                             found[i] = view.may_contain(lanes, hashes[i]);
                                         });
            }
        }
        bits.test_first(hashes, size, found);
    }

    // Returns how many keys it took before it was full.
    template <class Hashes>
    size_t add_many(Hashes hashes, size_t size, u8* fresh) {
        const size_t sure = std::min<u64>(size, room());
        if (reads_hashes_once()) {
            bits.for_each_first(
                hashes, sure,
                [=](auto lanes, u64* block, u64 picks, size_t i)
                    __attribute__((always_inline)) { fresh[i] = !lanes.set(block, picks); });
        } else if constexpr (std::is_pointer_v<Hashes>) {
            bits.for_each(hashes, sure,
                          [=](BloomBits view, auto lanes, size_t i) __attribute__((always_inline)) {
                              fresh[i] = view.insert(lanes, hashes[i]);
                          });
        }
        *count += std::accumulate(fresh, fresh + sure, u32(0));
        return sure + pipeline(
                          size - sure,
                          [&](size_t i) { bits.prefetch(hashes[sure + i], bits.probes); },
                          [&](size_t i) {
                              const Added added = add(hashes[sure + i]);
                              fresh[sure + i] = added == Added::fresh;
                              return added != Added::full;
                          });
    }
};

}  // namespace maybeset
