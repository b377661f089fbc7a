// Validates one JSON record and decodes the wanted fields in the same pass.
// It accepts what Python's json module does: NaN, Infinity and escaped lone surrogates too.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "kernel/formats/json_string.hpp"

namespace maybeset {

enum class JsonFault : u8 { none, syntax, depth };

// What is gathered of a whole record: nothing; each string and number as NAME 0xFE VALUE 0xFF,
// where NAME is the keys that lead to it; or each of them and a newline.
enum class JsonLeaves : u8 { none, named, plain };

// Returns whether a key may be a text, such as a question, and so counts among a record's plain
// leaves.
inline bool may_be_prose(std::string_view key) {
    return key.size() >= 12 &&
           std::ranges::any_of(key, [](char byte) { return byte == ' ' || u8(byte) > 127; });
}

struct JsonField {
    Kind kind = Kind::other;                          // also when it is absent
    const char *start = nullptr, *end = nullptr;      // as written
    const char *text = nullptr, *text_end = nullptr;  // decoded, of a string or an integer
};

class JsonScanner {
public:
    // The decoded text is never longer than its source, but is written in blocks.
    static constexpr size_t SLACK_BYTES = 16;
    static constexpr size_t MOST_PATHS = 64;
    static constexpr size_t MOST_NAME_BYTES = 128;

    // `paths` are keys joined by dots. `room` receives decoded text, and must be SLACK_BYTES longer
    // than the input.
    JsonScanner(std::span<const std::string_view> paths, JsonLeaves leaves, unsigned most_depth,
                const char* end, std::span<char> room)
        : fields(paths.size()),
          out(room.data()),
          paths_(paths),
          leaves_(leaves),
          most_depth_(most_depth),
          end_(end),
          text_end_(end),
          room_end_(room.data() + room.size()) {}

    const char* skip_space(const char* at) const {
        while (at < end_ && (*at == ' ' || *at == '\t' || *at == '\r' || *at == line_break_)) ++at;
        return at;
    }

    // Lets the next record span lines, and makes it end at `end`, which is within the text.
    void confine(const char* end) { end_ = end, line_break_ = '\n'; }

    // Reads the line whose value opens at `at`. Without a fault, `at` moves to the line's end.
    JsonFault record(const char*& at) {
        std::fill(fields.begin(), fields.end(), JsonField{Kind::other, at, at, out, out});
        fault_ = JsonFault::syntax;
        const u64 all = paths_.empty() ? 0 : ~u64(0) >> (64 - paths_.size());
        const char* after = value(at, 0, all, 0);
        if (!after) return fault_;
        after = skip_space(after);
        if (after != end_ && *after != '\n') return fault_;
        return at = after, JsonFault::none;
    }

    std::vector<JsonField> fields;
    char* out;
    bool out_of_room = false;  // set if the leaves did not fit, and so are incomplete

private:
    // Each of these returns the end of what it read, or null.

    char peek(const char* at) const { return at < end_ ? *at : '\n'; }

    // `open` has a bit for each path whose first `matched` bytes lead here.
    const char* value(const char* at, unsigned depth, u64 open, size_t matched) {
        switch (peek(at)) {
            case '"': return gathers() ? leaf(at) : string<false>(at, out);
            case '{': return object(at, depth + 1, open, matched);
            case '[': return array(at, depth + 1);
            case 't': return word(at, "true");
            case 'f': return word(at, "false");
            case 'n': return word(at, "null");
            case 'N': return word(at, "NaN");
            case 'I': return word(at, "Infinity");
            default: return gathers() ? leaf(at) : number(at);
        }
    }

    bool gathers() const { return leaves_ != JsonLeaves::none; }

    void extend_name(std::string_view key) {
        const size_t most = name_size_ + 1 + key.size();
        if (name_.size() < most) name_.resize(2 * most);
        if (name_size_) name_[name_size_++] = '.';
        name_size_ += key.copy(name_.data() + name_size_, key.size());
    }

    // Gathers the string or number at `at`. Room always remains for the rest of the text.
    const char* leaf(const char* at) {
        const bool quoted = peek(at) == '"', named = leaves_ == JsonLeaves::named;
        const char* after = quoted ? at : number(at);
        if (!after || (!quoted && after[-1] == 'y')) return after;  // -Infinity
        const size_t name_bytes = std::min(name_size_, MOST_NAME_BYTES);
        if (size_t(room_end_ - out) < name_bytes + 2 + size_t(text_end_ - at) + SLACK_BYTES) {
            return out_of_room = true, nullptr;
        }
        if (named) {
            out = std::copy_n(name_.data() + name_size_ - name_bytes, name_bytes, out);
            *out++ = char(0xfe);
        }
        if (quoted) after = string<true>(at, out);
        else out = std::copy(at, after, out);
        *out++ = named ? char(0xff) : '\n';
        return after;
    }

    const char* word(const char* at, std::string_view spelling) const {
        return std::string_view(at, end_).starts_with(spelling) ? at + spelling.size() : nullptr;
    }

    const char* digits(const char* at) const {
        const char* const start = at;
        while (u8(peek(at) - '0') < 10) ++at;
        return at == start ? nullptr : at;
    }

    const char* number(const char* at) const {
        if (peek(at) == '-' && peek(++at) == 'I') return word(at, "Infinity");
        at = peek(at) == '0' ? at + 1 : digits(at);
        if (at && peek(at) == '.') at = digits(at + 1);
        if (!at || (peek(at) | 0x20) != 'e') return at;
        ++at;
        return digits(at + (peek(at) == '+' || peek(at) == '-'));
    }

    // Calls `item` for each item between the bracket at `at` and `closer`.
    template <class Item>
    const char* items(const char* at, unsigned depth, char closer, Item item) {
        if (depth > most_depth_) return fault_ = JsonFault::depth, nullptr;
        at = skip_space(at + 1);
        if (peek(at) == closer) return at + 1;
        while ((at = item(at))) {
            at = skip_space(at);
            if (peek(at) != ',') return peek(at) == closer ? at + 1 : nullptr;
            at = skip_space(at + 1);
        }
        return nullptr;
    }

    const char* array(const char* start, unsigned depth) {
        return items(start, depth, ']', [&](const char* at) { return value(at, depth, 0, 0); });
    }

    const char* object(const char* start, unsigned depth, u64 open, size_t matched) {
        return items(start, depth, '}', [&](const char* at) -> const char* {
            if (peek(at) != '"') return nullptr;
            char* key_end = out;  // the key is decoded into room that is not yet in use
            if (!(at = string<true>(at, key_end))) return nullptr;
            const std::string_view key(out, key_end);
            u64 ending = 0, deeper = 0;
            for (u64 left = open; left; left &= left - 1) {
                const int index = std::countr_zero(left);
                const std::string_view rest = paths_[index].substr(matched);
                if (!rest.starts_with(key)) continue;
                if (rest.size() == key.size()) ending |= u64(1) << index;
                else if (rest[key.size()] == '.') deeper |= u64(1) << index;
            }
            // If a key is repeated, its last value counts.
            for (u64 left = deeper; left; left &= left - 1) {
                fields[std::countr_zero(left)].kind = Kind::other;
            }
            at = skip_space(at);
            if (peek(at) != ':') return nullptr;
            at = skip_space(at + 1);
            const size_t inner = matched + key.size() + 1;
            const size_t outer_name = name_size_;
            if (leaves_ == JsonLeaves::named) extend_name(key);
            if (leaves_ == JsonLeaves::plain && may_be_prose(key)) out = key_end, *out++ = '\n';
            at =
                ending ? wanted(at, depth, ending, deeper, inner) : value(at, depth, deeper, inner);
            name_size_ = outer_name;
            return at;
        });
    }

    const char* wanted(const char* at, unsigned depth, u64 ending, u64 deeper, size_t matched) {
        const bool quoted = peek(at) == '"';
        JsonField field{Kind::other, at, nullptr, out, nullptr};
        field.end =
            quoted && !gathers() ? string<true>(at, out) : value(at, depth, deeper, matched);
        if (!field.end) return nullptr;
        const std::string_view written(at, field.end);
        if (quoted) {
            field.kind = Kind::string;
        } else if (written == "null") {
            field.kind = Kind::null;
        } else if (digits(at + (*at == '-')) == field.end && written != "-0") {
            field.kind = Kind::integer;
            if (!gathers()) out = std::copy(at, field.end, out);
        }
        field.text_end = out;
        for (; ending; ending &= ending - 1) fields[std::countr_zero(ending)] = field;
        return field.end;
    }

    template <bool Decode>
    const char* string(const char* at, char*& decoded) const {
        return read_json_string<Decode>(at, end_, decoded);
    }

    std::span<const std::string_view> paths_;
    JsonLeaves leaves_;
    unsigned most_depth_;
    const char *end_, *text_end_, *room_end_;
    char line_break_ = ' ';  // a newline, if records may span lines
    std::string name_;  // its first `name_size_` bytes are the keys that lead to the present value
    size_t name_size_ = 0;
    JsonFault fault_ = JsonFault::none;
};

inline const char* skip_json_space(const char* at, const char* end) {
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) ++at;
    return at;
}

// Returns the end of the value that opens at `at`, judged by its quotes and brackets alone. It is
// null if there is no value, or if more text could lengthen it.
inline const char* json_value_end(const char* at, const char* end) {
    if (at < end && *at != '"' && *at != '{' && *at != '[') {
        const size_t length = std::string_view(at, end).find_first_of(",:]} \t\r\n");
        return length == 0 || length == std::string_view::npos ? nullptr : at + length;
    }
    for (size_t depth = 0; at < end;) {
        const char byte = *at++;
        if (byte == '"') {
            for (bool escaped = true; escaped; ++at) {
                if ((at = find_byte(at, end, '"')) == end) return nullptr;
                escaped = false;
                for (const char* before = at - 1; *before == '\\'; --before) escaped = !escaped;
            }
        }
        depth += byte == '{' || byte == '[';
        depth -= byte == '}' || byte == ']';
        if (depth == 0) return at;
    }
    return nullptr;
}

}  // namespace maybeset
