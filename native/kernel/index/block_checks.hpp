// Verifies each block of a file against its checksum, the first time that the block is needed.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "kernel/damage.hpp"
#include "kernel/hash/key_hash.hpp"

namespace maybeset {

inline constexpr size_t BLOCK_BYTES = 4096;

// It depends on the block's number, so a block in the wrong place is damaged too.
inline u32 block_checksum(std::span<const u8> bytes, u64 block) {
    return u32(XXH3_64bits(bytes.data(), bytes.size()) ^ mix(block + 1));
}

// A view of a `maybeset.storage.blocks.BlockChecks`. Any number of threads may use it.
struct BlockChecks {
    // Blocks past the last checksum need no check, because this process wrote them.
    std::span<const u32> checksums;
    // The number of blocks that have passed, and then one bit for each block.
    u64* passed;
    std::string_view path;

    bool is_pending(u64 block) const {
        return block < checksums.size() &&
               !(__atomic_load_n(&passed[1 + block / 64], __ATOMIC_RELAXED) >> block % 64 & 1);
    }

    [[noreturn, gnu::cold]] void fail(u64 block) const {
        throw DamagedFile(std::string(path) + " is damaged in the block at byte " +
                          std::to_string(block * BLOCK_BYTES));
    }

    // `bytes` begin with the block, which is short only if the file ends there.
    [[gnu::noinline]] void verify(u64 block, std::span<const u8> bytes) const {
        bytes = bytes.first(std::min(bytes.size(), BLOCK_BYTES));
        if (block_checksum(bytes, block) != checksums[block]) fail(block);
        const u64 bit = u64(1) << block % 64;
        if (!(__atomic_fetch_or(&passed[1 + block / 64], bit, __ATOMIC_RELAXED) & bit))
            __atomic_fetch_add(passed, 1, __ATOMIC_RELAXED);
    }

    // Throws DamagedFile unless the bytes of the mapped `file` from `start` up to `end` are whole.
    [[gnu::always_inline]] void check(std::span<const u8> file, u64 start, u64 end) const {
        for (u64 block = start / BLOCK_BYTES; block * BLOCK_BYTES < end; ++block) {
            if (is_pending(block)) verify(block, file.subspan(block * BLOCK_BYTES));
        }
    }
};

}  // namespace maybeset
