// maybeset._native.sizes: how much text records have, for the report.
#include "binding/module.hpp"
#include "kernel/text/word_count.hpp"

namespace maybeset {
namespace {

using Offsets = std::span<const i64>;
using Flags = std::span<const u8>;

struct Size {
    u32 bytes, words;
};

struct Amounts {
    i64 text_bytes, removed_bytes, removed_words;
};

// The texts come as the arrays of a `Texts`, so that none is checked while the GIL is held.
std::string_view text_at(std::span<const char> data, i64 start, i64 end) {
    require(u64(start) <= u64(end) && u64(end) <= data.size(), "a text lies outside its buffer");
    return {data.data() + start, data.data() + end};
}

// `bounds` cut the records into a stretch for each of `out`.
void require_stretches(Offsets bounds, size_t records, std::span<Amounts> out) {
    require(bounds.size() == out.size() + 1 && std::ranges::is_sorted(bounds) &&
                bounds.front() >= 0 && u64(bounds.back()) <= records,
            "the bounds do not fit the records");
}

// Here and below, a text whose status is not 0 has no size.
void measure(std::span<const char> data, Offsets starts, Offsets ends, Flags statuses,
             std::span<Size> out) {
    require(ends.size() == starts.size() && statuses.size() == starts.size() &&
                out.size() == starts.size(),
            "the columns differ in length");
    without_gil([&] {
        for (size_t i = 0; i < out.size(); ++i) {
            const auto text = statuses[i] ? "" : text_at(data, starts[i], ends[i]);
            out[i] = {u32(text.size()), u32(count_words(text))};
        }
    });
}

void add_up(std::span<const Size> sizes, Flags removed, Offsets bounds, std::span<Amounts> out) {
    require(removed.size() == sizes.size(), "the columns differ in length");
    require_stretches(bounds, sizes.size(), out);
    without_gil([&] {
        for (size_t stretch = 0; stretch < out.size(); ++stretch) {
            i64 all = 0, bytes = 0, words = 0;
            for (size_t i = size_t(bounds[stretch]); i < size_t(bounds[stretch + 1]); ++i) {
                const u32 mask = removed[i] ? ~u32(0) : 0;
                all += sizes[i].bytes, bytes += sizes[i].bytes & mask;
                words += sizes[i].words & mask;
            }
            out[stretch] = {all, bytes, words};
        }
    });
}

// What `measure` and `add_up` give, without reading the texts that stay.
void measure_removed(std::span<const char> data, Offsets starts, Offsets ends, Flags statuses,
                     Flags removed, Offsets bounds, std::span<Amounts> out) {
    require(ends.size() == starts.size() && statuses.size() == starts.size() &&
                removed.size() == starts.size(),
            "the columns differ in length");
    require_stretches(bounds, starts.size(), out);
    without_gil([&] {
        // The texts have left the cache by now, so each group's are fetched before they are read.
        constexpr size_t GROUP = 128;
        std::string_view texts[GROUP];
        size_t chosen[GROUP];
        for (size_t stretch = 0; stretch < out.size(); ++stretch) {
            u64 all = 0, bytes = 0, words = 0;
            const size_t last = size_t(bounds[stretch + 1]);
            for (size_t first = size_t(bounds[stretch]); first < last; first += GROUP) {
                size_t count = 0;
                for (size_t i = first; i < std::min(first + GROUP, last); ++i) {
                    all += (u64(ends[i]) - u64(starts[i])) * !statuses[i];
                    chosen[count] = i, count += (removed[i] != 0) & !statuses[i];
                }
                for (size_t at = 0; at < count; ++at) {
                    texts[at] = text_at(data, starts[chosen[at]], ends[chosen[at]]);
                    prefetch_line(texts[at].data());
                    prefetch_line(texts[at].data() + texts[at].size());
                }
                for (const auto text : std::span(texts, count))
                    bytes += text.size(), words += count_words(text);
            }
            out[stretch] = {i64(all), i64(bytes), i64(words)};
        }
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_sizes() {
    return make_module("maybeset._native.sizes",
                       {function<measure>("measure"), function<add_up>("add_up"),
                        function<measure_removed>("measure_removed")});
}

}  // namespace maybeset
