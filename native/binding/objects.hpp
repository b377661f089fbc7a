// Any iterable of Python objects as keys. Needs the GIL throughout.
#pragma once

#include "binding/keys.hpp"

namespace maybeset {

class Objects {
public:
    explicit Objects(PyObject* iterable);

    // Returns true if the source is an iterator, whose keys cannot be read a second time.
    bool one_shot() const { return iterator_.get() == iterable_; }

    // Returns the next key, or an empty Ref at the end.
    Ref next();

    // Prefetches a key that `next` will soon return, if the source is a list.
    void prefetch() const {
        constexpr Py_ssize_t AHEAD = 16;
        if (iterator_.get() || index_ + AHEAD >= PyList_GET_SIZE(iterable_)) return;
        for (const size_t line : {0, 64, 128})
            prefetch_passing(PyList_GET_ITEM(iterable_, index_ + AHEAD), line);
    }

    // Hashes keys into `out` until `count` reaches `most` or they end. `count` is right also when
    // this throws, so the keys before a bad one can still be used.
    void hash(const Hasher& hasher, Hash* out, size_t most, size_t& count);

private:
    PyObject* iterable_;
    Ref iterator_;  // empty for a list, which is read by index
    Py_ssize_t index_ = 0;
};

}  // namespace maybeset
