// How a run stores 64-bit keys with values: in blocks that leave out the bits which their entries
// share. A key loses none of its bits, so no answer depends on how the entries are divided.
#pragma once

#include <array>

#include "kernel/index/block_checks.hpp"
#include "kernel/index/ordered_table.hpp"

namespace maybeset {

// Returns how many of the indexes below `count` satisfy `before`, which holds for the lowest ones.
// It is fast if `guess` is near. Whatever `before` says, it has asked about both neighbours of the
// result, so a caller may search bytes that are unchecked and then check only those two.
template <class Before>
[[gnu::always_inline]] inline size_t partition_near(size_t guess, size_t count, Before before) {
    size_t low = 0, high = count;
    for (size_t at = guess, step = 1; low < high; step = std::min(2 * step, count)) {
        if (at < low || at >= high) at = low + (high - low) / 2;
        if (before(at)) low = at + 1, at += step;
        else high = at, at -= step;
    }
    return low;
}

// Entries in falling order of key. Each is two fields of `bits`: the first key minus its own, and
// the first value XOR its own.
struct PackedBlock {
    // The last word stays zero, so that a field can always be read from two words.
    static constexpr size_t WORDS = BLOCK_BYTES / 8 - 3, ROOM_BITS = 64 * (WORDS - 1);
    static constexpr size_t MOST_ENTRIES = 1024;

    // A field is stored without its lowest `shift` bits, which are zeros in every entry.
    struct Field {
        u8 bits, shift;

        // `used` is the OR of all the numbers that the field must hold.
        static Field holding(u64 used) {
            const int shift = std::countr_zero(used) & 63;
            return {u8(std::bit_width(used >> shift)), u8(shift)};
        }
        u64 mask() const { return bits ? ~u64(0) >> (64 - bits) : 0; }
    };

    // A copy of it is validated, since a mapped file could change between a check and a use.
    struct Header {
        u64 first_key, first_value;
        u32 count;
        Field key, value;

        bool is_valid() const {
            return count - 1 < MOST_ENTRIES && key.bits <= 64 && value.bits <= 64 &&
                   (key.shift | value.shift) < 64 && count * entry_bits() <= ROOM_BITS;
        }
        size_t entry_bits() const { return key.bits + value.bits; }
    };

    Header header;
    u64 bits[WORDS];

    [[gnu::always_inline]] u64 read(size_t position, Field field) const {
        const u64* const at = bits + position / 64;
        // A field of no bits may lie at the very end.
        const u64 next = at[position < ROOM_BITS];
        const unsigned skipped = position % 64;
        return ((at[0] >> skipped | next << 1 << (63 - skipped)) & field.mask()) << field.shift;
    }
    [[gnu::always_inline]] u64 key(const Header& own, size_t index) const {
        return own.first_key - read(index * own.entry_bits(), own.key);
    }
    [[gnu::always_inline]] ShortEntry entry(const Header& own, size_t index) const {
        const u64 value = read(index * own.entry_bits() + own.key.bits, own.value);
        return {{key(own, index)}, i64(own.first_value ^ value)};
    }
};
static_assert(sizeof(PackedBlock) == BLOCK_BYTES);

using BlockEntries = std::array<ShortEntry, PackedBlock::MOST_ENTRIES>;

// Collects entries, in falling order of key, for as long as they fit one block.
class BlockPacker {
public:
    bool empty() const { return !count_; }

    // False, with no change, if the block is full.
    [[gnu::always_inline]] bool add(ShortEntry entry) {
        if (count_ == entries_.size()) return false;
        entries_[count_] = entry;
        const u64 keys = used_keys_ | (entries_[0].digest.low - entry.digest.low);
        const u64 values = used_values_ | u64(entries_[0].value ^ entry.value);
        const size_t bits = Field::holding(keys).bits + Field::holding(values).bits;
        if ((count_ + 1) * bits > PackedBlock::ROOM_BITS) return false;
        used_keys_ = keys, used_values_ = values, ++count_;
        return true;
    }

    // Writes the entries into a block of zeros, and starts again.
    void move_to(PackedBlock& block) {
        const PackedBlock::Header header{entries_[0].digest.low, u64(entries_[0].value),
                                         u32(count_), Field::holding(used_keys_),
                                         Field::holding(used_values_)};
        block.header = header;
        size_t position = 0;
        u64 word = 0;
        const auto put = [&](u64 number, Field field) __attribute__((always_inline)) {
            const unsigned used = position % 64;
            number >>= field.shift;
            block.bits[position / 64] = word |= number << used;
            word = used + field.bits >= 64 ? number >> 1 >> (63 - used) : word;
            position += field.bits;
        };
        for (const ShortEntry& entry : std::span(entries_).first(count_)) {
            put(header.first_key - entry.digest.low, header.key);
            put(header.first_value ^ u64(entry.value), header.value);
        }
        block.bits[position / 64] = word;
        used_keys_ = used_values_ = count_ = 0;
    }

private:
    using Field = PackedBlock::Field;

    BlockEntries entries_;
    size_t count_ = 0;
    u64 used_keys_ = 0, used_values_ = 0;
};

// Fills `window` with the next blocks of the run that holds every entry of some sorted sources, and
// with zeros after the last. Returns whether entries remain. A source comes in chunks:
// `read(source, chunk, out)` returns the number of entries, or -1 past the last chunk. `cursors`
// say how far each source has been read.
template <class Read>
bool merge_into_blocks(std::span<u64> cursors, std::span<PackedBlock> window, Read read) {
    constexpr u64 CHUNK = PackedBlock::MOST_ENTRIES;
    struct Source {
        const ShortEntry *next, *end;
        u64 chunk;
        BlockEntries entries;
    };
    std::ranges::fill(window, PackedBlock{});
    std::vector<Source> sources(cursors.size());
    std::vector<u64> heads(cursors.size());  // the next key of each source, or 0 at its end
    const auto load = [&](size_t at, u64 chunk, u64 skipped) {
        Source& source = sources[at];
        i64 count;
        while ((count = read(at, chunk, source.entries)) >= 0 && u64(count) <= skipped)
            ++chunk, skipped = 0;
        source.chunk = chunk, source.next = source.entries.data() + skipped;
        source.end = source.entries.data() + std::max<i64>(count, 0);
        heads[at] = count < 0 ? 0 : source.next->digest.low;
    };
    for (size_t at = 0; at < sources.size(); ++at)
        load(at, cursors[at] / CHUNK, cursors[at] % CHUNK);

    BlockPacker packer;
    bool more = true;
    for (PackedBlock& block : window) {
        for (;;) {
            size_t at = 0;
            u64 largest = heads[0];
            for (size_t other = 1; other < heads.size(); ++other) {
                at = heads[other] > largest ? other : at;
                largest = std::max(largest, heads[other]);
            }
            Source& source = sources[at];
            if (!(more = largest) || !packer.add(*source.next)) break;
            if (++source.next < source.end) heads[at] = source.next->digest.low;
            else load(at, source.chunk + 1, 0);
        }
        if (packer.empty()) break;
        packer.move_to(block);
    }
    for (size_t at = 0; at < sources.size(); ++at)
        cursors[at] =
            sources[at].chunk * CHUNK + u64(sources[at].next - sources[at].entries.data());
    return more;
}

}  // namespace maybeset
