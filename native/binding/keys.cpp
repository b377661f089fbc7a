#include "binding/keys.hpp"

#include <atomic>

#include "kernel/text/utf8.hpp"

namespace maybeset {
namespace {

constexpr int MAX_TUPLE_DEPTH = 32;

// Returns the value of an int subclass or a NumPy integer, if it fits 64 bits.
std::optional<Integer> small_integer(PyObject* key) {
    const std::string_view type = Py_TYPE(key)->tp_name;
    const bool from_numpy = type.starts_with("numpy.int") || type.starts_with("numpy.uint");
    if (!from_numpy && (!PyLong_Check(key) || PyBool_Check(key))) return {};
    const Ref number(PyNumber_Index(key));
    int overflow;
    Integer value = Integer::of(PyLong_AsLongLongAndOverflow(number.get(), &overflow));
    if (overflow) value = {PyLong_AsUnsignedLongLong(number.get()), false};
    if (PyErr_Occurred()) return PyErr_Clear(), std::nullopt;
    return value;
}

}  // namespace

EncodedKey::EncodedKey(PyObject* key) { append_key(key, 0); }

inline char* EncodedKey::room(size_t more) {
    if (more > capacity_ - size_) [[unlikely]] {
        auto larger = std::make_unique_for_overwrite<char[]>(2 * size_ + more);
        std::memcpy(larger.get(), data_, size_);
        long_ = std::move(larger);
        data_ = long_.get(), capacity_ = 2 * size_ + more;
    }
    return data_ + size_;
}

inline void EncodedKey::append(std::string_view bytes) {
    std::copy(bytes.begin(), bytes.end(), room(bytes.size()));
    size_ += bytes.size();
}

inline void EncodedKey::append(Integer number) {
    size_ += number.spell(*reinterpret_cast<char (*)[21]>(room(21))).size();
}

inline void EncodedKey::append_key(PyObject* key, int depth) {
    if (visit_common_key(key, [&](auto plain) { append(plain); })) return;
    if (PyUnicode_Check(key)) append_text(key);
    else if (PyTuple_Check(key)) append_tuple(key, depth);
    else append_rare(key);
}

void EncodedKey::append_text(PyObject* text) {
    const Py_ssize_t length = PyUnicode_GetLength(text);
    if (length < 0) throw PythonError();
    const void* units = PyUnicode_DATA(text);
    const int kind = PyUnicode_KIND(text);
    const auto put = kind == PyUnicode_1BYTE_KIND   ? put_utf8_run<u8>
                     : kind == PyUnicode_2BYTE_KIND ? put_utf8_run<u16>
                                                    : put_utf8_run<u32>;
    const char* end = put(room(4 * size_t(length)), units, size_t(length));
    size_ = size_t(end - data_);
}

// Encodes a tuple. Each item is a word and then its bytes; the word is twice the item's size, plus
// one if the item is itself a tuple.
void EncodedKey::append_tuple(PyObject* tuple, int depth) {
    if (depth == MAX_TUPLE_DEPTH) {
        fail(PyExc_ValueError, "a tuple key may nest at most %d deep", MAX_TUPLE_DEPTH);
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); ++i) {
        PyObject* item = PyTuple_GET_ITEM(tuple, i);
        room(8);
        const size_t start = size_ += 8;
        append_key(item, depth + 1);
        const u64 prefix = 2 * (size_ - start) + (PyTuple_Check(item) ? 1 : 0);
        std::memcpy(data_ + start - 8, &prefix, 8);
    }
}

void EncodedKey::append_rare(PyObject* key) {
    if (const auto number = small_integer(key)) return append(*number);
    // No static initialiser: an import may release the GIL, and a second thread would deadlock.
    static std::atomic<PyObject*> rare_key_bytes;
    if (!rare_key_bytes) {
        rare_key_bytes =
            Ref(PyImport_ImportModule("maybeset.core.keys")).attribute("rare_key_bytes").release();
    }
    const Buffer bytes(Ref(PyObject_CallOneArg(rare_key_bytes, key)).get(), PyBUF_SIMPLE);
    append(std::string_view(bytes.data(), bytes.size_bytes()));
}

Hasher make_hasher(PyObject* key) {
    if (key == Py_None) return {};
    const Buffer bytes(key, PyBUF_SIMPLE);
    require(bytes.size_bytes() == 16, "a SipHash key has 16 bytes");
    return {SecretHash{load<u64>(bytes.data()), load<u64>(bytes.data() + 8)}};
}

}  // namespace maybeset
