// Byte scanning that the text formats share. Nothing here reads past the `end` that it is given.
#pragma once

#include <algorithm>
#include <string_view>

#include "kernel/integers.hpp"

#if defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace maybeset {

// Signed, so `< 0` finds what is not ASCII.
using Sixteen = signed char __attribute__((vector_size(16)));

// Loads sixteen bytes, with zeros in place of those past `end`.
inline Sixteen load_sixteen(const char* at, const char* end) {
    if (end - at >= 16) [[likely]]
        return load<Sixteen>(at);
    char padded[16] = {};
    std::copy(at, end, padded);
    return load<Sixteen>(padded);
}

// Returns the first lane in which a comparison held, or 16.
inline unsigned first_hit(Sixteen hits) {
#if defined(__aarch64__)
    const uint8x8_t nibbles = vshrn_n_u16(load<uint16x8_t>(&hits), 4);
    return unsigned(std::countr_zero(load<u64>(&nibbles))) / 4;
#elif defined(__x86_64__)
    return unsigned(std::countr_zero(u16(_mm_movemask_epi8(load<__m128i>(&hits)))));
#else
    unsigned lane = 0;
    while (lane < 16 && !hits[lane]) ++lane;
    return lane;
#endif
}

// Returns a bit for each of the 64 bytes from `at`, set where `test` holds. `test` is given the
// address of 16 at a time.
[[gnu::always_inline]] inline u64 hit_bits(const char* at, auto test) {
#if defined(__aarch64__)
    const auto part = [&](int index) {
        const Sixteen hits = test(at + 16 * index);
        return load<uint8x16_t>(&hits) & vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    };
    const uint8x16_t sums = vpaddq_u8(vpaddq_u8(part(0), part(1)), vpaddq_u8(part(2), part(3)));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
#else
    u64 bits = 0;
    for (int start = 0; start < 64; start += 16) {
        const Sixteen hits = test(at + start);
#if defined(__x86_64__)
        bits |= u64(_mm_movemask_epi8(load<__m128i>(&hits))) << start;
#else
        for (int lane = 0; lane < 16; ++lane) bits |= u64(hits[lane] & 1) << (start + lane);
#endif
    }
    return bits;
#endif
}

// Returns the first occurrence of `byte`, or `end`.
inline const char* find_byte(const char* at, const char* end, char byte) {
    const void* found = at == end ? nullptr : std::memchr(at, byte, size_t(end - at));
    return found ? static_cast<const char*>(found) : end;
}

inline const char* next_line(const char* at, const char* end) {
    at = find_byte(at, end, '\n');
    return at + (at != end);
}

inline size_t count_byte(const char* at, const char* end, char byte) {
    const auto wanted = static_cast<signed char>(byte);
    using Counts = u8 __attribute__((vector_size(16)));
    size_t total = 0;
    while (end - at >= 64) {
        Counts counts = {};
        // 63 rounds of four cannot overflow a lane.
        for (int round = 0; round < 63 && end - at >= 64; ++round, at += 64) {
            const auto hits = [&](int part) { return load<Sixteen>(at + 16 * part) == wanted; };
            counts -= Counts((hits(0) + hits(1)) + (hits(2) + hits(3)));
        }
        for (int lane = 0; lane < 16; ++lane) total += counts[lane];
    }
    return total + size_t(std::count(at, end, byte));
}

// Returns the length of the well-formed UTF-8 sequence that opens with the non-ASCII byte at `at`,
// or 0.
inline unsigned sequence_bytes(const char* at, const char* end) {
    u32 word = 0;
    if (end - at >= 4) [[likely]]
        word = load<u32>(at);
    else std::memcpy(&word, at, size_t(end - at));
    if ((word & 0xc0c0f0) == 0x8080e0) {
        const u32 top = word & 0x200f;  // 0 is an overlong form, 0x200d a surrogate
        return top != 0 && top != 0x200d ? 3 : 0;
    }
    if ((word & 0xc0e0) == 0x80c0) return word & 0x1e ? 2 : 0;
    if ((word & 0xc0c0c0f8) != 0x808080f0) return 0;
    const u32 plane = (word & 7) << 2 | (word >> 12 & 3);
    return plane >= 1 && plane <= 16 ? 4 : 0;
}

// Returns the first byte that is not valid UTF-8, or `end`.
inline const char* find_invalid_utf8(const char* at, const char* end) {
    while (at < end) {
        for (; end - at >= 64; at += 64) {
            const auto part = [&](int index) { return load<Sixteen>(at + 16 * index); };
            if (first_hit((part(0) | part(1) | part(2) | part(3)) < 0) < 16) break;
        }
        unsigned ascii = 16;
        for (int part = 0; part < 4 && ascii == 16; ++part) {
            ascii = first_hit(load_sixteen(at, end) < 0);
            at += std::min<std::ptrdiff_t>(ascii, end - at);
        }
        while (at < end && u8(*at) >= 0x80) {
            const unsigned bytes = sequence_bytes(at, end);
            if (!bytes) return at;
            at += bytes;
        }
    }
    return end;
}

// What a scanner found for one field of one record. `maybeset.records.formats.picking` agrees.
enum class Kind : u8 { string, integer, null, other };

}  // namespace maybeset
