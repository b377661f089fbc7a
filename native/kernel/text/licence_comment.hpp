// Finds the comment on copyright or a licence with which a source file opens. Stored states depend
// on these rules.
#pragma once

#include <algorithm>
#include <string_view>
#include <utility>

#include "kernel/text/sentences.hpp"

namespace maybeset {
namespace licence {

using Text = std::string_view;

// What opens and closes a comment that may span lines.
inline constexpr std::pair<Text, Text> BLOCK_MARKS[] = {
    {"/*", "*/"},     {"<!--", "-->"}, {"(*", "*)"},   {"{-", "-}"},     {"\"\"\"", "\"\"\""},
    {"'''", "'''"},   {"{#", "#}"},    {"<#", "#>"},   {"<%--", "--%>"}, {"--[[", "]]"},
    {"{{/*", "*/}}"}, {"#|", "|#"},    {"#=\n", "=#"}, {"#=\r", "=#"},   {"r\"\"\"", "\"\"\""}};

// What starts each line of any other comment. Letters match in either case.
inline constexpr Text LINE_MARKS[] = {"//", "#", "--",  ";",   "%",    "!",  ".\\\"", "'\\\"",
                                      "..", "'", "\" ", "dnl", "rem ", "::", "@rem"};

// Lines that may stand before the comment.
inline constexpr Text PREAMBLES[] = {"<?",       "<!doctype", "@echo ",       "#pragma ",
                                     "#ifndef ", "#define ",  "\"use strict", "'use strict"};

// Tests for a prefix in either case. `start` must be in lower case.
inline bool starts_with(Text text, Text start) {
    const auto lower = [](char c) { return u8(c - 'A') < 26 ? char(c | 0x20) : c; };
    return std::ranges::equal(text.substr(0, start.size()), start, {}, lower);
}

inline Text without_leading_space(Text text) {
    while (!text.empty() && is_space(text[0])) text.remove_prefix(1);
    return text;
}

inline Text after_line(Text text) {
    return text.substr(std::min(text.find('\n'), text.size() - 1) + 1);
}

inline bool is_comment_line(Text text, Text mark) {
    static constexpr Text CODE[] = {"#include", "#import", "#if", "#define", "#pragma", "#["};
    const auto opens = [&](Text start) { return text.starts_with(start); };
    return starts_with(text, mark) && std::ranges::none_of(CODE, opens);
}

// Returns the size of the comment at the start of `text`, or 0. A blank line ends a run of line
// comments.
inline size_t comment_size(Text text) {
    for (const auto& [opening, closing] : BLOCK_MARKS) {
        if (!text.starts_with(opening)) continue;
        const size_t end = text.find(closing, opening.size());
        return end == text.npos ? 0 : end + closing.size();
    }
    for (const Text mark : LINE_MARKS) {
        if (!is_comment_line(text, mark)) continue;
        Text rest = after_line(text);
        for (; !rest.empty(); rest = after_line(rest)) {
            const size_t indent = std::min(rest.find_first_not_of(" \t"), rest.size());
            // In reStructuredText, indented and blank lines carry on a comment.
            const bool carries_on = mark == ".." && is_space(rest[0]);
            if (!carries_on && !is_comment_line(rest.substr(indent), mark)) break;
        }
        return text.size() - rest.size();
    }
    return 0;
}

inline bool is_about_rights(Text comment) {
    for (size_t at = 0; at + 1 < comment.size(); ++at) {
        const auto has = [&](Text word) { return starts_with(comment.substr(at), word); };
        switch (comment[at] | 0x20) {
            case 'c':
                if (has("copyright")) return true;
                break;
            case 'l':
                if (has("licens") || has("licenc")) return true;
                break;
            case 'w':
                if (has("warrant")) return true;
                break;
            default:
                if (comment[at] == "©"[0] && comment[at + 1] == "©"[1]) return true;
        }
    }
    return false;
}

}  // namespace licence

// Returns the end of the last opening comment that mentions copyright, a licence or a warranty,
// with the white space after it; or 0 if there is none.
inline size_t licence_comment_end(std::string_view text) {
    using namespace licence;
    size_t end = 0;
    for (Text rest = without_leading_space(text); !rest.empty();) {
        if (std::ranges::any_of(PREAMBLES, [&](Text start) { return starts_with(rest, start); })) {
            rest = without_leading_space(rest.starts_with("<?php") ? rest.substr(5)
                                                                   : after_line(rest));
            continue;
        }
        const Text comment = rest.substr(0, comment_size(rest));
        if (comment.empty()) break;
        rest = without_leading_space(rest.substr(comment.size()));
        if (is_about_rights(comment)) end = text.size() - rest.size();
    }
    return end;
}

}  // namespace maybeset
