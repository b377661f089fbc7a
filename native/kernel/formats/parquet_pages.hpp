// Bounds the lengths of the values and rows in a decompressed Parquet page, without decoding them.
// Each function returns nothing for a malformed page.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

namespace maybeset {

// Returns the longest entry of a dictionary of byte arrays, where each follows its length in four
// bytes.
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

struct RowLengths {
    uint64_t longest, last;
};

// Reads a run of packed numbers at the start of some bytes.
class PackedRun {
public:
    explicit PackedRun(std::span<const uint8_t> bytes) : rest_(bytes) {}

    // Reads repetition levels in the RLE hybrid, where 0 starts a row, and returns how many values
    // the longest and the last row hold. `carried` values of the first row came in earlier pages.
    std::optional<RowLengths> rows(uint32_t count, unsigned width, uint64_t carried) {
        RowLengths found{carried, carried};
        const auto add = [&](bool starts_rows, uint64_t repeats) {
            found.last = starts_rows ? 1 : found.last + repeats;
            found.longest = std::max(found.longest, found.last);
            count -= uint32_t(repeats);
        };
        while (count) {
            const uint64_t header = varint(), size = header >> 1;
            const auto packed = take(header & 1 ? size * width : (width + 7) / 8);
            if (!whole_ || !size || !width || width > 32) return {};
            if (header & 1) {
                for (uint64_t i = 0; i < 8 * size && count; ++i) add(!bits(packed, i, width), 1);
            } else {
                add(!bits(packed, 0, width), std::min<uint64_t>(size, count));
            }
        }
        return found;
    }

    // Reads up to `count` dictionary indexes in the RLE hybrid, after a byte that gives their
    // width, and adds to `uses` how often each occurs. Returns false if they are malformed.
    bool count_uses(uint32_t count, std::span<uint64_t> uses) {
        const auto opening = take(1);
        if (!whole_ || opening[0] > 32) return false;
        const unsigned width = opening[0];
        const auto add = [&](uint32_t index, uint64_t repeats) {
            if (index < uses.size()) uses[index] += repeats;
            count -= uint32_t(repeats);
        };
        while (count && !rest_.empty()) {
            const uint64_t header = varint(), size = header >> 1;
            const auto packed = take(header & 1 ? size * width : (width + 7) / 8);
            if (!whole_ || !size) return false;
            if (header & 1) {
                for (uint64_t i = 0; i < 8 * size && count; ++i) add(bits(packed, i, width), 1);
            } else {
                add(bits(packed, 0, width), std::min<uint64_t>(size, count));
            }
        }
        return true;
    }

    // Returns the largest of a run of 32-bit numbers in DELTA_BINARY_PACKED. A DELTA_BYTE_ARRAY
    // page starts with such a run: how many bytes each value shares with the one before it.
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
                for (uint64_t i = 0; i < here; ++i) {
                    number += least_delta + bits(packed, i, width);
                    largest = std::max(largest, number);
                }
                done += uint32_t(here);
            }
        }
        return whole_ ? std::optional(largest) : std::nullopt;
    }

private:
    static uint32_t bits(std::span<const uint8_t> packed, uint64_t index, unsigned width) {
        const uint64_t bit = index * width;
        const auto from = packed.subspan(bit / 8);
        uint64_t word = 0;
        if (width) std::memcpy(&word, from.data(), std::min(sizeof word, from.size()));
        return uint32_t(word >> bit % 8 & ((uint64_t(1) << width) - 1));
    }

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
