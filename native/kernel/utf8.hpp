// Code points to UTF-8. A lone surrogate is encoded like any other code point.
#pragma once

#include <string>
#include <string_view>

#include "kernel/words.hpp"

namespace maybeset {

// Writes at most four bytes and returns their end.
inline char* put_utf8(char* out, u32 point) {
    if (point < 0x80) return *out = char(point), out + 1;
    const int trailing = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *out++ = char(0xff80 >> trailing | point >> 6 * trailing);
    for (int i = trailing; i--;) *out++ = char(0x80 | (point >> 6 * i & 0x3f));
    return out;
}

// The result lives in `scratch`.
template <class Unit>
std::string_view to_utf8(const void* units, size_t count, std::string& scratch) {
    if (scratch.size() < 4 * count) scratch.resize(4 * count);
    char* end = scratch.data();
    for (size_t i = 0; i < count; ++i) {
        end = put_utf8(end, load<Unit>(static_cast<const char*>(units) + i * sizeof(Unit)));
    }
    return {scratch.data(), end};
}

}  // namespace maybeset
