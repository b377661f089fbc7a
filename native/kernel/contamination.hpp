// Finds benchmark items in documents. docs/dedup.md has the rules.
//
// An item gives patterns of two sorts. Its n-grams are looked up at every word of a document. Its
// wholes (all of it, or one field) have any length, so the first words of each, its anchor, lead to
// the lengths that are worth hashing there.
#pragma once

#include <optional>
#include <vector>

#include "kernel/bloom.hpp"
#include "kernel/shingles.hpp"

namespace maybeset {

// A whole has at least this many words, and its anchor is that many tokens.
inline constexpr size_t ANCHOR_WORDS = 8;
// A pattern that more items share is a template.
inline constexpr u32 MOST_SHARERS = 10;

struct Pattern {
    Hash hash;
    u64 value;  // an item; for an anchor, a length in tokens
};

// Patterns by hash, behind a Bloom filter. A view of memory that starts as zeros.
class PatternTable {
public:
    struct Slot {
        u64 high;
        u32 first;        // the first value
        u32 last : 28;    // the latest one, to count each once
        u32 sharers : 4;  // zero in a vacant slot
    };

    PatternTable(std::span<Slot> slots, std::span<u64> filter)
        : slots_(slots), filter_{{filter.data(), 1, filter.size() / 8, 8, 1}, &count_, ~u64(0)} {
        if (slots.empty() || filter.size() < 8) throw std::invalid_argument("a table needs room");
    }
    PatternTable(const PatternTable&) = delete;

    void prefetch(Hash hash) const {
        prefetch_line(&slots_[home(hash)]), filter_.bits.prefetch(hash, 1);
    }

    // Values come in rising order.
    void add(Hash hash, u32 value) {
        Slot& slot = slot_of(hash);
        if (!slot.sharers) {
            slot = {hash.high, value, value & LAST_BITS, 1};
            filter_.add(hash);
        } else if (slot.last != (value & LAST_BITS) && slot.sharers <= MOST_SHARERS) {
            slot.last = value & LAST_BITS, ++slot.sharers;
        }
    }

    const Slot* find(Hash hash) const {
        const Slot& slot = slot_of(hash);
        return slot.sharers ? &slot : nullptr;
    }

    // The values of one hash, as a list: item `index` is stored under a hash of its own.
    static Hash listed(Hash hash, u64 index) {
        return {hash.low + index * GOLDEN, hash.high + index};
    }

    void add_to_list(Hash hash, u32 value) {
        u64 index = 0;
        for (const Slot* slot; (slot = find(listed(hash, index))); ++index) {
            if (slot->first == value) return;
        }
        add(listed(hash, index), value);
    }

    void may_contain(std::span<const Hash> hashes, std::vector<u8>& found) const {
        found.resize(hashes.size());
        filter_.contains_many(hashes.data(), hashes.size(), found.data());
    }

private:
    static constexpr u32 LAST_BITS = (1u << 28) - 1;

    size_t home(Hash hash) const { return scale(hash.low, slots_.size()); }

    Slot& slot_of(Hash hash) const {
        for (size_t at = home(hash), tries = 0; tries < slots_.size(); ++tries) {
            if (!slots_[at].sharers || slots_[at].high == hash.high) return slots_[at];
            if (++at == slots_.size()) at = 0;
        }
        throw std::length_error("a table of patterns is full");
    }

    std::span<Slot> slots_;
    u64 count_ = 0;
    Bloom filter_;
};

using Tokens = std::span<const Token>;

// The hashes that items and documents must agree on. Use one for each thread.
class PatternHasher {
public:
    explicit PatternHasher(size_t ngram)
        : least_half_words(2 * std::min(ngram, ANCHOR_WORDS)), grams_(ngram) {}

    const size_t least_half_words;

    template <class Take>
    void each_gram(Tokens tokens, Take take) {
        grams_.each(tokens, take);
    }

    // For each token that a whole could start at. A match is confirmed, so a cheap hash will do.
    template <class Take>
    void each_anchor(Tokens tokens, Take take) const {
        const size_t length = least_half_words / 2;
        u64 window = 0;
        for (size_t end = 0; end < tokens.size(); ++end) {
            window = std::rotl(window, 1) ^ tokens[end].hash;
            if (end >= length) window ^= std::rotl(tokens[end - length].hash, int(length));
            if (end + 1 >= length) take(Hash{window, fold(window, GOLDEN)});
        }
    }

    // The same words have one hash as an n-gram, one as a field, and one as an entire item.
    struct Whole {
        Hash part, entire;
    };

    static Whole whole(Tokens tokens) {
        const Hash hash = Shingler<Hash>::whole(tokens);
        return {{hash.low, hash.high + 1}, {hash.low, hash.high + 2}};
    }

    static bool trivial(Tokens tokens) { return std::ranges::all_of(tokens, &Token::trivial); }

private:
    Shingler<Hash> grams_;
};

class ItemPatterns {
public:
    std::vector<Pattern> patterns, anchors;
    size_t too_short = 0;

    explicit ItemPatterns(size_t ngram) : hasher_(ngram) {}

    // `fields` are separated by the byte 0xFF. One that equals `id` is left out.
    void add(std::string_view fields, std::string_view id, u64 item) {
        tokens_.clear();
        edges_.assign(1, 0);
        while (!fields.empty()) {
            const std::string_view field = fields.substr(0, fields.find('\xff'));
            fields.remove_prefix(std::min(field.size() + 1, fields.size()));
            const Tokens found = field == id ? Tokens() : tokenizer_.tokenize(field);
            tokens_.insert(tokens_.end(), found.begin(), found.end());
            if (!found.empty()) edges_.push_back(tokens_.size());
        }
        const size_t count = edges_.size() - 1;
        if (!add_whole(0, count, item)) return void(++too_short);
        hasher_.each_gram(tokens_, [&](size_t first, size_t end, Hash hash) {
            if (!PatternHasher::trivial({&tokens_[first], end - first}))
                patterns.push_back({hash, item});
        });
        if (count == 1) return;
        size_t longest = 0;
        bool any = false;
        for (size_t i = 0; i < count; ++i) {
            any |= add_whole(i, i + 1, item);
            if (run(i, i + 1).size() > run(longest, longest + 1).size()) longest = i;
        }
        if (any) return;
        // No field is long enough alone. Others than the question and its answer may be labels,
        // which no document would hold, so the longest is joined with each choice of neighbours.
        constexpr size_t NEIGHBOURS = 4;
        for (size_t first = longest - std::min(longest, NEIGHBOURS); first <= longest; ++first) {
            for (size_t end = longest + 1; end <= std::min(count, longest + 1 + NEIGHBOURS);
                 ++end) {
                if (end - first < count) add_whole(first, end, item);
            }
        }
    }

private:
    Tokens run(size_t first, size_t end) const {
        return Tokens(tokens_).subspan(edges_[first], edges_[end] - edges_[first]);
    }

    // Tells whether those fields have words enough.
    bool add_whole(size_t first, size_t end, u64 item) {
        const Tokens tokens = run(first, end);
        if (count_half_words(tokens) < hasher_.least_half_words) return false;
        const bool entire = tokens.size() == tokens_.size();
        if (!entire && PatternHasher::trivial(tokens)) return true;
        const auto hashes = PatternHasher::whole(tokens);
        patterns.push_back({entire ? hashes.entire : hashes.part, item});
        hasher_.each_anchor(tokens.first(hasher_.least_half_words / 2),
                            [&](Hash hash) { anchors.push_back({hash, tokens.size()}); });
        return true;
    }

    PatternHasher hasher_;
    Tokenizer tokenizer_;
    std::vector<Token> tokens_;
    std::vector<size_t> edges_;
};

class Matcher {
public:
    struct Match {
        i64 item, start, end;
    };

    Matcher(size_t ngram, const PatternTable& patterns, const PatternTable& anchors)
        : hasher_(ngram), patterns_(patterns), anchors_(anchors) {}

    // A whole if there is one, as the better evidence, or else the first n-gram; its place is in
    // bytes.
    std::optional<Match> find(std::string_view text) {
        const Tokens tokens = tokenizer_.tokenize(text);
        auto match = find_whole(tokens);
        if (!match) match = find_gram(tokens);
        if (!match) return {};
        // Locating is slow, so it stops at a line's end past the match, if that suffices.
        const size_t guess = text.size() * size_t(match->end) / tokens.size() * 5 / 4 + 256;
        auto spans = tokenizer_.locate(text.substr(0, text.find('\n', guess))).spans;
        if (spans.size() < size_t(match->end)) spans = tokenizer_.locate(text).spans;
        return Match{match->item, spans[size_t(match->start)].start,
                     spans[size_t(match->end) - 1].end};
    }

private:
    const PatternTable::Slot* unless_template(Hash hash) const {
        const auto* slot = patterns_.find(hash);
        return slot && slot->sharers <= MOST_SHARERS ? slot : nullptr;
    }

    std::optional<Match> find_gram(Tokens tokens) {
        hashes_.resize(tokens.size());
        size_t count = 0;
        hasher_.each_gram(tokens, [&](size_t, size_t, Hash hash) { hashes_[count++] = hash; });
        patterns_.may_contain({hashes_.data(), count}, maybe_);
        for (size_t first = 0; first < count; ++first) {
            const auto* slot = maybe_[first] ? unless_template(hashes_[first]) : nullptr;
            if (!slot) continue;
            Match match{slot->first, i64(first), 0};
            hasher_.each_gram(tokens, [&](size_t from, size_t end, Hash) {
                if (from == first) match.end = i64(end);
            });
            return match;
        }
        return {};
    }

    std::optional<Match> find_whole(Tokens tokens) {
        hashes_.resize(tokens.size());
        size_t count = 0;
        hasher_.each_anchor(tokens, [&](Hash hash) { hashes_[count++] = hash; });
        anchors_.may_contain({hashes_.data(), count}, maybe_);
        for (size_t first = 0; first < count; ++first) {
            if (!maybe_[first]) continue;
            const PatternTable::Slot* length;
            for (u64 i = 0; (length = anchors_.find(PatternTable::listed(hashes_[first], i)));
                 ++i) {
                if (length->first - 1 >= tokens.size() - first) continue;
                const auto hashes = PatternHasher::whole(tokens.subspan(first, length->first));
                const auto* slot = patterns_.find(hashes.entire);
                if (!slot) slot = unless_template(hashes.part);
                if (slot) return Match{slot->first, i64(first), i64(first + length->first)};
            }
        }
        return {};
    }

    PatternHasher hasher_;
    const PatternTable &patterns_, &anchors_;
    Tokenizer tokenizer_;
    std::vector<Hash> hashes_;
    std::vector<u8> maybe_;
};

}  // namespace maybeset
