// Finds benchmark items in documents. docs/dedup.md has the rules.
//
// An item gives patterns of two sorts: its n-grams, and its wholes (all of it, or one field). Both
// are found by way of windows, which are runs of a few tokens under a cheap hash. An n-gram spans
// several windows, so only every few of a document's are looked up. A whole's first window, its
// anchor, leads to the lengths that are worth hashing there.
#pragma once

#include <optional>
#include <vector>

#include "kernel/bloom.hpp"
#include "kernel/shingles.hpp"

namespace maybeset {

// A whole has at least this many words, and a window is that many tokens.
inline constexpr size_t ANCHOR_WORDS = 8;
// A pattern that more items share is a template.
inline constexpr u32 MOST_SHARERS = 10;

struct Pattern {
    Hash hash;
    u64 value;  // an item; for an anchor, a length in tokens
};

// Patterns by hash, in shards that threads may fill side by side. A view of memory that starts as
// zeros.
class PatternTable {
public:
    struct Slot {
        u64 high;
        u32 first;        // the first value
        u32 last : 28;    // the latest one, to count each once
        u32 sharers : 4;  // zero in a vacant slot
    };

    static constexpr size_t SHARDS = 8;

    explicit PatternTable(std::span<Slot> slots)
        : slots_(slots.data()), shard_slots_(slots.size() / SHARDS) {}

    static size_t shard(Hash hash) { return hash.low % SHARDS; }

    void prefetch(Hash hash) const {
        prefetch_line(slots_ + shard(hash) * shard_slots_ + scale(hash.low, shard_slots_));
    }

    // Values come in rising order.
    void add(Hash hash, u32 value) {
        Slot& slot = slot_of(hash);
        if (!slot.sharers) {
            slot = {hash.high, value, value & LAST_BITS, 1};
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

private:
    static constexpr u32 LAST_BITS = (1u << 28) - 1;

    Slot& slot_of(Hash hash) const {
        Slot* const slots = slots_ + shard(hash) * shard_slots_;
        for (size_t at = scale(hash.low, shard_slots_), tries = 0; tries < shard_slots_; ++tries) {
            if (!slots[at].sharers || slots[at].high == hash.high) return slots[at];
            if (++at == shard_slots_) at = 0;
        }
        throw std::length_error("a table of patterns is full");
    }

    Slot* slots_;
    size_t shard_slots_;
};

inline Hash window_hash(u64 window) { return {window, fold(window, GOLDEN)}; }

// A Bloom filter of windows.
class WindowSet {
public:
    explicit WindowSet(std::span<u64> words) : bits_{words.data(), 1, words.size() / 8, 8, 1} {
        if (words.size() < 8) throw std::invalid_argument("a filter needs room");
    }

    void add(std::span<const u64> windows, std::vector<u8>& fresh) const {
        fresh.resize(windows.size());
        bits_.insert_many(Every{windows.data(), 1}, windows.size(), fresh.data());
    }

    // Asks for the last window of each `stride`.
    void may_contain(std::span<const u64> windows, size_t stride, std::vector<u8>& found) const {
        found.resize(windows.size() / stride);
        if (!found.empty())
            bits_.test_many(Every{&windows[stride - 1], stride}, found.size(), found.data());
    }

private:
    struct Every {
        const u64* first;
        size_t stride;
        Hash operator[](size_t i) const { return window_hash(first[i * stride]); }
    };

    BloomBits bits_;
};

using Tokens = std::span<const Token>;

// The hashes that items and documents must agree on. Use one for each thread.
class PatternHasher {
public:
    explicit PatternHasher(size_t ngram)
        : ngram(ngram), window_tokens(std::min(ngram, ANCHOR_WORDS)), grams_(ngram) {}

    const size_t ngram, window_tokens;

    template <class Take>
    void each_gram(Tokens tokens, Take take) {
        grams_.each(tokens, take);
    }

    // Appends the window from each token. A match is confirmed, so a cheap hash will do.
    void add_windows(Tokens tokens, std::vector<u64>& windows) const {
        const size_t length = window_tokens, before = windows.size();
        if (tokens.size() < length) return;
        windows.resize(before + tokens.size() - length + 1);
        u64 window = 0, *out = &windows[before];
        for (size_t end = 0; end + 1 < length; ++end)
            window = std::rotl(window, 1) ^ tokens[end].hash;
        for (size_t end = length - 1; end < tokens.size(); ++end) {
            *out++ = window = std::rotl(window, 1) ^ tokens[end].hash;
            window ^= std::rotl(tokens[end + 1 - length].hash, int(length - 1));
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
    std::vector<u64> windows, anchor_windows;
    size_t too_short = 0;

    explicit ItemPatterns(size_t ngram) : hasher_(ngram) {}

    // `fields` are separated by the byte 0xFF. One that equals `id` is left out.
    void add(std::string_view fields, std::string_view id, u64 item) {
        tokens_.clear();
        edges_.assign(1, 0);
        while (!fields.empty()) {
            std::string_view field = fields.substr(0, fields.find('\xff'));
            fields.remove_prefix(std::min(field.size() + 1, fields.size()));
            field.remove_prefix(field.find('\xfe') + 1);  // its name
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
        hasher_.add_windows(tokens_, windows);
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
        if (count_half_words(tokens) < 2 * hasher_.window_tokens) return false;
        const bool entire = tokens.size() == tokens_.size();
        if (!entire && PatternHasher::trivial(tokens)) return true;
        const auto hashes = PatternHasher::whole(tokens);
        patterns.push_back({entire ? hashes.entire : hashes.part, item});
        hasher_.add_windows(tokens.first(hasher_.window_tokens), anchor_windows);
        anchors.push_back({window_hash(anchor_windows.back()), tokens.size()});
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

    struct Tables {
        PatternTable patterns, anchors;
        WindowSet windows, anchor_windows;
    };

    Matcher(size_t ngram, Tables tables) : hasher_(ngram), tables_(tables) {}

    // A whole if there is one, as the better evidence, or else the first n-gram; its place is in
    // bytes.
    std::optional<Match> find(std::string_view text) {
        const Tokens tokens = tokenizer_.tokenize(text);
        windows_.clear();
        hasher_.add_windows(tokens, windows_);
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
        const auto* slot = tables_.patterns.find(hash);
        return slot && slot->sharers <= MOST_SHARERS ? slot : nullptr;
    }

    std::optional<Match> find_gram(Tokens tokens) {
        // An n-gram that starts within a stride holds that stride's last window.
        const size_t stride = hasher_.ngram - hasher_.window_tokens + 1;
        tables_.windows.may_contain(windows_, stride, maybe_);
        std::optional<Match> match;
        for (size_t i = 0; i < maybe_.size() && !match; ++i) {
            if (!maybe_[i]) continue;
            const size_t start = i * stride, most = stride + 2 * hasher_.ngram;
            const Tokens near = tokens.subspan(start, std::min(most, tokens.size() - start));
            hasher_.each_gram(near, [&](size_t first, size_t end, Hash hash) {
                const auto* slot = first < stride && !match ? unless_template(hash) : nullptr;
                if (slot) match = {slot->first, i64(start + first), i64(start + end)};
            });
        }
        return match;
    }

    std::optional<Match> find_whole(Tokens tokens) {
        tables_.anchor_windows.may_contain(windows_, 1, maybe_);
        for (size_t first = 0; first < maybe_.size(); ++first) {
            if (!maybe_[first]) continue;
            const Hash anchor = window_hash(windows_[first]);
            const PatternTable::Slot* length;
            for (u64 i = 0; (length = tables_.anchors.find(PatternTable::listed(anchor, i))); ++i) {
                if (length->first - 1 >= tokens.size() - first) continue;
                const auto hashes = PatternHasher::whole(tokens.subspan(first, length->first));
                const auto* slot = tables_.patterns.find(hashes.entire);
                if (!slot) slot = unless_template(hashes.part);
                if (slot) return Match{slot->first, i64(first), i64(first + length->first)};
            }
        }
        return {};
    }

    PatternHasher hasher_;
    const Tables tables_;
    Tokenizer tokenizer_;
    std::vector<u64> windows_;
    std::vector<u8> maybe_;
};

}  // namespace maybeset
