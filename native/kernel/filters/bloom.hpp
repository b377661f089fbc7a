// The blocked Bloom filter. A key picks `probes` blocks of one region and one bit in each of their
// words. A block is a cache line, except at high error rates.
#pragma once

#include <numeric>

#include "kernel/filters/bloom_block.hpp"
#include "kernel/prefetch_loop.hpp"

namespace maybeset {

// A view of the bits, without the count of keys. A key's first block is monotonic in `hash.low`.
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

    // Sets the key's bits, and returns true if one was clear, so that the key is certainly new.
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

    // `Hashes` is a pointer or `WordHashes`.
    template <class Hashes>
    void test_many(Hashes hashes, size_t count, u8* found) const {
        probe_many<false>(hashes, count, found);
    }

    template <class Hashes>
    void insert_many(Hashes hashes, size_t count, u8* fresh) const {
        probe_many<true>(hashes, count, fresh);
    }

private:
    template <bool Insert, class Hashes>
    void probe_many(Hashes hashes, size_t count, u8* answers) const {
        with_lanes(block_words, [&](auto lanes) __attribute__((always_inline)) {
            if (probes == 1)
                probe_each<Insert>({bits, regions, region_blocks, lanes.words, 1}, lanes, hashes,
                                   count, answers);
            else
                probe_each<Insert>({bits, regions, region_blocks, lanes.words, probes}, lanes,
                                   hashes, count, answers);
        });
    }

    // Tests or sets each probe in three stages that overlap through a ring buffer: its block is
    // computed and prefetched, prefetched again into the nearest cache, and then used.
    template <bool Insert, class Lanes, class Hashes>
    [[gnu::always_inline]] static void probe_each(BloomBits view, Lanes, Hashes hashes,
                                                  size_t count, u8* answers) {
        constexpr size_t RING = 2 * LOOKAHEAD, NEAR = 8;
        struct {
            u64* block;
            u64 picks;
        } ring[RING] = {};
        Hash hash{};
        size_t keys_read = 0;
        unsigned placed = 0, used = 0;
        bool all_set = true;
        const auto ends_key = [&](unsigned& index) __attribute__((always_inline)) {
            return view.probes == 1 || (++index == view.probes && (index = 0, true));
        };
        pipeline(
            count * view.probes,
            [&](size_t i) __attribute__((always_inline)) {
                if (placed == 0) hash = hashes[keys_read++];
                const Probe at = view.probe(hash, placed);
                ends_key(placed);
                ring[i % RING] = {view.bits + at.block * Lanes::words, at.picks};
                prefetch_line(ring[i % RING].block);
            },
            [&](size_t i) __attribute__((always_inline)) {
                prefetch_near(ring[(i + NEAR) % RING].block);
                const auto [block, picks] = ring[i % RING];
                all_set &= Insert ? Lanes::set(block, picks) : Lanes::test(block, picks);
                if (ends_key(used)) *answers++ = all_set != Insert, all_set = true;
                return true;
            });
    }
};

// The bits, with a count of the keys that were new. At `limit`, further new keys are refused.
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

    static constexpr bool takes_word_hashes = true;

    void contains_many(auto hashes, size_t size, u8* found) const {
        bits.test_many(hashes, size, found);
    }

    // Returns how many keys it took before it was full.
    size_t add_many(auto hashes, size_t size, u8* fresh) {
        const size_t sure = std::min<u64>(size, room());
        bits.insert_many(hashes, sure, fresh);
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
