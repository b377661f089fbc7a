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

    void contains_many(const Hash* hashes, size_t size, u8* found) const {
        bits.for_each(hashes, size,
                      [=](BloomBits view, auto lanes, size_t i) __attribute__((always_inline)) {
                          found[i] = view.may_contain(lanes, hashes[i]);
                      });
    }

    // Returns how many keys it took before it was full.
    size_t add_many(const Hash* hashes, size_t size, u8* fresh) {
        const size_t sure = std::min<u64>(size, room());
        bits.for_each(hashes, sure,
                      [=](BloomBits view, auto lanes, size_t i) __attribute__((always_inline)) {
                          fresh[i] = view.insert(lanes, hashes[i]);
                      });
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
