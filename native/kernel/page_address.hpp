// `--normalize url`: one spelling for the addresses of a web page. Stored states depend on it.
//
// Unlike a blocklist's canonical URL it must never join two pages, so it leaves the path's case,
// escapes and dots alone, and the order of the query.
#pragma once

#include <utility>

#include "kernel/unicode.hpp"
#include "kernel/url.hpp"
#include "kernel/utf8.hpp"

namespace maybeset::url {

// Besides `utm_*`. Names such as `ref` and `source` choose the content on some sites.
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

// "ß" and "ς" stay, as hosts with them are not those with "ss" and "σ".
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

// `query` is empty, or starts with its question mark.
inline void append_untracked_query(std::string& out, std::string_view query) {
    if (query.size() < 2) return;
    for (char joint = '?'; !query.empty();) {
        auto parameter = query.substr(1);
        query = take_tail(parameter, parameter.find('&'));
        if (!is_tracking(parameter)) (out += std::exchange(joint, '&')) += parameter;
    }
}

// Appends nothing and returns false unless all of `text` is one http or https URL.
inline bool append_page_address(std::string& out, std::string_view text) {
    const bool is_secure = take(text, "https://");
    if (!is_secure && !take(text, "http://")) return false;
    u8 lowest = 0xff;
    for (const char c : text) lowest = std::min(lowest, u8(c));
    if (lowest <= ' ') return false;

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
    path.remove_suffix(path.ends_with('/'));
    out += path;
    append_untracked_query(out, query);
    // Single-page sites name their pages so.
    if ((fragment.starts_with("#/") || fragment.starts_with("#!")) &&
        fragment.find_first_not_of("#!/") != fragment.npos)
        out += fragment;
    return true;
}

}  // namespace maybeset::url
