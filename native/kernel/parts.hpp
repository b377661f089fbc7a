// A record as `near` sees it: parts, each of which must match on its own. Stored states depend on
// the digest.
#pragma once

#include "kernel/bands.hpp"
#include "kernel/short_texts.hpp"

namespace maybeset {

struct Parts {
    // Of each part that is long enough to have them.
    std::span<const Minima> minima;
    // Of the short parts, and of where the long ones stand among them.
    Hash digest;
};

// Use one for each thread. What a call returns lasts until the next.
class PartReader {
public:
    // `version` is that of the state. In version 1 a text is one part, and has no operators.
    PartReader(size_t version, size_t ngram, size_t least_words)
        : is_version_1_(version == 1), minhash_(ngram, least_words, !is_version_1_) {}

    // The byte 0xFF stands between parts.
    Parts operator()(std::string_view text) {
        if (is_version_1_) {
            if (const Minima* minima = minhash_(text)) return {{minima, 1}, {}};
            return {{}, version_1_digest(text, scratch_)};
        }
        minima_.clear(), digests_.clear();
        for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
            end = digests_.size() + 1 < MOST_PARTS ? text.find('\xff', start) : text.npos;
            const auto part = text.substr(start, end - start);
            const Minima* minima = minhash_(part);
            if (minima) minima_.push_back(*minima);
            digests_.push_back(minima ? Hash{} : short_digest_(part));
        }
        const auto* bytes = reinterpret_cast<const char*>(digests_.data());
        return {minima_, xxh3({bytes, digests_.size() * sizeof(Hash)})};
    }

private:
    // More than any record's fields give. Text that is not UTF-8 may hold any number of 0xFF.
    static constexpr size_t MOST_PARTS = 255;

    bool is_version_1_;
    MinHasher minhash_;
    ShortDigester short_digest_;
    std::vector<Minima> minima_;
    std::vector<Hash> digests_;
    std::string scratch_;
};

}  // namespace maybeset
