// `remove` and its batch for any kernel with `prefetch(Hash)` and `remove(Hash)`, which returns
// false for a key that is certainly absent.
#pragma once

#include "binding/filter.hpp"

namespace maybeset {

struct RemoveMany {
    using Answer = u8;
    static constexpr Access access = Access::write;
    static constexpr bool may_refuse_any_key = true;

    template <class S>
    size_t operator()(S& filter, const Hash* hashes, size_t count, size_t, u8*) const {
        return pipeline(
            count, [&](size_t i) { filter.prefetch(hashes[i]); },
            [&](size_t i) { return filter.remove(hashes[i]); });
    }

    void refused(auto&) const { fail(PyExc_KeyError, "a key of the batch is not in the filter"); }
};

// Returns whether the filter should shrink. A kernel that can shrink has `should_shrink()`, and its
// Python class has `_shrink`.
template <class S>
bool should_shrink(const S& filter) {
    if constexpr (requires { filter.should_shrink(); }) return filter.should_shrink();
    return false;
}

template <class S>
[[gnu::cold, gnu::noinline]] void shrink(Structure<S>& self) {
    Ref(PyObject_CallMethod(self.object(), "_shrink", nullptr));
}

template <class S>
[[gnu::flatten]] void remove_key(Structure<S>& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    bool roomy = false;
    const bool removed = self.use(Access::write, [&](S& filter) {
        return filter.remove(hash) && (roomy = should_shrink(filter), true);
    });
    if (roomy) shrink(self);
    if (removed) return;
    // The key is wrapped, because a tuple key would be taken for the error's arguments.
    PyErr_SetObject(PyExc_KeyError, Ref(PyTuple_Pack(1, key)).get());
    throw PythonError();
}

template <class S>
void remove_keys(Structure<S>& self, PyObject* source) {
    Batch(self, RemoveMany(), false).run(source, 1);
    if (self.use(Access::write, should_shrink<S>)) shrink(self);
}

inline constexpr const char* REMOVE_DOC = R"(remove($self, key, /)
--

Removes one copy of a key.

Remove only keys that were added: removing a false positive takes away another key.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

Raises:
    KeyError: The key is certainly absent.
    TypeError: `key` is not of a type that can be a key.
    ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.)";

// A filter type that also has `remove` and `_remove_many`.
template <class S, S (*Bind)(const Layout&)>
Ref make_deleting_type(const char* name, std::vector<PyMethodDef> methods) {
    methods.push_back(method<remove_key<S>>("remove", REMOVE_DOC));
    methods.push_back(method<remove_keys<S>>("_remove_many"));
    return make_filter_type<S, Bind>(name, std::move(methods));
}

}  // namespace maybeset
