// The Bloom filter that Parquet files carry, as BloomFilter.md of the Parquet format specifies it.
#pragma once

#include "kernel/hash/key_hash.hpp"

namespace maybeset {

struct SplitBlock {
    u32 words[8];

    // `plain` is a value in Parquet's plain encoding, without a length.
    static u64 hash(std::string_view plain) { return XXH64(plain.data(), plain.size(), 0); }

    // Returns the index of a hash's block, which is monotonic in the hash.
    static u64 position(u64 hash, u32 blocks) { return (hash >> 32) * blocks >> 32; }

    bool may_contain(u64 hash) const {
        constexpr u32 salts[8] = {0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d,
                                  0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31};
        u32 found = 1;
        for (int i = 0; i < 8; ++i) found &= words[i] >> (u32(hash) * salts[i] >> 27);
        return found;
    }
};

}  // namespace maybeset
