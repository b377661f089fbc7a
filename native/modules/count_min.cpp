// maybeset._native.count_min: the Count-Min sketch.
#include "kernel/sketches/count_min.hpp"

#include "binding/batch.hpp"
#include "binding/counts.hpp"
#include "kernel/prefetch_loop.hpp"

namespace maybeset {
namespace {

// Counters that stay in the second-level cache, where prefetching costs more than it saves.
constexpr u64 CACHED_COUNTERS = 64 << 10;

CountMin bind(const Layout& layout) {
    const u64 width = layout.param("width"), depth = layout.param<u8>("depth");
    require(width > 0 && width < u64(1) << 48 && depth > 0, "a sketch needs rows and columns");
    return {layout.section<u64>(0, 1), layout.section<u64>(1, width * depth), width, depth};
}

template <class Step>
size_t for_each_key(const CountMin& sketch, const Hash* hashes, size_t size, Step step) {
    if (sketch.width * sketch.depth <= CACHED_COUNTERS) return pipeline(size, [](size_t) {}, step);
    return pipeline(size, [&](size_t i) { sketch.prefetch(hashes[i]); }, step);
}

struct Update {
    using Answer = u8;
    static constexpr Access access = Access::write;

    size_t operator()(CountMin sketch, const Hash* hashes, size_t size, size_t, u8*) const {
        size = std::min<u64>(size, sketch.room());
        *sketch.total += size;
        return for_each_key(sketch, hashes, size, [=](size_t i) {
            return sketch.for_each_counter(hashes[i], [](u64& counter) { ++counter; }), true;
        });
    }

    void refused(Structure<CountMin>& self) const { refuse_overflow(self.object()); }
};

struct Estimate {
    using Answer = u64;
    static constexpr Access access = Access::read;

    size_t operator()(CountMin sketch, const Hash* hashes, size_t size, size_t, u64* out) const {
        return for_each_key(sketch, hashes, size,
                            [=](size_t i) { return out[i] = sketch.estimate(hashes[i]), true; });
    }

    void refused(Structure<CountMin>&) const {}
};

Ref add(Structure<CountMin>& self, PyObject* key, u64 count) {
    const Hash hash = hash_key(self.state.hasher, key);
    const auto estimate = self.use(Access::write, [=](CountMin sketch) {
        return count <= sketch.room() ? std::optional(sketch.add(hash, count)) : std::nullopt;
    });
    if (!estimate) refuse_overflow(self.object());
    return to_python(*estimate);
}

u64 count(Structure<CountMin>& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    return self.use(Access::read, [=](CountMin sketch) { return sketch.estimate(hash); });
}

void update(Structure<CountMin>& self, PyObject* source) {
    Batch(self, Update(), false).run(source, 1);
}

Ref count_many(Structure<CountMin>& self, PyObject* source, size_t threads) {
    return Batch(self, Estimate(), true).run(source, threads);
}

constexpr const char* ADD_DOC = R"(add($self, key, /, count=1)
--

Counts a key `count` more times.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.
    count: How many occurrences to add.

Returns:
    The key's new estimate, as `count(key)` would give it.

Raises:
    FilterFullError: The total would pass 2**64 - 1. Nothing has changed.
    TypeError: `key` is not of a type that can be a key.
    ValueError: `count` is negative or too large, or the sketch is read-only.)";

constexpr const char* COUNT_DOC = R"(count($self, key, /)
--

Estimates how often a key was added.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

Returns:
    A count that is never too low. It is too high by more than `epsilon * total` with a chance
    of `delta` at most.

Raises:
    TypeError: `key` is not of a type that can be a key.)";

Ref make_type() {
    return make_structure_type<CountMin, bind>("maybeset._native.count_min.CountMin",
                                               {
                                                   counted_add<CountMin, add>(ADD_DOC),
                                                   method<count>("count", COUNT_DOC),
                                                   method<update>("_update"),
                                                   method<count_many>("_count_many"),
                                               });
}

}  // namespace

PyMODINIT_FUNC PyInit_count_min() {
    return make_module("maybeset._native.count_min", {}, {make_type});
}

}  // namespace maybeset
