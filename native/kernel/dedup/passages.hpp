// Finds the runs of n words that earlier documents have, exactly, without a digest for each.
//
// A run's anchor is the shorter run inside it with the least hash, so equal runs have equal anchors
// and neighbours mostly share one. An index names the place where each anchor first stood, and a
// run is compared with the words around that place. Only a run that differs from those needs a
// digest. Every run so far is therefore either at its anchor's first place or among the digests.
//
// A run is the shortest from its first word. Where weights differ, as in Chinese with Latin words,
// the last words of a passage may lie in no such run of it. So a word at which no run ends has an
// *extended* run: the shortest that ends with it. That is found in the same way, under the anchor
// of the run with which it starts.
//
// Stored states depend on these words and anchors.
#pragma once

#include <vector>

#include "kernel/dedup/distinct_digests.hpp"
#include "kernel/dedup/passage_pieces.hpp"
#include "kernel/text/shingles.hpp"

namespace maybeset::passages {

// A token's hash, whose lowest two bits give its weight. A zero ends each document.
using Word = u64;

inline Word word_of(const Token& token) {
    static_assert((WORD & 3) == 2 && (HALF_WORD & 3) == 3 && (LETTER & 3) == 0);
    return (token.hash & ~u64(3)) | (token.weight & 3);
}
inline size_t weight(Word word) {
    return u8((LETTER * 0x101 | WORD << 16 | HALF_WORD << 24) >> 8 * (word & 3));
}

inline bool has_equal_weights(std::span<const Word> words) {
    Word differences = 0;
    for (const Word word : words) differences |= word ^ words[0];
    return !(differences & 3);
}

// What is known of a run.
enum Status : u8 { unseen, seen, doubtful };

// For each word of a document, the status of the run that starts there, and that of the extended
// run that ends there.
template <class Byte>
struct Statuses {
    std::span<Byte> runs, extended;
};

// An anchor at the word `at` of its document. It serves the runs that start from `first` to before
// `end`.
struct Anchor {
    u32 at, first, end;
};

// The numbers of a document's items in each list. A document too short to have a run has none.
struct Counts {
    u32 words, anchors, pieces;
};

// Returns the end of the run that starts at `first`, or of the document if that is sooner.
inline size_t run_end(std::span<const Word> words, size_t first, size_t min_words) {
    for (size_t held = 0; held < WORD * min_words && first < words.size();)
        held += weight(words[first++]);
    return first;
}

// Returns one past the last word at which a run that ends by `end` can start, but at least `least`.
inline size_t starts_end(std::span<const Word> words, size_t least, size_t end, size_t min_words) {
    for (size_t held = 0; end > least; --end) {
        if ((held += weight(words[end - 1])) >= WORD * min_words) return end;
    }
    return least;
}

// Calls `take(first, end)` for each longest stretch of runs that have the status.
template <class Take>
void each_stretch(std::span<const u8> statuses, Status status, Take take) {
    const std::string_view all(reinterpret_cast<const char*>(statuses.data()), statuses.size());
    for (size_t first, end = 0; (first = all.find(char(status), end)) != all.npos;) {
        end = std::min(all.find_first_not_of(char(status), first), all.size());
        take(first, end);
    }
}

// What `substring` knows of a batch of documents.
class Fingerprints {
public:
    struct Rules {
        size_t min_words;
        bool whole_sentences, cut_code;
        size_t version;
    };

    std::vector<Word> words;
    std::vector<Anchor> anchors;
    std::vector<Hash> keys;  // one for each anchor
    std::vector<Piece> pieces;
    std::vector<Counts> documents;

    explicit Fingerprints(Rules rules)
        : rules_(rules),
          tokenizer_(rules.version),
          sentences_(rules.cut_code),
          stretches_(rules.cut_code) {}

    void add(std::string_view text) {
        const size_t first_word = words.size(), first_anchor = anchors.size();
        const size_t first_piece = pieces.size();
        const auto located = tokenizer_.locate(text);
        words.resize(first_word + located.tokens.size() + 1);
        const std::span<Word> own(words.data() + first_word, located.tokens.size());
        std::ranges::transform(located.tokens, own.begin(), word_of);
        if (const size_t runs = starts_end(own, 0, own.size(), rules_.min_words)) {
            add_anchors(own, runs);
            if (rules_.whole_sentences) sentences_.add(text, located.spans, pieces);
            else stretches_.add(text, located, pieces);
        } else {
            words.resize(first_word);
        }
        documents.push_back({u32(words.size() - first_word), u32(anchors.size() - first_anchor),
                             u32(pieces.size() - first_piece)});
    }

private:
    // Finds the anchors of a document's runs. Anchors only say where to look, so hashes that
    // collide cost time and change no answer.
    void add_anchors(std::span<const Word> own, size_t runs) {
        // Shorter anchors would be fewer, but would more often recur among other words than at
        // their first place.
        const size_t length = (2 * rules_.min_words + 4) / 5;
        const size_t choices = rules_.min_words - length + 1, places = runs + choices - 1;
        hashes_.resize(places), least_after_.resize(places);
        u64 sum = 0, power = 1;
        for (size_t i = 0; i + 1 < length; ++i) sum = sum * GOLDEN + own[i], power *= GOLDEN;
        for (size_t at = 0; at < places; ++at) {
            hashes_[at] = sum = sum * GOLDEN + own[at + length - 1];
            sum -= own[at] * power;
        }
        // A run's choices are the end of one block of places and the start of the next, so two
        // running minima give each run's least with no branch. The first of equals wins.
        const auto ranked = [&](size_t at) { return (hashes_[at] >> 32 << 32) | at; };
        for (size_t block = 0; block < runs; block += choices) {
            u64 least = ~u64(0);
            for (size_t at = block + choices; at-- > block;)
                least_after_[at] = least = std::min(least, ranked(at));
        }
        found_.resize(runs + 1);
        size_t count = 0;
        u32 previous = ~u32(0);
        for (size_t block = 0; block < runs; block += choices) {
            u64 least = ~u64(0);
            for (size_t run = block; run < std::min(block + choices, runs); ++run) {
                least = std::min(least, ranked(run + choices - 1));
                const u32 at = u32(std::min(least, least_after_[run]));
                found_[count] = {at, u32(run)};
                count += at != std::exchange(previous, at);
            }
        }
        found_[count].second = u32(runs);
        for (size_t i = 0; i < count; ++i) {
            const auto [at, first] = found_[i];
            anchors.push_back({at, first, found_[i + 1].second});
            keys.push_back({mix(hashes_[at]), mix(hashes_[at] + GOLDEN)});
        }
    }

    const Rules rules_;
    Tokenizer tokenizer_;
    SentencePieces sentences_;
    WordPieces stretches_;
    std::vector<u64> hashes_, least_after_;
    std::vector<std::pair<u32, u32>> found_;  // an anchor's place, and its first run
};

// Calls `take(first, last)` with the first and last word of each of the anchor's extended runs.
template <class Take>
void each_extended_run(std::span<const Word> words, Anchor anchor, size_t min_words, Take take) {
    for (size_t first = anchor.first, end = first, held = 0; first < anchor.end; ++first) {
        while (end < words.size() && held < WORD * min_words) held += weight(words[end++]);
        held -= weight(words[first]);
        while (end < words.size() && held + weight(words[end]) < WORD * min_words) {
            held += weight(words[end]);
            take(first, end++);
        }
    }
}

// Gives the anchor's runs the status `if_equal` where they equal those around `stored[place]`.
// The others become doubtful. `words` may end with the anchor's last run, extended or not.
inline void compare(std::span<const Word> words, Anchor anchor, std::span<const Word> stored,
                    size_t place, size_t min_words, Status if_equal, Statuses<u8> statuses) {
    size_t first = anchor.at, end = anchor.at;
    for (size_t there = place;
         first > anchor.first && there && stored[--there] == words[first - 1];)
        --first;
    const size_t most = std::min(words.size(), anchor.at + (stored.size() - place));
    while (end < most && stored[place + (end - anchor.at)] == words[end]) ++end;
    const size_t equal_end = starts_end(words, first, end, min_words);
    for (size_t run = anchor.first; run < anchor.end; ++run)
        statuses.runs[run] = run >= first && run < equal_end ? if_equal : doubtful;
    if (statuses.extended.empty()) return;
    each_extended_run(words, anchor, min_words, [&](size_t run, size_t last) {
        statuses.extended[last] = run >= first && last < end ? if_equal : doubtful;
    });
}

// The digests of a batch's doubtful runs.
class Doubts {
public:
    struct Use {
        u32 status, digest;
    };

    std::vector<Hash> digests;
    std::vector<Use> uses;

    // A `Use` gives the place of its status as an offset from `first_status`.
    Doubts(size_t min_words, const u8* first_status)
        : first_status_(first_status), min_words_(min_words), shingler_(min_words) {}

    void add(std::span<const Word> words, Statuses<const u8> statuses) {
        found_.clear();
        const size_t first_use = uses.size();
        each_stretch(statuses.runs, doubtful, [&](size_t first, size_t end) {
            const auto tokens = tokens_of(words, first, run_end(words, end - 1, min_words_));
            shingler_.each(tokens, [&](size_t run, size_t, Hash digest) {
                if (first + run < end) note(statuses.runs[first + run], digest);
            });
        });
        add_extended(words, statuses.extended);
        const auto places = distinct_.append(found_, digests);
        for (size_t i = 0; i < places.size(); ++i) uses[first_use + i].digest = places[i];
    }

private:
    // Runs that end near each other are hashed in one pass.
    void add_extended(std::span<const Word> words, std::span<const u8> statuses) {
        size_t first_end = 0, last_end = 0;
        const auto hash_group = [&] {
            const size_t first =
                std::max<size_t>(starts_end(words, 0, first_end, min_words_), 1) - 1;
            shingler_.each_extended(
                tokens_of(words, first, last_end),
                [&](size_t, size_t end, Hash digest) { note(statuses[first + end - 1], digest); });
        };
        each_stretch(statuses, doubtful, [&](size_t first, size_t end) {
            if (last_end && first > last_end + MOST_WORD_TOKENS * min_words_)
                hash_group(), last_end = 0;
            if (!last_end) first_end = first + 1;
            last_end = end;
        });
        if (last_end) hash_group();
    }

    std::span<const Token> tokens_of(std::span<const Word> words, size_t first, size_t end) {
        tokens_.clear();
        for (const Word word : words.subspan(first, end - first))
            tokens_.push_back({word, u8(weight(word)), false});
        return tokens_;
    }

    void note(const u8& status, Hash digest) {
        if (status != doubtful) return;
        found_.push_back(digest);
        uses.push_back({u32(&status - first_status_), 0});
    }

    const u8* const first_status_;
    const size_t min_words_;
    Shingler<Hash> shingler_;
    DistinctDigests distinct_;
    std::vector<Token> tokens_;
    std::vector<Hash> found_;
};

}  // namespace maybeset::passages
