// maybeset._native.counting: the counting Bloom filter.
#include "kernel/filters/counting_bloom.hpp"

#include "binding/removal.hpp"

namespace maybeset {
namespace {

Counting bind_counting(const Layout& layout) {
    const u64 lines = layout.param("lines");
    const unsigned probes = layout.param<u8>("probes");
    require(lines > 0 && lines <= u64(1) << 57 && probes > 0, "a filter needs lines and probes");
    return {layout.section<u8>(1, 64 * lines), layout.section<u64>(0, 1), lines,
            layout.param("limit"), probes};
}

unsigned count(Structure<Counting>& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    return self.use(Access::read, [hash](Counting& filter) { return filter.count(hash); });
}

constexpr const char* COUNT_DOC = R"(count($self, key, /)
--

Counts the copies of a key that the filter holds.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

Returns:
    A number from 0 to 15, where 15 means 15 or more. It is never too low, and too high with a
    chance of `error_rate`.

Raises:
    TypeError: `key` is not of a type that can be a key.)";

Ref make_type() {
    return make_deleting_type<Counting, bind_counting>("maybeset._native.counting.Counting",
                                                       {method<count>("count", COUNT_DOC)});
}

}  // namespace

PyMODINIT_FUNC PyInit_counting() {
    return make_module("maybeset._native.counting", {}, {make_type});
}

}  // namespace maybeset
