// maybeset._native.curation: measures and ranks records, and spells the fields added to them.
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

// A record's sort key: its first 16 bytes, and the offset << 16 | length of the rest.
struct Rank {
    u64 head[2], tail, index;
};

// Sorts by key, the highest first if asked, and equal keys by index.
void sort_ranks(std::span<Rank> ranks, std::span<const char> tails, bool highest) {
    without_gil([&] {
        const std::string_view all(tails.data(), tails.size());
        const auto tail = [&](const Rank& r) { return all.substr(r.tail >> 16, r.tail & 0xffff); };
        std::sort(ranks.begin(), ranks.end(), [&](const Rank& a, const Rank& b) {
            auto order = std::tie(a.head[0], a.head[1]) <=> std::tie(b.head[0], b.head[1]);
            if (order == 0 && (a.tail | b.tail) & 0xffff) order = tail(a).compare(tail(b)) <=> 0;
            return order == 0 ? a.index < b.index : (order > 0) == highest;
        });
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_curation() {
    return make_module(
        "maybeset._native.curation",
        {function<count_characters>("count_characters"), function<spell>("spell"),
         function<measure_objects>("measure_objects"), function<sort_ranks>("sort_ranks")});
}

}  // namespace maybeset
