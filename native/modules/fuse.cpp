// maybeset._native.fuse: the binary fuse filter, and the two steps that build one.
#include "kernel/fuse.hpp"

#include "binding/filter.hpp"

namespace maybeset {
namespace {

Fuse bind_fuse(const Layout& layout) {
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

size_t arrange(std::span<const Hash> hashes, std::span<Hash> out, u64 seed) {
    require(out.size() >= hashes.size(), "the output is too short");
    size_t distinct = 0;
    without_gil([&] { distinct = arrange_for_fuse(hashes, out.data(), seed); });
    return distinct;
}

bool solve(PyObject* described, std::span<const Hash> hashes, std::span<u64> scratch) {
    const Layout layout(described);
    const Fuse filter = bind_fuse(layout);
    const u64 cells = filter.cell_count();
    require(!layout.buffers[0].read_only(), "the cells are read-only");
    require(scratch.size() > 2 * cells, "the scratch space is too short");
    bool solved = false;
    without_gil([&] { solved = solve_fuse(filter, hashes, &scratch[0], &scratch[cells]); });
    return solved;
}

}  // namespace

PyMODINIT_FUNC PyInit_fuse() {
    return make_module(
        "maybeset._native.fuse", {function<arrange>("arrange"), function<solve>("solve")},
        {[] { return make_filter_type<Fuse, bind_fuse>("maybeset._native.fuse.Fuse"); }});
}

}  // namespace maybeset
