// maybeset._native.probes: where keys fall in a Bloom filter whose bits are not all at hand.
#include <charconv>
#include <cstring>

#include "binding/bloom_geometry.hpp"

namespace maybeset {
namespace {

std::vector<u64> regions(PyObject* geometry, std::span<const Hash> hashes) {
    const BloomBits bits = read_bloom_geometry(geometry);
    std::vector<u64> found;
    for (const Hash hash : hashes) found.push_back(bits.probe(hash, 0).block / bits.region_blocks);
    return found;
}

// For each probe of each key: the number of its block, and a byte for each word that names its bit.
std::vector<BloomBits::Probe> places(PyObject* geometry, std::span<const Hash> hashes) {
    const BloomBits bits = read_bloom_geometry(geometry);
    std::vector<BloomBits::Probe> found;
    for (const Hash hash : hashes) {
        for (unsigned index = 0; index < bits.probes; ++index)
            found.push_back(bits.probe(hash, index));
    }
    return found;
}

// For each probe of each key: a block with the key's bits, then the first and the last byte of that
// block in decimal, each ended by a zero byte. The filter's first byte is byte `shift`.
std::string describe(PyObject* geometry, std::span<const Hash> hashes, i64 shift) {
    const BloomBits bits = read_bloom_geometry(geometry);
    const u64 block_bytes = 8 * bits.block_words;
    std::string out;
    for (const Hash hash : hashes) {
        for (unsigned index = 0; index < bits.probes; ++index) {
            const BloomBits::Probe at = bits.probe(hash, index);
            u64 block[8] = {};
            with_lanes(bits.block_words, [&](auto lanes) { return lanes.set(block, at.picks); });
            out.append(reinterpret_cast<const char*>(block), block_bytes);
            const u64 first = at.block * block_bytes + u64(shift);
            for (const u64 byte : {first, first + block_bytes - 1})
                out.append(std::to_string(byte)).push_back('\0');
        }
    }
    return out;
}

// For a filter of several layers, with `blocks` cache lines each. A key has the same bits in every
// layer. Its record has a fixed size, and holds:
//   16 bytes  for each word of the first probe, the byte of its bit, from 1, and the bit's value
//   64 bytes  for each probe, a block with the key's bits
//   24 bytes  for each layer and probe, the block's first and last byte, as in `describe`, and in
//             the last four the first byte again, in binary
std::string describe_layers(std::span<const Hash> hashes, std::span<const u64> blocks, i64 probes,
                            i64 shift) {
    constexpr size_t PICKS_BYTES = 16, BLOCK_BYTES = 64, RANGE_BYTES = 24;
    require(0 < probes && probes < 256 && 0 <= shift && shift < 256, "no such layers");
    // A position then has nine digits at most.
    for (const u64 count : blocks) require(0 < count && count <= 1 << 23, "no such layers");
    const size_t record_bytes = PICKS_BYTES + probes * (BLOCK_BYTES + blocks.size() * RANGE_BYTES);
    std::string out(hashes.size() * record_bytes, '\0');
    char* record = out.data();
    for (const Hash hash : hashes) {
        for (unsigned word = 0; word < 8; ++word) {
            const unsigned bit = hash.high >> 8 * word & 63;
            record[2 * word] = char(8 * word + bit / 8 + 1);
            record[2 * word + 1] = char(1 << bit % 8);
        }
        char* const ranges = record + PICKS_BYTES + probes * BLOCK_BYTES;
        for (i64 index = 0; index < probes; ++index) {
            const u64 step = u64(index) * GOLDEN, position = mix(hash.low + step);
            u64 block[8] = {};
            PortableLanes<8>::set(block, index ? mix(hash.high + step) : hash.high);
            std::memcpy(record + PICKS_BYTES + index * BLOCK_BYTES, block, BLOCK_BYTES);
            for (size_t layer = 0; layer < blocks.size(); ++layer) {
                char* const range = ranges + (layer * probes + index) * RANGE_BYTES;
                const u32 first = u32(scale(position, blocks[layer]) * BLOCK_BYTES + u64(shift));
                char* const second = std::to_chars(range, range + 9, first).ptr + 1;
                std::to_chars(second, second + 9, first + BLOCK_BYTES - 1);
                std::memcpy(range + RANGE_BYTES - sizeof first, &first, sizeof first);
            }
        }
        record += record_bytes;
    }
    return out;
}

}  // namespace

PyMODINIT_FUNC PyInit_probes() {
    return make_module(
        "maybeset._native.probes",
        {function<regions>("regions"), function<places>("places"), function<describe>("describe"),
         function<describe_layers>("describe_layers")});
}

}  // namespace maybeset
