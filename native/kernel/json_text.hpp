// Writes JSON values for the evidence files.
#pragma once

#include <charconv>
#include <string>
#include <string_view>

#include "kernel/words.hpp"

namespace maybeset {

template <class Number>
void append_number(std::string& out, Number value) {
    char digits[32];
    out.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
}

// `text` is UTF-8, in which lone surrogates may be encoded too.
inline void append_json_string(std::string& out, std::string_view text) {
    const auto escape = [&](u32 unit) {
        out += "\\u";
        for (const int shift : {12, 8, 4, 0}) out += "0123456789abcdef"[unit >> shift & 15];
    };
    out += '"';
    size_t plain = 0;
    for (size_t at = 0; at < text.size(); ++at) {
        const u8 byte = u8(text[at]);
        if (byte >= 0x20 && byte != '"' && byte != '\\' && byte != 0xed) [[likely]]
            continue;
        if (byte == 0xed && (at + 2 >= text.size() || u8(text[at + 1]) < 0xa0)) continue;
        out += text.substr(plain, at - plain);
        if (byte == 0xed) {
            escape(0xd000 | (text[at + 1] & 63) << 6 | (text[at + 2] & 63));
            at += 2;
        } else if (byte < 0x20) {
            escape(byte);
        } else {
            out += {'\\', char(byte)};
        }
        plain = at + 1;
    }
    out += text.substr(plain);
    out += '"';
}

}  // namespace maybeset
