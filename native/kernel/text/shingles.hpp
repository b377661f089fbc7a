// Hashes of runs of n words, at a constant cost for each. Stored states depend on them.
//
// A run's hash is a polynomial in its tokens' hashes, modulo the prime 2^61 - 1. Modulo 2^64,
// repetitive text would collide whatever the base. The 128-bit form takes two such polynomials.
#pragma once

#include <stdexcept>
#include <type_traits>

#include "kernel/text/tokens.hpp"

namespace maybeset {

// Hashes the n-grams of a text. `Result` is u64 or Hash. Use one for each thread.
template <class Result>
class Shingler {
public:
    static constexpr size_t MOST_WORDS = 1000;

    explicit Shingler(size_t words) : weight_(WORD * words) {
        if (words - 1 >= MOST_WORDS) throw std::invalid_argument("an n-gram has 1 to 1000 words");
        prefixes_.resize(std::bit_ceil(MOST_WORD_TOKENS * words + 1));
        Sums power;
        power.fill(1);
        for (size_t length = 0; length <= MOST_WORD_TOKENS * words; ++length) {
            powers_.push_back(power);
            power = extended(power, 0);
        }
    }

    // Calls `take(first, end, hash)`, in order, for each token from which the text has n words:
    // tokens[first:end] is the shortest run from there that does.
    template <class Take>
    void each(std::span<const Token> tokens, Take take) {
        each_run<false>(tokens, take);
    }

    // The same for each token up to which the text has n words, and at which no run of `each` ends:
    // tokens[first:end] is the shortest run that ends with it. Only tokens of unequal weight give
    // any.
    template <class Take>
    void each_extended(std::span<const Token> tokens, Take take) {
        each_run<true>(tokens, take);
    }

    // Returns the hash that `each` gives to a run of exactly these tokens.
    static Result whole(std::span<const Token> tokens) {
        Sums sums{};
        for (const Token& token : tokens) sums = extended(sums, token.hash);
        return finished(sums);
    }

private:
    static constexpr size_t LANES = sizeof(Result) / sizeof(u64);
    static constexpr u64 PRIME = (u64(1) << 61) - 1;
    // The fractional parts of the square roots of 2 and 3, to 60 bits.
    static constexpr u64 BASES[] = {0x6a09e667f3bcc90, 0xbb67ae8584caa73};

    // One sum for each polynomial. Each is below 2^61 + 8, but not always fully reduced.
    using Sums = std::array<u64, LANES>;

    template <bool Extended, class Take>
    void each_run(std::span<const Token> tokens, Take take) {
        Sums* const prefixes = prefixes_.data();
        const Sums* const powers = powers_.data();
        const size_t wrap = prefixes_.size() - 1, wanted = weight_;
        Sums prefix = prefixes[0] = {};
        const auto give = [&](size_t first, size_t end) {
            Sums run;
            for (size_t lane = 0; lane < LANES; ++lane) {
                const u64 before = times(prefixes[first & wrap][lane], powers[end - first][lane]);
                run[lane] = prefix[lane] + 4 * PRIME - before;
            }
            take(first, end, finished(run));
        };
        for (size_t first = 0, end = 0, held = 0; end < tokens.size();) {
            prefix = extended(prefix, tokens[end].hash);
            held += tokens[end].weight;
            prefixes[++end & wrap] = prefix;
            if (Extended && first && held < wanted) give(first - 1, end);
            for (; held >= wanted; held -= tokens[first++].weight) {
                if (!Extended) give(first, end);
            }
        }
    }

    static u64 reduced(u64 value) { return (value & PRIME) + (value >> 61); }

    // Multiplies modulo the prime. The result is below 2^62 + 32, for factors below 2^61 + 8.
    static u64 times(u64 a, u64 b) {
        const auto product = __extension__(unsigned __int128) a * b;
        return (u64(product) & PRIME) + u64(product >> 61);
    }

    static Sums extended(Sums sums, u64 token) {
        for (size_t lane = 0; lane < LANES; ++lane) {
            const u64 term = lane ? token & PRIME : token >> 3;
            sums[lane] = reduced(times(sums[lane], BASES[lane]) + term);
        }
        return sums;
    }

    static Result finished(Sums sums) {
        for (u64& sum : sums) {
            sum = reduced(sum);
            sum = mix(std::min(sum, sum - PRIME));
        }
        return std::bit_cast<Result>(sums);
    }

    size_t weight_;
    std::vector<Sums> prefixes_;  // a ring of the sums up to each of the latest tokens
    std::vector<Sums> powers_;
};

}  // namespace maybeset
