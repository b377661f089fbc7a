// Where documents are filed so that similar ones meet. Stored states depend on these keys.
//
// In each band a document has a path of keys, and a key holds one document. A document is compared
// with those on its paths, up to the first free key of each; if it is kept, it takes those keys.
// The first keys of a path depend on the band's rows alone: they are the bucket of classic LSH.
// Each later key depends on more of the signature. So documents that share a bucket only through
// their boilerplate soon get different keys, while near-duplicates keep getting the same ones.
// In a document of several long parts, a band takes its rows from those parts in turn. So it shares
// a band with another at least as often as its least similar part would.
#pragma once

#include <ranges>
#include <utility>

#include "kernel/dedup/minhash.hpp"

namespace maybeset {

struct Bands {
    static constexpr size_t BUCKET_KEYS = 4, PATH_KEYS = 64;

    size_t count, rows;

    size_t first_bin(size_t band) const { return band * (BINS / count); }

    // Hashes the 64-bit minima, since the signature's bytes would collide in a large corpus.
    u64 first_key(std::span<const Minima> parts, size_t band) const {
        Minima chosen;
        for (size_t row = 0, part = band % parts.size(); row < rows; ++row) {
            chosen[row] = parts[part][first_bin(band) + row];
            if (++part == parts.size()) part = 0;
        }
        return XXH3_64bits_withSeed(chosen.data(), rows * sizeof(u64), band);
    }

    // The key that follows `key`, which is number `step` of its path, counted from 0.
    u64 next_key(u64 key, size_t step, Signatures parts, size_t band) const {
        if (step + 1 >= BUCKET_KEYS) {
            // A step hashes more bins if bands have more rows, to split as often at any threshold.
            const size_t stride = (rows + 7) / 8;
            const size_t from = rows + (step + 1 - BUCKET_KEYS) * stride;
            for (size_t row = from; row < from + stride; ++row) {
                const Signature& part = parts[(band + row) % parts.size()];
                key = (key ^ part.bytes[(first_bin(band) + row) % BINS]) * GOLDEN;
            }
        }
        return mix(key + GOLDEN);
    }
};

// The best match of a document so far.
struct Match {
    i64 agreements;
    i64 number;

    // Of equally similar documents, the earliest wins.
    void consider(Match other) {
        if (other.agreements > agreements ||
            (other.agreements == agreements && other.number < number)) {
            *this = other;
        }
    }
};

// How far a document has come on one of its paths. At `PATH_KEYS` steps no key is left for it.
struct Place {
    u64 key, step;
};

// Judges consecutive documents against each other, in order. On entry, `places` holds the first
// key of each path that no document before them has, and `best` their matches among those
// documents. On return `best` is final, and the places of the kept ones are theirs to take.
// `signatures[i]` gives the signatures of document `i`. A document is kept unless its best match
// agrees with it in at least `needed` bins.
inline void choose(Bands bands, const auto& signatures, std::span<const i64> numbers, i64 needed,
                   std::span<Place> places, std::span<Match> best) {
    // An open-addressed set of the places whose keys have been taken. Each item is one more than
    // the place's index, and the low half of its key, which spares most visits to the place.
    struct Item {
        u32 place_plus_one, tag;
    };
    std::vector<Item> taken(std::bit_ceil(2 * places.size() + 1));
    const auto find = [&](u64 key) -> Item& {
        for (size_t at = scale(key, taken.size());; ++at &= taken.size() - 1) {
            Item& item = taken[at];
            if (!item.place_plus_one) return item;
            if (item.tag == u32(key) && places[item.place_plus_one - 1].key == key) return item;
        }
    };
    std::vector<size_t> last_compared_with(signatures.size(), ~size_t(0));
    for (size_t document = 0; document < signatures.size(); ++document) {
        const Signatures signature = signatures[document];
        const auto own = places.subspan(document * bands.count, bands.count);
        for (const Place& next :
             places.subspan((document + 1) * bands.count) | std::views::take(bands.count))
            prefetch_near(&taken[scale(next.key, taken.size())]);
        for (size_t band = 0; band < bands.count; ++band) {
            for (auto& [key, step] = own[band]; step < Bands::PATH_KEYS; ++step) {
                const size_t place_plus_one = find(key).place_plus_one;
                if (!place_plus_one) break;
                const size_t holder = (place_plus_one - 1) / bands.count;
                if (std::exchange(last_compared_with[holder], document) != document) {
                    best[document].consider(
                        {agreements(signature, signatures[holder]), numbers[holder]});
                }
                key = bands.next_key(key, step, signature, band);
            }
        }
        if (best[document].agreements >= needed) continue;
        for (const Place& place : own) {
            if (place.step < Bands::PATH_KEYS)
                find(place.key) = {u32(&place - places.data() + 1), u32(place.key)};
        }
    }
}

}  // namespace maybeset
