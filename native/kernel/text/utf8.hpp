// Code points to UTF-8. A lone surrogate is encoded like any other code point.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "kernel/integers.hpp"

namespace maybeset {

// Writes at most four bytes and returns their end.
inline char* put_utf8(char* out, u32 point) {
    if (point < 0x80) return *out = char(point), out + 1;
    const auto put = [&](int trailing) __attribute__((always_inline)) {
        *out++ = char(0xff80 >> trailing | point >> 6 * trailing);
        for (int i = trailing; i--;) *out++ = char(0x80 | (point >> 6 * i & 0x3f));
        return out;
    };
    return point < 0x800 ? put(1) : point < 0x10000 ? put(2) : put(3);
}

// Writes at most four bytes a unit and returns their end.
template <class Unit>
char* put_utf8_run(char* out, const void* units, size_t count) {
    constexpr size_t STRIDE = 8;
    const char* at = static_cast<const char*>(units);
    for (; count >= STRIDE; count -= STRIDE, at += STRIDE * sizeof(Unit)) {
        const auto points = load<std::array<Unit, STRIDE>>(at);
        u64 any = 0;
        for (size_t word = 0; word < sizeof(Unit); ++word) any |= load<u64>(at + 8 * word);
        if (any & ~u64(0) / Unit(-1) * Unit(~0x7f)) {
            for (const Unit point : points) out = put_utf8(out, point);
        } else {
            out = std::copy(points.begin(), points.end(), out);
        }
    }
    for (; count--; at += sizeof(Unit)) out = put_utf8(out, load<Unit>(at));
    return out;
}

// The result lives in `scratch`.
template <class Unit>
std::string_view to_utf8(const void* units, size_t count, std::string& scratch) {
    if (scratch.size() < 4 * count) scratch.resize(4 * count);
    return {scratch.data(), put_utf8_run<Unit>(scratch.data(), units, count)};
}

}  // namespace maybeset
