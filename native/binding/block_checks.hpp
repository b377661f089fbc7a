// Takes a `maybeset.storage.blocks.BlockChecks` from Python, and checks files that are not mapped.
#pragma once

#include <unistd.h>

#include "binding/module.hpp"
#include "kernel/index/block_checks.hpp"

namespace maybeset {

inline BlockChecks bind_block_checks(const Buffer& checksums, const Buffer& passed,
                                     const Buffer& path) {
    const BlockChecks checks{
        checksums.as<const u32>(), passed.as<u64>().data(), {path.data(), path.size_bytes()}};
    require(!passed.read_only() && passed.as<u64>().size() >= 2 + checks.checksums.size() / 64,
            "each block needs a bit");
    return checks;
}

template <>
struct Argument<BlockChecks> {
    explicit Argument(PyObject* object)
        : checksums(Ref::share(object).attribute("checksums").get(), PyBUF_SIMPLE),
          passed(Ref::share(object).attribute("passed").get(), PyBUF_WRITABLE),
          path(Ref::share(object).attribute("path").get(), PyBUF_SIMPLE),
          value(bind_block_checks(checksums, passed, path)) {}
    Buffer checksums, passed, path;
    BlockChecks value;
};

// As `BlockChecks::check`, but it reads the blocks from `fd`. Needs no GIL.
inline void check_by_reading(const BlockChecks& checks, int fd, u64 start, u64 end) {
    constexpr u64 MOST_BLOCKS = 256;
    end = std::min<u64>(end, checks.checksums.size() * BLOCK_BYTES);
    std::vector<u8> bytes;
    for (u64 block = start / BLOCK_BYTES; start < end && block * BLOCK_BYTES < end; ++block) {
        if (!checks.is_pending(block)) continue;
        const u64 count = std::min((end - 1) / BLOCK_BYTES + 1 - block, MOST_BLOCKS);
        bytes.resize(count * BLOCK_BYTES);
        const ssize_t got = pread(fd, bytes.data(), bytes.size(), off_t(block * BLOCK_BYTES));
        if (got < 0) throw std::system_error(errno, std::generic_category());
        if (size_t(got) < bytes.size()) checks.fail(block + size_t(got) / BLOCK_BYTES);
        for (u64 i = 0; i < count; ++i)
            checks.verify(block + i, std::span(bytes).subspan(i * BLOCK_BYTES));
    }
}

}  // namespace maybeset
