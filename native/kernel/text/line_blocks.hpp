// Groups a document's lines into blocks, which can be cut only whole: the lines of a sentence, the
// rows of a table, a list with the line that leads into it. In doubt, two lines are joined.
#pragma once

#include "kernel/text/markup.hpp"

namespace maybeset {

// Keeps its buffer between texts; use one for each thread.
class Blocks {
public:
    // With `cut_code`, code, formulas and indented lines are not spared.
    explicit Blocks(bool cut_code) : cut_code_(cut_code) {}

    // Returns every line of the text, with `joined` set. The result is valid until the next call.
    std::span<const TextLine> read(std::string_view text) {
        const std::span<TextLine> lines = layout_.read(text);
        read_sentences(lines);
        list_ = List::none;
        TextLine *above = nullptr, *comment = nullptr;
        for (TextLine& line : lines) {
            if (!holds_text(line)) continue;
            if (line.role == Role::comment && layout_.is_roff()) {
                line.joined = comment && joins(*comment, line);
                comment = &line;
                continue;
            }
            line.joined = above && joins(*above, line);
            // A man page's comments are not printed, so a sentence runs on around them.
            for (; comment && line.joined && comment != above; --comment) comment->joined = true;
            if (!layout_.is_roff()) follow_list(above, line);
            above = &line, comment = nullptr;
        }
        return lines;
    }

    // Returns whether the line has text. A line without any is in no block, and is never cut.
    static bool holds_text(const TextLine& line) {
        return line.role != Role::blank && line.role != Role::request;
    }

    // Returns whether the line must never be cut, which then protects its whole block.
    bool spares(const TextLine& line) const {
        if (line.role == Role::title || line.role == Role::directive) return true;
        return is_numbered_heading(line) || spares_as_code(line);
    }

    bool spares_as_code(const TextLine& line) const {
        return !cut_code_ && (line.indented || line.role == Role::code ||
                              line.role == Role::formula || line.body.starts_with("$ "));
    }

    bool is_roff() const { return layout_.is_roff(); }

    // Recognizes a heading such as "4.3.1. Upgrading" or "B.1 Terms". Its role stays prose, since
    // it may be that.
    static bool is_numbered_heading(const TextLine& line) {
        const std::string_view body = line.body;
        if (body.size() < 4 || (body[1] != '.' && body[2] != '.') || !is_prose(line)) return false;
        size_t end = body[0] >= 'A' && body[0] <= 'Z';
        while (end < body.size() && (is_digit(body[end]) || body[end] == '.')) ++end;
        const std::string_view rest = body.substr(end);
        return end >= 3 && body.find('.') < end - 1 && !stops(line) &&
               (rest.starts_with(' ') || rest.starts_with("\u00a0"));
    }

    // Whether tabs, bars or runs of spaces set columns apart in the line.
    static bool has_columns(const TextLine& line) {
        const std::string_view body = line.body;
        if (is_too_wide(line)) return holds(line, "\t");
        // With no early exit, the compiler tests many bytes at once.
        u8 found = 0;
        for (size_t at = 2; at < body.size(); ++at) {
            const char first = body[at - 2], second = body[at - 1], third = body[at];
            found |= (second == '\t') |
                     ((third == ' ') & ((second == '|') | ((second == ' ') & (first == ' '))));
        }
        return found;
    }

private:
    // Most text is wrapped at a width between these, in columns.
    static constexpr size_t NARROWEST = 40, WIDEST = 132;

    enum class Wrapping : u8 { unknown, wrapped, a_line_a_paragraph };
    enum class List : u8 { none, plain, led_into };

    static bool stops(const TextLine& line) { return line.ending <= Ending::likely_stop; }

    static bool is_too_wide(const TextLine& line) {
        const size_t bytes = line.body.size();
        return bytes > WIDEST && (bytes > 3 * WIDEST || columns(line.body) > WIDEST);
    }

    // Returns whether the line and both its neighbours are indented. Such a line is never cut, so
    // it need not be analysed, and many lines are of this kind.
    bool is_inside_indented(std::span<const TextLine> lines, size_t at) const {
        const auto indented = [&](size_t i) {
            return i < lines.size() && lines[i].indented && holds_text(lines[i]);
        };
        return !cut_code_ && indented(at) && indented(at - 1) && indented(at + 1);
    }

    // Notes how each line opens and ends, and from that whether the document is hard-wrapped.
    void read_sentences(std::span<TextLine> lines) {
        size_t wraps = 0, narrow_wraps = 0, too_wide = 0;
        widest_bytes_ = 0;
        const TextLine* above = nullptr;
        for (TextLine& line : lines) {
            if (is_inside_indented(lines, size_t(&line - lines.data()))) {
                above = nullptr;
                continue;
            }
            const bool prose = line.role == Role::prose;
            if (prose || line.role == Role::comment) {
                line.opening = opening_of(line.body);
                line.ending = ending_of(line.body);
            }
            const bool wide = prose && is_too_wide(line);
            too_wide += wide;
            if (above && prose && !wide &&
                (above->ending == Ending::unfinished || line.opening == Opening::lower))
                ++(above->body.size() >= NARROWEST ? wraps : narrow_wraps);
            above = prose && !wide && !stops(line) && line.body.size() >= NARROWEST / 2 ? &line
                                                                                        : nullptr;
            if (prose) widest_bytes_ = std::max(widest_bytes_, line.body.size());
        }
        // Among long lines, a narrow one is more likely a heading or a term than a wrapped line.
        if (!too_wide) wraps += narrow_wraps;
        wrapping_ = layout_.is_roff() || wraps > too_wide ? Wrapping::wrapped
                    : too_wide                            ? Wrapping::a_line_a_paragraph
                                                          : Wrapping::unknown;
    }

    void follow_list(const TextLine* above, const TextLine& line) {
        if (line.opening == Opening::item) {
            if (list_ != List::none) return;
            list_ = line.joined ? List::led_into : List::plain;
        } else if (!line.indented && !(line.joined && above + 1 == &line)) {
            list_ = List::none;
        }
    }

    // Returns whether `line` is in one block with `above`, the last line before it that holds text.
    bool joins(const TextLine& above, const TextLine& line) const {
        const bool adjacent = &above + 1 == &line;
        if (!cut_code_ && above.indented && line.indented) return true;
        switch (above.role) {
            case Role::title:
                // A table's header over its rule looks like a title.
                return adjacent && (line.role == Role::title || line.role == Role::table ||
                                    (has_columns(line) && !layout_.is_roff()));
            case Role::directive:
                return line.indented || (is_prose(line) && (adjacent || layout_.is_roff()));
            case Role::code: return !cut_code_ && is_prose(line) && carries_on(line);
            case Role::table:
                if (line.role == Role::table) return adjacent || !is_framed(above);
                return is_prose(line) && (carries_on(line) || (adjacent && line.indented));
            case Role::formula:
                if (line.role == Role::formula) return true;
                return is_prose(line) && (carries_on(line) || line.opening == Opening::caseless);
            default: break;
        }
        if (above.role == Role::comment) {
            if (above.body.empty()) return false;
            if (line.role != Role::comment) {
                return line.indented || above.ending >= Ending::unfinished ||
                       (adjacent && !stops(above) && is_prose(line) &&
                        (carries_on(line) || wrapping_ == Wrapping::wrapped));
            }
        }
        switch (line.role) {
            case Role::title: return above.ending == Ending::colon || (adjacent && !stops(above));
            case Role::directive: return !stops(above) || (adjacent && line.indented);
            case Role::code: return !cut_code_ && !stops(above);
            case Role::table:
            case Role::formula: return !stops(above);
            case Role::comment:
                if (line.body.empty()) return false;
                if (above.role == Role::comment && adjacent && !stops(above)) return true;
                [[fallthrough]];
            default: return joins_prose(above, line, adjacent);
        }
    }

    bool joins_prose(const TextLine& above, const TextLine& line, bool adjacent) const {
        if (above.ending >= Ending::unfinished) return true;
        if (line.indented && (list_ != List::none || (!above.indented && !stops(above))))
            return true;
        if (line.opening == Opening::item && list_ != List::none) return list_ == List::led_into;
        const bool wrapped = wrapping_ == Wrapping::wrapped;
        if (stops(above)) {
            // After a true stop, a lower-case word is mostly a name; in wrapped text the stop may
            // as well end an abbreviation or an example.
            const bool doubtful =
                above.ending == Ending::likely_stop || (wrapped && (adjacent || above.indented));
            return (doubtful && carries_on(line)) || (adjacent && are_rows(above, line));
        }
        if (carries_on(line) || layout_.is_roff()) return true;
        if (!adjacent) {
            // A sentence may end in a list, or in a name that is set off in markup.
            const bool set_off = line.body.starts_with('`') || line.body.starts_with(':');
            return set_off || (wrapped && line.opening == Opening::item);
        }
        if (wrapped || are_rows(above, line)) return true;
        return line.opening != Opening::item && looks_wrapped(above, line);
    }

    // Whether `above`, which has no stop, seems to end only because it was full.
    bool looks_wrapped(const TextLine& above, const TextLine& line) const {
        if (is_too_wide(above) || is_too_wide(line) || is_menu(above) || is_menu(line))
            return false;
        const size_t width = columns(above.body);
        if (wrapping_ == Wrapping::a_line_a_paragraph) {
            // A wrapped passage among long lines has several lines of about one width, or a stop
            // after its last.
            return width >= NARROWEST && (above.joined || (width >= 3 * NARROWEST / 2 &&
                                                           columns(line.body) <= width + 16));
        }
        std::string_view end = above.body;
        const bool caseless =
            line.opening == Opening::caseless ||
            (!end.empty() &&
             unicode::properties(sentences::take_last(end)).kind() == unicode::Kind::unspaced);
        const size_t next_word = std::min(line.body.find(' '), line.body.size());
        return caseless || above.joined ||
               (width >= NARROWEST && 5 * (above.body.size() + next_word) >= 4 * widest_bytes_);
    }

    static bool is_prose(const TextLine& line) { return line.role == Role::prose; }

    static bool is_framed(const TextLine& row) {
        return row.body.ends_with('|') || row.body.ends_with('+');
    }

    static bool carries_on(const TextLine& line) {
        return line.opening == Opening::lower || line.opening == Opening::attached;
    }

    static bool holds(const TextLine& line, std::string_view part) {
        return line.body.find(part) != part.npos;
    }

    static bool is_menu(const TextLine& line) {
        return holds(line, "| ") || holds(line, "· ") || holds(line, "©");
    }

    static bool are_rows(const TextLine& above, const TextLine& line) {
        return has_columns(above) && has_columns(line);
    }

    const bool cut_code_;
    TextLayout layout_;
    Wrapping wrapping_ = Wrapping::unknown;
    List list_ = List::none;
    size_t widest_bytes_ = 0;
};

}  // namespace maybeset
