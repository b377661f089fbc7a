// Decodes a JSON record that `JsonScanner` has accepted, as Python's json module would. Any other
// text is safe to pass, but may give any value.
#pragma once

#include <cstdlib>

#include "kernel/tree.hpp"

namespace maybeset {

class JsonDecoder {
public:
    JsonDecoder(std::string_view text, Tree& tree)
        : at_(text.data()), end_(at_ + text.size()), tree_(tree) {}

    Value value(unsigned depth = 0) {
        if (depth > MOST_DEPTH) throw LeftToPython();
        switch (next()) {
            case '"': return string();
            case '[': return items(Value::list, ']', [&] { return value(depth + 1); });
            case '{':
                return items(Value::object, '}', [&] {
                    if (next() != '"') throw LeftToPython();
                    const std::string_view key = tree_.text_of(string());
                    if (!skip(':')) throw LeftToPython();
                    return value(depth + 1).named(key);
                });
            default: return bare();
        }
    }

private:
    static constexpr unsigned MOST_DEPTH = 128;
    // Python may be set to refuse an integer of more digits.
    static constexpr size_t MOST_DIGITS = 640;

    char next() {
        if ((at_ = skip_json_space(at_, end_)) == end_) throw LeftToPython();
        return *at_;
    }

    bool skip(char byte) { return next() == byte && (++at_, true); }

    Value items(Value::Type type, char closer, auto item) {
        ++at_;
        return tree_.nested(type, [&] {
            for (; !skip(closer); skip(',')) tree_.add(item());
        });
    }

    // Most strings are canonical as they stand, so they are not even decoded.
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

    // Finds the second byte of `\u` and `\/`.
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
        throw LeftToPython();
    }

    // The string's opening quote stops the search.
    static bool is_escaped(const char* at) {
        bool escaped = false;
        while (*--at == '\\') escaped = !escaped;
        return escaped;
    }

    Value decoded() {
        const char* const stop = json_value_end(at_, end_);
        if (!stop) throw LeftToPython();
        const size_t room = size_t(stop - at_) + JsonScanner::SLACK_BYTES;
        char *const text = tree_.allocate<char>(room), *text_end = text;
        if (!(at_ = read_json_string<true>(at_, stop, text_end))) throw LeftToPython();
        return Value::of({text, text_end});
    }

    Value bare() {
        const std::string_view rest(at_, end_);
        const auto text = rest.substr(0, rest.find_first_of(",]} \t\r\n"));
        if (text.empty() || text.size() > MOST_DIGITS) throw LeftToPython();
        at_ += text.size();
        if (text == "null") return {};
        if (u8(text.back() - '0') > 9) return {Value::word, false, text};
        if (text.find_first_of(".eE") != text.npos) return tree_.real(to_double(text));
        return {Value::number, false, text == "-0" ? "0" : text};
    }

    // The point is moved into the exponent, since `strtod` takes its spelling from the locale.
    static double to_double(std::string_view text) {
        const size_t mark = std::min(text.find_first_of("eE"), text.size());
        std::string digits(text.substr(0, mark));
        const std::string power(text.substr(std::min(mark + 1, text.size())));
        long exponent = std::clamp(std::strtol(power.c_str(), nullptr, 10), -9999L, 9999L);
        if (const size_t point = digits.find('.'); point != digits.npos) {
            exponent -= long(digits.erase(point, 1).size() - point);
        }
        return std::strtod((digits + 'e' + std::to_string(exponent)).c_str(), nullptr);
    }

    const char *at_, *const end_;
    Tree& tree_;
};

}  // namespace maybeset
