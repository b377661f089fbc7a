// Splits CSV or TSV into cells.
//
// A cell is quoted if it opens with a quote whose partner stands just before a separator or a
// line ending. Any other opening quote is stray, and plain text, so that it cannot swallow rows.
// Where a table may have been written without quoting, so is one whose lines are rows as they are.
#pragma once

#include "kernel/text/byte_scan.hpp"

namespace maybeset {

enum class CsvFault : u8 { none, stray_quote, too_few_cells, too_many_cells, ambiguous_quote };

struct CsvCell {
    enum Form { plain, quoted, stray, unclosed, ambiguous };

    // Returns the text without the enclosing quotes. Quotes inside it are still doubled.
    std::string_view content() const {
        return form == quoted ? std::string_view(start + 1, end - 1) : std::string_view(start, end);
    }

    // Writes the cell's text to `out` with doubled quotes undone, and returns its end. That is
    // never longer than the cell.
    char* decode(char* out) const {
        const std::string_view text = content();
        const char *at = text.data(), *const stop = at + text.size();
        if (form != quoted) return std::copy(at, stop, out);
        while (at < stop) {
            const char* quote = find_byte(at, stop, '"');
            out = std::copy(at, quote + (quote != stop), out);
            at = quote + std::min<std::ptrdiff_t>(2, stop - quote);
        }
        return out;
    }

    const char *start, *end;
    Form form;
};

struct CsvDialect {
    char separator;  // With a newline, each row is one cell.
    bool padded;     // Spaces after a separator are skipped.
    bool quotes;     // If false, quotes are plain text.
    // If the table may have been written without quoting, the cells in a row; otherwise 0.
    size_t unquoted_width;
};

class CsvScanner {
public:
    CsvScanner(CsvDialect dialect, const char* end) : dialect_(dialect), end_(end) {}

    // Calls `visit` with each cell of the row at `at`, and returns where the next row starts.
    template <class Visit>
    const char* row(const char* at, Visit visit) const {
        for (size_t column = 0;; ++column) {
            const CsvCell found = cell(at, column);
            visit(found);
            at = found.end + (found.end < end_ && *found.end == '\r');
            if (at == end_) return at;
            if (*at++ == '\n') return at;
            while (dialect_.padded && at < end_ && *at == ' ') ++at;
        }
    }

private:
    bool ends_line(const char* at) const { return at == end_ || *at == '\n'; }

    // Classifies the quote at `start`, whose closing quote would be `quote`. It is stray if the
    // lines between them, or the first eight, are full rows as they stand, and ambiguous if most
    // are.
    CsvCell::Form by_its_lines(const char* start, const char* quote, size_t column,
                               CsvCell::Form form) const {
        const char separator = dialect_.separator;
        size_t full = 0, others = 0, enclosed = 0;
        for (const char *at = start + 1, *stop; full + others < 8 && at <= quote && at < end_;
             at = stop + (stop != end_), column = 0) {
            stop = find_byte(at, end_, '\n');
            const bool first = at == start + 1;
            const auto is_filler = [&](char byte) { return byte == separator || byte == '\r'; };
            if (!first && std::all_of(at, stop, is_filler)) continue;
            const char* const inside = std::min(stop, quote);
            // Indented text and doubled quotes are what a writer that quotes would enclose.
            if ((!first && *at == separator) || find_byte(at, inside, '"') != inside) return form;
            enclosed += size_t(std::count(at, inside, separator));
            if (first && quote < stop && (!enclosed || find_byte(quote + 1, stop, '"') != stop)) {
                return form;
            }
            const size_t cells = column + 1 + size_t(std::count(at, stop, separator));
            if (cells == dialect_.unquoted_width) ++full;
            else if (first) return form;
            else ++others;
        }
        if (form == CsvCell::unclosed) return full == 8 ? CsvCell::stray : form;
        if (others) return full > others ? CsvCell::ambiguous : form;
        if (!enclosed) return form;
        return full > 1 && enclosed == 1 ? CsvCell::ambiguous : CsvCell::stray;
    }

    // Returns whether a quoted cell of a one-column table could as well be several plain rows. A
    // doubled quote within it rules that out.
    bool could_be_lines(const char* start, const char* quote) const {
        return dialect_.unquoted_width == 1 && dialect_.separator == '\n' &&
               find_byte(start, quote, '\n') != quote && find_byte(start + 1, quote, '"') == quote;
    }

    CsvCell cell(const char* start, size_t column) const {
        CsvCell::Form form = CsvCell::plain;
        if (dialect_.quotes && start < end_ && *start == '"') {
            const char* quote = find_byte(start + 1, end_, '"');
            while (end_ - quote > 1 && quote[1] == '"') quote = find_byte(quote + 2, end_, '"');
            form = CsvCell::unclosed;
            if (quote != end_) {
                const char* after = quote + 1;
                const bool closes = ends_line(after + (after < end_ && *after == '\r')) ||
                                    *after == dialect_.separator;
                form = closes ? CsvCell::quoted : CsvCell::stray;
            }
            if (form != CsvCell::stray && dialect_.unquoted_width > 1) {
                form = by_its_lines(start, quote, column, form);
            }
            if (form == CsvCell::quoted && could_be_lines(start, quote)) form = CsvCell::ambiguous;
            if (form == CsvCell::quoted) return {start, quote + 1, form};
        }
        const auto separator = static_cast<signed char>(dialect_.separator);
        const char* at = start;
        for (unsigned plain = 16; plain == 16 && at < end_;) {
            const Sixteen bytes = load_sixteen(at, end_);
            plain = first_hit((bytes == separator) | (bytes == '\n'));
            at += std::min<std::ptrdiff_t>(plain, end_ - at);
        }
        return {start, at - (ends_line(at) && at > start && at[-1] == '\r'), form};
    }

    CsvDialect dialect_;
    const char* end_;
};

}  // namespace maybeset
