// maybeset._native.blocks: computes and verifies the checksums of a file's blocks.
#include "binding/block_checks.hpp"

namespace maybeset {
namespace {

// `bytes` begin with the block numbered `first`, and may end with a short one.
std::vector<u32> checksums(std::span<const u8> bytes, u64 first) {
    std::vector<u32> found((bytes.size() + BLOCK_BYTES - 1) / BLOCK_BYTES);
    const auto compute = [&] {
        for (size_t i = 0; i < found.size(); ++i) {
            const auto rest = bytes.subspan(i * BLOCK_BYTES);
            found[i] = block_checksum(rest.first(std::min(rest.size(), BLOCK_BYTES)), first + i);
        }
    };
    found.size() < 16 ? compute() : without_gil(compute);
    return found;
}

void check_mapped(BlockChecks checks, std::span<const u8> file, std::span<const u64> starts,
                  std::span<const u64> ends) {
    require(starts.size() == ends.size(), "the lengths differ");
    without_gil([&] {
        for (size_t i = 0; i < starts.size(); ++i) {
            const u64 start = starts[i], end = std::min<u64>(ends[i], file.size());
            if (start < end) checks.check(file, start, end);
        }
    });
}

void check_file(BlockChecks checks, int fd, std::span<const u64> starts,
                std::span<const u64> ends) {
    require(starts.size() == ends.size(), "the lengths differ");
    without_gil([&] {
        for (size_t i = 0; i < starts.size(); ++i) check_by_reading(checks, fd, starts[i], ends[i]);
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_blocks() {
    return make_module("maybeset._native.blocks",
                       {function<checksums>("checksums"), function<check_mapped>("check_mapped"),
                        function<check_file>("check_file")});
}

}  // namespace maybeset
