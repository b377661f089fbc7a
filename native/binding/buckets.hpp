// Reads a `maybeset.filters.buckets.BucketShape`, given as a mapping.
#pragma once

#include "binding/structure.hpp"
#include "kernel/filters/cuckoo_buckets.hpp"

namespace maybeset {

inline Buckets bind_buckets(const Layout& layout, size_t section, PyObject* shape,
                            unsigned tag_bits) {
    const u64 count = Layout::param<u32>(shape, "buckets");
    const unsigned bits = Layout::param<u8>(shape, "fingerprint_bits"), width = bits + tag_bits;
    require(count > 0 && Layout::param(shape, "limit") > 0, "a table needs room for a key");
    require(bits >= 8 && width <= MAX_FIELD_BITS, "a slot has 8 to 57 bits");
    const u64 size_bytes = Packed::size_bytes(count * Buckets::SLOTS * width);
    return {layout.section<u8>(section, size_bytes), count, bits, width};
}

}  // namespace maybeset
