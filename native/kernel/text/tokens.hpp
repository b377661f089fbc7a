// Text to words: runs of letters, marks and digits after NFKC and case folding. Each character of
// a script written without spaces is a token that counts as a fraction of a word. Invisible
// characters are passed over, and invalid UTF-8 separates words.
// Stored states depend on these hashes.
#pragma once

#include <string>
#include <string_view>

#include "kernel/text/byte_scan.hpp"
#include "kernel/text/unicode.hpp"
#include "kernel/text/utf8.hpp"

namespace maybeset {

// The weights of tokens, in which all lengths are measured. Two English words translate to about
// four characters of Chinese or Japanese, and to about eleven of Thai, Lao, Khmer or Burmese.
inline constexpr u32 WORD = 22, HALF_WORD = 11, LETTER = 4;
// This many tokens weigh at least a word.
inline constexpr u32 MOST_WORD_TOKENS = 6;

// The weight of a character of a script written without spaces.
inline u8 unspaced_weight(u32 point, size_t rules_version) {
    return rules_version >= 3 && unicode::is_southeast_asian(point) ? LETTER : HALF_WORD;
}

struct Token {
    u64 hash;
    u8 weight;
    // True for a token that is only digits, or one character of a script written with spaces.
    bool trivial;
};

// The bytes of the text that a token came from. Tokens out of one character, as in "½", share them.
struct Span {
    i64 start, end;
};

// A token that is not a word, and the byte of the text at which it stands.
struct Insertion {
    size_t at;
    u64 hash;
};

// Bit i tells whether byte i of 64 passes `test`, which takes sixteen unsigned ones.
template <class Test>
[[gnu::always_inline]] inline u64 bytes_that(const char* bytes, Test test) {
    using Unsigned = u8 __attribute__((vector_size(16)));
    return hit_bits(bytes, [&](const char* at) { return Sixteen(test(load<Unsigned>(at))); });
}

// Bit i tells whether byte i of 64 is an ASCII letter or digit, or not ASCII at all.
inline u64 possible_word_bytes(const char* bytes) {
    return bytes_that(bytes, [](auto byte) {
        return ((byte | 0x20) - 'a' < 26) | (byte - '0' < 10) | (byte > 127);
    });
}

// Applies `Mask` to the 64 bytes from `at`, with zeros in place of those past the text's end.
template <u64 Mask(const char*)>
u64 mask_at(std::string_view text, size_t at) {
    if (text.size() - at >= 64) return Mask(text.data() + at);
    char padded[64] = {};
    text.copy(padded, 64, at);
    return Mask(padded);
}

// Keeps its buffers between texts; use one for each thread. What a call returns lasts until the
// next.
class Tokenizer {
public:
    // Before version 3 of the rules, an invisible character separates words, and every character
    // of a script without spaces is half a word.
    explicit Tokenizer(size_t rules_version = 3) : rules_version_(rules_version) {}

    struct Located {
        std::span<const Token> tokens;
        std::span<const Span> spans;
    };

    std::span<const Token> tokenize(std::string_view utf8) { return tokenize(utf8, {}); }

    // Each of `insertions`, which are in order, becomes a word among the others.
    std::span<const Token> tokenize(std::string_view utf8, std::span<const Insertion> insertions) {
        insertions_ = insertions;
        landmarks_.assign(1, {});
        scan<false>(utf8);
        insert_before(utf8.size());
        return {tokens_.data(), count_};
    }

    // A place at which tokenizing can restart: reading from `byte` gives the token numbered `token`
    // first.
    struct Landmark {
        size_t token, byte;
    };

    // Returns the landmarks of the last `tokenize`, which must have had no insertions. There is
    // about one for each chunk, and the first is at the start.
    std::span<const Landmark> landmarks() const { return landmarks_; }

    // Tokenizes more slowly, and also returns the byte span of each token.
    Located locate(std::string_view utf8) {
        spans_.clear();
        insertions_ = {};
        const auto tokens = scan<true>(utf8);
        return {tokens, spans_};
    }

private:
    static constexpr size_t CHUNK_BYTES = 2048;
    static constexpr u64 EACH_BYTE = 0x0101010101010101;

    // A word's hash takes its UTF-8 eight bytes at a time, padded with zeros, from last to first:
    // mix(first ^ carry(second ^ carry(...))). Since carry(0) is 0, more padding changes nothing.
    static u64 carry(u64 later) { return fold(later, GOLDEN); }

    // Finds the runs of possible word bytes. Noting all their edges first, a chunk at a time,
    // keeps the length of a word from deciding a branch.
    template <bool Locate>
    std::span<const Token> scan(std::string_view text) {
        count_ = 0;
        size_t edges[CHUNK_BYTES + 64], found = 0;
        u64 inside = 0;
        for (size_t at = 0; at <= text.size();) {
            for (const size_t stop = std::min(at + CHUNK_BYTES, text.size() + 1); at < stop;
                 at += 64) {
                const u64 mask = mask_at<possible_word_bytes>(text, at);
                u64 changes = mask ^ (mask << 1 | inside);
                inside = mask >> 63;
                size_t* out = edges + found;
                found += std::popcount(changes);
                const auto note = [&] {
                    for (int i = 0; i < 8; ++i, changes &= changes - 1) {
                        *out++ = at + __builtin_ctzll(changes | u64(1) << 63);
                    }
                };
                // Most prose has at most 24 edges in 64 bytes, so that many are noted without a
                // test. Entries past the last real edge are ignored.
                for (note(), note(), note(); changes;) note();
            }
            // The separator before a run belongs to it, as in `add_runs`.
            if (!Locate && count_ && found > 1) landmarks_.push_back({count_, edges[0] - 1});
            add_runs<Locate>(text, edges, found / 2);
            if (found % 2) edges[0] = edges[found - 1];
            found %= 2;
        }
        return {tokens_.data(), count_};
    }

    size_t next_insertion() const { return insertions_.empty() ? ~size_t(0) : insertions_[0].at; }

    Token take_insertion() {
        const u64 hash = insertions_[0].hash;
        insertions_ = insertions_.subspan(1);
        return {hash, WORD, true};
    }

    void insert_before(size_t at) {
        for (; next_insertion() < at; ++count_) *room_for(1) = take_insertion();
    }

    template <bool Locate>
    void add_runs(std::string_view text, const size_t* edges, size_t runs) {
        static constexpr auto FIRST_BYTES = [] {
            std::array<std::array<u64, 2>, 17> masks{};
            for (size_t length = 0; length <= 16; ++length) {
                for (size_t i = 0; i < length; ++i) masks[length][i / 8] |= u64(255) << i % 8 * 8;
            }
            return masks;
        }();
        Token* out = room_for(runs + insertions_.size());
        for (size_t insertion = next_insertion(); runs--; edges += 2) {
            const size_t start = edges[0], length = edges[1] - start;
            for (; insertion < start; insertion = next_insertion()) *out++ = take_insertion();
            if (length <= 16) [[likely]] {
                u64 halves[2];
                if (text.size() - start >= 16) [[likely]] {
                    std::memcpy(halves, text.data() + start, 16);
                } else {
                    halves[0] = padded_word(text, start), halves[1] = padded_word(text, start + 8);
                }
                // Bit 5 makes a letter small, and is set in digits already. Only letters have
                // bit 6.
                const u64 first = (halves[0] | 0x20 * EACH_BYTE) & FIRST_BYTES[length][0];
                const u64 second = (halves[1] | 0x20 * EACH_BYTE) & FIRST_BYTES[length][1];
                if (!((first | second) & 0x80 * EACH_BYTE)) [[likely]] {
                    const bool digits = !((first | second) & 0x40 * EACH_BYTE);
                    *out++ = {mix(first ^ carry(second)), WORD, bool(digits | (length == 1))};
                    if constexpr (Locate) spans_.push_back({i64(start), i64(start + length)});
                    continue;
                }
            }
            count_ = size_t(out - tokens_.data());
            // The separator before is taken along, because "=" and U+0338 compose to "≠".
            add_any<Locate>(text.data(), start - (start > 0), start + length);
            out = room_for(runs + insertions_.size()), insertion = next_insertion();
        }
        count_ = size_t(out - tokens_.data());
    }

    static u64 padded_word(std::string_view text, size_t at) {
        if (at + 8 <= text.size()) return load<u64>(text.data() + at);
        u64 word = 0;
        for (size_t i = text.size(); i-- > at;) word = word << 8 | u8(text[i]);
        return word;
    }

    template <bool Locate>
    [[gnu::noinline, gnu::flatten]] void add_any(const char* text, size_t start, size_t end) {
        using unicode::Kind;
        size_t bytes = 0, characters = 0;
        bool digits = true;
        Span span{};
        const auto add = [&](Token token) {
            insert_before(size_t(span.start));
            *room_for(1) = token, ++count_;
            if constexpr (Locate) spans_.push_back(span);
        };
        const auto end_word = [&] {
            if (!bytes) return;
            std::memset(&word_[bytes], 0, 8);
            u64 hash = 0;
            for (size_t i = (bytes + 7) / 8; i--;) hash = load<u64>(&word_[8 * i]) ^ carry(hash);
            add({mix(hash), WORD, digits || characters == 1});
            bytes = characters = 0, digits = true;
        };
        const auto take = [&](u32 point, Kind kind, const char* from, const char* to) {
            if (kind == Kind::separator) return end_word();
            if (kind == Kind::unspaced) {
                end_word();
                char alone[8] = {};
                put_utf8(alone, point);
                span = {from - text, to - text};
                return add({mix(load<u64>(alone)), unspaced_weight(point, rules_version_), false});
            }
            if (word_.size() < bytes + 16) word_.resize(2 * bytes + 64);
            span = {bytes ? span.start : from - text, to - text};
            bytes = size_t(put_utf8(&word_[bytes], point) - word_.data());
            ++characters, digits &= kind == Kind::digit;
        };
        unicode::normalize(text + start, text + end, rules_version_ >= 3, points_, take);
        end_word();
    }

    Token* room_for(size_t more) {
        if (tokens_.size() < count_ + more) [[unlikely]]
            tokens_.resize(count_ + more + CHUNK_BYTES);
        return tokens_.data() + count_;
    }

    size_t rules_version_;
    std::vector<Token> tokens_;
    size_t count_ = 0;
    std::span<const Insertion> insertions_;  // those still to come
    std::vector<Span> spans_;
    std::vector<Landmark> landmarks_;
    std::vector<u32> points_;
    std::string word_;
};

// Whether the tokens weigh at least `least`. It reads no more of them than it must.
inline bool has_weight(std::span<const Token> tokens, size_t least) {
    if (LETTER * tokens.size() >= least) return true;
    size_t sum = 0;
    return std::ranges::any_of(tokens, [&](Token token) { return (sum += token.weight) >= least; });
}

inline size_t total_weight(std::span<const Token> tokens) {
    size_t sum = 0;
    for (const Token& token : tokens) sum += token.weight;
    return sum;
}

}  // namespace maybeset
