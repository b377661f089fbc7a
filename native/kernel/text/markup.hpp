// Finds a document's code, formulas, tables, titles and other markup, line by line. It knows
// Markdown, reStructuredText, LaTeX and roff, and need not be told which one a text is in.
#pragma once

#include <utility>
#include <vector>

#include "kernel/text/sentences.hpp"

namespace maybeset {

enum class Role : u8 {
    blank,
    prose,
    comment,  // prose behind a mark that each of its lines repeats, such as "#" or ">"
    table,
    formula,
    code,       // fenced or declared; code that is only indented is prose with `indented` set
    title,      // also its underline, and a rule
    directive,  // markup that other text depends on, such as ".. note::" or a link's target
    request,    // a roff request that prints nothing; a sentence may run across it
};

struct TextLine {
    std::string_view text;  // without its LF or CRLF
    std::string_view body;  // also without the spaces around it, or a comment's mark
    Role role;
    bool indented;
    // These three are set by `Blocks`.
    bool joined = false;  // whether it belongs with the last line above that holds text
    Opening opening = Opening::other;
    Ending ending = Ending::open;
};

// Follows Markdown's fenced code through a document, line by line.
class Fences {
public:
    // Returns whether the line is a fence or lies between two. `bytes` is its length before
    // trimming.
    bool covers(std::string_view line, size_t bytes) {
        const size_t above = std::exchange(above_, bytes);
        if (!line.starts_with("```") && !line.starts_with("~~~")) return length_ != 0;
        const size_t run = std::min(line.find_first_not_of(line[0]), line.size());
        const bool bare = run == line.size();
        if (length_) {
            if (line[0] == mark_ && run >= length_ && bare) length_ = 0;
            return true;
        }
        const bool underlines_heading = line[0] == '~' && bare && above && run >= above;
        const bool inline_code = line[0] == '`' && line.find('`', run) != line.npos;
        if (underlines_heading || inline_code) return false;
        mark_ = line[0], length_ = run;
        return true;
    }

private:
    char mark_ = 0;
    size_t length_ = 0, above_ = 0;
};

// Keeps its buffer between texts; use one for each thread.
class TextLayout {
public:
    // Returns every line with its role. The result is valid until the next call.
    std::span<TextLine> read(std::string_view text) {
        split(text);
        const bool may_have_formulas = !roff_ && holds_formula_mark(text);
        next_table_end_ = 0;
        for (size_t at = 0; at < lines_.size(); ++at) {
            if (lines_[at].role != Role::prose) continue;
            if (lines_[at].body.ends_with("¶")) lines_[at].role = Role::title;  // Sphinx's mark
            else if (may_have_formulas) mark_formula(at);
            if (lines_[at].role != Role::prose || is_ascii_letter(lines_[at].body[0])) continue;
            if (roff_) mark_roff(at);
            else mark_markup(at);
        }
        return lines_;
    }

    // Whether the last text is the source of a man page.
    bool is_roff() const { return roff_; }

private:
    using Text = std::string_view;

    static bool holds_formula_mark(Text text) {
        for (size_t at = 0; (at = text.find('\\', at)) != text.npos;) {
            const Text rest = text.substr(++at);
            if (rest.starts_with('[') || rest.starts_with("begin{")) return true;
        }
        return text.find("$$") != text.npos;
    }

    // Whether a first line, comments aside, is that of YAML or of a Python module's docstring.
    static bool starts_source_file(Text line) {
        return line.starts_with("%YAML ") || line.starts_with("'''") ||
               line.starts_with("\"\"\"") || line.starts_with("r\"\"\"") ||
               line.find("= \"\"\"") != line.npos;
    }

    void split(Text text) {
        lines_.clear();
        roff_ = false;
        Fences fences;
        bool source_file = text.starts_with("#!/"), in_preamble = true;
        while (!text.empty()) {
            Text line = text.substr(0, text.find('\n'));
            text.remove_prefix(std::min(line.size() + 1, text.size()));
            if (line.ends_with('\r')) line.remove_suffix(1);
            const Text body = trimmed(line);
            const bool fenced = fences.covers(body, line.size());
            if (in_preamble && !body.empty() && line[0] != '#') {
                in_preamble = false;
                source_file |= starts_source_file(line);
            }
            const Role role = body.empty()            ? Role::blank
                              : fenced || source_file ? Role::code
                                                      : Role::prose;
            roff_ |= role == Role::prose && line[0] == '.' &&
                     (line.starts_with(".TH ") || line.starts_with(".SH ") ||
                      line.starts_with(".Sh ") || line.starts_with(".\\\"") || line == ".PP" ||
                      line == ".TP" || line.starts_with(".B ") || line.starts_with(".BR "));
            lines_.push_back({line, body, role, line.starts_with(' ') || line.starts_with('\t')});
        }
    }

    bool is_blank(size_t at) const { return at >= lines_.size() || lines_[at].role == Role::blank; }

    // Gives the role to the lines from `at` to the first for which `is_last` holds, or to the end.
    template <class IsLast>
    void mark_until(size_t at, Role role, IsLast is_last) {
        for (; at < lines_.size(); ++at) {
            if (lines_[at].role == Role::prose) lines_[at].role = role;
            if (is_last(at)) break;
        }
    }

    void mark_until_line(size_t at, Role role, Text start) {
        mark_until(at, role, [&](size_t i) { return lines_[i].body.starts_with(start); });
    }

    size_t count(size_t at, Text part) const {
        const Text body = lines_[at].body;
        size_t found = 0;
        for (size_t i = 0; (i = body.find(part, i)) != body.npos; i += part.size()) ++found;
        return found;
    }

    // Marks a formula that starts at this line. TeX allows no blank line in `$$` or `\[`, so one
    // that is never closed ends there.
    void mark_formula(size_t at) {
        const Text body = lines_[at].body;
        const auto at_an_end = [&](Text mark) {
            return body.starts_with(mark) || body.ends_with(mark);
        };
        size_t opened = 0, closed = 0;
        if (count(at, "\\begin{") > count(at, "\\begin{document}")) {
            mark_until(at, Role::formula, [&](size_t i) {
                return (opened += count(i, "\\begin{")) <= (closed += count(i, "\\end{"));
            });
        } else if (at_an_end("$$") || count(at, "$$") > 1) {
            mark_until(at, Role::formula, [&](size_t i) {
                return (opened += count(i, "$$")) % 2 == 0 || is_blank(i);
            });
        } else if (at_an_end("\\[") || (count(at, "\\[") && count(at, "\\]"))) {
            mark_until(at, Role::formula, [&](size_t i) { return count(i, "\\]") || is_blank(i); });
        }
    }

    void mark_roff(size_t at) {
        static constexpr sentences::ShortWords TITLES("TH SH SS Sh Ss Dd Dt Os "),
            SILENT("PP P LP HP RS RE PD IX UC DT Pp Bl El YS ");
        TextLine& line = lines_[at];
        if (line.text[0] != '.' && !line.text.starts_with("'\\\"")) return;
        const Text call = trimmed(line.body.substr(1));
        if (call.starts_with("\\\"")) return mark_comment(line, call.substr(2));
        const Text name = call.substr(0, call.find(' ')), rest = trimmed(call.substr(name.size()));
        // A request without arguments may take the next line for them.
        const auto with_next_line = [&](Role role) {
            mark_until(at, role, [&](size_t i) { return i > at || !rest.empty(); });
        };
        if (name == "TS") mark_until_line(at, Role::table, ".TE");
        else if (name == "EQ") mark_until_line(at, Role::formula, ".EN");
        else if (name == "EX") mark_until_line(at, Role::code, ".EE");
        else if (name == "Bd") mark_until_line(at, Role::code, ".Ed");
        else if (name == "de" || name == "de1") mark_until_line(at, Role::code, "..");
        else if (name == "nf")
            mark_until(at, Role::code, [&](size_t i) {
                return lines_[i].body.starts_with(".fi") || lines_[i].body.starts_with(".SH");
            });
        else if (name == "SH" || name == "SS") with_next_line(Role::title);
        else if (TITLES.has(name)) line.role = Role::title;
        else if (name == "TP" || name == "TQ")
            mark_until(at, Role::directive, [&](size_t i) { return i > at; });
        else if (name == "It" || (name == "IP" && !rest.empty())) line.role = Role::directive;
        else if (name.empty() || name[0] < 'A' || name[0] > 'Z' || name == "IP" || SILENT.has(name))
            line.role = Role::request;
        else line.body = rest;  // A macro such as ".B" prints its arguments within the sentence.
    }

    static void mark_comment(TextLine& line, Text rest) {
        line.role = Role::comment;
        line.body = trimmed(rest);
    }

    void mark_markup(size_t at) {
        TextLine& line = lines_[at];
        const Text body = line.body;
        if (body == "::") return void(line.role = Role::directive);
        if (is_table_border(body)) return mark_table(at);
        if (body.size() > 1 && !is_digit(body[0]) && u8(body[0]) < 0x80 &&
            body.find_first_not_of(body[0]) == body.npos && body != "\"\"\"" && body != "//")
            return mark_rule(at);
        switch (body[0]) {
            case '|':
                if (body.starts_with("| ") || body.ends_with('|')) line.role = Role::table;
                break;
            case '\xe2':  // Box drawing is U+2500 to U+257F.
                if (body.starts_with("\xe2\x94") || body.starts_with("\xe2\x95"))
                    line.role = Role::table;
                break;
            case '.':
                if (!body.starts_with(".. ")) break;
                if (body[3] == '_' || body[3] == '[' || count(at, "::"))
                    line.role = Role::directive;
                else mark_comment(line, body.substr(3));
                break;
            case '[':
                if (const size_t end = body.find(']'); end != body.npos)
                    if (body.substr(end).starts_with("]: ")) line.role = Role::directive;
                break;
            case ':':  // A list of fields, such as ":Author: …", is a table of two columns.
                if (const size_t end = body.find(':', 1); end != body.npos && !line.indented)
                    if (end + 1 == body.size() || is_space(body[end + 1])) line.role = Role::table;
                break;
            case '<':
                if (body.starts_with("<table"))
                    mark_until(at, Role::table, [&](size_t i) { return count(i, "</table>"); });
                else if (body.starts_with("<pre>") || body.starts_with("<pre "))
                    mark_until(at, Role::code, [&](size_t i) { return count(i, "</pre>"); });
                break;
            case '#':
                // One "#" may as well start a comment, unless the line stands alone.
                if (body.starts_with("##") ||
                    (body.starts_with("# ") && is_blank(at + 1) && (at == 0 || is_blank(at - 1))))
                    line.role = Role::title;
                else if (body.size() == 1 || is_space(body[1])) mark_comment(line, body.substr(1));
                break;
            case '>': mark_comment(line, body.substr(1)); break;
            case '/':
                if (body.starts_with("//")) mark_comment(line, body.substr(2));
                break;
        }
    }

    // Such as "+---+---+", "--- | :-:" or "=====  =====".
    static bool is_table_border(Text body) {
        const auto draws = [](char c) {
            return c == '-' || c == '=' || c == '+' || c == '|' || c == ':' || is_space(c);
        };
        return std::ranges::all_of(body, draws) && body.find_first_of("+| \t") != body.npos &&
               (body.find("--") != body.npos || body.find("==") != body.npos ||
                (body.find('-') != body.npos && body.find('|') != body.npos));
    }

    // Marks the table that has a border at this line. A table ends at a blank line, but one in
    // reStructuredText's simple form ends at its last border.
    void mark_table(size_t at) {
        const Text border = lines_[at].body;
        const bool below_header =
            at && lines_[at - 1].role == Role::prose && (border[0] != '+' || count(at - 1, "|"));
        if (below_header) lines_[at - 1].role = Role::table;
        size_t last = at;
        if (border[0] == '=' && !is_blank(at + 1)) {
            size_t& end = next_table_end_ = std::max(next_table_end_, at + 1);
            while (end < lines_.size() && !(lines_[end].body.starts_with('=') && is_blank(end + 1)))
                ++end;
            if (end < lines_.size() && is_table_border(lines_[end].body)) last = end;
        }
        const bool framed = border[0] == '+' || border[0] == '|';
        mark_until(at, Role::table, [&](size_t i) {
            if (i < last) return false;
            return is_blank(i + 1) || (framed && !count(i + 1, "|") && !count(i + 1, "+"));
        });
    }

    void mark_rule(size_t at) {
        lines_[at].role = Role::title;
        if (!at || lines_[at - 1].role != Role::prose) return;
        // A short rule below a sentence is a separator, and does not make the sentence a title.
        const Text above = lines_[at - 1].body;
        if (lines_[at].body.size() >= columns(above) || ending_of(above) != Ending::full_stop)
            lines_[at - 1].role = Role::title;
    }

    std::vector<TextLine> lines_;
    bool roff_ = false;
    // No simple table ends before this line, so that no line is searched twice.
    size_t next_table_end_ = 0;
};

}  // namespace maybeset
