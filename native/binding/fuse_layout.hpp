// Reads a fuse filter's parameters, and takes its cells from the first section.
#pragma once

#include "binding/structure.hpp"
#include "kernel/fuse.hpp"

namespace maybeset {

inline Fuse bind_fuse(const Layout& layout) {
    const u64 segments = layout.param<u32>("segments");
    const u64 segment_cells = layout.param<u32>("segment_cells");
    const unsigned width = layout.param<u8>("fingerprint_bits");
    require(segments >= 3, "a fuse filter has at least three segments");
    require(std::has_single_bit(segment_cells) && segment_cells <= 1 << 18,
            "a segment's length is a power of two up to 2**18");
    require(width >= 1 && width <= MAX_FIELD_BITS, "a fingerprint has 1 to 57 bits");
    return {{layout.section<u8>(0, Packed::size_bytes(segments * segment_cells * width))},
            layout.param("keys"),
            layout.param("seed"),
            segment_cells,
            (segments - 2) * segment_cells,
            width};
}

}  // namespace maybeset
