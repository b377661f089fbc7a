// A record as `near` sees it: parts, each of which must match on its own. Stored states depend on
// the digest.
#pragma once

#include <functional>
#include <numeric>

#include "kernel/dedup/lsh_bands.hpp"
#include "kernel/dedup/short_texts.hpp"
#include "kernel/text/invisible.hpp"
#include "kernel/text/licence_comment.hpp"

namespace maybeset {

struct Parts {
    // The MinHash minima of each part that is long enough to have them.
    std::span<const Minima> minima;
    // A digest of the short parts, and of where the long ones stand among them.
    Hash digest;
};

// Splits records into parts. Use one for each thread; a result is valid until the next call.
class PartReader {
public:
    // In version 1 of the rules a text is one part. From version 3, a long part that opens with a
    // large licence comment is followed by one more part: itself without that comment.
    PartReader(size_t rules_version, size_t ngram, size_t least_words)
        : rules_version_(rules_version),
          visible_(rules_version),
          minhash_(ngram, least_words, rules_version) {}

    // Reads a record's text, in which the byte 0xFF separates the parts.
    Parts operator()(std::string_view text) {
        if (rules_version_ == 1) {
            if (minhash_(text, minima_[0])) return {minima_, {}};
            return {{}, version_1_digest(text, scratch_)};
        }
        text = visible_(text);
        digests_.clear(), long_parts_ = 0;
        for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
            end = digests_.size() + 1 < MOST_PARTS ? text.find('\xff', start) : text.npos;
            const auto part = text.substr(start, end - start);
            const bool may_split = rules_version_ >= 3 && digests_.size() + 2 < MOST_PARTS;
            if (const size_t comment_end = may_split ? licence_comment_end(part) : 0)
                add_licensed(part, comment_end);
            else add(part);
        }
        const auto* bytes = reinterpret_cast<const char*>(digests_.data());
        return {{minima_.data(), long_parts_}, xxh3({bytes, digests_.size() * sizeof(Hash)})};
    }

private:
    // This is more parts than any record's fields give. It is a limit because text that is not
    // UTF-8 may hold any number of 0xFF.
    static constexpr size_t MOST_PARTS = 255;
    // A comment that wins at most this many bins has about a fifth of the shingles or less, too few
    // to make unlike texts match. Such a text stays one part, and so can match a copy that lacks
    // the comment.
    static constexpr size_t SMALL_COMMENT_BINS = BINS / 5;

    // Adds a part, and returns whether it is long enough to have minima.
    bool add(std::string_view part) {
        if (long_parts_ == minima_.size()) minima_.emplace_back();
        const bool is_long = minhash_(part, minima_[long_parts_]);
        long_parts_ += is_long;
        digests_.push_back(is_long ? Hash{} : short_digest_(part));
        return is_long;
    }

    void add_licensed(std::string_view part, size_t comment_end) {
        const auto rest = part.substr(comment_end);
        if (minima_.size() < long_parts_ + 2) minima_.resize(long_parts_ + 2);
        Minima &whole = minima_[long_parts_], &without = minima_[long_parts_ + 1];
        if (minhash_(rest, without)) {
            whole = without;
            minhash_.prepend(part.substr(0, comment_end), whole);
            const size_t comment_bins =
                std::transform_reduce(whole.begin(), whole.end(), without.begin(), size_t(0),
                                      std::plus(), std::not_equal_to());
            const size_t added = comment_bins > SMALL_COMMENT_BINS ? 2 : 1;
            long_parts_ += added;
            digests_.insert(digests_.end(), added, Hash{});
        } else if (add(part)) {
            digests_.push_back(short_digest_(rest));
        }
    }

    size_t rules_version_, long_parts_ = 0;
    VisibleText visible_;
    MinHasher minhash_;
    ShortDigester short_digest_;
    std::vector<Minima> minima_ = std::vector<Minima>(1);
    std::vector<Hash> digests_;
    std::string scratch_;
};

}  // namespace maybeset
