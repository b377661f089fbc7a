// Ownership and errors at the CPython boundary.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <new>
#include <span>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "kernel/damage.hpp"
#include "kernel/integers.hpp"

namespace maybeset {

// Thrown when a Python exception is already set.
struct PythonError {};

template <class... Args>
[[noreturn, gnu::cold]] void fail(PyObject* type, const char* format, Args... args) {
    PyErr_Format(type, format, args...);
    throw PythonError();
}

// Throws what Python will see as a ValueError, unless `holds`. It needs no GIL.
inline void require(bool holds, const char* message) {
    if (!holds) [[unlikely]]
        throw std::invalid_argument(message);
}

inline void check_signals() {
    if (PyErr_CheckSignals() < 0) throw PythonError();
}

// Turns the C++ exception being handled into the Python one.
[[gnu::cold, gnu::noinline]] inline void set_python_error() noexcept {
    try {
        throw;
    } catch (const PythonError&) {
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const DamagedFile& error) {
        PyObject* const errors = PyImport_ImportModule("maybeset.errors");
        PyObject* const type =
            errors ? PyObject_GetAttrString(errors, "CorruptFileError") : nullptr;
        PyObject* const message = type ? PyUnicode_DecodeFSDefault(error.what()) : nullptr;
        if (message) PyErr_SetObject(type, message);
        for (PyObject* const object : {errors, type, message}) Py_XDECREF(object);
    } catch (const std::system_error& error) {
        errno = error.code().value();
        PyErr_SetFromErrno(PyExc_OSError);
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    }
}

// Runs `work` on behalf of the interpreter. If it throws, the Python exception is set and `failed`
// is returned. There is no catch-all, since CPython ends daemon threads by unwinding them.
template <class Result, class Work>
[[gnu::always_inline]] inline Result at_boundary(Result failed, Work work) {
    try {
        return work();
    } catch (const PythonError&) {
    } catch (const std::exception&) {
        set_python_error();
    }
    return failed;
}

// An owned reference.
class Ref {
public:
    Ref() = default;
    // Takes the result of an API call, which is null when that failed.
    explicit Ref(PyObject* owned) : object_(owned) {
        if (!owned) throw PythonError();
    }
    static Ref share(PyObject* borrowed) { return Ref(Py_XNewRef(borrowed)); }
    Ref(Ref&& other) noexcept : object_(other.release()) {}
    Ref& operator=(Ref&& other) noexcept { return std::swap(object_, other.object_), *this; }
    ~Ref() { Py_XDECREF(object_); }

    PyObject* get() const { return object_; }
    PyObject* release() { return std::exchange(object_, nullptr); }
    Ref attribute(const char* name) const { return Ref(PyObject_GetAttrString(object_, name)); }

private:
    PyObject* object_ = nullptr;
};

// Takes the Python exception that is set, so that other calls can be made before it is raised.
class PendingError {
public:
    PendingError() {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_NormalizeException(&type, &value, &traceback);
        if (traceback) PyException_SetTraceback(value, traceback);
        Py_XDECREF(type);
        Py_XDECREF(traceback);
        value_ = Ref(value);
    }

    PyObject* value() const { return value_.get(); }

    [[noreturn]] void raise() const {
        PyErr_Restore(PyObject_Type(value()), Py_NewRef(value()),
                      PyException_GetTraceback(value()));
        throw PythonError();
    }

private:
    Ref value_;
};

// Another object's memory, which cannot be resized or unmapped while this lives.
class Buffer {
public:
    Buffer() = default;
    Buffer(PyObject* exporter, int flags) {
        if (PyObject_GetBuffer(exporter, &view_, flags) < 0) throw PythonError();
        if (view_.ndim == 1 && view_.strides) stride_ = view_.strides[0];
    }
    Buffer(Buffer&& other) noexcept : view_(other.view_), stride_(other.stride_) {
        other.view_.obj = nullptr;
    }
    ~Buffer() { PyBuffer_Release(&view_); }

    char* data() const { return static_cast<char*>(view_.buf); }
    size_t size_bytes() const { return size_t(view_.len); }
    size_t item_bytes() const { return size_t(view_.itemsize); }
    Py_ssize_t stride() const { return stride_; }
    bool read_only() const { return view_.readonly; }

    template <class T>
    std::span<T> as() const {
        if (size_bytes() == 0) return {};
        require(size_bytes() % sizeof(T) == 0, "a buffer does not hold whole items");
        require(reinterpret_cast<std::uintptr_t>(data()) % alignof(T) == 0,
                "a buffer is misaligned");
        return {reinterpret_cast<T*>(data()), size_bytes() / sizeof(T)};
    }

private:
    Py_buffer view_{};
    Py_ssize_t stride_ = 0;
};

// Runs `work`, which touches no Python object, while other threads run.
template <class Work>
void without_gil(Work work) {
    std::exception_ptr error;
    PyThreadState* thread = PyEval_SaveThread();
    try {
        work();
    } catch (...) {
        error = std::current_exception();
    }
    // At shutdown this call ends a daemon thread by unwinding it. The destructors on the way would
    // touch Python objects without the GIL, so the thread is parked instead, as CPython 3.14 does.
    struct Park {
        bool armed = true;
        ~Park() {
            while (armed) pause();
        }
    } park;
    PyEval_RestoreThread(thread);
    park.armed = false;
    if (error) std::rethrow_exception(error);
}

}  // namespace maybeset
