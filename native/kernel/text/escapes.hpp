// Decodes the backslash escapes of JSON and of string literals in a text.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/text/utf8.hpp"

namespace maybeset {

// Any number of backslashes count as one, so a text gives the same however often it was escaped.
// What is no escape stays as it is. Use one for each thread.
class Unescaper {
public:
    // The result is `text` itself, or lasts until the next call.
    std::string_view decode(std::string_view text) {
        decoded_.clear(), ends_.clear();
        size_t copied = 0;
        for (size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at)) {
            const size_t start = at;
            const auto point = escape(text, at);
            if (!point) continue;
            char bytes[8];
            decoded_.append(text.substr(copied, start - copied))
                .append(bytes, put_utf8(bytes, *point));
            ends_.push_back({decoded_.size(), copied = at});
        }
        return copied ? decoded_.append(text.substr(copied)) : text;
    }

    // Where a character's boundary in the last result is in the text that it came from.
    size_t original(size_t offset) const {
        const auto after = std::ranges::upper_bound(ends_, offset, {}, &End::decoded);
        return after == ends_.begin() ? offset : after[-1].original + (offset - after[-1].decoded);
    }

private:
    struct End {
        size_t decoded, original;
    };

    // Reads backslashes, `letter` and that many hexadecimal digits, and moves `at` past them.
    static std::optional<u32> number(std::string_view text, size_t& at, char letter,
                                     size_t digits) {
        const size_t start = text.find_first_not_of('\\', at);
        if (start == at || start == text.npos || text[start] != letter ||
            text.size() - start <= digits)
            return std::nullopt;
        u32 value = 0;
        const char *first = &text[start + 1], *last = first + digits;
        if (std::from_chars(first, last, value, 16).ptr != last) return std::nullopt;
        return at = start + 1 + digits, value;
    }

    // Reads what begins with the backslash at `at`, and moves `at` past one byte at least.
    static std::optional<u32> escape(std::string_view text, size_t& at) {
        const size_t letter = std::min(text.find_first_not_of('\\', at), text.size());
        at = letter - 1;
        if (const auto unit = number(text, at, 'u', 4)) {
            if (*unit >> 11 != 0x1b) return unit;
            size_t next = at;
            const auto low = number(text, next, 'u', 4);
            if (*unit >> 10 != 0x36 || !low || *low >> 10 != 0x37) return ' ';
            return at = next, 0x10000 + ((*unit & 0x3ff) << 10) + (*low & 0x3ff);
        }
        if (const auto point = number(text, at, 'U', 8)) return *point < 0x110000 ? *point : ' ';
        if (const auto byte = number(text, at, 'x', 2)) return spelled_by_bytes(text, at, *byte);
        at = letter;
        if (at == text.size() || std::string_view("bfnrt").find(text[at]) == text.npos)
            return std::nullopt;
        return text[at++] == 'n' ? '\n' : ' ';
    }

    // `\xc3\xa9` is UTF-8, as Python shows bytes. A byte that opens no such sequence is Latin-1.
    static u32 spelled_by_bytes(std::string_view text, size_t& at, u32 first) {
        if (first < 0xc2 || first > 0xf4) return first;
        const int more = 1 + (first >= 0xe0) + (first >= 0xf0);
        u32 point = first & (0x3f >> more);
        size_t next = at;
        for (int i = 0; i < more; ++i) {
            const auto byte = number(text, next, 'x', 2);
            if (!byte || *byte >> 6 != 2) return first;
            point = point << 6 | (*byte & 0x3f);
        }
        return at = next, point < 0x110000 ? point : ' ';
    }

    std::string decoded_;
    std::vector<End> ends_;  // of each escape
};

}  // namespace maybeset
