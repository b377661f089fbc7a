// Text as Java encodes it. The input is UTF-8 in which surrogates may stand as code points.
#pragma once

#include "kernel/text/utf8.hpp"

namespace maybeset {

// Converts text to the little-endian UTF-16 units of a Java string, in `scratch`. Invalid UTF-8,
// which a damaged Arrow column can hold, gives arbitrary units.
inline std::string_view java_utf16(std::string_view text, std::string& scratch) {
    if (scratch.size() < 2 * text.size()) scratch.resize(2 * text.size());
    char* out = scratch.data();
    const auto put = [&out](u32 unit) { *out++ = char(unit), *out++ = char(unit >> 8); };
    for (size_t at = 0; at < text.size();) {
        u32 point = u8(text[at++]);
        if (point >= 0xc0) {
            size_t trailing = point < 0xe0 ? 1 : point < 0xf0 ? 2 : 3;
            for (point &= 0x3f >> trailing; trailing-- && at < text.size();)
                point = point << 6 | (text[at++] & 0x3f);
        }
        if (point < 0x10000) put(point);
        else put(0xd800 + ((point - 0x10000) >> 10)), put(0xdc00 + (point & 0x3ff));
    }
    return {scratch.data(), out};
}

// What `String.getBytes(UTF_8)` gives: two surrogates that make a pair are one character, and any
// other is "?". The result is `text` itself, or lives in `scratch`.
inline std::string_view java_utf8(std::string_view text, std::string& scratch) {
    constexpr char SURROGATE_LEAD = char(0xed);
    if (text.find(SURROGATE_LEAD) == text.npos) return text;
    // The surrogate that starts at a byte, or zero.
    const auto surrogate = [text](size_t at) -> u32 {
        if (at + 3 > text.size() || text[at] != SURROGATE_LEAD || u8(text[at + 1]) < 0xa0) return 0;
        return 0xd000 | (text[at + 1] & 0x3f) << 6 | (text[at + 2] & 0x3f);
    };
    if (scratch.size() < text.size()) scratch.resize(text.size());
    char* out = scratch.data();
    for (size_t at = 0; at < text.size();) {
        const u32 first = surrogate(at);
        if (!first) {
            *out++ = text[at++];
        } else if (const u32 second = surrogate(at + 3); first < 0xdc00 && second >= 0xdc00) {
            out = put_utf8(out, 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff))), at += 6;
        } else {
            *out++ = '?', at += 3;
        }
    }
    return {scratch.data(), out};
}

}  // namespace maybeset
