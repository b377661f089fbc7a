// maybeset._native.probes: where keys fall in a Bloom filter whose bits are kept on a server.
#include "binding/bloom_geometry.hpp"

namespace maybeset {
namespace {

std::vector<u64> regions(PyObject* geometry, std::span<const Hash> hashes) {
    const BloomBits bits = read_bloom_geometry(geometry);
    std::vector<u64> found;
    for (const Hash hash : hashes) found.push_back(bits.probe(hash, 0).block / bits.region_blocks);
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

}  // namespace

PyMODINIT_FUNC PyInit_probes() {
    return make_module("maybeset._native.probes",
                       {function<regions>("regions"), function<describe>("describe")});
}

}  // namespace maybeset
