// maybeset._native.records: splits text into records, picks their fields and writes them again.
// Results go into the caller's arrays, whose sizes are checked, and the GIL is released.
#include "binding/texts.hpp"
#include "kernel/formats/csv_scanner.hpp"
#include "kernel/formats/json_scanner.hpp"

namespace maybeset {
namespace {

using Text = std::span<const char>;
using Room = std::span<char>;
using Offsets = std::span<const i64>;

constexpr const char* NO_ROOM = "the output array is too small";

// A two-dimensional array that a scanner fills, one column for each record.
template <class T>
struct Table {
    Table(std::span<T> cells, size_t rows) : cells(cells), width(cells.size() / rows) {}
    T& operator()(size_t row, size_t record) const { return cells[row * width + record]; }
    std::span<T> cells;
    size_t width;
};

// Appends to the caller's array.
struct Output {
    void put(std::string_view bytes) {
        require(bytes.size() <= room.size() - size, NO_ROOM);
        std::copy(bytes.begin(), bytes.end(), room.data() + size);
        size += bytes.size();
    }
    Room room;
    size_t size = 0;
};

const char* end_of(Text text) { return text.data() + text.size(); }

size_t newlines(Text text) {
    size_t count = 0;
    const auto work = [&] { count = count_byte(text.data(), end_of(text), '\n'); };
    if (text.size() < 1 << 16) work();
    else without_gil(work);
    return count;
}

// The offset after the `most`th `byte`, or the size if there are fewer.
size_t end_of_count(Text text, u8 byte, size_t most) {
    const char *at = text.data(), *const end = end_of(text);
    if (text.size() <= most) return text.size();
    without_gil([&] {
        for (constexpr size_t STEP = 1 << 14; size_t(end - at) >= STEP; at += STEP) {
            const size_t found = count_byte(at, at + STEP, char(byte));
            if (found >= most) break;
            most -= found;
        }
        for (; most && at < end; ++at) most -= *at == char(byte);
    });
    return size_t(at - text.data());
}

// `starts` gets one more entry than there are lines. `ends` leave out LF and CRLF.
size_t split_lines(Text text, size_t from, std::span<i64> starts, std::span<i64> ends) {
    require(from <= text.size() && starts.size() == ends.size() + 1, NO_ROOM);
    size_t count = 0;
    without_gil([&] {
        const char *const base = text.data(), *const end = end_of(text);
        size_t line = 0;
        const char* start = base + from;
        const auto end_line = [&](const char* stop) {
            require(line < ends.size(), NO_ROOM);
            starts[line] = start - base;
            ends[line++] = stop - base - (stop > start && stop[-1] == '\r');
            start = stop + (stop != end);
        };
        // For short lines this is much faster than a call of memchr for each.
        const auto is_newline = [](const char* at) { return load<Sixteen>(at) == '\n'; };
        for (const char* at = start; end - at >= 64; at += 64) {
            for (u64 bits = hit_bits(at, is_newline); bits; bits &= bits - 1)
                end_line(at + std::countr_zero(bits));
        }
        while (start < end) end_line(find_byte(start, end, '\n'));
        starts[count = line] = end - base;
    });
    return count;
}

// For each line of `text` that is not UTF-8 or holds a NUL, the offset of its first bad byte.
std::vector<i64> bad_bytes(Text text) {
    std::vector<i64> offsets;
    without_gil([&] {
        const char *at = text.data(), *const end = end_of(text), *nul = find_byte(at, end, 0);
        while ((at = find_invalid_utf8(at, nul)) != end) {
            offsets.push_back(at - text.data());
            if ((at = next_line(at, end)) > nul) nul = find_byte(at, end, 0);
        }
    });
    return offsets;
}

// The start and end of each of the next whole JSON values, `most` at most. With `commas`, one
// stands between two values, and with `comma_first` also before the first.
std::vector<i64> split_json(Text text, size_t from, bool comma_first, bool commas, size_t most) {
    require(from <= text.size(), NO_ROOM);
    std::vector<i64> bounds;
    without_gil([&] {
        const char *at = text.data() + from, *const end = end_of(text);
        for (bool comma = comma_first; bounds.size() / 2 < most; comma = commas) {
            at = skip_json_space(at, end);
            if (comma && (at == end || *at++ != ',')) break;
            const char* const start = skip_json_space(at, end);
            if (!(at = json_value_end(start, end))) break;
            bounds.insert(bounds.end(), {start - text.data(), at - text.data()});
        }
    });
    return bounds;
}

// Fills, for each line after `from` that is not blank, or else for each record in `bounds` (all
// their starts, then all their ends):
//   spans  its start and end; then four rows for each path: start and end as written in `text`,
//          and as decoded in `out`
//   kinds  its JsonFault; then a Kind for each path
// With `leaves` (a JsonLeaves), the first path stands for those of the whole record.
// Returns the number of records, or -1 if `out` is too small for the leaves.
i64 scan_json(Text text, size_t from, Offsets bounds, Texts wanted, u8 leaves, unsigned most_depth,
              std::span<i64> span_cells, std::span<u8> kind_cells, Room out) {
    std::vector<std::string_view> paths;
    for (size_t i = 0; i < wanted.size(); ++i) paths.push_back(wanted[i]);
    require(!paths.empty() && paths.size() <= JsonScanner::MOST_PATHS, "too many fields");
    require(from <= text.size() && out.size() >= text.size() + JsonScanner::SLACK_BYTES, NO_ROOM);
    const Table spans(span_cells, 2 + 4 * paths.size());
    const Table kinds(kind_cells, 1 + paths.size());
    size_t count = 0;
    without_gil([&] {
        const char *const base = text.data(), *const end = end_of(text);
        JsonScanner scanner(paths, JsonLeaves(leaves), most_depth, end, out);
        // Reads the record that opens at `at`. Returns where the next line starts.
        const auto take = [&](const char* line, const char* at, const char* stop, bool is_line) {
            require(count < std::min(spans.width, kinds.width), NO_ROOM);
            const char* const first = scanner.out;
            const JsonFault fault = scanner.record(at);
            if (is_line) stop = fault == JsonFault::none ? at + (at != end) : next_line(at, end);
            if (leaves) {
                const char* last = scanner.out - (scanner.out != first);
                scanner.fields[0] = {Kind::string, line, line, first, last};
            }
            spans(0, count) = line - base, spans(1, count) = stop - base;
            kinds(0, count) = u8(fault);
            for (size_t path = 0; path < paths.size(); ++path) {
                const JsonField& field = scanner.fields[path];
                spans(2 + 4 * path, count) = field.start - base;
                spans(3 + 4 * path, count) = field.end - base;
                spans(4 + 4 * path, count) = field.text - out.data();
                spans(5 + 4 * path, count) = field.text_end - out.data();
                kinds(1 + path, count) = u8(field.kind);
            }
            ++count;
            return stop;
        };
        for (const char* line = base + from; line < end && !scanner.out_of_room;) {
            const char* at = scanner.skip_space(line);
            line = at == end || *at == '\n' ? at + (at != end) : take(line, at, end, true);
        }
        require(bounds.empty() || from == text.size(), "expected lines or bounds, not both");
        u64 done = 0;
        for (size_t i = 0, given = bounds.size() / 2; i < given && !scanner.out_of_room; ++i) {
            const u64 start = u64(bounds[i]), stop = u64(bounds[given + i]);
            require(done <= start && start <= stop && stop <= text.size(), "spans out of order");
            scanner.confine(base + (done = stop));
            take(base + start, base + start, base + stop, false);
        }
        if (scanner.out_of_room) count = size_t(-1);
    });
    return i64(count);
}

// Writes each text as a JSON string: in ASCII alone, where its counterpart in `like` is.
void quote_json(Texts texts, Texts like, std::span<i64> offsets, Room room) {
    require(like.size() == texts.size() && offsets.size() == texts.size() + 1, NO_ROOM);
    without_gil([&] {
        size_t size = offsets[0] = 0;
        for (size_t i = 0; i < texts.size(); ++i) {
            require(MOST_ESCAPE_BYTES * texts[i].size() + 18 <= room.size() - size, NO_ROOM);
            u8 high_bits = 0;
            for (const char byte : like[i]) high_bits |= u8(byte);
            size = put_json_string(room.data() + size, texts[i], high_bits < 0x80) - room.data();
            offsets[i + 1] = i64(size);
        }
    });
}

// Where the last row ends that more text could not change. The rest is a CsvDialect.
size_t whole_rows_end(Text text, size_t from, u8 separator, bool padded, bool quotes,
                      size_t unquoted_width) {
    require(from <= text.size(), NO_ROOM);
    const char *at = text.data() + from, *const end = end_of(text);
    without_gil([&] {
        if (!quotes || find_byte(at, end, '"') == end) at = end;
        const CsvScanner scanner({char(separator), padded, quotes, unquoted_width}, end);
        for (bool open = false; at < end && !open;) {
            const char* next =
                scanner.row(at, [&](const CsvCell& cell) { open |= cell.form == cell.unclosed; });
            if (!open) at = next;
        }
    });
    return at - text.data();
}

// Fills `spans` as `scan_json` does, and `faults`, for each row that is not blank. `wanted` holds
// column numbers, of which the first `needed` must be in every row; -1 stands for all cells,
// joined by 0xFF; and -2 for the last cell, whose decoded span is instead from 0 to its column.
size_t scan_csv(Text text, size_t from, u8 separator, bool padded, bool quotes,
                size_t unquoted_width, size_t width, Offsets wanted, size_t needed,
                std::span<i64> span_cells, std::span<u8> faults, Room out) {
    require(from <= text.size() && needed <= wanted.size(), NO_ROOM);
    const Table spans(span_cells, 2 + 4 * wanted.size());
    size_t count = 0;
    without_gil([&] {
        const char *const base = text.data(), *const end = end_of(text);
        const CsvScanner scanner({char(separator), padded, quotes, unquoted_width}, end);
        std::vector<CsvCell> cells;
        size_t size = 0;
        const auto put = [&](const CsvCell& cell, bool joined) {
            require(size_t(cell.end - cell.start) + joined <= out.size() - size, NO_ROOM);
            if (joined) out[size++] = char(0xff);
            size = cell.decode(out.data() + size) - out.data();
        };
        for (const char *row = base + from, *next; row < end; row = next) {
            bool blank = true;
            CsvFault fault = CsvFault::none;
            cells.clear();
            next = scanner.row(row, [&](const CsvCell& cell) {
                const bool filled = cell.content().find_first_not_of(" \t") != std::string::npos;
                blank &= !filled;
                if (!unquoted_width && cell.form >= cell.stray) fault = CsvFault::stray_quote;
                if (cell.form == cell.ambiguous) fault = CsvFault::ambiguous_quote;
                if (cells.size() < width) cells.push_back(cell);
                else if (filled && fault == CsvFault::none) fault = CsvFault::too_many_cells;
            });
            if (blank) continue;
            require(count < std::min(spans.width, faults.size()), NO_ROOM);
            spans(0, count) = row - base, spans(1, count) = next - base;
            for (size_t slot = 0; slot < wanted.size(); ++slot) {
                const size_t column = size_t(wanted[slot]), first = size;
                CsvCell cell{row, row, CsvCell::plain};
                const bool is_last = wanted[slot] == -2;
                if (is_last) {
                    cell = cells.empty() ? cell : cells.back();
                } else if (wanted[slot] < 0) {
                    for (size_t i = 0; i < cells.size(); ++i) put(cells[i], i > 0);
                } else if (column < cells.size()) {
                    put(cell = cells[column], false);
                } else if (slot < needed && fault == CsvFault::none) {
                    fault = CsvFault::too_few_cells;
                }
                spans(2 + 4 * slot, count) = cell.start - base;
                spans(3 + 4 * slot, count) = cell.end - base;
                spans(4 + 4 * slot, count) = is_last ? 0 : i64(first);
                spans(5 + 4 * slot, count) = is_last ? i64(cells.size()) - 1 : i64(size);
            }
            faults[count++] = u8(fault);
        }
    });
    return count;
}

// Marks the texts that equal one of `spellings`.
void mark_equal(Texts texts, Texts spellings, std::span<u8> marks) {
    require(marks.size() == texts.size(), NO_ROOM);
    without_gil([&] {
        for (size_t i = 0; i < texts.size(); ++i) {
            for (size_t j = 0; j < spellings.size(); ++j) marks[i] |= texts[i] == spellings[j];
        }
    });
}

// Joins each record's cells, which `columns` (a tuple of Texts) and the rows of `kind_cells`
// describe. A cell whose Kind has no bit in `taken` is left out; one whose Kind has a bit in
// `tagged` gets the byte 0xFE before it.
void join_cells(PyObject* columns, std::span<const u8> kind_cells, unsigned taken, unsigned tagged,
                Text separator, std::span<i64> offsets, Room room) {
    require(PyTuple_Check(columns) && PyTuple_GET_SIZE(columns) > 0, "expected a tuple of Texts");
    std::vector<Argument<Texts>> held;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(columns); ++i) {
        held.emplace_back(PyTuple_GET_ITEM(columns, i));
    }
    const Table kinds(kind_cells, held.size());
    require(offsets.size() == kinds.width + 1, NO_ROOM);
    for (const auto& column : held) require(column.value.size() == kinds.width, "uneven columns");
    without_gil([&] {
        Output out{room};
        offsets[0] = 0;
        for (size_t record = 0; record < kinds.width; ++record) {
            bool first = true;
            for (size_t column = 0; column < held.size(); ++column) {
                const unsigned kind = kinds(column, record) & 3;
                if (!(taken >> kind & 1)) continue;
                if (!std::exchange(first, false)) out.put({separator.data(), separator.size()});
                if (tagged >> kind & 1) out.put("\xfe");
                if (Kind(kind) != Kind::null) out.put(held[column].value[record]);
            }
            offsets[record + 1] = i64(out.size);
        }
    });
}

// Puts its label before each cell of `values`, which are as `join_cells` writes them with tags.
// Tags and nulls are left out. Past the `labels`, a cell's label is its number.
std::vector<char> label_cells(Texts values, Texts labels, std::span<i64> offsets) {
    require(offsets.size() == values.size() + 1, NO_ROOM);
    std::vector<char> out;
    without_gil([&] {
        offsets[0] = 0;
        for (size_t record = 0; record < values.size(); ++record) {
            std::string_view rest = values[record];
            for (size_t column = 0, more = 1; more; ++column) {
                std::string_view cell = rest.substr(0, rest.find('\xff'));
                more = cell.size() < rest.size();
                rest.remove_prefix(cell.size() + more);
                if (cell == "\xfe") continue;
                cell.remove_prefix(cell.starts_with('\xfe'));
                if (i64(out.size()) > offsets[record]) out.push_back('\xff');
                const bool named = column < labels.size();
                const std::string number = named ? "" : std::to_string(column + 1) + '\xfe';
                const std::string_view label = named ? labels[column] : number;
                out.insert(out.end(), label.begin(), label.end());
                out.insert(out.end(), cell.begin(), cell.end());
            }
            offsets[record + 1] = i64(out.size());
        }
    });
    return out;
}

// Copies `text` without the rows that are not kept, and with the spans `old` (in order, within
// kept rows) replaced by `fresh`. Returns the size of the copy.
size_t splice(Text text, Offsets starts, Offsets ends, std::span<const u8> keep, Offsets old_starts,
              Offsets old_ends, Texts fresh, Room room) {
    require(starts.size() == keep.size() && ends.size() == keep.size(), "one flag for each record");
    require(old_starts.size() == fresh.size() && old_ends.size() == fresh.size(), "uneven edits");
    Output out{room};
    without_gil([&] {
        u64 done = 0;
        size_t edit = 0;
        const auto cut = [&](u64 start, u64 end) {
            require(done <= start && start <= end && end <= text.size(), "spans out of order");
            out.put({text.data() + done, start - done});
            done = end;
        };
        const auto edit_before = [&](u64 limit) {
            for (; edit < fresh.size() && u64(old_starts[edit]) < limit; ++edit) {
                cut(old_starts[edit], old_ends[edit]);
                out.put(fresh[edit]);
            }
        };
        for (size_t row = 0; row < keep.size(); ++row) {
            if (keep[row]) continue;
            edit_before(starts[row]);
            cut(starts[row], ends[row]);
        }
        edit_before(text.size() + 1);
        cut(text.size(), text.size());
    });
    return out.size;
}

}  // namespace

PyMODINIT_FUNC PyInit_records() {
    return make_module("maybeset._native.records",
                       {function<newlines>("newlines"), function<split_lines>("split_lines"),
                        function<bad_bytes>("bad_bytes"), function<end_of_count>("end_of_count"),
                        function<scan_json>("scan_json"), function<mark_equal>("mark_equal"),
                        function<join_cells>("join_cells"), function<splice>("splice"),
                        function<quote_json>("quote_json"),
                        function<whole_rows_end>("whole_rows_end"), function<scan_csv>("scan_csv"),
                        function<label_cells>("label_cells"), function<split_json>("split_json")});
}

}  // namespace maybeset
