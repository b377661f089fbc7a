// Counts words for the report, fast enough to run on all of a corpus.
#pragma once

#include "kernel/text/byte_scan.hpp"

namespace maybeset {

// Counts the runs of bytes between ASCII white space, control bytes and the marks 0xFE and 0xFF. A
// character from U+3000 to U+9FFF, which is Chinese or Japanese, is half a word and starts no run.
inline size_t count_words(std::string_view text) {
    using Lanes = u8 __attribute__((vector_size(16)));
    constexpr Lanes PLACES = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    // Returns, in each lane, the negated number of half words that its byte adds.
    const auto weigh = [](Lanes before, Lanes bytes) {
        const auto is_half = Lanes(bytes - 0xe3 < 7);
        const auto starts = Lanes((before + 2 <= ' ' + 2) & (bytes + 2 > ' ' + 2));
        return is_half | (starts & 0xfe);
    };
    const auto sum = [](Lanes lanes) {
#if defined(__aarch64__)
        return size_t(vaddlvq_u8(lanes));
#else
        size_t total = 0;
        for (int lane = 0; lane < 16; ++lane) total += lanes[lane];
        return total;
#endif
    };
    const char *at = text.data(), *const end = at + text.size();
    if (text.size() <= 16) {
        char padded[17] = {};
        std::copy(at, end, padded + 1);
        return (sum(-weigh(load<Lanes>(padded), load<Lanes>(padded + 1))) + 1) / 2;
    }
    const auto weigh_at = [&](const char* from) {
        return weigh(load<Lanes>(from - 1), load<Lanes>(from));
    };
    // Nothing comes before the first byte, and the last sixteen overlap the others.
    Lanes counts = -(weigh(Lanes{}, load<Lanes>(at++)) & Lanes(PLACES == 0));
    size_t halves = 0;
    const auto starts_at = [](const char* from) {
        return Lanes((load<Lanes>(from - 1) <= ' ') & (load<Lanes>(from) > ' '));
    };
    const auto larger = [](Lanes one, Lanes other) { return one > other ? one : other; };
    while (end - at >= 64) {
        Lanes mixed = {}, plain = {};
        // A round adds at most 8 to a lane.
        for (int round = 0; round < 31 && end - at >= 64; ++round, at += 64) {
            const auto part = [&](int index) { return load<Lanes>(at + 16 * index); };
            const Lanes highest = larger(larger(part(0), part(1)), larger(part(2), part(3)));
            // Most text has neither half words nor marks, and then takes half the work.
            if (first_hit(Sixteen(highest >= 0xe3)) == 16 && u8(at[-1]) < 0xfe) {
                plain -=
                    starts_at(at) + starts_at(at + 16) + starts_at(at + 32) + starts_at(at + 48);
            } else {
                mixed -= weigh_at(at) + weigh_at(at + 16) + weigh_at(at + 32) + weigh_at(at + 48);
            }
        }
        halves += sum(mixed) + 2 * sum(plain);
    }
    for (; end - at >= 16; at += 16) counts -= weigh_at(at);
    counts -= weigh_at(end - 16) & Lanes(PLACES >= u8(16 - (end - at)));
    return (halves + sum(counts) + 1) / 2;
}

}  // namespace maybeset
