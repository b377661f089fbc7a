// maybeset._native.bloom: the blocked, scalable and classic Bloom filters.
#include "binding/bloom_geometry.hpp"
#include "binding/filter.hpp"
#include "kernel/classic.hpp"
#include "kernel/scalable.hpp"

namespace maybeset {
namespace {

// A layer is two sections: its count and its bits.
Bloom bind_layer(const Layout& layout, PyObject* params, size_t layer) {
    BloomBits bits = read_bloom_geometry(params);
    bits.bits = layout.section<u64>(2 * layer + 1, bits.blocks() * bits.block_words);
    return {bits, layout.section<u64>(2 * layer, 1), Layout::param(params, "limit")};
}

// The express lane: `in` and `add` of a URL-sized ASCII string in a one-probe filter. The cache
// miss of one call overlaps the next call's only if few instructions lie between them, so this is a
// leaf function that decides nothing which could be decided when the filter was made.
struct Express : Bloom {
    u64 lines;  // zero unless the filter qualifies
};

Express bind_bloom(const Layout& layout) {
    const Bloom filter = bind_layer(layout, layout.params(), 0);
    const bool qualifies = use_vectors && filter.bits.block_words == 8 && filter.bits.probes == 1 &&
                           !layout.hasher.secret;
    return {filter, qualifies ? filter.bits.blocks() : 0};
}

// The key's bytes, or none if it must go the general way.
[[gnu::always_inline]] inline std::string_view express_bytes(const Structure<Express>& self,
                                                             PyObject* key) {
    if (!self.state.view.lines || !self.state.guard.gil_suffices() || !is_plain_ascii(key))
        return {};
    const std::string_view bytes = ascii_bytes(key);
    // No integer key is this long.
    return bytes.size() - 22 <= 128 - 22 ? bytes : std::string_view();
}

MAYBESET_VECTOR_TARGET [[gnu::flatten]] int contains_express(PyObject* object, PyObject* key) {
    auto& self = *reinterpret_cast<Structure<Express>*>(object);
    const std::string_view bytes = express_bytes(self, key);
    if (bytes.empty()) [[unlikely]]
        return contains_key<Express>(object, key);
    const Express& filter = self.state.view;
    const Hash hash = xxh3_medium(bytes);
    return predicted(
        VectorLanes::test(filter.bits.bits + 8 * scale(hash.low, filter.lines), hash.high));
}

MAYBESET_VECTOR_TARGET [[gnu::flatten]] PyObject* add_express(PyObject* object, PyObject* key) {
    auto& self = *reinterpret_cast<Structure<Express>*>(object);
    const std::string_view bytes = express_bytes(self, key);
    const Express& filter = self.state.view;
    if (bytes.empty() || self.state.mode != Mode::writable || *filter.count >= filter.limit)
        [[unlikely]] {
        return add_key<Express>(object, key);
    }
    const Hash hash = xxh3_medium(bytes);
    if (predicted(
            VectorLanes::set(filter.bits.bits + 8 * scale(hash.low, filter.lines), hash.high)))
        Py_RETURN_FALSE;
    ++*filter.count;
    Py_RETURN_TRUE;
}

Ref make_bloom_type() {
    const char* name = "maybeset._native.bloom.Bloom";
    if (!use_vectors) return make_filter_type<Express, bind_bloom>(name);
    return make_filter_type<Express, bind_bloom>(name, {}, contains_express, add_express);
}

Scalable bind_scalable(const Layout& layout) {
    const Ref listed(PyMapping_GetItemString(layout.params(), "layers"));
    const Ref layers(PySequence_Tuple(listed.get()));
    Scalable filter;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(layers.get()); ++i) {
        filter.layers.push_back(bind_layer(layout, PyTuple_GET_ITEM(layers.get(), i), size_t(i)));
    }
    require(!filter.layers.empty(), "a scalable filter needs a layer");
    return filter;
}

Classic bind_classic(const Layout& layout) {
    const u64 bits = layout.param("bits"), hashes = layout.param<u8>("hashes");
    require(bits > 0 && hashes > 0, "a Bloom filter needs bits and hashes");
    return {layout.section<u64>(1, (bits - 1) / 64 + 1),
            layout.section<Classic::Counts>(0, 1),
            bits,
            hashes,
            layout.param("limit"),
            layout.param("set_bits_limit")};
}

std::vector<u64> positions(Structure<Classic>& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    return self.use(Access::read, [&](Classic& filter) {
        std::vector<u64> found;
        for (u64 i = 0; i < filter.hashes; ++i) found.push_back(filter.position(hash, i));
        return found;
    });
}

Ref simd() { return Ref(PyUnicode_FromString(use_vectors ? VectorLanes::name : "portable")); }

}  // namespace

PyMODINIT_FUNC PyInit_bloom() {
    return make_module(
        "maybeset._native.bloom", {function<simd>("simd")},
        {
            make_bloom_type,
            [] {
                return make_filter_type<Scalable, bind_scalable>("maybeset._native.bloom.Scalable");
            },
            [] {
                return make_filter_type<Classic, bind_classic>("maybeset._native.bloom.Classic",
                                                               {method<positions>("_positions")});
            },
        });
}

}  // namespace maybeset
