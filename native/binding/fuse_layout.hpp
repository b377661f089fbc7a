// Makes a checked view of a fuse filter from its parameters and its section of cells.
#pragma once

#include "binding/structure.hpp"
#include "kernel/filters/fuse.hpp"

namespace maybeset {

inline Fuse bind_fuse_at(const Layout& layout, PyObject* params, size_t section) {
    const u64 segments = Layout::param<u32>(params, "segments");
    const u64 segment_cells = Layout::param<u32>(params, "segment_cells");
    const unsigned width = Layout::param<u8>(params, "fingerprint_bits");
    require(segments >= 3, "a fuse filter has at least three segments");
    require(std::has_single_bit(segment_cells) && segment_cells <= 1 << 18,
            "a segment's length is a power of two up to 2**18");
    require(width >= 1 && width <= MAX_FIELD_BITS, "a fingerprint has 1 to 57 bits");
    return {{layout.section<u8>(section, Packed::size_bytes(segments * segment_cells * width))},
            Layout::param(params, "keys"),
            Layout::param(params, "seed"),
            segment_cells,
            (segments - 2) * segment_cells,
            width};
}

// Binds a structure whose own parameters and first section are those of the fuse filter.
inline Fuse bind_fuse(const Layout& layout) { return bind_fuse_at(layout, layout.params(), 0); }

}  // namespace maybeset
