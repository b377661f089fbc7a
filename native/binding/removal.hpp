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

// A kernel that can shrink has `is_roomy()`, and its class `_give_back_room`.
template <class S>
bool is_roomy(const S& filter) {
    if constexpr (requires { filter.is_roomy(); }) return filter.is_roomy();
    return false;
}

template <class S>
[[gnu::cold, gnu::noinline]] void give_back_room(Structure<S>& self) {
    Ref(PyObject_CallMethod(self.object(), "_give_back_room", nullptr));
}

template <class S>
[[gnu::flatten]] void remove_key(Structure<S>& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    bool roomy = false;
    const bool removed = self.use(Access::write, [&](S& filter) {
        return filter.remove(hash) && (roomy = is_roomy(filter), true);
    });
    if (roomy) give_back_room(self);
    if (removed) return;
    // A bare tuple would be taken for the error's arguments.
    PyErr_SetObject(PyExc_KeyError, Ref(PyTuple_Pack(1, key)).get());
    throw PythonError();
}

template <class S>
void remove_keys(Structure<S>& self, PyObject* source) {
    Batch(self, RemoveMany(), false).run(source, 1);
    if (self.use(Access::write, is_roomy<S>)) give_back_room(self);
}

inline constexpr const char* REMOVE_DOC =
    "remove($self, key, /)\n--\n\n"
    "Take one copy of a key away. A key that is certainly absent raises KeyError.\n\n"
    "Remove only what was added: removing a false positive takes away another key.";

// A filter type that also has `remove` and `_remove_many`.
template <class S, S (*Bind)(const Layout&)>
Ref make_deleting_type(const char* name, std::vector<PyMethodDef> methods) {
    methods.push_back(method<remove_key<S>>("remove", REMOVE_DOC));
    methods.push_back(method<remove_keys<S>>("_remove_many"));
    return make_filter_type<S, Bind>(name, std::move(methods));
}

}  // namespace maybeset
