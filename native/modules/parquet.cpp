// maybeset._native.parquet: reads footers and pages, and asks whether a row group may hold any of
// some keys. In doubt, the answer is yes.
#include <unistd.h>

#include <algorithm>

#include "binding/bloom_geometry.hpp"
#include "binding/texts.hpp"
#include "binding/thrift.hpp"
#include "kernel/filters/parquet_bloom.hpp"
#include "kernel/formats/parquet_pages.hpp"

namespace maybeset {
namespace {

Ref read_thrift(std::span<const u8> bytes, PyObject* wanted) {
    return ThriftReader(bytes).read_struct(wanted);
}

u64 thrift_size(std::span<const u8> bytes) {
    ThriftReader reader(bytes);
    reader.read_struct(nullptr);
    return bytes.size() - reader.unread_bytes();
}

u32 longest_entry(std::span<const u8> dictionary) {
    std::optional<u32> longest;
    without_gil([&] { longest = longest_plain_entry(dictionary); });
    require(longest.has_value(), "a dictionary page is malformed");
    return *longest;
}

u32 longest_prefix(std::span<const u8> values, u32 most_count) {
    std::optional<u32> longest;
    without_gil([&] { longest = PackedRun(values).largest(most_count); });
    require(longest.has_value(), "a DELTA_BYTE_ARRAY page is malformed");
    return *longest;
}

std::tuple<u64, u64> row_lengths(std::span<const u8> levels, u32 count, u32 width, u64 carried) {
    std::optional<RowLengths> found;
    without_gil([&] { found = PackedRun(levels).rows(count, width, carried); });
    require(found.has_value(), "a page's repetition levels are malformed");
    return {found->longest, found->last};
}

bool count_uses(std::span<const u8> indexes, u32 count, std::span<u64> uses) {
    bool whole = false;
    without_gil([&] { whole = PackedRun(indexes).count_uses(count, uses); });
    return whole;
}

std::vector<u64> sorted_hashes(Texts plain) {
    std::vector<u64> hashes(plain.size());
    for (size_t i = 0; i < hashes.size(); ++i) hashes[i] = SplitBlock::hash(plain[i]);
    std::ranges::sort(hashes);
    return hashes;
}

// Asks the filter at `start` in a Parquet file. Sorted hashes read each page at most once. A
// mapping would end the process if another one cut the file.
bool file_may_hold(int fd, u64 start, u32 blocks, std::span<const u64> hashes) {
    constexpr u64 PAGE_BLOCKS = 128;
    require(blocks > 0, "a Bloom filter needs blocks");
    bool found = false;
    without_gil([&] {
        SplitBlock page[PAGE_BLOCKS];
        u64 loaded = ~u64(0);
        found = std::ranges::any_of(hashes, [&](u64 hash) {
            const u64 block = SplitBlock::position(hash, blocks);
            const u64 first = block - block % PAGE_BLOCKS;
            if (std::exchange(loaded, first) != first) {
                const size_t size = std::min(PAGE_BLOCKS, blocks - first) * sizeof *page;
                const off_t at = off_t(start + first * sizeof *page);
                if (pread(fd, page, size, at) != ssize_t(size)) return true;
            }
            return page[block - first].may_contain(hash);
        });
    });
    return found;
}

// In a side index each block has a checksum of its own, so a look-up verifies just what it reads.
u32 block_checksum(const BloomBits& filter, u64 block, u64 seed) {
    const u64* words = filter.bits + block * filter.block_words;
    return u32(XXH3_64bits_withSeed(words, filter.block_words * sizeof(u64), seed + block));
}

std::vector<u32> block_checksums(PyObject* entry, std::span<const u64> bits) {
    BloomBits filter = read_bloom_geometry(entry);
    require(bits.size() == filter.blocks() * filter.block_words, "the bits are of another size");
    filter.bits = const_cast<u64*>(bits.data());
    const u64 seed = Layout::param(entry, "seed");
    std::vector<u32> checksums(filter.blocks());
    for (u64 i = 0; i < checksums.size(); ++i) checksums[i] = block_checksum(filter, i, seed);
    return checksums;
}

// Asks one filter of a side index. It raises ValueError rather than say no on damaged evidence.
bool index_may_hold(PyObject* entry, std::span<const u64> section, std::span<const Hash> hashes) {
    BloomBits filter = read_bloom_geometry(entry);
    const u64 start = Layout::param(entry, "start") / sizeof(u64);
    const u64 seed = Layout::param(entry, "seed"), words = filter.blocks() * filter.block_words;
    require(start <= section.size() && words + (filter.blocks() + 1) / 2 <= section.size() - start,
            "a filter lies outside the index");
    filter.bits = const_cast<u64*>(section.data() + start);
    const char* checksums = reinterpret_cast<const char*>(filter.bits + words);
    return with_portable_lanes(filter.block_words, [&](auto lanes) {
        return std::ranges::any_of(hashes, [&](Hash hash) {
            for (unsigned index = 0; index < filter.probes; ++index) {
                const auto [block, picks] = filter.probe(hash, index);
                if (lanes.test(filter.bits + block * lanes.words, picks)) continue;
                require(block_checksum(filter, block, seed) == load<u32>(checksums + 4 * block),
                        "a block fails its checksum");
                return false;
            }
            return true;
        });
    });
}

}  // namespace

PyMODINIT_FUNC PyInit_parquet() {
    return make_module(
        "maybeset._native.parquet",
        {function<read_thrift>("read_thrift"), function<thrift_size>("thrift_size"),
         function<longest_entry>("longest_entry"), function<longest_prefix>("longest_prefix"),
         function<row_lengths>("row_lengths"), function<sorted_hashes>("sorted_hashes"),
         function<count_uses>("count_uses"), function<file_may_hold>("file_may_hold"),
         function<block_checksums>("block_checksums"), function<index_may_hold>("index_may_hold")});
}

}  // namespace maybeset
