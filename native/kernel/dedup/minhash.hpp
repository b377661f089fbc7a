// A text's MinHash signature. Stored states depend on it.
#pragma once

#include "kernel/hash/key_hash.hpp"
#include "kernel/text/operators.hpp"
#include "kernel/text/shingles.hpp"

namespace maybeset {

inline constexpr size_t BIN_BITS = 10, BINS = 1 << BIN_BITS;

// For each bin, a word that names the shingle which won it.
using Minima = std::array<u64, BINS>;

// One byte of each minimum, from which the later keys of a band are made.
struct Signature {
    u8 bytes[BINS];

    static Signature of(const Minima& minima) {
        Signature signature;
        for (size_t bin = 0; bin < BINS; ++bin) signature.bytes[bin] = u8(minima[bin]);
        return signature;
    }
};

// A record has a signature for each long part, and is as similar to another as its least similar.
using Signatures = std::span<const Signature>;

// The two lowest bits of each minimum, which are what is stored and compared. Two of these agree in
// a bin as often as their texts' Jaccard similarity says, and otherwise once in four times.
struct PackedSignature {
    static constexpr size_t BYTES = BINS / 4;

    u8 bytes[BYTES];

    static PackedSignature of(const Signature& full) {
        PackedSignature packed;
        for (size_t at = 0; at < BYTES; ++at) {
            const u8* const bins = full.bytes + at;
            packed.bytes[at] = u8((bins[0] & 3) | (bins[BYTES] & 3) << 2 |
                                  (bins[2 * BYTES] & 3) << 4 | bins[3 * BYTES] << 6);
        }
        return packed;
    }
};

inline u32 agreements(const PackedSignature& a, const PackedSignature& b) {
    using Sixteen = u8 __attribute__((vector_size(16)));
    Sixteen differences = {};
    for (size_t at = 0; at < PackedSignature::BYTES; at += 16) {
        Sixteen bits = load<Sixteen>(a.bytes + at) ^ load<Sixteen>(b.bytes + at);
        bits = (bits | bits >> 1) & 0x55;
        bits = (bits + (bits >> 2)) & 0x33;
        differences += (bits + (bits >> 4)) & 0x0f;
    }
    u32 sum = 0;
    for (const u8 count : std::bit_cast<std::array<u8, 16>>(differences)) sum += count;
    return BINS - sum;
}

// Documents with different numbers of long parts do not match.
inline u32 agreements(Signatures a, Signatures b) {
    u32 least = a.size() == b.size() ? BINS : 0;
    for (size_t part = 0; least && part < a.size(); ++part) {
        least =
            std::min(least, agreements(PackedSignature::of(a[part]), PackedSignature::of(b[part])));
    }
    return least;
}

// One-permutation MinHash, repeated until no bin is empty: in each round every shingle falls into
// one bin, and the least value of the earliest round wins it. This is the fast similarity sketch
// of Dahlgaard, Knudsen and Thorup, whose variance is no greater for short texts than that of
// independent permutations. Use one for each thread.
class MinHasher {
public:
    // Operators count as words from version 2 of the rules.
    MinHasher(size_t ngram, size_t least_words, size_t rules_version)
        : tokenizer_(rules_version),
          shingler_(ngram),
          most_shingle_tokens_(MOST_WORD_TOKENS * ngram),
          least_weight_(WORD * std::max(ngram, least_words)),
          operators_count_(rules_version >= 2) {}

    // Computes the text's minima. For a text with too few words, it returns false and leaves them
    // alone.
    bool operator()(std::string_view text, Minima& minima) { return read(text, false, minima); }

    // Turns the minima of the last text, which was long enough, into those of `start` followed by
    // that text. This spares reading it again.
    void prepend(std::string_view start, Minima& minima) {
        read(start, true, minima);
        unfinished_.insert(unfinished_.end(), opening_.begin(), opening_.end());
        add(unfinished_, minima);
    }

private:
    // A text is read in pieces, so that a huge one needs no more memory.
    static constexpr size_t PIECE_BYTES = 1 << 18;
    static constexpr u64 EMPTY = ~u64(0), VALUE_BITS = 48, LAST_ROUND = 0xfffe;

    // With `is_prefix`, it adds to `minima` and leaves the text's last tokens in `unfinished_`.
    bool read(std::string_view text, bool is_prefix, Minima& minima) {
        bool is_long = is_prefix;
        OperatorFinder finder(text);
        for (unfinished_.clear(); !text.empty();) {
            const auto piece = text.substr(0, text.find_first_of(" \n", PIECE_BYTES));
            text.remove_prefix(piece.size());
            if (operators_count_) finder.find(piece, operators_);
            auto tokens = tokenizer_.tokenize(piece, operators_);
            if (!unfinished_.empty()) {
                unfinished_.insert(unfinished_.end(), tokens.begin(), tokens.end());
                tokens = unfinished_;
            }
            if (!is_long && has_weight(tokens, least_weight_)) {
                is_long = true;
                minima.fill(EMPTY);
                opening_.assign(tokens.data(),
                                tokens.data() + std::min(tokens.size(), most_shingle_tokens_));
            }
            // Each shingle starts at a token of its own. The tokens after them wait for more text.
            if (is_long) tokens = tokens.subspan(add(tokens, minima));
            if (is_prefix || !text.empty()) unfinished_ = std::vector(tokens.begin(), tokens.end());
        }
        return is_long;
    }

    // Adds the tokens' shingles to `minima`, and returns how many there were.
    size_t add(std::span<const Token> tokens, Minima& minima) {
        if (shingles_.size() < tokens.size()) shingles_.resize(tokens.size());
        u64* end = shingles_.data();
        shingler_.each(tokens, [&](size_t, size_t, u64 hash) { *end++ = hash; });
        throw_into_bins({shingles_.data(), end}, minima);
        return size_t(end - shingles_.data());
    }

    static void throw_into_bins(std::span<u64> shingles, Minima& minima) {
        size_t settled = 0, thrown = 0;
        bool distinct = false;
        for (u64 round = 0; settled < BINS && round <= LAST_ROUND; ++round) {
            // Distinct shingles would have filled the bins by now, so this text repeats itself.
            if (!distinct && thrown > 16 * BINS) {
                std::ranges::sort(shingles);
                shingles = shingles.first(shingles.size() - std::ranges::unique(shingles).size());
                distinct = true;
            }
            const u64 factor = mix(round + GOLDEN) | 1;
            const auto offer = [&](u64 product) {
                u64& least = minima[product >> (64 - BIN_BITS)];
                least =
                    std::min(least, round << VALUE_BITS | product << BIN_BITS >> (64 - VALUE_BITS));
            };
            // Eight shingles are read before any is stored, since some processors let no load pass
            // a store to an unknown address.
            size_t at = 0;
            for (u64 products[8]; at + 8 <= shingles.size(); at += 8) {
                for (size_t i = 0; i < 8; ++i) products[i] = shingles[at + i] * factor;
                asm volatile("" ::: "memory");
                for (const u64 product : products) offer(product);
            }
            for (; at < shingles.size(); ++at) offer(shingles[at] * factor);
            thrown += shingles.size();
            while (settled < BINS && minima[settled] >> VALUE_BITS <= round) ++settled;
        }
    }

    Tokenizer tokenizer_;
    Shingler<u64> shingler_;
    size_t most_shingle_tokens_, least_weight_;
    bool operators_count_;
    std::vector<Insertion> operators_;
    std::vector<Token> unfinished_;
    std::vector<Token> opening_;  // of the last long text, at least a shingle
    std::vector<u64> shingles_;
};

}  // namespace maybeset
