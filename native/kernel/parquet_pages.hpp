// How long the values of an unpacked Parquet page can be, found without making them.
// A malformed page gives nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace maybeset {

// In a dictionary of byte arrays, each entry follows its length in four bytes.
inline std::optional<uint32_t> longest_plain_entry(std::span<const uint8_t> page) {
    uint32_t longest = 0;
    for (uint32_t length; page.size() >= sizeof length;) {
        std::memcpy(&length, page.data(), sizeof length);
        if (length > page.size() - sizeof length) return {};
        longest = std::max(longest, length);
        page = page.subspan(sizeof length + length);
    }
    return longest;
}

// Reads 32-bit numbers in DELTA_BINARY_PACKED. A DELTA_BYTE_ARRAY page starts with such a run:
// how many bytes each value takes over from the one before it.
class DeltaRun {
public:
    explicit DeltaRun(std::span<const uint8_t> bytes) : rest_(bytes) {}

    std::optional<uint32_t> largest(uint32_t most_count) {
        const uint32_t block_count = varint(), miniblocks = varint(), count = varint();
        uint32_t number = zigzag(), largest = number;
        if (!miniblocks || block_count < miniblocks || count > most_count) return {};
        for (uint32_t done = 1; done < count && whole_;) {
            const uint32_t least_delta = zigzag();
            for (const uint8_t width : take(miniblocks)) {
                const uint64_t here = std::min(block_count / miniblocks, count - done);
                if (!here) break;
                const auto packed = take((here * width + 7) / 8);
                if (width > 32 || !whole_) return {};
                for (uint64_t bit = 0, i = 0; i < here; ++i, bit += width) {
                    uint64_t word = 0;
                    const size_t at = bit / 8;
                    std::memcpy(&word, packed.data() + at,
                                std::min(sizeof word, packed.size() - at));
                    number +=
                        least_delta + uint32_t(word >> bit % 8 & ((uint64_t(1) << width) - 1));
                    largest = std::max(largest, number);
                }
                done += uint32_t(here);
            }
        }
        return whole_ ? std::optional(largest) : std::nullopt;
    }

private:
    std::span<const uint8_t> take(uint64_t size) {
        whole_ = whole_ && size <= rest_.size();
        const auto taken = rest_.first(whole_ ? size : 0);
        rest_ = rest_.subspan(taken.size());
        return taken;
    }

    uint32_t varint() { return uint32_t(long_varint()); }

    uint32_t zigzag() {
        const uint64_t folded = long_varint();
        return uint32_t(folded >> 1) ^ -uint32_t(folded & 1);
    }

    uint64_t long_varint() {
        uint64_t number = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            const auto byte = take(1);
            if (byte.empty()) break;
            number |= uint64_t(byte[0] & 0x7F) << shift;
            if (byte[0] < 0x80) return number;
        }
        whole_ = false;
        return 0;
    }

    std::span<const uint8_t> rest_;
    bool whole_ = true;
};

}  // namespace maybeset
