// Fields of any width up to 57 bits, at any bit of a little-endian array. The array ends in eight
// spare bytes, so that each field is one unaligned word.
#pragma once

#include "kernel/integers.hpp"

namespace maybeset {

inline constexpr unsigned MAX_FIELD_BITS = 57;

inline u64 low_bits(unsigned count) { return (u64(1) << count) - 1; }

struct Packed {
    u8* bytes;

    static u64 size_bytes(u64 bits) { return (bits + 7) / 8 + 8; }

    // Returns the bits from position `bit` on. The caller masks off what follows its field.
    u64 from(u64 bit) const { return load<u64>(bytes + bit / 8) >> bit % 8; }

    void flip(u64 bit, u64 change) const {
        const u64 word = load<u64>(bytes + bit / 8) ^ change << bit % 8;
        std::memcpy(bytes + bit / 8, &word, sizeof word);
    }

    void prefetch(u64 bit) const { prefetch_line(bytes + bit / 8); }
};

}  // namespace maybeset
