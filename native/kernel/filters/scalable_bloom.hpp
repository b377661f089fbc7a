// A stack of Bloom filters. Only the last takes keys, and only those that no earlier one may hold.
#pragma once

#include <vector>

#include "kernel/filters/bloom.hpp"

namespace maybeset {

struct Scalable {
    std::vector<Bloom> layers;

    u64 room() const { return layers.back().room(); }

    bool contains(Hash hash) const { return in_first(layers.size(), hash); }

    Added add(Hash hash) {
        return in_first(layers.size() - 1, hash) ? Added::seen : layers.back().add(hash);
    }

    // The batch calls take at most CHUNK_KEYS.
    void contains_many(const Hash* hashes, size_t size, u8* found) const {
        Unseen unseen(hashes, size);
        for (size_t layer = layers.size(); layer--;) unseen.drop_those_in(layers[layer]);
        std::fill_n(found, size, true);
        for (size_t i = 0; i < unseen.size; ++i) found[unseen.places[i]] = false;
    }

    size_t add_many(const Hash* hashes, size_t size, u8* fresh) {
        Unseen unseen(hashes, size);
        for (size_t layer = layers.size() - 1; layer--;) unseen.drop_those_in(layers[layer]);
        u8 answers[CHUNK_KEYS];
        const size_t taken = layers.back().add_many(+unseen.hashes, unseen.size, answers);
        std::fill_n(fresh, size, false);
        for (size_t i = 0; i < taken; ++i) fresh[unseen.places[i]] = answers[i];
        return taken < unseen.size ? unseen.places[taken] : size;
    }

private:
    // The keys of a chunk that no layer so far may hold, in order.
    struct Unseen {
        Hash hashes[CHUNK_KEYS];
        u16 places[CHUNK_KEYS];
        size_t size;

        Unseen(const Hash* all, size_t count) : size(count) {
            std::copy_n(all, count, hashes);
            std::iota(places, places + count, 0);
        }

        // Drops the keys that `layer` may hold. Only the keys that pass its first probe need the
        // others.
        void drop_those_in(const Bloom& layer) {
            u8 found[CHUNK_KEYS];
            BloomBits first = layer.bits;
            first.probes = 1;
            first.test_many(+hashes, size, found);
            if (layer.bits.probes > 1) confirm(layer, found);
            size_t kept = std::find(found, found + size, true) - found;
            for (size_t i = kept, end = size; i < end; ++i) {
                hashes[kept] = hashes[i], places[kept] = places[i];
                kept += !found[i];
            }
            size = kept;
        }

        void confirm(const Bloom& layer, u8* found) const {
            u16 passed[CHUNK_KEYS];
            size_t count = 0;
            for (size_t i = 0; i < size; ++i) passed[count] = u16(i), count += found[i];
            pipeline(
                count, [&](size_t i) { layer.bits.prefetch(hashes[passed[i]], layer.bits.probes); },
                [&](size_t i) {
                    return found[passed[i]] = layer.contains(hashes[passed[i]]), true;
                });
        }
    };

    // Returns whether one of the first `count` layers may hold the key. Later layers are larger, so
    // they are asked first.
    bool in_first(size_t count, Hash hash) const {
        while (count--) {
            if (layers[count].contains(hash)) return true;
        }
        return false;
    }
};

}  // namespace maybeset
