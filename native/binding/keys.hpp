// Python objects as keys.
#pragma once

#include <memory>
#include <string>

#include "binding/python.hpp"
#include "kernel/hash/key_hash.hpp"

namespace maybeset {

// The bytes of any key: its text, or for a tuple its encoding. A short key allocates nothing.
class EncodedKey {
public:
    // Raises TypeError for an object that is no key. It may run Python code.
    explicit EncodedKey(PyObject* key);
    EncodedKey(const EncodedKey&) = delete;

    std::string_view bytes() const { return {data_, size_}; }

private:
    // Makes space for `more` bytes after the present ones, and returns a pointer to it.
    char* room(size_t more);
    void append(std::string_view bytes);
    void append(Integer number);
    void append_key(PyObject* key, int depth);
    void append_text(PyObject* text);
    void append_tuple(PyObject* tuple, int depth);
    void append_rare(PyObject* key);

    char short_[1024];
    std::unique_ptr<char[]> long_;
    char* data_ = short_;
    size_t size_ = 0, capacity_ = sizeof short_;
};

inline bool is_plain_ascii(PyObject* key) {
    const auto* text = reinterpret_cast<PyASCIIObject*>(key);
    return PyUnicode_CheckExact(key) && text->state.compact && text->state.ascii;
}

inline std::string_view ascii_bytes(PyObject* key) {
    const auto* text = reinterpret_cast<PyASCIIObject*>(key);
    return {reinterpret_cast<const char*>(text + 1), size_t(text->length)};
}

// Calls `visit` with a std::string_view, an Integer or a Composite, and runs no Python code. For
// the rarer keys that need a `EncodedKey`, it returns false instead.
template <class Visit>
[[gnu::always_inline]] inline bool visit_common_key(PyObject* key, Visit visit) {
    std::string_view bytes;
    if (is_plain_ascii(key)) [[likely]] {
        bytes = ascii_bytes(key);
    } else if (PyBytes_CheckExact(key)) {
        bytes = {PyBytes_AS_STRING(key), size_t(PyBytes_GET_SIZE(key))};
    } else if (PyLong_CheckExact(key)) {
        int overflow;
        const long long value = PyLong_AsLongLongAndOverflow(key, &overflow);
        if (!overflow) visit(Integer::of(value));
        return !overflow;
    } else {
        return false;
    }
    visit(bytes);
    return true;
}

template <class Visit>
[[gnu::noinline]] void visit_rare_key(PyObject* key, Visit visit) {
    const EncodedKey spelled(key);
    if (PyTuple_Check(key)) visit(Composite{spelled.bytes()});
    else visit(spelled.bytes());
}

template <class Visit>
[[gnu::always_inline]] inline void visit_key(PyObject* key, Visit visit) {
    if (!visit_common_key(key, visit)) [[unlikely]]
        visit_rare_key(key, visit);
}

[[gnu::always_inline]] inline Hash hash_key(const Hasher& hasher, PyObject* key) {
    // Key objects that were created in sequence lie in sequence in memory, and are mostly used in
    // that order. They are prefetched as non-temporal, so that they do not evict the structure from
    // the cache.
    prefetch_passing(key, 512), prefetch_passing(key, 512 + 64);
    Hash hash{};
    visit_key(key, [&](auto plain) __attribute__((always_inline)) { hash = hasher(plain); });
    return hash;
}

// `key` is None, or the 16 bytes of a SipHash key.
Hasher make_hasher(PyObject* key);

}  // namespace maybeset
