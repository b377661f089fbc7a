// The cuckoo hash table of fingerprints under the cuckoo and the window filter.
//
// A key may sit in either of two buckets of four slots. A slot holds a fingerprint, which is zero
// when the slot is free, below any further bits that its owner wants. A slot is named by its first
// bit. As many slots as fit a word are compared at once.
#pragma once

#include <algorithm>
#include <optional>

#include "kernel/filters/packed_fields.hpp"

namespace maybeset {

class Buckets {
public:
    static constexpr unsigned SLOTS = 4;

    // A key's fingerprint and its two buckets, which is all that the table knows of it.
    struct Home {
        u64 fingerprint, first, second;
    };

    Buckets() = default;

    Buckets(u8* bytes, u64 count, unsigned fingerprint_bits, unsigned width)
        : slots_{bytes}, count_(count), largest_(low_bits(fingerprint_bits)), width_(width) {
        // Four slots start on a half byte, so they fit a word up to 16 bits each.
        const unsigned lanes = width <= 16 ? 4 : 2 * width <= MAX_FIELD_BITS ? 2 : 1;
        for (unsigned lane = 0; lane < lanes; ++lane) ones_ |= u64(1) << lane * width;
        fingerprints_ = ones_ * largest_, tops_ = ones_ << (width - 1);
        word_bits_ = lanes * width, bucket_bits_ = SLOTS * width;
    }

    u64 slot_count() const { return count_ * SLOTS; }

    // Returns the number of keys that the table can tell apart: fingerprints times pairs of
    // buckets.
    double hash_space() const { return double(count_) * double(largest_) / 2; }

    bool can_hold(u64 bucket, u64 fingerprint) const {
        return bucket < count_ && fingerprint - 1 < largest_;
    }

    Home home(u64 bucket, u64 fingerprint) const {
        return {fingerprint, bucket, other(bucket, fingerprint)};
    }

    Home home(Hash hash) const {
        return home(scale(hash.low, count_), scale(hash.high, largest_) + 1);
    }

    // Returns the fingerprint and the two buckets of the key in the slot at `index`.
    Home home_of_slot(u64 index) const {
        return home(index / SLOTS, get(slot_of_index(index)) & largest_);
    }

    void prefetch(Home home) const {
        for (const u64 bucket : {home.first, home.second}) {
            // The last word that is read can reach into the next cache line.
            slots_.prefetch(bucket * bucket_bits_);
            slots_.prefetch((bucket + 1) * bucket_bits_ - word_bits_ + 56);
        }
    }

    u64 get(u64 slot) const { return slots_.from(slot) & low_bits(width_); }

    void set(u64 slot, u64 value) const { slots_.flip(slot, get(slot) ^ value); }

    u64 slot_of_index(u64 index) const { return index * width_; }

    // Returns the bits of a slot that lie above its fingerprint.
    u64 tag(u64 slot) const { return get(slot) >> std::bit_width(largest_); }

    void set_tag(u64 slot, u64 tag) const {
        set(slot, (get(slot) & largest_) | tag << std::bit_width(largest_));
    }

    bool holds(Home home) const {
        u64 found = 0, offset = 0;
        do {
            found |= matches(home.first * bucket_bits_ + offset, home.fingerprint) |
                     matches(home.second * bucket_bits_ + offset, home.fingerprint);
        } while ((offset += word_bits_) < bucket_bits_);
        return found;
    }

    std::optional<u64> find(Home home) const {
        const auto slot = find_in(home.first, home.fingerprint);
        return slot ? slot : find_in(home.second, home.fingerprint);
    }

    unsigned copies(Home home) const {
        unsigned found = 0;
        for (u64 index = 0; index < (home.first == home.second ? SLOTS : 2 * SLOTS); ++index) {
            const u64 bucket = index < SLOTS ? home.first : home.second;
            found += (get(slot_at(bucket, index % SLOTS)) & largest_) == home.fingerprint;
        }
        return found;
    }

    // Stores `value`, whose low bits are the fingerprint. If it fails, nothing has moved.
    bool place(Home home, u64 value) const {
        for (u64 offset = 0; offset < bucket_bits_; offset += word_bits_) {
            const u64 first = home.first * bucket_bits_ + offset;
            const u64 second = home.second * bucket_bits_ + offset;
            const u64 free_first = matches(first, 0), free_second = matches(second, 0);
            if (!(free_first | free_second)) continue;
            // Slots fill from the lowest, so this picks the emptier bucket, and moves stay rare.
            const u64 take_first = 0 - u64(free_first >= free_second);
            const u64 word = second ^ ((first ^ second) & take_first);
            return set(word + lowest_lane(std::max(free_first, free_second)), value), true;
        }
        return place_by_moving(home, value);
    }

    // In every slot whose top three bits are `from`, sets them to `to`. Without `to`, it frees
    // those slots.
    void replace_top_bits(u64 from, std::optional<u64> to) const {
        // A local copy stays in registers, since the stores below cannot alias it.
        const Buckets table = *this;
        const u64 pattern = ones_ * (from << (width_ - 3));
        const u64 change = ones_ * ((from ^ to.value_or(0)) << (width_ - 3));
        for (u64 bit = 0; bit < table.count_ * table.bucket_bits_; bit += table.word_bits_) {
            const u64 word = table.slots_.from(bit), unlike = word ^ pattern;
            const u64 hits = ~(unlike | unlike << 1 | unlike << 2) & table.tops_;
            const u64 lanes = (hits << 1) - (hits >> (table.width_ - 1));
            table.slots_.flip(bit, (to ? change : word) & lanes);
        }
    }

private:
    // Returns a fingerprint's other bucket. The function is its own inverse, for any number of
    // buckets.
    u64 other(u64 bucket, u64 fingerprint) const {
        const u64 sum = scale(mix(fingerprint), count_);
        return sum - bucket + (sum < bucket ? count_ : 0);
    }

    u64 slot_at(u64 bucket, u64 index) const { return bucket * bucket_bits_ + index * width_; }

    // Compares the slots in the word at `bit`, and sets the top bit of each that has this
    // fingerprint. Only the lowest match is reliable, since a borrow from it can mark the slots
    // above.
    u64 matches(u64 bit, u64 fingerprint) const {
        const u64 unlike = (slots_.from(bit) & fingerprints_) ^ fingerprint * ones_;
        return (unlike - ones_) & ~unlike & tops_;
    }

    u64 lowest_lane(u64 marks) const { return std::countr_zero(marks) + 1 - width_; }

    std::optional<u64> find_in(u64 bucket, u64 fingerprint) const {
        for (u64 bit = slot_at(bucket, 0); bit < slot_at(bucket, SLOTS); bit += word_bits_) {
            if (const u64 marks = matches(bit, fingerprint)) return bit + lowest_lane(marks);
        }
        return {};
    }

    // Searches breadth first for a free slot, then shifts the fingerprints on the way to it.
    [[gnu::noinline]] bool place_by_moving(Home home, u64 value) const {
        // Node 2 + 4 n + i is the other bucket of slot i of node n. This reaches five moves deep.
        constexpr size_t NODES = 2 + 8 + 32 + 128 + 512 + 2048;
        u64 nodes[NODES];
        nodes[0] = home.first, nodes[1] = home.second;
        const auto slot_before = [&](size_t node) {
            return slot_at(nodes[(node - 2) / SLOTS], (node - 2) % SLOTS);
        };
        for (size_t level = 2; level < NODES; level += SLOTS) {
            for (size_t node = level; node < level + SLOTS; ++node) {
                nodes[node] = other(nodes[(node - 2) / SLOTS], get(slot_before(node)) & largest_);
                slots_.prefetch(slot_at(nodes[node], 0));
            }
            for (size_t node = level; node < level + SLOTS; ++node) {
                std::optional<u64> free = find_in(nodes[node], 0);
                if (!free) continue;
                for (; node >= 2; node = (node - 2) / SLOTS) {
                    set(*free, get(slot_before(node)));
                    free = slot_before(node);
                }
                return set(*free, value), true;
            }
        }
        return false;
    }

    Packed slots_{};
    u64 count_ = 0, largest_ = 0;
    u64 ones_ = 0, fingerprints_ = 0, tops_ = 0;  // masks over the lanes of a word
    u64 width_ = 0, word_bits_ = 0, bucket_bits_ = 0;
};

}  // namespace maybeset
