// Removes the characters that `unicode::is_invisible` names, for rules that read a text's bytes.
#pragma once

#include <string>
#include <string_view>

#include "kernel/text/tokens.hpp"

namespace maybeset {

// Keeps its buffer between texts; use one for each thread.
class VisibleText {
public:
    // Under rules before version 3 it removes nothing.
    explicit VisibleText(size_t rules_version) : removes_(rules_version >= 3) {}

    // Returns the text without invisible characters, valid until the next call. Most texts are not
    // copied.
    std::string_view operator()(std::string_view text) {
        if (!removes_) return text;
        const char *const begin = text.data(), *const end = begin + text.size(), *copied = begin;
        kept_.clear();
        for (size_t block = 0; block < text.size(); block += 64) {
            for (u64 mask = possible_starts(text, block); mask; mask &= mask - 1) {
                const char *const from = begin + block + std::countr_zero(mask), *to = from;
                const u32 point = unicode::decode(to, end);
                if (!unicode::is_invisible(point)) continue;
                kept_.append(copied, from);
                copied = shapes_emoji(point) ? from : to;
            }
        }
        return copied == begin ? text : kept_.append(copied, end);
    }

private:
    // Bit i is set if an invisible character may start at byte `at + i`, going by two bytes.
    static u64 possible_starts(std::string_view text, size_t at) {
        if (text.size() - at > 64) [[likely]]
            return possible_starts(text.data() + at);
        char padded[65] = {};
        text.copy(padded, 64, at);
        return possible_starts(padded);
    }

    [[gnu::always_inline]] static u64 possible_starts(const char* bytes) {
        using Lanes = u8 __attribute__((vector_size(16)));
        const Lanes any = load<Lanes>(bytes) | load<Lanes>(bytes + 16) | load<Lanes>(bytes + 32) |
                          load<Lanes>(bytes + 48);
        const auto halves = std::bit_cast<std::array<u64, 2>>(any);
        if (!((halves[0] | halves[1]) & 0x8080808080808080)) return 0;
        return hit_bits(bytes, [](const char* at) {
            const Lanes first = load<Lanes>(at), second = load<Lanes>(at + 1);
            return Sixteen(
                ((first == 0xc2) & (second == 0xad)) | ((first == 0xd8) & (second == 0x9c)) |
                ((first == 0xe1) & (second == 0xa0)) | ((first == 0xe2) & (second < 0x82)) |
                ((first == 0xef) & (second < 0xbc)) | (first >= 0xf0));
        });
    }

    // Returns whether the character is part of an emoji and must stay. After a symbol, a joiner
    // makes one emoji of two, and tags say which region's flag it is.
    bool shapes_emoji(u32 point) const {
        if ((point != 0x200d && point - 0xe0020 >= 0x60) || kept_.empty()) return false;
        const char *const end = kept_.data() + kept_.size(), *at = end - 1;
        while (at > kept_.data() && end - at < 4 && (*at & 0xc0) == 0x80) --at;
        const u32 before = unicode::decode(at, end);
        return (before - 0x2190 < 0xa70 || before >= 0x1f000) &&
               unicode::properties(before).kind() == unicode::Kind::separator;
    }

    bool removes_;
    std::string kept_;
};

}  // namespace maybeset
