// Text to terms: the stems of its content words, and its numbers. `--rephrased` compares these.
#pragma once

#include <string>
#include <vector>

#include "kernel/text/byte_scan.hpp"
#include "kernel/text/english_stems.hpp"
#include "kernel/text/unicode.hpp"
#include "kernel/text/utf8.hpp"

namespace maybeset {

// A term is a hash whose lowest bit tells that it is a number.
using Term = u64;

inline bool is_number(Term term) { return term & 1; }

// Keeps its buffers between texts; use one for each thread.
class TermReader {
public:
    // Calls `take(term, start, end)` for each term, with its place in bytes. Returns the number of
    // words, which includes stop words. Scripts that are written without spaces give no terms.
    size_t read(std::string_view text, auto take) {
        const char *const begin = text.data(), *const end = begin + text.size();
        const auto found = [&](Term term, const char* from, const char* to) {
            if (term != NO_TERM) take(term, size_t(from - begin), size_t(to - begin));
        };
        words_ = 0;
        for (const char* at = begin; at < end;) {
            const char* const start = at;
            if (is_digit(*at)) {
                const Term term = read_number(at, end);
                found(term, start, at);
            } else if (is_letter(*at) || u8(*at) > 127) {
                at = end_of_ascii_word(at, end);
                if (at < end && u8(*at) > 127) {
                    while (at < end && (is_letter(*at) || u8(*at) > 127)) ++at;
                    read_any_script(start, at, found);
                } else {
                    found(ascii_word(start, size_t(at - start), end), start, at);
                }
            } else {
                ++at;
            }
        }
        return words_;
    }

private:
    static constexpr Term NO_TERM = 0;

    static bool is_digit(char byte) { return u8(byte - '0') < 10; }
    static bool is_capital(char byte) { return u8(byte - 'A') < 26; }
    static bool is_letter(char byte) { return u8((byte | 0x20) - 'a') < 26; }

    static Term word_term(u64 stem) { return mix(stem) & ~u64(1); }
    static Term number_term(u64 digits) { return mix(digits) | 1; }
    // Up to eight bytes give what `english::Letters` holds of them.
    static u64 hash_of(std::string_view bytes) {
        u64 hash = 0;
        for (size_t at = 0; at < bytes.size(); at += 8)
            hash = mix(hash) ^ english::Letters::of(bytes.substr(at)).first;
        return hash;
    }

    // A capital starts a new word, so "parseHTTPHeader" has three.
    static const char* end_of_ascii_word(const char* at, const char* end) {
        const char* const start = at;
        at += is_capital(*at);
        if (at > start && at < end && is_capital(*at)) {
            while (at < end && is_capital(*at)) ++at;
            const bool word_follows = end - at > 1 && is_letter(at[0]) && is_letter(at[1]);
            return at - word_follows;
        }
        for (unsigned small = 16; small == 16; at += small) {
            const Sixteen bytes = load_sixteen(at, end);
            small = first_hit((bytes < 'a') | (bytes > 'z'));
        }
        return at;
    }

    Term ascii_word(const char* start, size_t length, const char* end) {
        ++words_;
        if (length == 1) return NO_TERM;
        const Sixteen bytes = load_sixteen(start, end);
        const u64 kept = ~u64(0) >> 8 * (8 - std::min<size_t>(length, 8));
        const auto word =
            english::replaced({(load<u64>(&bytes) | 0x2020202020202020) & kept, length});
        if (!word.length) return NO_TERM;
        return is_digit(char(word.first)) ? number_term(word.first)
                                          : word_term(english::stem(word));
    }

    // "1,200.50" and "1200.5" are the same number. Moves `at` past it.
    Term read_number(const char*& at, const char* end) {
        const auto digits_from = [&](const char* from) {
            return std::find_if_not(from, end, is_digit) - from;
        };
        const auto append = [&](std::ptrdiff_t bytes) {
            spelled_.append(at, size_t(bytes)), at += bytes;
        };
        ++words_, spelled_.clear();
        append(digits_from(at));
        while (at < end && *at == ',' && digits_from(at + 1) == 3) ++at, append(3);
        if (at < end && *at == '.' && digits_from(at + 1)) {
            append(1 + digits_from(at + 1));
            while (spelled_.back() == '0') spelled_.pop_back();
            if (spelled_.back() == '.') spelled_.pop_back();
        }
        return number_term(hash_of(spelled_));
    }

    // Reads a stretch that is not all ASCII, after NFKC and case folding.
    [[gnu::noinline]] void read_any_script(const char* start, const char* end, auto found) {
        using unicode::Kind;
        // Enough characters to tell any word of `english` from the others.
        constexpr size_t MOST_CHARACTERS = 16;
        char word[4 * MOST_CHARACTERS];
        char *word_end = word, *stem_end = word;
        size_t characters = 0, unspaced = 0;
        bool digits = true;
        const char *from = start, *to = start;
        const auto end_word = [&] {
            if (!characters) return;
            const auto bytes = size_t(word_end - word);
            if (digits) ++words_, found(number_term(hash_of({word, bytes})), from, to);
            else if (bytes == characters) found(ascii_word(word, bytes, word_end), from, to);
            else if (++words_, characters > 1)
                found(word_term(hash_of({word, stem_end})), from, to);
            word_end = word, characters = 0, digits = true;
        };
        const auto take = [&](u32 point, Kind kind, const char* first, const char* last) {
            unspaced += kind == Kind::unspaced;
            if (kind == Kind::separator || kind == Kind::unspaced) return end_word();
            if (!characters) from = first;
            to = last, digits &= kind == Kind::digit;
            if (characters == MOST_CHARACTERS) return;
            word_end = put_utf8(word_end, point);
            if (++characters <= english::STEM_LETTERS) stem_end = word_end;
        };
        unicode::normalize(start, end, std::true_type(), points_, take);
        end_word();
        words_ += unspaced / 2;
    }

    size_t words_ = 0;
    std::string spelled_;
    std::vector<u32> points_;
};

}  // namespace maybeset
