// The `add(key, count=1)` of the sketches that count.
#pragma once

#include "binding/structure.hpp"

namespace maybeset {

inline u64 read_count(PyObject* given) {
    if (PyBool_Check(given) || !PyIndex_Check(given))
        fail(PyExc_TypeError, "count must be an integer, not %s", Py_TYPE(given)->tp_name);
    const u64 count = PyLong_AsUnsignedLongLong(Ref(PyNumber_Index(given)).get());
    if (count == ~u64(0) && PyErr_Occurred()) {
        PyErr_Clear();
        fail(PyExc_ValueError, "count must be from 0 to 2**64 - 1, not %S", given);
    }
    return count;
}

// Raises the sketch's own error for a count that would take the total past 64 bits.
[[noreturn, gnu::cold]] inline void refuse_overflow(PyObject* sketch) {
    Ref(PyObject_CallMethod(sketch, "_refuse_overflow", nullptr));
    throw std::overflow_error("the total would not fit 64 bits");
}

// Makes the `add` method. `Add` takes the structure, the key and the count, and returns a Ref.
template <class S, auto Add>
PyMethodDef counted_add(const char* doc) {
    const auto call =
        +[](PyObject* self, PyObject* const* args, Py_ssize_t given, PyObject* names) {
            return at_boundary<PyObject*>(nullptr, [&]() __attribute__((always_inline)) {
                u64 count = 1;
                if (given != 1 || names) [[unlikely]] {
                    const Py_ssize_t named = names ? PyTuple_GET_SIZE(names) : 0;
                    if (given < 1 || given + named > 2 ||
                        (named &&
                         PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), "count")))
                        fail(PyExc_TypeError, "add takes a key and, optionally, a count");
                    if (given + named == 2) count = read_count(args[1]);
                }
                return Add(*reinterpret_cast<Structure<S>*>(self), args[0], count).release();
            });
        };
    return {"add", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call)),
            METH_FASTCALL | METH_KEYWORDS, doc};
}

}  // namespace maybeset
