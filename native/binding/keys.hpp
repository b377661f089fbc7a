// Python objects as keys.
#pragma once

#include <string>

#include "binding/python.hpp"
#include "kernel/hash.hpp"

namespace maybeset {

// The bytes of any key: its text, or for a tuple its encoding.
struct SpelledKey {
    std::string bytes;
    bool composite = false;
};

// Raises TypeError for an object that is no key. It may run Python code.
SpelledKey spell_key(PyObject* key);

inline bool is_plain_ascii(PyObject* key) {
    const auto* text = reinterpret_cast<PyASCIIObject*>(key);
    return PyUnicode_CheckExact(key) && text->state.compact && text->state.ascii;
}

inline std::string_view ascii_bytes(PyObject* key) {
    const auto* text = reinterpret_cast<PyASCIIObject*>(key);
    return {reinterpret_cast<const char*>(text + 1), size_t(text->length)};
}

// Calls `visit` with a std::string_view, an Integer or a Composite. Runs no Python code, and
// returns false, for the rarer keys that need `spell_key`.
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
    const SpelledKey spelled = spell_key(key);
    if (spelled.composite) visit(Composite{spelled.bytes});
    else visit(std::string_view(spelled.bytes));
}

template <class Visit>
[[gnu::always_inline]] inline void visit_key(PyObject* key, Visit visit) {
    if (!visit_common_key(key, visit)) [[unlikely]]
        visit_rare_key(key, visit);
}

[[gnu::always_inline]] inline Hash hash_key(const Hasher& hasher, PyObject* key) {
    Hash hash{};
    visit_key(key, [&](auto plain) __attribute__((always_inline)) { hash = hasher(plain); });
    return hash;
}

// `key` is None, or the 16 bytes of a SipHash key.
Hasher make_hasher(PyObject* key);

}  // namespace maybeset
