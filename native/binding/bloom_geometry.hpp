// Reads a `maybeset.filters.geometry.Geometry`, given as a mapping.
#pragma once

#include "binding/structure.hpp"
#include "kernel/filters/bloom.hpp"

namespace maybeset {

// Returns a view without memory. The caller must point its `bits` at `blocks() * block_words`
// words.
inline BloomBits read_bloom_geometry(PyObject* geometry) {
    const BloomBits bits{nullptr, Layout::param<u32>(geometry, "regions"),
                         Layout::param<u16>(geometry, "region_blocks"),
                         Layout::param<u8>(geometry, "block_words"),
                         Layout::param<u8>(geometry, "probes")};
    require(bits.blocks() > 0 && bits.probes > 0, "a Bloom filter needs blocks and probes");
    require(std::has_single_bit(bits.block_words) && bits.block_words <= 8,
            "a block has 1, 2, 4 or 8 words");
    return bits;
}

}  // namespace maybeset
