// The hardware's floor for a large filter: random cache lines, prefetched and read.
#include <cstdint>

namespace {

std::uint64_t line_of(std::uint64_t i, std::uint64_t lines) {
    i *= 0x9e3779b97f4a7c15;
    i = (i ^ i >> 32) * 0xbf58476d1ce4e5b9;
    return std::uint64_t((unsigned __int128)i * lines >> 64);
}

}  // namespace

extern "C" std::uint64_t read_lines(const std::uint64_t* words, std::uint64_t lines,
                                    std::uint64_t reads) {
    constexpr std::uint64_t AHEAD = 32;
    std::uint64_t sum = 0;
    for (std::uint64_t i = 0; i < reads; ++i) {
        __builtin_prefetch(words + 8 * line_of(i + AHEAD, lines), 0, 2);
        sum += words[8 * line_of(i, lines)];
    }
    return sum;
}
