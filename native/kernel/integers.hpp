// Integer types, arithmetic on 64-bit words, and prefetching, which all kernels share.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

static_assert(std::endian::native == std::endian::little, "the stored formats are little-endian");

namespace maybeset {

using std::size_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;

struct Hash {
    u64 low, high;
    bool operator==(const Hash&) const = default;
};

// 2^64 divided by the golden ratio.
inline constexpr u64 GOLDEN = 0x9e3779b97f4a7c15;

// SplitMix64's finaliser, a bijection.
inline u64 mix(u64 x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

// Maps a uniform word to [0, range) by its high bits, so order is kept.
inline u64 scale(u64 word, u64 range) {
    return u64((__extension__(unsigned __int128) word * range) >> 64);
}

// The two halves of a product, combined: every bit depends on all of `word`.
inline u64 fold(u64 word, u64 factor) { return word * factor ^ scale(word, factor); }

template <class T>
inline T load(const void* unaligned) {
    T value;
    std::memcpy(&value, unaligned, sizeof value);
    return value;
}

// Prefetches a cache line. Use this, not the builtin: GCC deletes calls to a function that does
// nothing but prefetch.
inline void prefetch_line(const void* address) {
    __builtin_prefetch(address, 0, 2);
    asm volatile("");
}

// Brings a line that `prefetch_line` asked for earlier the rest of the way, to the first-level
// cache. Asking for that at once would tie up one of that cache's few miss slots.
inline void prefetch_near(const void* address) {
    __builtin_prefetch(address, 0, 3);
    asm volatile("");
}

// Prefetches a line that is read only once, and so should not push a structure out of the cache.
inline void prefetch_passing(const void* object, size_t offset) {
    __builtin_prefetch(reinterpret_cast<const void*>(std::uintptr_t(object) + offset), 0, 0);
    asm volatile("");
}

// Returns `value`, but by way of a branch. The processor can then run ahead on its prediction while
// a cache miss decides the value, where anything computed from it would wait.
[[gnu::always_inline]] inline bool predicted(bool value) {
    if (!value) return false;
    asm volatile("" : "=r"(value) : "0"(true));
    return value;
}

// What `add` did. `full` changed nothing.
enum class Added : u8 { seen, fresh, full };

}  // namespace maybeset
