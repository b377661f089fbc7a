#include "binding/objects.hpp"

namespace maybeset {
namespace {

#ifdef Py_GIL_DISABLED
constexpr bool LISTS_HOLD_STILL = false;
#else
constexpr bool LISTS_HOLD_STILL = true;
#endif

// Hashes leading items until one needs Python code, which could change the list.
template <class Kind>
[[gnu::flatten]] size_t hash_common(Kind kind, PyObject* const* items, size_t available,
                                    size_t most, Hash* out) {
    constexpr size_t AHEAD = 16;
    const size_t end = std::min(available, most);
    for (size_t i = 0; i < end; ++i) {
        if (i + AHEAD < available) {
            for (const size_t line : {0, 64, 128}) prefetch_passing(items[i + AHEAD], line);
        }
        if (!visit_common_key(items[i], [&](auto key) { out[i] = kind(key); })) return i;
    }
    return end;
}

}  // namespace

Objects::Objects(PyObject* iterable) : iterable_(iterable) {
    if (!LISTS_HOLD_STILL || !PyList_CheckExact(iterable))
        iterator_ = Ref(PyObject_GetIter(iterable));
}

Ref Objects::next() {
    if (!iterator_.get()) {
        return index_ < PyList_GET_SIZE(iterable_)
                   ? Ref::share(PyList_GET_ITEM(iterable_, index_++))
                   : Ref();
    }
    PyObject* key = PyIter_Next(iterator_.get());
    return key || PyErr_Occurred() ? Ref(key) : Ref();
}

void Objects::hash(const Hasher& hasher, Hash* out, size_t most, size_t& count) {
    while (count < most) {
        if (!iterator_.get() && index_ < PyList_GET_SIZE(iterable_)) {
            PyObject* const* items = PySequence_Fast_ITEMS(iterable_) + index_;
            const size_t available = size_t(PyList_GET_SIZE(iterable_) - index_);
            const size_t done =
                hasher.secret
                    ? hash_common(*hasher.secret, items, available, most - count, out + count)
                    : hash_common(PublicHash(), items, available, most - count, out + count);
            index_ += Py_ssize_t(done);
            if ((count += done) == most) return;
        }
        const Ref key = next();
        if (!key.get()) return;
        out[count] = hash_key(hasher, key.get());
        ++count;
    }
}

}  // namespace maybeset
