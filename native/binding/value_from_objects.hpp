// Decodes a record that is made of Python objects. It needs the GIL.
#pragma once

#include <optional>

#include "binding/module.hpp"
#include "kernel/formats/value_from_json.hpp"

namespace maybeset {

// Encodes a string as UTF-8, in which a lone surrogate is written like any other code point.
inline Ref utf8_of(PyObject* text) {
    return Ref(PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass"));
}

inline std::string_view view_of(PyObject* bytes) {
    require(PyBytes_Check(bytes), "bytes were expected");
    return {PyBytes_AS_STRING(bytes), size_t(PyBytes_GET_SIZE(bytes))};
}

class ObjectDecoder {
public:
    // `plain` is `maybeset.records.decoded.plain`, which is given objects of any other type.
    ObjectDecoder(PyObject* plain, ValueArena& arena) : plain_(plain), arena_(arena) {}

    // Decodes a record. If it is a dict, the members whose keys are not `wanted` become null.
    Value record(PyObject* object, auto wanted) {
        return PyDict_Check(object) ? dict(object, 1, wanted) : value(object, 1);
    }

private:
    Value value(PyObject* object, unsigned depth) {
        if (PyTuple_Check(object)) return list(object, depth);
        if (const auto known = built_in(object, depth)) return *known;
        const Ref plain(PyObject_CallOneArg(plain_, object));
        const auto known = built_in(plain.get(), depth);
        return known ? *known : rare(plain.get());
    }

    std::optional<Value> built_in(PyObject* object, unsigned depth) {
        if (PyUnicode_Check(object)) return Value::of(text(object));
        if (PyDict_Check(object)) return dict(object, depth, [](auto) { return true; });
        if (PyList_Check(object)) return list(object, depth);
        if (object == Py_None) return Value{};
        if (PyBool_Check(object))
            return Value{Value::word, false, object == Py_True ? "true" : "false"};
        if (PyFloat_Check(object)) return arena_.real(PyFloat_AS_DOUBLE(object));
        if (!PyLong_Check(object)) return std::nullopt;
        return Value{Value::number, false, text(Ref(PyLong_Type.tp_repr(object)).get())};
    }

    std::string_view text(PyObject* string) {
        if (!PyUnicode_IS_COMPACT_ASCII(string)) return arena_.keep(view_of(utf8_of(string).get()));
        const auto size = size_t(PyUnicode_GET_LENGTH(string));
        return arena_.keep({static_cast<const char*>(PyUnicode_DATA(string)), size});
    }

    // Lists and dicts are copied first, since `plain` runs code that could change them.
    Value list(PyObject* object, unsigned depth) {
        require_depth(depth);
        const Ref items(PySequence_Tuple(object));
        return arena_.nested(Value::list, [&] {
            for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(items.get()); ++at) {
                arena_.add(value(PyTuple_GET_ITEM(items.get(), at), depth + 1));
            }
        });
    }

    Value dict(PyObject* object, unsigned depth, auto wanted) {
        require_depth(depth);
        const Ref copy(PyDict_Copy(object));
        return arena_.nested(Value::object, [&] {
            PyObject *key, *item;
            for (Py_ssize_t at = 0; PyDict_Next(copy.get(), &at, &key, &item);) {
                const std::string_view name = text(Ref(PyObject_Str(key)).get());
                arena_.add((wanted(name) ? value(item, depth + 1) : Value{}).named(name));
            }
        });
    }

    // `described` is a `maybeset.records.decoded.Rare`.
    Value rare(PyObject* described) {
        const auto part = [&](const char* name) {
            return arena_.keep(view_of(Ref::share(described).attribute(name).get()));
        };
        const auto kind = from_python<u8>(Ref::share(described).attribute("kind").get());
        require(kind <= Rare::other, "there is no such kind of value");
        const Rare* const details = std::construct_at(
            arena_.allocate<Rare>(1), Rare{Rare::Kind(kind), part("type_name"), part("plain")});
        return {Value::rare, false, part("json"), {}, {}, details};
    }

    // Refuses a value that nests too deeply, which includes one that contains itself.
    static void require_depth(unsigned depth) {
        if (depth > JsonDecoder::MOST_DEPTH) throw Unusable{Unusable::too_deep};
    }

    PyObject* plain_;
    ValueArena& arena_;
};

}  // namespace maybeset
