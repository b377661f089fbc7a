// A text's MinHash signature, and the digest that stands for a text too short to have one.
// Stored states depend on both.
#pragma once

#include "kernel/hash.hpp"
#include "kernel/shingles.hpp"

namespace maybeset {

inline constexpr size_t BIN_BITS = 10, BINS = 1 << BIN_BITS;

// For each bin, a word that names the shingle which won it.
using Minima = std::array<u64, BINS>;

// One byte of each minimum. Two signatures agree in a bin as often as their texts' Jaccard
// similarity says, and otherwise once in 256 times.
struct Signature {
    u8 bytes[BINS];

    static Signature of(const Minima& minima) {
        Signature signature;
        for (size_t bin = 0; bin < BINS; ++bin) signature.bytes[bin] = u8(minima[bin]);
        return signature;
    }
};

inline u32 agreements(const Signature& a, const Signature& b) {
    using Sixteen = u8 __attribute__((vector_size(16)));
    Sixteen counts[2] = {};
    for (size_t at = 0; at < BINS; at += 32) {
        for (size_t half = 0; half < 2; ++half) {
            const size_t from = at + 16 * half;
            counts[half] -= Sixteen(load<Sixteen>(a.bytes + from) == load<Sixteen>(b.bytes + from));
        }
    }
    u32 sum = 0;
    for (const u8 count : std::bit_cast<std::array<u8, 16>>(counts[0] + counts[1])) sum += count;
    return sum;
}

// One-permutation MinHash, repeated until no bin is empty: in each round every shingle falls into
// one bin, and the least value of the earliest round wins it. This is the fast similarity sketch
// of Dahlgaard, Knudsen and Thorup, whose variance is no greater for short texts than that of
// independent permutations. Use one for each thread.
class MinHasher {
public:
    MinHasher(size_t ngram, size_t least_words)
        : shingler_(ngram), least_half_words_(2 * std::max(ngram, least_words)) {}

    // Null for a text with too few words. The result lasts until the next call.
    const Minima* operator()(std::string_view text) {
        bool is_long = false;
        for (unfinished_.clear(); !text.empty();) {
            const auto piece = text.substr(0, text.find_first_of(" \n", PIECE_BYTES));
            text.remove_prefix(piece.size());
            auto tokens = tokenizer_.tokenize(piece);
            if (!unfinished_.empty()) {
                unfinished_.insert(unfinished_.end(), tokens.begin(), tokens.end());
                tokens = unfinished_;
            }
            if (!is_long && (tokens.size() >= least_half_words_ ||
                             count_half_words(tokens) >= least_half_words_)) {
                is_long = true;
                minima_.fill(EMPTY);
            }
            // Each shingle starts at a token of its own. The tokens after them wait for more text.
            if (is_long) tokens = tokens.subspan(add(tokens));
            if (!text.empty()) unfinished_ = std::vector(tokens.begin(), tokens.end());
        }
        return is_long ? &minima_ : nullptr;
    }

private:
    // A text is read in pieces, so that a huge one needs no more memory.
    static constexpr size_t PIECE_BYTES = 1 << 18;
    static constexpr u64 EMPTY = ~u64(0), VALUE_BITS = 48, LAST_ROUND = 0xfffe;

    // Returns the number of shingles.
    size_t add(std::span<const Token> tokens) {
        if (shingles_.size() < tokens.size()) shingles_.resize(tokens.size());
        u64* end = shingles_.data();
        shingler_.each(tokens, [&](size_t, size_t, u64 hash) { *end++ = hash; });
        throw_into_bins({shingles_.data(), end});
        return size_t(end - shingles_.data());
    }

    void throw_into_bins(std::span<u64> shingles) {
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
                u64& least = minima_[product >> (64 - BIN_BITS)];
                least =
                    std::min(least, round << VALUE_BITS | product << BIN_BITS >> (64 - VALUE_BITS));
            };
            // Eight are read first. Some processors let no load pass a store of unknown address.
            size_t at = 0;
            for (u64 products[8]; at + 8 <= shingles.size(); at += 8) {
                for (size_t i = 0; i < 8; ++i) products[i] = shingles[at + i] * factor;
                asm volatile("" ::: "memory");
                for (const u64 product : products) offer(product);
            }
            for (; at < shingles.size(); ++at) offer(shingles[at] * factor);
            thrown += shingles.size();
            while (settled < BINS && minima_[settled] >> VALUE_BITS <= round) ++settled;
        }
    }

    Tokenizer tokenizer_;
    Shingler<u64> shingler_;
    size_t least_half_words_;
    std::vector<Token> unfinished_;
    std::vector<u64> shingles_;
    Minima minima_;
};

inline bool is_space(u32 point) {
    return point - '\t' < 5 || point == ' ' || point == 0x85 || point == 0xa0 || point == 0x1680 ||
           point - 0x2000 < 11 || point - 0x2028 < 2 || point == 0x202f || point == 0x205f ||
           point == 0x3000;
}

// A digest of the text with its case folded, its ends trimmed and each run of spaces made one.
// Nothing else is normalised, since in a few words "10²" and "102" make all the difference.
inline Hash loose_digest(std::string_view text, std::string& scratch) {
    // Folding makes at most three times the bytes.
    if (scratch.size() < 3 * text.size()) scratch.resize(3 * text.size());
    char* out = scratch.data();
    bool gap = false;
    for (const char *at = text.data(), *const end = at + text.size(); at < end;) {
        const char* const from = at;
        const u32 point = unicode::decode(at, end);
        if (is_space(point)) {
            gap = out != scratch.data();
            continue;
        }
        if (gap) *out++ = ' ', gap = false;
        if (point < 0x80) {
            *out++ = char(point - 'A' < 26 ? point | 0x20 : point);
        } else if (unicode::properties(point).folds()) {
            for (const u32 part : unicode::folded(point)) out = put_utf8(out, part);
        } else {
            out = std::copy(from, at, out);
        }
    }
    return xxh3({scratch.data(), out});
}

}  // namespace maybeset
