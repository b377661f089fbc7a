// maybeset._native.near: signatures, their bands, and the choice among similar documents.
#include "binding/texts.hpp"
#include "kernel/parts.hpp"

namespace maybeset {
namespace {

Bands checked_bands(size_t count, size_t rows) {
    require(count - 1 < BINS && rows - 1 < BINS / count, "the bands do not fit a signature");
    return {count, rows};
}

SignedDocuments checked_documents(Signatures signatures, size_t parts) {
    require(parts && signatures.size() % parts == 0, "the signatures are not of whole documents");
    return {signatures, parts};
}

// Notes each text's number of long parts. A text with some gets the next signatures and `count`
// keys, any other the next digest. It stops at a text whose signatures do not fit, and returns the
// number of texts that it took.
size_t fingerprint(Texts texts, size_t version, size_t ngram, size_t least_words, size_t count,
                   size_t rows, std::span<u8> long_parts, std::span<Signature> signatures,
                   std::span<u64> keys, std::span<Hash> digests) {
    const Bands bands = checked_bands(count, rows);
    require(long_parts.size() == texts.size() && digests.size() == texts.size() &&
                keys.size() >= std::min(texts.size(), signatures.size()) * count,
            "the outputs differ in length");
    size_t i = 0;
    without_gil([&] {
        PartReader read(version, ngram, least_words);
        for (size_t long_texts = 0, used = 0; i < texts.size(); ++i) {
            const auto [minima, digest] = read(texts[i]);
            if (used + minima.size() > signatures.size()) break;
            long_parts[i] = u8(minima.size());
            if (minima.empty()) {
                digests[i - long_texts] = digest;
                continue;
            }
            for (const Minima& part : minima) signatures[used++] = Signature::of(part);
            // So only texts whose short parts are equal ever meet.
            for (size_t band = 0; band < count; ++band) {
                keys[long_texts * count + band] = bands.first_key(minima, band) ^ digest.low;
            }
            ++long_texts;
        }
    });
    return i;
}

// Moves the chosen places one key along their paths.
void advance(size_t count, size_t rows, Signatures signatures, size_t parts,
             std::span<const u64> chosen, std::span<Place> places) {
    const Bands bands = checked_bands(count, rows);
    const auto documents = checked_documents(signatures, parts);
    require(places.size() == documents.size() * count, "places and signatures differ in length");
    for (const u64 at : chosen) {
        require(at < places.size(), "there is no such place");
        auto& [key, step] = places[at];
        key = bands.next_key(key, step++, documents[at / count], at % count);
    }
}

void count_agreements(Signatures ones, Signatures others, std::span<i64> out) {
    require(ones.size() == out.size() && others.size() == out.size(), "the lengths differ");
    for (size_t i = 0; i < out.size(); ++i) out[i] = agreements(ones[i], others[i]);
}

void choose_among(size_t count, size_t rows, Signatures signatures, size_t parts,
                  std::span<const i64> numbers, i64 needed, std::span<Place> places,
                  std::span<Match> best) {
    const Bands bands = checked_bands(count, rows);
    const auto documents = checked_documents(signatures, parts);
    require(places.size() == documents.size() * count && numbers.size() == documents.size() &&
                best.size() == documents.size(),
            "the lengths differ");
    without_gil([&] { choose(bands, documents, numbers, needed, places, best); });
}

// A long part of a kept document, as it is stored. A document's records are consecutive.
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

void make_records(Signatures signatures, size_t parts, std::span<const i64> numbers,
                  std::span<const u64> chosen, u64 first_slot, std::span<Record> records) {
    const auto documents = checked_documents(signatures, parts);
    require(numbers.size() == documents.size() && records.size() == chosen.size() * parts,
            "the lengths differ");
    for (size_t i = 0; i < records.size(); ++i) {
        const u64 document = chosen[i / parts];
        require(document < documents.size(), "there is no such document");
        records[i] = {0, numbers[document], documents[document][i % parts]};
        records[i].checksum = records[i].expected_checksum(first_slot + i);
    }
}

// Compares each of `chosen` with the document in its slot; `records` begin at `first_slot`. False
// if one is absent or damaged.
bool compare(Signatures signatures, size_t parts, std::span<const u64> chosen,
             std::span<const Record> records, u64 first_slot, std::span<const u64> slots,
             std::span<Match> best) {
    const auto documents = checked_documents(signatures, parts);
    require(chosen.size() == slots.size() && best.size() == documents.size(), "the lengths differ");
    bool whole = true;
    without_gil([&] {
        // A similar document turns up in many bands, and boilerplate for many documents.
        struct Recent {
            u64 slot = ~u64(0), document = 0;
        };
        std::vector<Recent> recent(1024);
        for (size_t i = 0; i < slots.size() && whole; ++i) {
            const u64 slot = slots[i] - first_slot, document = chosen[i];
            require(document < documents.size(), "there is no such document");
            if (!(whole = slot < records.size())) break;
            const Recent before = std::exchange(recent[slot % recent.size()], {slot, document});
            if (before.slot == slot && before.document == document) continue;
            // Keys that collide by chance may lead to a document of fewer parts.
            if (parts > records.size() - slot) continue;
            Match match{BINS, records[slot].number};
            for (size_t part = 0; part < parts; ++part) {
                const Record& record = records[slot + part];
                whole &= before.slot == slot ||
                         record.checksum == record.expected_checksum(slots[i] + part);
                const i64 own = agreements(documents[document][part], record.signature);
                match.agreements =
                    std::min(match.agreements, record.number == match.number ? own : 0);
            }
            best[document].consider(match);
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
