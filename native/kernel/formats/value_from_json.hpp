// Decodes a JSON record that `JsonScanner` has accepted, as Python's json module would. Any other
// text is safe to pass, but may give any value.
#pragma once

#include <cstdlib>

#include "kernel/formats/value.hpp"

namespace maybeset {

class JsonDecoder {
public:
    JsonDecoder(std::string_view text, ValueArena& arena)
        : at_(text.data()), end_(at_ + text.size()), arena_(arena) {}

    // Decodes the record. If it is an object, the members whose keys are not `wanted` become null.
    Value record(auto wanted) {
        if (next() != '{') return value(0);
        return object([&](std::string_view key) {
            if (wanted(key)) return value(1);
            next();
            if (!(at_ = json_value_end(at_, end_))) throw Undecoded();
            return Value{};
        });
    }

    Value value(unsigned depth) {
        if (depth > MOST_DEPTH) throw Undecoded();
        switch (next()) {
            case '"': return string();
            case '[': return items(Value::list, ']', [&] { return value(depth + 1); });
            case '{': return object([&](std::string_view) { return value(depth + 1); });
            default: return bare();
        }
    }

    // This must match `maybeset.records.contract.MOST_NESTING`.
    static constexpr unsigned MOST_DEPTH = 128;

private:
    char next() {
        if ((at_ = skip_json_space(at_, end_)) == end_) throw Undecoded();
        return *at_;
    }

    bool skip(char byte) { return next() == byte && (++at_, true); }

    Value items(Value::Type type, char closer, auto item) {
        ++at_;
        return arena_.nested(type, [&] {
            for (; !skip(closer); skip(',')) arena_.add(item());
        });
    }

    Value object(auto value_of) {
        return items(Value::object, '}', [&] {
            if (next() != '"') throw Undecoded();
            const std::string_view key = arena_.text_of(string());
            if (!skip(':')) throw Undecoded();
            return value_of(key).named(key);
        });
    }

    // Reads a string. Most are canonical as they stand, and are not decoded.
    Value string() {
        const char* const start = at_ + 1;
        for (const char* at = start;; ++at) {
            at = next_quote_or_rare_escape(at);
            const bool is_quote = *at == '"';
            if (is_escaped(at) == is_quote) continue;
            if (!is_quote) return decoded();
            at_ = at + 1;
            return {Value::string, true, {start, at}};
        }
    }

    // Returns the next quote, or the second byte of the next `\u` or `\/`.
    const char* next_quote_or_rare_escape(const char* at) const {
        const auto test = [](Sixteen bytes, Sixteen before) {
            return (bytes == '"') | ((before == '\\') & ((bytes == 'u') | (bytes == '/')));
        };
        for (; end_ - at >= 64; at += 64) {
            const u64 hits = hit_bits(
                at, [&](auto from) { return test(load<Sixteen>(from), load<Sixteen>(from - 1)); });
            if (hits) return at + std::countr_zero(hits);
        }
        for (; at < end_; at += 16) {
            const unsigned plain =
                first_hit(test(load_sixteen(at, end_), load_sixteen(at - 1, end_)));
            if (plain < 16) return at + plain;
        }
        throw Undecoded();
    }

    // Returns whether an odd number of backslashes precedes `at`. The string's opening quote ends
    // the search.
    static bool is_escaped(const char* at) {
        bool escaped = false;
        while (*--at == '\\') escaped = !escaped;
        return escaped;
    }

    Value decoded() {
        const char* const stop = json_value_end(at_, end_);
        if (!stop) throw Undecoded();
        const size_t room = size_t(stop - at_) + JsonScanner::SLACK_BYTES;
        char *const text = arena_.allocate<char>(room), *text_end = text;
        if (!(at_ = read_json_string<true>(at_, stop, text_end))) throw Undecoded();
        return Value::of({text, text_end});
    }

    Value bare() {
        const std::string_view rest(at_, end_);
        const auto text = rest.substr(0, rest.find_first_of(",]} \t\r\n"));
        if (text.empty()) throw Undecoded();
        at_ += text.size();
        if (text == "null") return {};
        if (u8(text.back() - '0') > 9) return {Value::word, false, text};
        if (text.find_first_of(".eE") != text.npos) return arena_.real(to_double(text));
        return {Value::number, false, text == "-0" ? "0" : text};
    }

    // Parses a number. The point is moved into the exponent, since `strtod` takes it from the
    // locale.
    static double to_double(std::string_view text) {
        const size_t mark = std::min(text.find_first_of("eE"), text.size());
        std::string digits(text.substr(0, mark));
        const std::string power(text.substr(std::min(mark + 1, text.size())));
        long exponent = std::clamp(std::strtol(power.c_str(), nullptr, 10), -(1L << 30), 1L << 30);
        if (const size_t point = digits.find('.'); point != digits.npos) {
            exponent -= long(digits.erase(point, 1).size() - point);
        }
        return std::strtod((digits + 'e' + std::to_string(exponent)).c_str(), nullptr);
    }

    const char *at_, *const end_;
    ValueArena& arena_;
};

// Decodes a string that holds a JSON list, as a cell of CSV may. Any other value is returned as it
// is.
inline Value unpacked(const Value& value, ValueArena& arena) {
    if (value.type != Value::string) return value;
    const std::string_view text = arena.text_of(value);
    const char *const end = text.data() + text.size(), *at = skip_json_space(text.data(), end);
    if (at == end || *at != '[') return value;
    const size_t room = text.size() + JsonScanner::SLACK_BYTES;
    JsonScanner scanner({}, JsonLeaves::none, JsonDecoder::MOST_DEPTH - 1, end,
                        {arena.allocate<char>(room), room});
    scanner.confine(end);
    return scanner.record(at) == JsonFault::none ? JsonDecoder(text, arena).value(1) : value;
}

}  // namespace maybeset
