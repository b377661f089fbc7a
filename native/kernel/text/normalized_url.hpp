// `--normalize url`: one spelling for the addresses of a web page. Stored states depend on it.
//
// Unlike a blocklist's canonical URL it must never join two pages, so it leaves the path's case
// and the order of the query alone, and decodes no escape.
#pragma once

#include <cstring>
#include <utility>

#include "kernel/text/canonical_url.hpp"
#include "kernel/text/unicode.hpp"
#include "kernel/text/utf8.hpp"

namespace maybeset::url {

// The query parameters that only track visitors, besides `utm_*`. Names such as `ref` and `source`
// are left out, since they choose the content on some sites.
constexpr std::string_view TRACKING_PARAMETERS[] = {
    "_ga",     "_gl",     "_hsenc", "_hsmi",  "dclid",  "fbclid", "gad_source",
    "gbraid",  "gclid",   "gclsrc", "igshid", "mc_cid", "mc_eid", "mkt_tok",
    "msclkid", "srsltid", "ttclid", "twclid", "wbraid", "yclid"};

// `parameter` is `name=value`, or a name alone.
inline bool is_tracking(std::string_view parameter) {
    // Some servers start another parameter at these.
    if (parameter.find_first_of(";?") != parameter.npos) return false;
    auto name = parameter.substr(0, parameter.find('='));
    return take(name, "utm_") || std::ranges::any_of(TRACKING_PARAMETERS, [=](auto known) {
               return std::ranges::equal(name, known, {}, lower);
           });
}

// Removes from `text` all from `at` on, and returns that.
inline std::string_view take_tail(std::string_view& text, size_t at) {
    const auto tail = text.substr(std::min(at, text.size()));
    text.remove_suffix(tail.size());
    return tail;
}

// Appends the host in lower case. "ß" and "ς" stay, as hosts with them differ from those with "ss"
// and "σ".
inline void append_lowercase_host(std::string& out, std::string_view host) {
    for (const char *at = host.data(), *const end = at + host.size(); at < end;) {
        const char* const from = at;
        const u32 point = unicode::decode(at, end);
        if (point < 0x80) {
            out += lower(char(point));
        } else if (unicode::properties(point).folds() && point != U'ς' &&
                   unicode::folded(point).size() == 1) {
            char bytes[4];
            out.append(bytes, put_utf8(bytes, unicode::folded(point)[0]));
        } else {
            out.append(from, at);
        }
    }
}

// Gives each escape in `out`, from `start` on, upper-case digits, and escapes the bytes beyond
// ASCII, as a browser does.
inline void spell_escapes_alike(std::string& out, size_t start) {
    const std::string text = out.substr(start);
    out.resize(start);
    const auto escape = [&](int byte) {
        constexpr char digits[] = "0123456789ABCDEF";
        ((out += '%') += digits[byte >> 4]) += digits[byte & 15];
    };
    for (size_t at = 0; at < text.size(); ++at) {
        const bool may_be_escape = text[at] == '%' && at + 2 < text.size();
        const int high = may_be_escape ? hex_value(text[at + 1]) : -1;
        const int low = may_be_escape ? hex_value(text[at + 2]) : -1;
        if (high >= 0 && low >= 0) escape(16 * high + low), at += 2;
        else if (u8(text[at]) >= 0x80) escape(u8(text[at]));
        else out += text[at];
    }
}

// Appends `path`, which is empty or starts with a slash, with its segments "." and ".." resolved
// by the URL Standard, and without one final slash.
inline void append_resolved_path(std::string& out, std::string_view path) {
    const size_t start = out.size();
    while (!path.empty()) {
        auto segment = path.substr(1);
        path = take_tail(segment, segment.find('/'));
        auto rest = segment;
        size_t dots = 0;
        while (take(rest, ".") || take(rest, "%2e")) ++dots;
        if (!rest.empty()) dots = 0;
        if (dots == 2 && out.size() > start) out.resize(out.rfind('/'));
        if (dots != 1 && dots != 2 && !(segment.empty() && path.empty())) (out += '/') += segment;
    }
}

// The first version of the rules in which dot segments and the spelling of escapes do not count.
constexpr size_t RESOLVING_VERSION = 3;

// `query` is empty, or starts with its question mark.
inline void append_untracked_query(std::string& out, std::string_view query) {
    if (query.size() < 2) return;
    for (char joint = '?'; !query.empty();) {
        auto parameter = query.substr(1);
        query = take_tail(parameter, parameter.find('&'));
        if (!is_tracking(parameter)) (out += std::exchange(joint, '&')) += parameter;
    }
}

constexpr u8 BLANK = 1, ESCAPE = 2, SLASH_DOT = 4;

// Returns flags for what `text` holds: a space or a control; "%" or a byte beyond ASCII; "/.". It
// takes 16 bytes at a time, since most URLs have none and are too short for a compiler's own vector
// loop.
inline u8 unusual_bytes(std::string_view text) {
    using Lanes = u8 __attribute__((vector_size(16)));
    constexpr size_t WIDTH = sizeof(Lanes);
    char padded[WIDTH + 1];
    if (text.size() <= WIDTH) {
        std::ranges::fill(padded, 'x');
        std::ranges::copy(text, padded);
        text = {padded, sizeof padded};
    }
    Lanes found{};
    const auto scan = [&](size_t at) {
        Lanes bytes, next;
        std::memcpy(&bytes, text.data() + at, WIDTH);
        std::memcpy(&next, text.data() + at + 1, WIDTH);
        found |= Lanes((bytes <= ' ') | (next <= ' ')) & BLANK;
        found |= Lanes((next == '%') | (next >= 0x80)) & ESCAPE;
        found |= Lanes((bytes == '/') & (next == '.')) & SLASH_DOT;
    };
    const size_t last = text.size() - WIDTH - 1;
    for (size_t at = 0; at < last; at += WIDTH) scan(at);
    scan(last);
    u64 halves[2];
    std::memcpy(halves, &found, WIDTH);
    u64 all = halves[0] | halves[1];
    for (int shift = 32; shift >= 8; shift /= 2) all |= all >> shift;
    return u8(all);
}

// Appends the normalized URL. Unless all of `text` is one http or https URL, it appends nothing and
// returns false.
inline bool append_page_address(std::string& out, std::string_view text, size_t rules_version) {
    const bool is_secure = take(text, "https://");
    if (!is_secure && !take(text, "http://")) return false;
    const u8 found = unusual_bytes(text);
    if (found & BLANK) return false;

    const auto fragment = take_tail(text, text.find('#'));
    const auto query = take_tail(text, text.find('?'));
    auto path = take_tail(text, text.find('/'));
    if (text.find('\\') != text.npos) return false;
    auto host = take_tail(text, text.rfind('@') + 1);
    const auto user = text;
    const auto port = take_tail(host, host.find(':', host.starts_with('[') ? host.find(']') : 0));
    if (host.empty() || (!port.empty() && !std::ranges::all_of(port.substr(1), is_digit)))
        return false;

    out += user;
    // "www.com" is a site of its own.
    if (auto bare = host; take(bare, "www.") && bare.find('.') < bare.size() - 1) host = bare;
    append_lowercase_host(out, host);
    if (port != ":" && port != (is_secure ? ":443" : ":80")) out += port;
    const size_t path_start = out.size();
    const bool resolves = found && rules_version >= RESOLVING_VERSION;
    if (resolves) append_resolved_path(out, path);
    else out += path.substr(0, path.size() - path.ends_with('/'));
    append_untracked_query(out, query);
    // Single-page sites name their pages in such fragments, so those are kept.
    if ((fragment.starts_with("#/") || fragment.starts_with("#!")) &&
        fragment.find_first_not_of("#!/") != fragment.npos)
        out += fragment;
    if (resolves && (found & ESCAPE)) spell_escapes_alike(out, path_start);
    return true;
}

}  // namespace maybeset::url
