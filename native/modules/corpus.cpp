// maybeset._native.corpus: digests of records, cuts of lines, and lines of evidence.
#include <charconv>
#include <cmath>

#include "binding/block_checks.hpp"
#include "binding/texts.hpp"
#include "kernel/formats/json_scanner.hpp"
#include "kernel/hash/record_digest.hpp"

namespace maybeset {
namespace {

template <class Number>
void append_number(std::string& out, Number value) {
    char digits[32];
    out.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
}

void digest(Texts texts, std::span<const u8> secret, std::span<Hash> out) {
    require(out.size() == texts.size(), "there is one digest for each text");
    require(secret.size() >= XXH3_SECRET_SIZE_MIN, "the secret is too short");
    without_gil([&] {
        for (size_t i = 0; i < texts.size(); ++i) out[i] = xxh3_with_secret(texts[i], secret);
    });
}

// Copies the texts end to end into `out`, which they must fill.
void join(Texts texts, std::span<char> out) {
    const auto copy = [&] {
        size_t at = 0;
        for (size_t i = 0; i < texts.size(); at += texts[i++].size()) {
            require(texts[i].size() <= out.size() - at, "the texts do not fit");
            std::ranges::copy(texts[i], out.begin() + i64(at));
        }
        require(at == out.size(), "the texts do not fill their room");
    };
    // Taking the GIL back can cost more than a small copy does.
    out.size() < 1 << 16 ? copy() : without_gil(copy);
}

struct Cut {
    i64 record, line;
};

// For each record that `cuts` name: its text without those lines, and a JSON array of them.
// Each comes as the joined items and their offsets.
auto cut_lines(Texts texts, std::span<const Cut> cuts) {
    std::string kept, listed, quoted;
    std::vector<i64> kept_offsets{0}, listed_offsets{0};
    without_gil([&] {
        size_t bytes = 0;
        for (size_t i = 0; i < texts.size(); ++i) bytes += texts[i].size();
        kept.reserve(bytes), listed.reserve(bytes);
        for (auto cut = cuts.begin(); cut != cuts.end();) {
            const i64 record = cut->record;
            require(u64(record) < texts.size(), "a cut names no record");
            std::string_view rest = texts[size_t(record)];
            const auto first_cut = cut;
            for (i64 line = 0; cut != cuts.end() && cut->record == record; ++line) {
                require(!rest.empty(), "a cut names no line");
                const size_t end = rest.find('\n');
                std::string_view content = rest.substr(0, end);
                const std::string_view whole = rest.substr(0, content.size() + 1);
                rest.remove_prefix(whole.size());
                if (line != cut->line) {
                    kept += whole;
                    continue;
                }
                if (content.ends_with('\r')) content.remove_suffix(1);
                listed += cut++ == first_cut ? "[{\"line\": " : ", {\"line\": ";
                append_number(listed, line + 1);
                listed += ", \"text\": ";
                quoted.resize(std::max(quoted.size(), MOST_ESCAPE_BYTES * content.size() + 18));
                listed.append(quoted.data(), put_json_string(quoted.data(), content, false));
                listed += '}';
                // A text that had no final line ending gets none.
                for (const char ending : {'\n', '\r'}) {
                    const bool any = i64(kept.size()) > kept_offsets.back();
                    if (end == rest.npos && any && kept.back() == ending) kept.pop_back();
                }
            }
            kept_offsets.push_back(i64((kept += rest).size()));
            listed_offsets.push_back(i64((listed += ']').size()));
        }
    });
    return std::tuple(std::move(kept), std::move(kept_offsets), std::move(listed),
                      std::move(listed_offsets));
}

// A row of a state's journal.
struct [[gnu::packed]] Removal {
    i64 number, cause;
    float similarity;
};

// Where the sorted `journal` has a removal of a cause, takes its cause and similarity instead.
void follow_causes(std::span<const Removal> journal, int fd, BlockChecks checks,
                   std::span<Removal> removals) {
    without_gil([&] {
        for (Removal& removal : removals) {
            const i64 cause = removal.cause;
            const auto row = std::ranges::partition_point(
                journal, [=](const Removal& other) { return other.number < cause; });
            // The search is right if the rows on both sides of its result are whole.
            const size_t at = size_t(row - journal.begin());
            check_by_reading(checks, fd, (at - (at > 0)) * sizeof(Removal),
                             (at + 1) * sizeof(Removal));
            if (row != journal.end() && row->number == cause)
                removal.cause = row->cause, removal.similarity = row->similarity;
        }
    });
}

// Documents as the evidence names them. `files` and `ids` hold JSON; an empty file means none.
struct Names {
    Texts files;
    std::span<const i64> rows;
    Texts ids;

    void require_size(size_t size) const {
        require(files.size() == size && rows.size() == size && ids.size() == size,
                "the columns differ in length");
    }

    void append(std::string& out, size_t i) const {
        (out += "{\"file\": ") += files[i];
        append_number(out += ", \"row\": ", rows[i]);
        if (!ids[i].empty()) (out += ", \"id\": ") += ids[i];
    }
};

void end_line(std::string& out, u64 step) {
    append_number(out += ", \"step\": ", step);
    out += "}\n";
}

std::string removed_lines(Texts files, std::span<const i64> rows, Texts ids, Texts cause_files,
                          std::span<const i64> cause_rows, Texts cause_ids,
                          std::span<const float> similarities, u64 step) {
    const Names removed{files, rows, ids}, causes{cause_files, cause_rows, cause_ids};
    removed.require_size(similarities.size());
    causes.require_size(similarities.size());
    std::string out;
    without_gil([&] {
        for (size_t i = 0; i < similarities.size(); ++i) {
            removed.append(out, i);
            out += ", \"duplicate_of\": ";
            if (cause_files[i].empty()) out += "null";
            else causes.append(out, i), out += '}';
            out += ", \"similarity\": ";
            if (!std::isfinite(similarities[i])) out += "null";
            else if (similarities[i] == 1) out += "1.0";
            else append_number(out, std::floor(double(similarities[i]) * 1e4 + 0.01) / 1e4);
            end_line(out, step);
        }
    });
    return out;
}

std::string edited_lines(Texts files, std::span<const i64> rows, Texts ids, Texts cuts, u64 step) {
    const Names edited{files, rows, ids};
    edited.require_size(cuts.size());
    std::string out;
    without_gil([&] {
        for (size_t i = 0; i < cuts.size(); ++i) {
            edited.append(out, i);
            end_line((out += ", \"cut\": ") += cuts[i], step);
        }
    });
    return out;
}

}  // namespace

PyMODINIT_FUNC PyInit_corpus() {
    return make_module(
        "maybeset._native.corpus",
        {function<digest>("digest"), function<join>("join"),
         function<follow_causes>("follow_causes"), function<cut_lines>("cut_lines"),
         function<removed_lines>("removed_lines"), function<edited_lines>("edited_lines")});
}

}  // namespace maybeset
