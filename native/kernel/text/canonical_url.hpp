// Canonical URLs after Safe Browsing's "URLs and Hashing": any path, and the hosts that need no
// more than lower case. maybeset.blocklist.canonical takes other hosts to a browser's parser.
#pragma once

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>

#include "kernel/integers.hpp"

namespace maybeset {

// The parts of a URL or a sender, as in `maybeset.blocklist.canonical.Target`.
struct Target {
    std::string host, path, query, mailbox;
};

namespace url {

constexpr size_t MAX_BYTES = 1 << 16, MAX_HOST_BYTES = 253;

inline bool is_digit(char c) { return u8(c - '0') < 10; }
inline bool is_letter(char c) { return u8((c | 0x20) - 'a') < 26; }
inline bool is_visible(char c) { return u8(c - '!') <= '~' - '!'; }
inline bool is_label(char c) { return is_letter(c) || is_digit(c) || c == '-' || c == '_'; }
inline char lower(char c) { return is_letter(c) ? char(c | 0x20) : c; }

inline int hex_value(char c) {
    if (is_digit(c)) return c - '0';
    return u8((c | 0x20) - 'a') < 6 ? (c | 0x20) - 'a' + 10 : -1;
}

// Decodes escapes until none is left. One pass is enough, since a decoded byte can only complete an
// escape to its left.
inline void unescape(std::string& text) {
    size_t size = 0;
    for (const char c : text) {
        text[size++] = c;
        while (size >= 3 && text[size - 3] == '%') {
            const int high = hex_value(text[size - 2]), low = hex_value(text[size - 1]);
            if (high < 0 || low < 0) break;
            size -= 2;
            text[size - 1] = char(16 * high + low);
        }
    }
    text.resize(size);
}

inline void append_escaped(std::string& out, std::string_view bytes) {
    constexpr char digits[] = "0123456789ABCDEF";
    for (const char c : bytes) {
        if (is_visible(c) && c != '#' && c != '%') out += c;
        else out += {'%', digits[u8(c) >> 4], digits[c & 15]};
    }
}

// Sets the path and the query from what lies between host and fragment. Returns false if a
// browser, which resolves `..` and finds the query before any unescaping, might get another result.
inline bool set_path(Target& target, std::string_view rest) {
    const auto marks = std::ranges::count(rest, '?');
    std::string unescaped;
    if (rest.find('%') != rest.npos) unescape(unescaped = rest), rest = unescaped;
    const size_t mark = std::min(rest.find('?'), rest.size());
    target.query.clear();
    append_escaped(target.query, rest.substr(std::min(mark + 1, rest.size())));
    std::string& path = target.path = '/';
    bool plain = std::ranges::count(rest, '?') == marks;
    for (size_t start = 0, end; start < mark; start = end + 1) {
        end = std::min(rest.find('/', start), mark);
        const std::string_view segment = rest.substr(start, end - start);
        if (segment == "..") {
            plain = false;
            if (path.size() > 1) path.resize(path.rfind('/', path.size() - 2) + 1);
        } else if (!segment.empty() && segment != ".") {
            append_escaped(path, segment);
            if (end < mark) path += '/';
        }
    }
    return plain;
}

// Takes an ASCII name of two or more labels, which cannot be a number, off the front of `text`.
inline bool take_host(std::string_view& text, std::string& host) {
    size_t size = 0, label = 0;
    for (; size < text.size() && (is_label(text[size]) || text[size] == '.'); ++size) {
        if (text[size] != '.') continue;
        if (size == label) return false;
        label = size + 1;
    }
    if (label == 0 || label == size || !is_letter(text[label]) || size > MAX_HOST_BYTES)
        return false;
    host.resize(size);
    std::transform(text.begin(), text.begin() + size, host.begin(), lower);
    text.remove_prefix(size);
    return true;
}

inline bool take(std::string_view& text, std::string_view lowercase) {
    const bool found = std::ranges::equal(text.substr(0, lowercase.size()), lowercase, {}, lower);
    if (found) text.remove_prefix(lowercase.size());
    return found;
}

inline bool parse_plain_sender(std::string_view text, size_t at, Target& target) {
    const auto is_plain = [](char c) { return is_label(c) || c == '.' || c == '+' || c == '='; };
    target.mailbox = text.substr(0, at);
    std::ranges::transform(target.mailbox, target.mailbox.begin(), lower);
    target.path.clear(), target.query.clear();
    text.remove_prefix(at + 1);
    return at > 0 && std::ranges::all_of(target.mailbox, is_plain) &&
           take_host(text, target.host) && text.empty();
}

// Parses the URLs and senders of the common, unambiguous forms, and returns false for all others.
inline bool parse_plain(std::string_view text, Target& target) {
    bool odd = text.size() > MAX_BYTES;
    for (const char c : text) odd |= !is_visible(c) | (c == '\\') | (c == '[');
    if (odd) return false;
    if (!take(text, "https://") && !take(text, "http://")) {
        const size_t at = text.find('@');
        if (at != text.npos) return parse_plain_sender(text, at, target);
    }
    target.mailbox.clear();
    if (!take_host(text, target.host)) return false;
    if (take(text, ":")) {
        u16 port;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
        if (error != std::errc()) return false;
        text.remove_prefix(size_t(end - text.data()));
    }
    if (!text.empty() && text[0] != '/' && text[0] != '?' && text[0] != '#') return false;
    return set_path(target, text.substr(0, text.find('#')));
}

}  // namespace url
}  // namespace maybeset
