// A run: sorted entries that never change, in a mapped file, behind a Bloom filter.
// maybeset.lsm.runs writes the file. No answer rests on a block that has not passed its check.
#pragma once

#include "kernel/filters/bloom.hpp"
#include "kernel/index/packed_blocks.hpp"

namespace maybeset {

// Entries with short keys are in packed blocks, and all others in the slots of an ordered table.
template <class Entry>
concept Packed = std::is_same_v<Entry, ShortEntry>;

struct Run {
    std::span<const u8> file;  // begins with the entries
    u64 homes, size;           // of the table; or `size` counts the blocks
    const u64* first_keys;     // of the blocks
    BloomBits filter;
    bool marked, filter_is_mapped;
    BlockChecks checks;

    // Returns what the filter is given for a digest. Bits that pick no block stand in for a mark.
    [[gnu::always_inline]] Hash filter_key(Hash digest) const {
        return marked ? MarkedEntry::of(digest, u8(digest.low)).digest : digest;
    }

    template <class Entry>
    DigestTable<Entry> table() const {
        return {reinterpret_cast<Entry*>(const_cast<u8*>(file.data())), homes, size};
    }

    bool filter_needs_checks() const { return filter_is_mapped && !checks.checksums.empty(); }

    // Checks the part of a mapped filter that a rising digest will be tested against.
    [[gnu::always_inline]] void check_filter(Hash rising_digest) const {
        const u64* const line = filter.bits + 8 * filter.probe(rising_digest, 0).block;
        check(line, line + 8);
    }

    [[gnu::always_inline]] bool may_contain(Hash digest) const {
        const Hash key = rising(filter_key(digest));
        if (filter_needs_checks()) check_filter(key);
        return with_lanes(8, [&](auto lanes) { return filter.may_contain(lanes, key); });
    }

    template <class Entry>
    [[gnu::always_inline]] void prefetch(Hash digest) const {
        if constexpr (Packed<Entry>) {
            const size_t block = std::max<size_t>(blocks_before(digest.low), 1) - 1;
            const u64* const words = blocks()[block].bits;
            const size_t guess = guess_place(block, digest.low, PackedBlock::WORDS);
            prefetch_line(blocks() + block);
            for (const size_t word : {guess - std::min<size_t>(guess, 8), guess, guess + 8})
                prefetch_line(words + std::min(word, PackedBlock::WORDS - 1));
        } else {
            table<Entry>().prefetch(digest);
        }
    }

    // Returns the entry for `digest` if there is one, and otherwise another or an empty one.
    template <class Entry>
    [[gnu::always_inline]] Entry find(Hash digest) const {
        if constexpr (Packed<Entry>) {
            return find_packed(digest.low);
        } else {
            const DigestTable<Entry> view = table<Entry>();
            const Entry* const slot = view.seek(digest);
            check(view.slots + home_slot(digest, homes), slot + 1);
            return *slot;
        }
    }

    // Returns the number of entries in that block, or -1 past the last block.
    i64 unpack(u64 block, BlockEntries& out) const {
        if (block >= size) return -1;
        const PackedBlock::Header header = checked_header(block);
        const PackedBlock& packed = blocks()[block];
        for (size_t i = 0; i < header.count; ++i) out[i] = packed.entry(header, i);
        return header.count;
    }

    // Writes the filter's lines from `first` on into `window`, reading the slots or blocks from
    // `at`. Returns the one to go on from.
    template <class Entry>
    u64 fill_filter(u64 at, u64 first, std::span<u64> window) const {
        std::ranges::fill(window, 0);
        with_lanes(8, [&, run = *this](auto lanes) __attribute__((always_inline)) {
            // False once the digests have passed the window.
            const auto add = [&](Hash digest) __attribute__((always_inline)) {
                const auto [line, picks] = run.filter.probe(rising(run.filter_key(digest)), 0);
                if (line - first >= window.size() / 8) return line < first;
                return lanes.set(&window[8 * (line - first)], picks), true;
            };
            for (; at < run.size; ++at) {
                if constexpr (Packed<Entry>) {
                    const PackedBlock::Header header = run.checked_header(at);
                    for (size_t i = 0; i < header.count; ++i) {
                        if (!add(ShortEntry::widened(run.blocks()[at].key(header, i)))) return;
                    }
                } else {
                    const Hash digest = run.table<Entry>().slots[at].digest;
                    if (digest.low && !add(digest)) return;
                }
            }
        });
        return at;
    }

private:
    const PackedBlock* blocks() const { return reinterpret_cast<const PackedBlock*>(file.data()); }

    [[gnu::always_inline]] void check(const void* start, const void* end) const {
        if (checks.checksums.empty()) return;
        checks.check(file, u64(static_cast<const u8*>(start) - file.data()),
                     u64(static_cast<const u8*>(end) - file.data()));
    }

    PackedBlock::Header checked_header(u64 block) const {
        check(blocks() + block, blocks() + block + 1);
        const PackedBlock::Header header = blocks()[block].header;
        if (!header.is_valid()) checks.fail(block);
        return header;
    }

    // Counts the blocks whose first key is not below `key`. The last of them may hold it.
    size_t blocks_before(u64 key) const {
        return partition_near(scale(~key, size), size,
                              [&](size_t block) { return first_keys[block] >= key; });
    }

    // Estimates which of `places` equal shares of the block holds `key`.
    size_t guess_place(size_t block, u64 key, size_t places) const {
        const u64 first = first_keys[block], next = block + 1 < size ? first_keys[block + 1] : 0;
        const float share = float(first - key) / (float(first - next) + 1);
        return size_t(std::min(share, 1.0f) * float(places - 1));
    }

    ShortEntry find_packed(u64 key) const {
        const size_t before = blocks_before(key);
        check(first_keys + before - (before > 0), first_keys + before + (before < size));
        if (!before) return {};
        const PackedBlock::Header header = checked_header(before - 1);
        const PackedBlock& block = blocks()[before - 1];
        const size_t at = partition_near(guess_place(before - 1, key, header.count), header.count,
                                         [&](size_t i) { return block.key(header, i) > key; });
        return at < header.count ? block.entry(header, at) : ShortEntry{};
    }
};

}  // namespace maybeset
