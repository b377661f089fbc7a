// A stack of Bloom filters. Only the last takes keys, and only those that no earlier one may hold.
#pragma once

#include <vector>

#include "kernel/bloom.hpp"

namespace maybeset {

struct Scalable {
    std::vector<Bloom> layers;

    u64 room() const { return layers.back().room(); }

    // The first probe rules out nearly every key that a layer lacks.
    void prefetch(Hash hash) const {
        for (const Bloom& layer : layers) layer.bits.prefetch(hash, 1);
        layers.back().bits.prefetch(hash, layers.back().bits.probes);
    }

    bool contains(Hash hash) const { return in_first(layers.size(), hash); }

    Added add(Hash hash) {
        return in_first(layers.size() - 1, hash) ? Added::seen : layers.back().add(hash);
    }

private:
    // Later layers are larger, so they are asked first.
    bool in_first(size_t count, Hash hash) const {
        while (count--) {
            if (layers[count].contains(hash)) return true;
        }
        return false;
    }
};

}  // namespace maybeset
