// maybeset._native.near: signatures, their bands, and the choice among similar documents.
#include "binding/texts.hpp"
#include "kernel/dedup/record_parts.hpp"

namespace maybeset {
namespace {

Bands checked_bands(size_t count, size_t rows) {
    require(count - 1 < BINS && rows - 1 < BINS / count, "the bands do not fit a signature");
    return {count, rows};
}

// The signatures of long documents, each as one text.
struct SignedDocuments {
    Texts texts;

    explicit SignedDocuments(Texts given) : texts(given) {
        for (size_t i = 0; i < size(); ++i) {
            require(!texts[i].empty() && texts[i].size() % BINS == 0, "a signature is cut");
        }
    }
    size_t size() const { return texts.size(); }
    Signatures operator[](size_t i) const {
        return {reinterpret_cast<const Signature*>(texts[i].data()), texts[i].size() / BINS};
    }
};

// Notes each text's number of long parts. A text with some gets the next signatures and `count`
// keys, any other its digest. It stops at a text whose signatures do not fit, and returns the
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
                digests[i] = digest;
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

// Fills `keys` with equally many for each of the chosen places: the one at which it stands, and
// those that follow it on its path.
void path_keys(size_t count, size_t rows, Texts signatures, std::span<const u64> chosen,
               std::span<const Place> places, std::span<u64> keys) {
    const Bands bands = checked_bands(count, rows);
    const SignedDocuments documents(signatures);
    require(places.size() == documents.size() * count, "places and signatures differ in length");
    const size_t width = keys.size() / std::max<size_t>(chosen.size(), 1);
    for (auto next = keys.begin(); const u64 at : chosen) {
        require(at < places.size(), "there is no such place");
        auto [key, step] = places[at];
        for (size_t i = 0; i < width; ++i) {
            if (i) key = bands.next_key(key, step++, documents[at / count], at % count);
            *next++ = key;
        }
    }
}

// `slots` has the stored document, or -1, for each key that `path_keys` gave. This moves each
// chosen place past its taken keys. It returns the places that have not come to a free key or to
// the end of their path, and pairs of a document and a slot that it has passed.
auto advance(size_t count, size_t rows, Texts signatures, std::span<const u64> chosen,
             std::span<Place> places, std::span<const i64> slots) {
    const Bands bands = checked_bands(count, rows);
    const SignedDocuments documents(signatures);
    require(places.size() == documents.size() * count, "places and signatures differ in length");
    const size_t width = slots.size() / std::max<size_t>(chosen.size(), 1);
    std::vector<u64> walking;
    std::vector<std::array<i64, 2>> passed;
    for (size_t i = 0; i < chosen.size(); ++i) {
        const u64 at = chosen[i];
        require(at < places.size(), "there is no such place");
        auto& [key, step] = places[at];
        size_t taken = 0;
        for (; taken < width && step < Bands::PATH_KEYS && slots[i * width + taken] >= 0; ++taken) {
            const std::array pair{i64(at / count), slots[i * width + taken]};
            // A similar document turns up in many bands.
            if (passed.empty() || passed.back() != pair) passed.push_back(pair);
            key = bands.next_key(key, step++, documents[at / count], at % count);
        }
        if (taken == width && step < Bands::PATH_KEYS) walking.push_back(at);
    }
    return std::tuple(std::move(walking), std::move(passed));
}

void count_agreements(Texts ones, Texts others, std::span<i64> out) {
    require(ones.size() == out.size() && others.size() == out.size(), "the lengths differ");
    const SignedDocuments a(ones), b(others);
    for (size_t i = 0; i < out.size(); ++i) out[i] = agreements(a[i], b[i]);
}

void choose_among(size_t count, size_t rows, Texts signatures, std::span<const i64> numbers,
                  i64 needed, std::span<Place> places, std::span<Match> best) {
    const Bands bands = checked_bands(count, rows);
    const SignedDocuments documents(signatures);
    require(places.size() == documents.size() * count && numbers.size() == documents.size() &&
                best.size() == documents.size(),
            "the lengths differ");
    require(places.size() < UINT32_MAX, "there are too many documents");
    without_gil([&] { choose(bands, documents, numbers, needed, places, best); });
}

// Gives each document the lowest index among those that keys connect it to. The pairs of a document
// and one of its keys are sorted by key.
void connect(std::span<const u64> documents, std::span<const u64> keys, std::span<u64> groups) {
    require(keys.size() == documents.size() &&
                std::ranges::all_of(documents, [&](u64 at) { return at < groups.size(); }),
            "there is no such document");
    std::iota(groups.begin(), groups.end(), 0);
    const auto root = [&](u64 at) {
        while (groups[at] != at) at = groups[at] = groups[groups[at]];
        return at;
    };
    for (size_t i = 1; i < keys.size(); ++i) {
        if (keys[i] != keys[i - 1]) continue;
        const u64 one = root(documents[i]), other = root(documents[i - 1]);
        groups[std::max(one, other)] = std::min(one, other);
    }
    for (u64& group : groups) group = groups[group];
}

// The checksum of a stored record, which begins with it. It depends on the record's position, so
// one in the wrong place is damaged too.
template <class Record>
auto checksum_of(const Record& record, u64 position) {
    constexpr size_t SKIPPED = sizeof record.checksum;
    const u64 hash =
        XXH3_64bits(reinterpret_cast<const char*>(&record) + SKIPPED, sizeof record - SKIPPED);
    return decltype(record.checksum)(hash ^ mix(position + 1));
}

// A long part of a kept document, as it is stored.
struct [[gnu::packed]] Record {
    u32 checksum;
    i64 number;
    PackedSignature signature;
};

// The same as 0.1.0 and 0.2.0 stored it.
struct OldRecord {
    u64 checksum;
    i64 number;
    Signature signature;
};

void make_records(Texts signatures, std::span<const i64> numbers, std::span<Record> records) {
    const SignedDocuments documents(signatures);
    require(numbers.size() == documents.size(), "the lengths differ");
    without_gil([&] {
        for (size_t i = 0, made = 0; i < documents.size(); ++i) {
            for (const Signature& part : documents[i]) {
                require(made < records.size(), "the lengths differ");
                records[made++] = {0, numbers[i], PackedSignature::of(part)};
            }
        }
    });
}

// False if one is damaged. The first has that position in its file.
bool convert_records(std::span<const OldRecord> old, u64 first, std::span<Record> records) {
    require(old.size() == records.size(), "the lengths differ");
    for (size_t i = 0; i < old.size(); ++i) {
        if (old[i].checksum != checksum_of(old[i], first + i)) return false;
        records[i] = {0, old[i].number, PackedSignature::of(old[i].signature)};
    }
    return true;
}

// Fills in the checksums of records that are to be stored from position `first` on.
void seal_records(std::span<Record> records, u64 first) {
    without_gil([&] {
        for (Record& record : records) record.checksum = checksum_of(record, first++);
    });
}

// Reads from a file of `stored` records, without mapping it. False if one is damaged.
bool read_records(int file, u64 stored, std::span<const u64> positions, std::span<Record> out) {
    require(positions.size() == out.size(), "the lengths differ");
    bool whole = true;
    without_gil([&] {
        for (size_t i = 0; i < out.size() && whole; ++i) {
            out[i] = {0, -1, {}};
            if (positions[i] >= stored) continue;
            const auto got =
                pread(file, &out[i], sizeof(Record), off_t(positions[i] * sizeof(Record)));
            if (got < 0) throw std::system_error(errno, std::generic_category());
            whole = got == sizeof(Record) && out[i].checksum == checksum_of(out[i], positions[i]);
        }
    });
    return whole;
}

// Compares each of the `chosen` documents with a stored one. `which` has, for each of its parts in
// turn, the index of a record. False if the first record of one is not there.
bool compare(Texts signatures, std::span<const u64> chosen, std::span<const Record> records,
             std::span<const u64> which, std::span<Match> best) {
    const SignedDocuments documents(signatures);
    require(best.size() == documents.size(), "the lengths differ");
    bool whole = true;
    without_gil([&] {
        std::vector<PackedSignature> packed;
        u64 packed_document = ~u64(0);
        for (size_t next = 0; const u64 document : chosen) {
            require(document < documents.size(), "there is no such document");
            const Signatures parts = documents[document];
            require(next + parts.size() <= which.size(), "the lengths differ");
            const auto own = which.subspan(std::exchange(next, next + parts.size()), parts.size());
            require(std::ranges::max(own) < records.size(), "there is no such record");
            if (std::exchange(packed_document, document) != document) {
                packed.resize(parts.size());
                std::ranges::transform(parts, packed.begin(), PackedSignature::of);
            }
            Match match{BINS, records[own[0]].number};
            whole &= match.number >= 0;
            for (size_t part = 0; part < parts.size(); ++part) {
                // Keys that collide by chance may lead to a document of fewer parts.
                const Record& record = records[own[part]];
                const i64 count = agreements(packed[part], record.signature);
                match.agreements =
                    std::min(match.agreements, record.number == match.number ? count : 0);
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
        {function<fingerprint>("fingerprint"), function<path_keys>("path_keys"),
         function<advance>("advance"), function<count_agreements>("count_agreements"),
         function<choose_among>("choose"), function<connect>("connect"),
         function<make_records>("make_records"), function<convert_records>("convert_records"),
         function<seal_records>("seal_records"), function<read_records>("read_records"),
         function<compare>("compare")});
}

}  // namespace maybeset
