// Tests and sets one bit in each word of a Bloom filter's block, with or without vector
// instructions. Byte w of `picks`, modulo 64, is the bit of word w. Every implementation gives the
// same bits.
#pragma once

#include <cstdlib>

#include "kernel/integers.hpp"

#if defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__x86_64__)
#include <immintrin.h>
#endif

namespace maybeset {

template <unsigned Words>
struct PortableLanes {
    static constexpr unsigned words = Words;

    static bool test(const u64* block, u64 picks) {
        u64 all = 1;
        for (unsigned w = 0; w < Words; ++w) all &= block[w] >> (picks >> 8 * w & 63);
        return all;
    }

    // Sets the bits and tells whether all were set before.
    static bool set(u64* block, u64 picks) {
        const bool before = test(block, picks);
        for (unsigned w = 0; w < Words; ++w) block[w] |= u64(1) << (picks >> 8 * w & 63);
        return before;
    }
};

#if defined(__aarch64__)

struct VectorLanes {
    static constexpr unsigned words = 8;
    static constexpr const char* name = "neon";
    static bool supported() { return true; }

    // One table look-up gathers the byte of each word that holds its bit.
    static bool test(const u64* line, u64 picks) {
        constexpr u64 WORD_STARTS = 0x3830282018100800;
        uint8x8_t bytes = vcreate_u8((picks >> 3 & 7 * EACH_BYTE) | WORD_STARTS);
        // This is assembly because, given the intrinsics, GCC 12 copies the table through the stack
        // or crashes.
        asm("ld1 {v28.16b-v31.16b}, %1\n\ttbl %0.8b, {v28.16b-v31.16b}, %0.8b"
            : "+w"(bytes)
            : "Q"(*reinterpret_cast<const u64(*)[8]>(line))
            : "v28", "v29", "v30", "v31");
        const uint8x8_t bits = vshl_u8(vdup_n_u8(1), vcreate_s8(picks & 7 * EACH_BYTE));
        return vget_lane_u64(vreinterpret_u64_u8(vbic_u8(bits, bytes)), 0) == 0;
    }

    static bool set(u64* line, u64 picks) {
        const bool before = test(line, picks);
        // A vector shift reads only the low byte of each lane's count.
        picks &= 0x3f * EACH_BYTE;
        const uint64x2_t counts = {picks, picks >> 8}, one = vdupq_n_u64(1);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            const uint64x2_t mask = vshlq_u64(one, vreinterpretq_s64_u64(counts >> 16 * i));
            vst1q_u64(line + 2 * i, vld1q_u64(line + 2 * i) | mask);
        }
        return before;
    }

private:
    static constexpr u64 EACH_BYTE = 0x0101010101010101;
};

#elif defined(__x86_64__)

struct VectorLanes {
    static constexpr unsigned words = 8;
    static constexpr const char* name = "avx2";
    static bool supported() { return __builtin_cpu_init(), __builtin_cpu_supports("avx2"); }

    [[gnu::target("avx2")]] static bool test(const u64* line, u64 picks) {
        const auto* half = reinterpret_cast<const __m256i*>(line);
        return _mm256_testc_si256(_mm256_loadu_si256(half), masks(picks)) &
               _mm256_testc_si256(_mm256_loadu_si256(half + 1), masks(picks >> 32));
    }

    [[gnu::target("avx2")]] static bool set(u64* line, u64 picks) {
        const bool before = test(line, picks);
        auto* half = reinterpret_cast<__m256i*>(line);
        _mm256_storeu_si256(half, _mm256_loadu_si256(half) | masks(picks));
        _mm256_storeu_si256(half + 1, _mm256_loadu_si256(half + 1) | masks(picks >> 32));
        return before;
    }

private:
    [[gnu::target("avx2")]] static __m256i masks(u64 picks) {
        const __m256i counts = _mm256_cvtepu8_epi64(_mm_cvtsi32_si128(int(picks & 0x3f3f3f3f)));
        return _mm256_sllv_epi64(_mm256_set1_epi64x(1), counts);
    }
};

#else

struct VectorLanes : PortableLanes<8> {
    static constexpr const char* name = "portable";
    static bool supported() { return false; }
};

#endif

inline const bool use_vectors = VectorLanes::supported() && !std::getenv("MAYBESET_PORTABLE");

// Compiles `work` for the vector unit, with everything that it calls inlined.
template <class Work>
#if defined(__x86_64__)
[[gnu::target("avx2")]]
#else
[[gnu::always_inline]]
#endif
[[gnu::flatten]] inline auto with_vector_lanes(Work work) {
    return work(VectorLanes());
}

template <class Work>
[[gnu::noinline]] auto with_portable_lanes(unsigned words, Work work) {
    switch (words) {
        case 1: return work(PortableLanes<1>());
        case 2: return work(PortableLanes<2>());
        case 4: return work(PortableLanes<4>());
        default: return work(PortableLanes<8>());
    }
}

// Calls `work(lanes)` with the fastest implementation for blocks of 1, 2, 4 or 8 words.
template <class Work>
[[gnu::always_inline]] inline auto with_lanes(unsigned words, Work work) {
    if (words == 8 && use_vectors) [[likely]]
        return with_vector_lanes(work);
    return with_portable_lanes(words, work);
}

}  // namespace maybeset
