// The keys under which a blocklist may hold a target. maybeset.blocklist.expressions makes entries.
#pragma once

#include <span>

#include "kernel/text/canonical_url.hpp"

namespace maybeset {

struct Shape {
    // A form from 1 up is a folder with that many segments, and one from -8 down is a PathRule.
    enum Form : int32_t {
        domain = 0,
        host = -1,
        mailbox = -2,
        page = -3,
        query = -4,
        subdomains = -5,
        path_rule = -8
    };

    int32_t labels;  // of the entry's host; 0 for a numeric one
    int32_t form;
};

// An Adblock rule for the first `size` bytes of the path and query.
struct PathRule {
    size_t size;
    bool whole_host;
    char ending;  // What follows: anything (*), a separator or nothing (^), or nothing (|).

    explicit PathRule(int32_t form) {
        const size_t bits = size_t(-int64_t(form));
        size = bits >> 3, whole_host = bits & 4, ending = "*^||"[bits & 3];
    }

    bool ends_within(std::string_view address) const {
        if (size >= address.size()) return size == address.size();
        const char next = address[size];
        const bool is_separator = !url::is_label(next) && next != '.' && next != '%';
        return ending == '*' || (ending == '^' && is_separator);
    }
};

// Returns the length of `path`'s first `segments` folders, or 0 if it has fewer.
inline size_t folder_end(std::string_view path, int32_t segments) {
    size_t slash = 0;
    while (segments-- > 0 && slash != path.npos) slash = path.find('/', slash + 1);
    return slash + 1;
}

// Calls `visit` with the key of each entry that has one of `shapes` and would cover `target`.
template <class Visit>
void for_each_key(std::span<const Shape> shapes, const Target& target, std::string& key,
                  Visit visit) {
    const std::string_view host = target.host, path = target.path, mailbox = target.mailbox;
    if (host.empty() || (path.empty() && mailbox.empty())) return;
    const bool numeric =
        host.back() == ']' || std::ranges::all_of(host.substr(host.rfind('.') + 1), url::is_digit);
    const int32_t own = numeric ? 0 : int32_t(std::ranges::count(host, '.')) + 1;
    const auto emit = [&](auto... parts) {
        key.clear();
        ((key += parts), ...);
        visit(std::string_view(key));
    };
    std::string address;  // The path and query in lower case, once a PathRule needs them.
    for (const auto [labels, form] : shapes) {
        if (labels != own && (labels < 1 || labels > own)) continue;
        std::string_view suffix = host;
        for (int32_t n = own; n > labels; --n) suffix.remove_prefix(suffix.find('.') + 1);
        if (form == Shape::domain) {
            emit(suffix);
        } else if (form == Shape::host) {
            if (labels == own) emit('=', host);
        } else if (form == Shape::subdomains) {
            if (labels < own) emit("*.", suffix);
        } else if (!mailbox.empty()) {
            if (form != Shape::mailbox || labels != own) continue;
            emit(mailbox, '@', host);
            if (const size_t tag = mailbox.find('+'); tag != mailbox.npos)
                emit(mailbox.substr(0, tag), '@', host);
        } else if (form == Shape::page) {
            emit(suffix, path, path.back() == '/' ? "#" : "");
        } else if (form == Shape::query) {
            if (!target.query.empty()) emit(suffix, path, '?', std::string_view(target.query));
        } else if (form > 0) {
            if (const size_t end = folder_end(path, form)) emit(suffix, path.substr(0, end));
        } else if (form <= Shape::path_rule) {
            if (address.empty()) {
                address = target.query.empty() ? target.path : target.path + '?' + target.query;
                std::ranges::transform(address, address.begin(), url::lower);
            }
            const PathRule rule(form);
            if ((rule.whole_host && labels != own) || !rule.ends_within(address)) continue;
            const std::string_view start = std::string_view(address).substr(0, rule.size);
            emit(rule.whole_host ? "|" : "||", suffix, start, rule.ending);
        }
    }
}

}  // namespace maybeset
