// Exposes plain C++ functions to Python, for calls that are made once per batch.
//
// Parameters, all positional: integers, double, bool, PyObject* (borrowed) and std::span<T> over
// any contiguous buffer (writable unless T is const). Results: void, numbers, bool, Ref, a tuple
// of results, and std::vector<T> or std::string, which are copied to bytes.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <tuple>
#include <vector>

#include "binding/python.hpp"

namespace maybeset {

template <class T>
T from_python(PyObject* object) {
    if constexpr (std::is_same_v<T, PyObject*>) {
        return object;
    } else if constexpr (std::is_same_v<T, bool>) {
        const int truth = PyObject_IsTrue(object);
        if (truth < 0) throw PythonError();
        return truth;
    } else if constexpr (std::is_floating_point_v<T>) {
        const double value = PyFloat_AsDouble(object);
        if (PyErr_Occurred()) throw PythonError();
        return T(value);
    } else {
        const Ref number(PyNumber_Index(object));
        const auto value = [&] {
            if constexpr (std::is_signed_v<T>) return PyLong_AsLongLong(number.get());
            else return PyLong_AsUnsignedLongLong(number.get());
        }();
        if (PyErr_Occurred()) throw PythonError();
        require(std::in_range<T>(value), "an integer is out of range");
        return T(value);
    }
}

template <class T>
Ref to_python(T value) {
    if constexpr (std::is_same_v<T, Ref>) {
        return value;
    } else if constexpr (std::is_same_v<T, bool>) {
        return Ref(PyBool_FromLong(value));
    } else if constexpr (std::is_floating_point_v<T>) {
        return Ref(PyFloat_FromDouble(value));
    } else if constexpr (std::is_signed_v<T>) {
        return Ref(PyLong_FromLongLong(value));
    } else if constexpr (std::is_unsigned_v<T>) {
        return Ref(PyLong_FromUnsignedLongLong(value));
    } else if constexpr (requires { value.data(); }) {
        const size_t size_bytes = value.size() * sizeof(*value.data());
        Ref bytes(PyBytes_FromStringAndSize(nullptr, Py_ssize_t(size_bytes)));
        // A large copy is slow, so it releases the GIL. No other thread has the new object yet.
        const auto move = [&, to = PyBytes_AS_STRING(bytes.get())] {
            const T from = std::move(value);
            std::copy_n(reinterpret_cast<const char*>(from.data()), size_bytes, to);
        };
        size_bytes < 1 << 16 ? move() : without_gil(move);
        return bytes;
    } else {
        const auto pack = [](auto&... items) {
            return Ref(PyTuple_Pack(sizeof...(items), to_python(std::move(items)).get()...));
        };
        return std::apply(pack, value);
    }
}

template <class T>
struct Argument {
    explicit Argument(PyObject* object) : value(from_python<T>(object)) {}
    T value;
};

template <class T>
struct Argument<std::span<T>> {
    explicit Argument(PyObject* object)
        : buffer(object, std::is_const_v<T> ? PyBUF_SIMPLE : PyBUF_WRITABLE),
          value(buffer.as<T>()) {}
    Buffer buffer;
    std::span<T> value;
};

template <class... Parameters, class Function>
PyObject* call_with(Function function, [[maybe_unused]] PyObject* const* args, Py_ssize_t count) {
    return at_boundary<PyObject*>(nullptr, [&] {
        if (size_t(count) != sizeof...(Parameters)) {
            fail(PyExc_TypeError, "expected %zu arguments, got %zd", sizeof...(Parameters), count);
        }
        auto held = [&]<size_t... At>(std::index_sequence<At...>) {
            return std::tuple<Argument<Parameters>...>{Argument<Parameters>(args[At])...};
        }(std::index_sequence_for<Parameters...>());
        const auto call = [&](auto&... argument) { return function(argument.value...); };
        if constexpr (std::is_void_v<decltype(std::apply(call, held))>) {
            return std::apply(call, held), Py_NewRef(Py_None);
        } else {
            return to_python(std::apply(call, held)).release();
        }
    });
}

using FastCall = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t);

inline PyMethodDef fast_call(const char* name, FastCall call, const char* doc) {
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call)), METH_FASTCALL, doc};
}

template <auto Function>
PyMethodDef function(const char* name) {
    const FastCall call = [](PyObject*, PyObject* const* args, Py_ssize_t count) {
        return [&]<class Result, class... Parameters>(Result (*target)(Parameters...)) {
            return call_with<Parameters...>(target, args, count);
        }(Function);
    };
    return fast_call(name, call, nullptr);
}

// The first parameter of `Function` is a reference to the object's struct.
template <auto Function>
PyMethodDef method(const char* name, const char* doc = nullptr) {
    const FastCall call = [](PyObject* self, PyObject* const* args, Py_ssize_t count) {
        return [&]<class Result, class Self, class... Parameters>(
                   Result (*target)(Self&, Parameters...)) {
            const auto bound = [&](Parameters... values) {
                return target(*reinterpret_cast<Self*>(self), values...);
            };
            return call_with<Parameters...>(bound, args, count);
        }(Function);
    };
    return fast_call(name, call, doc);
}

// Returns the methods as the null-terminated table that CPython wants. It is never freed.
inline PyMethodDef* method_table(std::vector<PyMethodDef> methods) {
    static auto& tables = *new std::vector<std::vector<PyMethodDef>>();
    methods.push_back({});
    return tables.emplace_back(std::move(methods)).data();
}

// The body of a `PyInit_` function. Each of `types` returns a new type for the module.
inline PyObject* make_module(const char* name, std::vector<PyMethodDef> functions,
                             std::initializer_list<Ref (*)()> types = {}) {
    return at_boundary<PyObject*>(nullptr, [&] {
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                         name,
                                         nullptr,
                                         -1,
                                         method_table(std::move(functions)),
                                         nullptr,
                                         nullptr,
                                         nullptr,
                                         nullptr};
        Ref module(PyModule_Create(&definition));
#ifdef Py_GIL_DISABLED
        PyUnstable_Module_SetGIL(module.get(), Py_MOD_GIL_NOT_USED);
#endif
        for (const auto make_type : types) {
            const Ref type = make_type();
            if (PyModule_AddType(module.get(), reinterpret_cast<PyTypeObject*>(type.get())) < 0) {
                throw PythonError();
            }
        }
        return module.release();
    });
}

}  // namespace maybeset
