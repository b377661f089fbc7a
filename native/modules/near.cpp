// maybeset._native.near: signatures, their bands, and the choice among similar documents.
#include "binding/texts.hpp"
#include "kernel/bands.hpp"

namespace maybeset {
namespace {

Bands checked_bands(size_t count, size_t rows) {
    require(count - 1 < BINS && rows - 1 < BINS / count, "the bands do not fit a signature");
    return {count, rows};
}

// Texts of `least_words` get the next signature and `count` keys, the others the next digest.
// It stops when the signatures are full, and returns the number of texts that it took.
size_t fingerprint(Texts texts, size_t ngram, size_t least_words, size_t count, size_t rows,
                   std::span<bool> is_long, std::span<Signature> signatures, std::span<u64> keys,
                   std::span<Hash> digests) {
    const Bands bands = checked_bands(count, rows);
    require(is_long.size() == texts.size() && digests.size() == texts.size() &&
                keys.size() == signatures.size() * count,
            "the outputs differ in length");
    size_t i = 0, signed_texts = 0;
    without_gil([&] {
        MinHasher minhash(ngram, least_words);
        std::string scratch;
        for (; i < texts.size() && signed_texts < signatures.size(); ++i) {
            const Minima* minima = minhash(texts[i]);
            is_long[i] = minima;
            if (!minima) {
                digests[i - signed_texts] = loose_digest(texts[i], scratch);
                continue;
            }
            signatures[signed_texts] = Signature::of(*minima);
            for (size_t band = 0; band < count; ++band) {
                keys[signed_texts * count + band] = bands.first_key(*minima, band);
            }
            ++signed_texts;
        }
    });
    return i;
}

// Moves the chosen places one key along their paths.
void advance(size_t count, size_t rows, std::span<const Signature> signatures,
             std::span<const u64> chosen, std::span<Place> places) {
    const Bands bands = checked_bands(count, rows);
    require(places.size() == signatures.size() * count, "places and signatures differ in length");
    for (const u64 at : chosen) {
        require(at < places.size(), "there is no such place");
        auto& [key, step] = places[at];
        key = bands.next_key(key, step++, signatures[at / count], at % count);
    }
}

void count_agreements(std::span<const Signature> ones, std::span<const Signature> others,
                      std::span<i64> out) {
    require(ones.size() == out.size() && others.size() == out.size(), "the lengths differ");
    for (size_t i = 0; i < out.size(); ++i) out[i] = agreements(ones[i], others[i]);
}

void choose_among(size_t count, size_t rows, std::span<const Signature> signatures,
                  std::span<const i64> numbers, i64 needed, std::span<Place> places,
                  std::span<Match> best) {
    const Bands bands = checked_bands(count, rows);
    require(places.size() == signatures.size() * count && numbers.size() == signatures.size() &&
                best.size() == signatures.size(),
            "the lengths differ");
    without_gil([&] { choose(bands, signatures, numbers, needed, places, best); });
}

// A kept document, as it is stored.
struct Record {
    u64 checksum;
    i64 number;
    Signature signature;

    // Seeded with its slot, so a record in the wrong place is damaged too.
    u64 expected_checksum(u64 slot) const {
        const auto* bytes = reinterpret_cast<const char*>(this) + sizeof checksum;
        return XXH3_64bits(bytes, sizeof *this - sizeof checksum) ^ mix(slot + 1);
    }
};

void make_records(std::span<const Signature> signatures, std::span<const i64> numbers,
                  std::span<const u64> chosen, u64 first_slot, std::span<Record> records) {
    require(numbers.size() == signatures.size() && records.size() == chosen.size(),
            "the lengths differ");
    for (size_t i = 0; i < chosen.size(); ++i) {
        require(chosen[i] < signatures.size(), "there is no such document");
        records[i] = {0, numbers[chosen[i]], signatures[chosen[i]]};
        records[i].checksum = records[i].expected_checksum(first_slot + i);
    }
}

// Compares each of `documents` with the record in its slot. False if one is absent or damaged.
bool compare(std::span<const Signature> signatures, std::span<const u64> documents,
             std::span<const Record> records, std::span<const u64> slots, std::span<Match> best) {
    require(documents.size() == slots.size() && best.size() == signatures.size(),
            "the lengths differ");
    bool whole = true;
    without_gil([&] {
        // A similar document turns up in many bands, and boilerplate for many documents.
        struct Recent {
            u64 slot = ~u64(0), document = 0;
        };
        std::vector<Recent> recent(1024);
        for (size_t i = 0; i < slots.size() && whole; ++i) {
            const u64 slot = slots[i], document = documents[i];
            require(document < signatures.size(), "there is no such document");
            if (!(whole = slot < records.size())) break;
            const Record& record = records[slot];
            const Recent before = std::exchange(recent[slot % recent.size()], {slot, document});
            if (before.slot != slot) whole = record.checksum == record.expected_checksum(slot);
            else if (before.document == document) continue;
            best[document].consider(
                {agreements(signatures[document], record.signature), record.number});
        }
    });
    return whole;
}

}  // namespace

PyMODINIT_FUNC PyInit_near() {
    return make_module(
        "maybeset._native.near",
        {function<fingerprint>("fingerprint"), function<advance>("advance"),
         function<count_agreements>("count_agreements"), function<choose_among>("choose"),
         function<make_records>("make_records"), function<compare>("compare")});
}

}  // namespace maybeset
