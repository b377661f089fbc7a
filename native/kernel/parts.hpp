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
            if (minhash_(text, minima_[0])) return {minima_, {}};
            return {{}, version_1_digest(text, scratch_)};
        }
        digests_.clear();
        size_t long_parts = 0;
        for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
            end = digests_.size() + 1 < MOST_PARTS ? text.find('\xff', start) : text.npos;
            const auto part = text.substr(start, end - start);
            if (long_parts == minima_.size()) minima_.emplace_back();
            const bool is_long = minhash_(part, minima_[long_parts]);
            long_parts += is_long;
            digests_.push_back(is_long ? Hash{} : short_digest_(part));
        }
        const auto* bytes = reinterpret_cast<const char*>(digests_.data());
        return {{minima_.data(), long_parts}, xxh3({bytes, digests_.size() * sizeof(Hash)})};
    }

private:
    // More than any record's fields give. Text that is not UTF-8 may hold any number of 0xFF.
    static constexpr size_t MOST_PARTS = 255;

    bool is_version_1_;
    MinHasher minhash_;
    ShortDigester short_digest_;
    std::vector<Minima> minima_ = std::vector<Minima>(1);
    std::vector<Hash> digests_;
    std::string scratch_;
};

}  // namespace maybeset
