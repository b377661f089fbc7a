// maybeset._native.bloom: the blocked, scalable and classic Bloom filters.
#include "binding/bloom_geometry.hpp"
#include "binding/filter.hpp"
#include "kernel/filters/bloom_by_region.hpp"
#include "kernel/filters/classic_bloom.hpp"
#include "kernel/filters/scalable_bloom.hpp"

namespace maybeset {

// `ContainsMany` or `AddMany`, with large columns into large filters taken by region.
template <class Operation>
struct Regional : Operation {
    void take_large(Structure<Bloom>& self, const Column& keys, size_t threads, size_t& done,
                    u8* answers) const {
        constexpr Access access = Operation::access;
        constexpr bool insert = access == Access::write;
        const BloomBits shape = self.use(Access::read, [](Bloom& filter) { return filter.bits; });
        const size_t most = ByRegion::batch_keys(shape);
        // A quarter of that still repays the sorting.
        if (shape.blocks() * shape.block_words * 8 < ByRegion::LEAST_FILTER_BYTES ||
            keys.size() < most / 4)
            return;
        const Hasher hasher = self.state.hasher;
        ByRegion batch(shape, threads);
        for (bool fits = true; fits && done < keys.size(); check_signals()) {
            self.state.guard.release_gil([&] {
                const size_t count = std::min(most, keys.size() - done);
                batch.sort(count, [&](size_t from, size_t to, Hash* out) {
                    keys.hash(hasher, done + from, done + to, out);
                });
                {
                    const Guard::Turn turn(self.state.guard, access);
                    Bloom& filter = self.view(access);
                    // Near the limit, keys must go in order.
                    fits =
                        filter.bits.regions == shape.regions && (!insert || count <= filter.room());
                    if (!fits) return;
                    const u64 fresh = batch.probe(filter.bits, insert);
                    if (insert) *filter.count += fresh;
                }
                if (answers) batch.answer(answers + done);
                done += count;
            });
        }
    }
};

template <>
Ref contains_keys(Structure<Bloom>& self, PyObject* source, size_t threads) {
    return Batch(self, Regional<ContainsMany>(), true).run(source, threads);
}

template <>
Ref add_keys(Structure<Bloom>& self, PyObject* source, bool keep_answers, size_t threads) {
    return Batch(self, Regional<AddMany>(), keep_answers).run(source, threads);
}

namespace {

// A layer is two sections: its count and its bits.
Bloom bind_layer(const Layout& layout, PyObject* params, size_t layer) {
    BloomBits bits = read_bloom_geometry(params);
    bits.bits = layout.section<u64>(2 * layer + 1, bits.blocks() * bits.block_words);
    return {bits, layout.section<u64>(2 * layer, 1), Layout::param(params, "limit")};
}

Bloom bind_bloom(const Layout& layout) { return bind_layer(layout, layout.params(), 0); }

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
            [] { return make_filter_type<Bloom, bind_bloom>("maybeset._native.bloom.Bloom"); },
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
