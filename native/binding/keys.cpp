#include "binding/keys.hpp"

#include <atomic>

#include "kernel/utf8.hpp"

namespace maybeset {
namespace {

constexpr int MAX_TUPLE_DEPTH = 32;

void append_text(std::string& out, PyObject* text) {
    const size_t length = size_t(PyUnicode_GetLength(text));
    const void* units = PyUnicode_DATA(text);
    std::string scratch;
    switch (PyUnicode_KIND(text)) {
        case PyUnicode_1BYTE_KIND:
            scratch.resize(to_utf8<u8>(units, length, scratch).size());
            break;
        case PyUnicode_2BYTE_KIND:
            scratch.resize(to_utf8<u16>(units, length, scratch).size());
            break;
        default: scratch.resize(to_utf8<u32>(units, length, scratch).size());
    }
    if (out.empty()) out.swap(scratch);
    else out += scratch;
}

bool append_small_integer(std::string& out, PyObject* key) {
    const std::string_view type = Py_TYPE(key)->tp_name;
    const bool from_numpy = type.starts_with("numpy.int") || type.starts_with("numpy.uint");
    if (!from_numpy && (!PyLong_Check(key) || PyBool_Check(key))) return false;
    const Ref number(PyNumber_Index(key));
    int overflow;
    Integer value = Integer::of(PyLong_AsLongLongAndOverflow(number.get(), &overflow));
    if (overflow) value = {PyLong_AsUnsignedLongLong(number.get()), false};
    if (PyErr_Occurred()) return PyErr_Clear(), false;
    char digits[21];
    out += value.spell(digits);
    return true;
}

void append_key(std::string& out, PyObject* key, int depth);

// Each item is a word, twice its size plus one if it is a tuple, and then its bytes.
void append_tuple(std::string& out, PyObject* tuple, int depth) {
    if (depth == MAX_TUPLE_DEPTH) {
        fail(PyExc_ValueError, "a tuple key may nest at most %d deep", MAX_TUPLE_DEPTH);
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); ++i) {
        PyObject* item = PyTuple_GET_ITEM(tuple, i);
        const size_t start = out.append(8, '\0').size();
        append_key(out, item, depth + 1);
        const u64 prefix = 2 * (out.size() - start) + (PyTuple_Check(item) ? 1 : 0);
        std::memcpy(&out[start - 8], &prefix, 8);
    }
}

void append_key(std::string& out, PyObject* key, int depth) {
    char digits[21];
    const auto append = [&](auto plain) {
        if constexpr (std::is_same_v<decltype(plain), Integer>) out += plain.spell(digits);
        else out += plain;
    };
    if (visit_common_key(key, append)) return;
    if (PyUnicode_Check(key)) return append_text(out, key);
    if (PyTuple_Check(key)) return append_tuple(out, key, depth);
    if (append_small_integer(out, key)) return;
    // No static initialiser: an import may release the GIL, and a second thread would deadlock.
    static std::atomic<PyObject*> rare_key_bytes;
    if (!rare_key_bytes) {
        rare_key_bytes =
            Ref(PyImport_ImportModule("maybeset.keys")).attribute("rare_key_bytes").release();
    }
    const Buffer bytes(Ref(PyObject_CallOneArg(rare_key_bytes, key)).get(), PyBUF_SIMPLE);
    out.append(bytes.data(), bytes.size_bytes());
}

}  // namespace

SpelledKey spell_key(PyObject* key) {
    SpelledKey spelled{{}, PyTuple_Check(key) != 0};
    if (spelled.composite) spelled.bytes.reserve(128);
    append_key(spelled.bytes, key, 0);
    return spelled;
}

Hasher make_hasher(PyObject* key) {
    if (key == Py_None) return {};
    const Buffer bytes(key, PyBUF_SIMPLE);
    require(bytes.size_bytes() == 16, "a SipHash key has 16 bytes");
    return {SecretHash{load<u64>(bytes.data()), load<u64>(bytes.data() + 8)}};
}

}  // namespace maybeset
