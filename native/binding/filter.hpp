// `in`, `add` and their batches for any kernel with `contains(Hash)`, `add(Hash)` and either
// `prefetch(Hash)` or its own `contains_many` and `add_many`. It may have `room()`: a number of
// adds that are sure to succeed.
#pragma once

#include "binding/batch.hpp"
#include "kernel/prefetch_loop.hpp"

namespace maybeset {

struct ContainsMany {
    using Answer = u8;
    static constexpr Access access = Access::read;

    template <class S>
    size_t operator()(const S& filter, auto hashes, size_t count, size_t, u8* found) const {
        if constexpr (requires { filter.contains_many(hashes, count, found); }) {
            return filter.contains_many(hashes, count, found), count;
        } else {
            return pipeline(
                count, [&](size_t i) { filter.prefetch(hashes[i]); },
                [&](size_t i) { return found[i] = filter.contains(hashes[i]), true; });
        }
    }

    void refused(auto&) const {}
};

struct AddMany {
    using Answer = u8;
    static constexpr Access access = Access::write;

    template <class S>
    size_t operator()(S& filter, auto hashes, size_t count, size_t, u8* fresh) const {
        if constexpr (requires { filter.add_many(hashes, count, fresh); }) {
            return filter.add_many(hashes, count, fresh);
        } else {
            return pipeline(
                count, [&](size_t i) { filter.prefetch(hashes[i]); },
                [&](size_t i) {
                    const Added added = filter.add(hashes[i]);
                    fresh[i] = added == Added::fresh;
                    return added != Added::full;
                });
        }
    }

    void refused(auto& self) const { self.make_room(); }
};

template <class S>
[[gnu::flatten, gnu::noinline]] int contains_key(PyObject* object, PyObject* key) {
    return at_boundary(-1, [&]() __attribute__((always_inline)) {
        auto& self = *reinterpret_cast<Structure<S>*>(object);
        const Hash hash = Hashing<S>::of_key(self, key);
        return int(
            predicted(self.use(Access::read, [hash](S& filter) { return filter.contains(hash); })));
    });
}

template <class S>
[[gnu::flatten, gnu::noinline]] PyObject* add_key(PyObject* object, PyObject* key) {
    return at_boundary<PyObject*>(nullptr, [&]() __attribute__((always_inline)) {
        auto& self = *reinterpret_cast<Structure<S>*>(object);
        const Hash hash = Hashing<S>::of_key(self, key);
        for (;; self.make_room()) {
            const Added added =
                self.use(Access::write, [hash](S& filter) { return filter.add(hash); });
            if (added != Added::full) [[likely]]
                return Py_NewRef(added == Added::fresh ? Py_True : Py_False);
        }
    });
}

template <class S>
Ref contains_keys(Structure<S>& self, PyObject* source, size_t threads) {
    return Batch(self, ContainsMany(), true).run(source, threads);
}

template <class S>
Ref add_keys(Structure<S>& self, PyObject* source, bool keep_answers, size_t threads) {
    return Batch(self, AddMany(), keep_answers).run(source, threads);
}

inline constexpr const char* ADD_DOC = R"(add($self, key, /)
--

Adds a key. Of racing adds of one key, at most one gets True.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those. A filter in the format of Guava or
        Spark takes only the type that its `keys` names.

Returns:
    True if the key is certainly new, and False if it may have been added before.

Raises:
    FilterFullError: The filter is full and is not of a kind that grows. It stays as it was.
    TypeError: `key` is not of a type that can be a key.
    ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.)";

// A structure type with `in`, `_contains_many` and, if the kernel can add, `add` and `_add_many`.
template <class S, S (*Bind)(const Layout&)>
Ref make_filter_type(const char* name, std::vector<PyMethodDef> methods = {}) {
    methods.push_back(method<contains_keys<S>>("_contains_many"));
    if constexpr (requires(S filter) { filter.add(Hash()); }) {
        methods.push_back({"add", add_key<S>, METH_O, ADD_DOC});
        methods.push_back(method<add_keys<S>>("_add_many"));
    }
    return make_structure_type<S, Bind>(name, std::move(methods), contains_key<S>);
}

}  // namespace maybeset
