// maybeset._native.curation: measures texts, and spells the fields that are added to records.
#include <charconv>

#include "binding/texts.hpp"

namespace maybeset {
namespace {

constexpr const char* UNEVEN = "the arrays differ in length";

// Of UTF-8: the bytes that do not continue a character.
void count_characters(Texts texts, std::span<i64> counts) {
    require(counts.size() == texts.size(), UNEVEN);
    without_gil([&] {
        for (size_t i = 0; i < texts.size(); ++i) {
            counts[i] = 0;
            // A count of one byte lets the compiler take many at a step.
            for (std::string_view rest = texts[i]; !rest.empty();) {
                const std::string_view piece = rest.substr(0, 192);
                u8 count = 0;
                for (const char byte : piece) count += static_cast<signed char>(byte) > -65;
                counts[i] += count, rest.remove_prefix(piece.size());
            }
        }
    });
}

// Each value after `prefix`, as JSON spells a number or, with `as_truth`, true and false.
std::string spell(std::span<const char> prefix, std::span<const i64> values, bool as_truth,
                  std::span<i64> offsets) {
    require(offsets.size() == values.size() + 1, UNEVEN);
    std::string out;
    without_gil([&] {
        offsets[0] = 0;
        for (size_t i = 0; i < values.size(); ++i) {
            char digits[24];
            out.append(prefix.data(), prefix.size());
            if (as_truth) out += values[i] ? "true" : "false";
            else out.append(digits, std::to_chars(digits, std::end(digits), values[i]).ptr);
            offsets[i + 1] = i64(out.size());
        }
    });
    return out;
}

// For each valid JSON value, how much of it comes before the space and the brace that close it.
// That is 0 if it is no object.
void measure_objects(Texts values, std::span<i64> sizes) {
    require(sizes.size() == values.size(), UNEVEN);
    without_gil([&] {
        constexpr std::string_view SPACE = " \t\r\n";
        for (size_t i = 0; i < values.size(); ++i) {
            const std::string_view value = values[i];
            const size_t last = value.find_last_not_of(SPACE);
            const bool closes = last != value.npos && last > 0 && value[last] == '}';
            sizes[i] = closes ? i64(value.find_last_not_of(SPACE, last - 1) + 1) : 0;
        }
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_curation() {
    return make_module("maybeset._native.curation",
                       {function<count_characters>("count_characters"), function<spell>("spell"),
                        function<measure_objects>("measure_objects")});
}

}  // namespace maybeset
