// Reads and writes JSON strings.
#pragma once

#include <array>

#include "kernel/text/byte_scan.hpp"
#include "kernel/text/utf8.hpp"

namespace maybeset {

// What each byte stands for after a backslash, or 0.
inline constexpr auto JSON_ESCAPES = [] {
    std::array<char, 256> table{};
    for (int i = 0; i < 8; ++i) table[u8("\"\\/bfnrt"[i])] = "\"\\/\b\f\n\r\t"[i];
    return table;
}();

// Returns the value of the four hex digits of the `\u` escape at `at`, or -1.
inline int json_code_unit(const char* at, const char* end) {
    static constexpr auto HEX = [] {
        std::array<int, 256> table;
        table.fill(-1);
        for (int i = 0; i < 16; ++i) {
            table[u8("0123456789abcdef"[i])] = table[u8("0123456789ABCDEF"[i])] = i;
        }
        return table;
    }();
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return -1;
    return HEX[u8(at[2])] << 12 | HEX[u8(at[3])] << 8 | HEX[u8(at[4])] << 4 | HEX[u8(at[5])];
}

// Skips or copies text, sixteen bytes at a time, up to the next byte for which `Test` holds. It
// tests 64 bytes at once, so that finding one such byte need not wait for the one before.
template <bool Copy, class Test>
class PlainBytes {
public:
    PlainBytes(const char* start, const char* end, Test test)
        : tested_end_(start), end_(end), test_(test) {}

    // Moves `at` to such a byte or to the end, and `to` as far. `to` must have room for the rest of
    // the text and 16 bytes more. `Test` must hold for a zero.
    [[gnu::always_inline]] void pass(const char*& at, char*& to) {
        for (bool found = false; !found;) {
            size_t plain;
            if (end_ - at >= 64) {
                if (at >= tested_end_) {
                    hits_ = hit_bits(at, [&](auto from) { return test_(load<Sixteen>(from)); });
                    tested_end_ = at + 64;
                }
                const u64 ahead = hits_ >> (at + 64 - tested_end_);
                plain =
                    (found = ahead) ? size_t(std::countr_zero(ahead)) : size_t(tested_end_ - at);
                if (Copy) std::memcpy(to, at, 64);
            } else {
                const Sixteen bytes = load_sixteen(at, end_);
                found = (plain = first_hit(test_(bytes))) < 16;
                if (Copy) std::memcpy(to, &bytes, 16);
            }
            at += plain, to += Copy ? plain : 0;
        }
    }

private:
    const char *tested_end_, *const end_;
    u64 hits_ = 0;
    Test test_;
};

// Returns the end of the string that opens at `at`, or null if it is malformed. With `Decode`, its
// text goes to `decoded`, which moves to its end. That needs room for all up to `end`, and 16
// bytes.
template <bool Decode>
const char* read_json_string(const char* at, const char* end, char*& decoded) {
    char* to = decoded;
    const auto is_special = [](Sixteen bytes) {
        return (bytes == '"') | (bytes == '\\') | (bytes < 0x20);
    };
    for (PlainBytes<Decode, decltype(is_special)> plain(++at, end, is_special);;) {
        plain.pass(at, to);
        if (at == end) return nullptr;
        if (*at == '\\') {
            if (const char escaped = at + 1 < end ? JSON_ESCAPES[u8(at[1])] : 0) {
                if (Decode) *to++ = escaped;
                at += 2;
                continue;
            }
            int point = json_code_unit(at, end);
            if (point < 0) return nullptr;
            do {
                at += 6;
                if (const int low = point >> 10 == 0x36 ? json_code_unit(at, end) : 0;
                    low >> 10 == 0x37) {
                    point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff)), at += 6;
                }
                if (Decode) to = put_utf8(to, u32(point));
            } while ((point = json_code_unit(at, end)) >= 0);
        } else if (*at == '"') {
            return decoded = to, at + 1;
        } else {
            const char* const run = at;
            do {
                const unsigned length = sequence_bytes(at, end);
                if (!length) return nullptr;
                at += length;
            } while (at < end && u8(*at) >= 0x80);
            if (Decode) to = std::copy(run, at, to);
        }
    }
}

// The most bytes that `put_json_string` writes for one byte of text.
inline constexpr size_t MOST_ESCAPE_BYTES = 6;

// Writes `text` in quotes, and may write 16 bytes past the end that it returns. With `ascii`,
// every other character is escaped; a lone surrogate always is.
inline char* put_json_string(char* out, std::string_view text, bool ascii) {
    const auto put_unit = [&](u32 unit) {
        *out++ = '\\', *out++ = 'u';
        for (int shift = 12; shift >= 0; shift -= 4)
            *out++ = "0123456789abcdef"[unit >> shift & 15];
    };
    // Without `ascii`, of the bytes past ASCII only a surrogate's lead, 0xED, needs a look.
    const Sixteen unicode = ascii ? Sixteen{} : ~Sixteen{};
    *out++ = '"';
    const auto is_special = [&](Sixteen bytes) {
        const Sixteen unusual =
            (bytes < 0x20) & ~(unicode & (bytes < 0) & (bytes != static_cast<signed char>(0xed)));
        return (bytes == '"') | (bytes == '\\') | unusual;
    };
    const char *at = text.data(), *const end = at + text.size();
    for (PlainBytes<true, decltype(is_special)> plain(at, end, is_special); at < end;) {
        plain.pass(at, out);
        if (at == end) break;
        const u8 lead = u8(*at);
        if (lead == '\n') {
            *out++ = '\\', *out++ = 'n', ++at;
            continue;
        }
        const std::ptrdiff_t length = std::min<std::ptrdiff_t>(std::countl_one(lead), end - at);
        if (length < 2) {
            const size_t known = std::string_view("\n\"\\\t\r\b\f").find(*at++);
            if (known == std::string_view::npos) put_unit(lead);
            else *out++ = '\\', *out++ = "n\"\\trbf"[known];
            continue;
        }
        u32 point = lead & 0x7f >> length;
        for (int i = 1; i < length; ++i) point = point << 6 | (at[i] & 0x3f);
        if (!ascii && point >> 11 != 0x1b) out = std::copy(at, at + length, out);
        else if (point < 0x10000) put_unit(point);
        else put_unit(0xd7c0 + (point >> 10)), put_unit(0xdc00 | (point & 0x3ff));
        at += length;
    }
    return *out = '"', out + 1;
}

}  // namespace maybeset
