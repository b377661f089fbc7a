// Splits CSV or TSV into cells.
//
// A cell is quoted if it opens with a quote whose partner stands just before a separator or a
// line ending. Any other opening quote is stray, and plain text, so that it cannot swallow rows.
#pragma once

#include "kernel/scan.hpp"

namespace maybeset {

enum class CsvFault : u8 { none, stray_quote, too_few_cells, too_many_cells };

struct CsvCell {
    enum Form { plain, quoted, stray, unclosed };

    // Without the quotes, but with those inside still doubled.
    std::string_view content() const {
        return form == quoted ? std::string_view(start + 1, end - 1) : std::string_view(start, end);
    }

    // Writes at most the cell's length.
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

class CsvScanner {
public:
    // With a newline for `separator`, each row is one cell. With `padded`, spaces after a
    // separator are skipped.
    CsvScanner(char separator, bool padded, const char* end)
        : separator_(separator), padded_(padded), end_(end) {}

    // Calls `visit` with each cell of the row at `at`, and returns where the next row starts.
    template <class Visit>
    const char* row(const char* at, Visit visit) const {
        for (;;) {
            const CsvCell found = cell(at);
            visit(found);
            at = found.end + (found.end < end_ && *found.end == '\r');
            if (at == end_) return at;
            if (*at++ == '\n') return at;
            while (padded_ && at < end_ && *at == ' ') ++at;
        }
    }

private:
    bool ends_line(const char* at) const { return at == end_ || *at == '\n'; }

    CsvCell cell(const char* start) const {
        CsvCell::Form form = CsvCell::plain;
        if (start < end_ && *start == '"') {
            const char* quote = find_byte(start + 1, end_, '"');
            while (end_ - quote > 1 && quote[1] == '"') quote = find_byte(quote + 2, end_, '"');
            form = quote == end_ ? CsvCell::unclosed : CsvCell::stray;
            if (quote != end_) {
                const char* after = quote + 1;
                if (ends_line(after + (after < end_ && *after == '\r')) || *after == separator_) {
                    return {start, after, CsvCell::quoted};
                }
            }
        }
        const char* at = start;
        for (unsigned plain = 16; plain == 16 && at < end_;) {
            const Sixteen bytes = load_sixteen(at, end_);
            plain = first_hit((bytes == static_cast<signed char>(separator_)) | (bytes == '\n'));
            at += std::min<std::ptrdiff_t>(plain, end_ - at);
        }
        return {start, at - (ends_line(at) && at > start && at[-1] == '\r'), form};
    }

    char separator_;
    bool padded_;
    const char* end_;
};

}  // namespace maybeset
