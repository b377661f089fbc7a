// Builds the tables of benchmark_items.hpp from the benchmarks' records.
#pragma once

#include <deque>
#include <stdexcept>
#include <unordered_map>

#include "kernel/dedup/benchmark_items.hpp"
#include "kernel/dedup/solutions.hpp"
#include "kernel/hash/key_hash.hpp"
#include "kernel/text/escapes.hpp"

namespace maybeset {

// Calls `take(name, value)` for each field of a record: NAME 0xFE VALUE, separated by 0xFF.
inline void each_field(std::string_view record, auto take) {
    while (!record.empty()) {
        const std::string_view field = record.substr(0, record.find('\xff'));
        record.remove_prefix(std::min(field.size() + 1, record.size()));
        const size_t name_end = field.find('\xfe');
        if (name_end != field.npos) take(field.substr(0, name_end), field.substr(name_end + 1));
    }
}

class ItemIndexer {
public:
    using Roles = std::unordered_map<std::string_view, Role>;

    // `by_name` has the role of each field's name.
    ItemIndexer(MatchRules rules, Roles by_name) : rules_(rules), by_name_(std::move(by_name)) {
        tables_.words = tables_.wording = {0};
    }

    // Reserves memory for that much text, to avoid copies while growing. Unused pages cost nothing.
    void expect(size_t text_bytes) {
        tables_.words.reserve(text_bytes / 3), tables_.wording.reserve(text_bytes / 3);
    }

    // `record` must outlive the indexer.
    void add(std::string_view record) {
        auto& words = tables_.words;
        auto& wording = tables_.wording;
        if (words.size() + 2 * record.size() > u32(1) << 30)
            throw std::length_error("the benchmarks may have at most a billion words");
        read_values(record);
        Item item{};
        item.words.start = u32(words.size()), item.wording.start = u32(wording.size());
        item.fields.start = u32(tables_.fields.size());
        const Value* question = nullptr;
        for (Value& value : values_) {
            const Range from = {u32(words.size()), u32(wording.size())};
            for (const Token& token : tokenizer_.tokenize(value.text)) {
                words.push_back(word_of(token));
                if (!token.trivial) wording.push_back(words.back());
            }
            value.words = {from.start, u32(words.size())};
            value.wording = {from.end, u32(wording.size())};
            if (!value.words.size()) continue;
            if (rules_.min_overlap > 0) words.push_back(0);
            if (!question && is_question(value.role)) question = &value;
        }
        item.words.end = u32(words.size()), item.wording.end = u32(wording.size());
        words.push_back(0), wording.push_back(0);
        item.original = u32(tables_.items.size());
        if (question) {
            item.question_words = question->words, item.question_wording = question->wording;
            add_other_fields(*question);
            item.original =
                originals_.try_emplace(identity(*question), item.original).first->second;
        }
        item.fields.end = u32(tables_.fields.size());
        note_passage();
        questions_.push_back(question ? *question : Value{});
        tables_.items.push_back(item);
    }

    ItemTables<Owned> finish(size_t threads) {
        tables_.words.resize(tables_.words.size() + LOOK_AHEAD);
        tables_.wording.resize(tables_.wording.size() + LOOK_AHEAD);
        WindowIndexBuilder windows(tables_.wording, WordingShape(), wording_candidates(), threads);
        find_templates(windows);
        choose_findings();
        tables_.wording_windows = windows.finish(posted_);
        index_words(threads);
        return std::move(tables_);
    }

private:
    struct Value {
        std::string_view text;
        Role role;
        Range words, wording;
    };

    struct Solution {
        u32 item, field;
    };

    struct Passage {
        Range wording;
        u32 first_item;  // that has the same passage
    };

    void read_values(std::string_view record) {
        values_.clear();
        each_field(record, [&](std::string_view name, std::string_view text) {
            const auto found = by_name_.find(name);
            const Role role = found == by_name_.end() ? Role::other : found->second;
            if (role == Role::ignored) return;
            if (const auto decoded = unescaper_.decode(text); decoded.data() != text.data())
                text = unescaped_.emplace_back(decoded);
            values_.push_back({text, role, {}, {}});
        });
    }

    void note_passage() {
        const auto number = u32(passages_.size());
        Passage passage{{}, number};
        for (const Value& value : values_) {
            if (value.role != Role::passage) continue;
            passage.wording = {passage.wording.size() ? passage.wording.start : value.wording.start,
                               value.wording.end};
        }
        questions_of_passage_.push_back(0);
        if (passage.wording.size()) {
            const u64 hash = text_hash(passage.wording.of(tables_.wording));
            passage.first_item = first_with_passage_.try_emplace(hash, number).first->second;
            ++questions_of_passage_[passage.first_item];
        }
        passages_.push_back(passage);
    }

    // Returns the item that a posting counts as, when a window's sharers are counted. Repeats of
    // one question count as one item, and so do the questions about one passage.
    u32 sharer_of(Posting posting) const {
        const auto [wording, first] = passages_[posting.item];
        const bool in_passage = wording.start <= posting.position && posting.position < wording.end;
        const bool as_one = in_passage && questions_of_passage_[first] <= MOST_QUESTIONS_OF_PASSAGE;
        return tables_.items[as_one ? first : posting.item].original;
    }

    void add_other_fields(const Value& question) {
        const bool has_options = std::ranges::count(values_, Role::option, &Value::role);
        for (const Value& value : values_) {
            if (&value == &question || !value.words.size()) continue;
            // A value such as "B", or a number beside options, only points to the right option.
            const bool is_pointer = value.words.size() == 1 && !value.wording.size() &&
                                    value.role != Role::option &&
                                    (value.text.find_first_of("0123456789") == value.text.npos ||
                                     (has_options && value.role == Role::answer));
            if (is_pointer) continue;
            if (value.role == Role::answer &&
                solution_rule_.identifies(value.wording.of(tables_.wording)) && is_code(value.text))
                solutions_.push_back({u32(tables_.items.size()), u32(tables_.fields.size())});
            tables_.fields.push_back({value.words, value.role});
        }
    }

    // Hashes a text. Unlike a window's hash, this one is trusted without comparing the words.
    static u64 text_hash(Words words) { return XXH3_64bits(words.data(), words.size_bytes()); }

    u64 hash_of(const Value& value) const {
        Operators signs;
        signs.add_from(value.text);
        return text_hash(value.words.of(tables_.words)) + signs.hash;
    }

    // Returns a hash that is equal for items that ask the same. For a short question or an
    // instruction, the other fields count too.
    u64 identity(const Value& question) const {
        const bool is_short = weight(question.words.of(tables_.words)) < MIN_MATCH_LENGTH;
        u64 hash = hash_of(question);
        for (const Value& value : values_) {
            if (is_short || (question.role == Role::task && value.role != Role::answer))
                hash = mix(hash) + hash_of(value);
        }
        return hash;
    }

    bool is_original(size_t item) const { return tables_.items[item].original == item; }

    std::vector<Posting> wording_candidates() {
        std::vector<Posting> candidates;
        candidates.reserve(tables_.wording.size());
        posted_.assign(tables_.wording.size(), false);
        for (u32 item = 0; item < tables_.items.size(); ++item) {
            const Range wording = tables_.items[item].wording;
            for (u32 at = wording.start; at < wording.end; ++at) {
                if (at + WordingShape().length(&tables_.wording[at]) > wording.end) continue;
                candidates.push_back({item, at});
                posted_[at] = is_original(item);
            }
        }
        return candidates;
    }

    void find_templates(WindowIndexBuilder<WordingShape>& windows) {
        std::vector<u8> in_template(tables_.wording.size());
        std::vector<u32> sharers;
        windows.each_crowded_window(MOST_SHARERS, [&](std::span<const Posting> postings) {
            sharers.clear();
            for (size_t i = 0; i < postings.size(); ++i) {
                const u32 original = sharer_of(postings[i]);
                if (sharers.size() <= MOST_SHARERS && !std::ranges::count(sharers, original))
                    sharers.push_back(original);
                // A match is extended from any one window, so an item need not post every repeat of
                // it.
                if (i >= 2 && postings[i - 2].item == postings[i].item)
                    posted_[postings[i].position] = false;
            }
            if (sharers.size() <= MOST_SHARERS) return;
            for (const auto [item, position] : postings) {
                posted_[position] = false;
                std::fill_n(&in_template[position],
                            WordingShape().length(&tables_.wording[position]), true);
            }
        });
        auto& before = tables_.distinctive_before;
        before.resize(tables_.wording.size() + 1);
        for (size_t at = 0; at < tables_.wording.size(); ++at)
            before[at + 1] = before[at] + (in_template[at] ? 0 : weight(tables_.wording[at]));
        tables_.is_distinctive.resize(tables_.words.size());
        for (const Item& item : tables_.items) {
            for (u32 at = item.words.start, worded = item.wording.start; at < item.words.end;
                 ++at) {
                const Word word = tables_.words[at];
                if (word && is_wording(word)) tables_.is_distinctive[at] = !in_template[worded++];
            }
        }
    }

    void choose_findings() {
        std::vector<u32> rest;
        std::unordered_map<u64, size_t> with_wording, with_words;
        const auto wording_hash = [&](const Item& item) {
            return text_hash(item.question_wording.of(tables_.wording));
        };
        for (u32 number = 0; number < tables_.items.size(); ++number) {
            Item& item = tables_.items[number];
            if (!is_original(number) || !item.question_words.size()) continue;
            if (tables_.distinctive_length(item.question_wording) >= MIN_MATCH_LENGTH) {
                item.finding = Finding::by_overlap;
            } else {
                rest.push_back(number);
                ++with_wording[wording_hash(item)], ++with_words[hash_of(questions_[number])];
            }
        }
        for (const u32 number : rest) {
            Item& item = tables_.items[number];
            const Value& question = questions_[number];
            const Words words = question.words.of(tables_.words);
            item.operators =
                Operators::between(words, tokenizer_.locate(question.text).spans, question.text);
            u32 length = weight(words) + WORD * item.operators.count;
            const bool is_shared_instruction =
                question.role == Role::task && with_words[hash_of(question)] > MOST_SHARERS;
            if (weight(question.wording.of(tables_.wording)) >= MIN_MATCH_LENGTH &&
                with_wording[wording_hash(item)] <= MOST_SHARERS) {
                item.finding = Finding::by_wording;
            } else if (question.role == Role::canary ||
                       (length >= MIN_MATCH_LENGTH && !is_shared_instruction)) {
                item.finding = Finding::by_words;
            } else if (item.fields.size()) {
                for (u32 field = item.fields.start; field < item.fields.end; ++field)
                    length += weight(tables_.fields[field].words.of(tables_.words));
                if (length >= MIN_LENGTH_WITH_ANSWER) item.finding = Finding::with_answer;
            }
        }
        choose_anchors(rest);
    }

    // Each question that is found as a whole is posted under the rarest of its windows.
    void choose_anchors(std::span<const u32> numbers) {
        std::unordered_map<u64, u32> uses;
        const auto each_window = [&](const Item& item, auto take) {
            if (item.finding == Finding::never) return;
            const auto over = [&](Words all, Range range, auto shape) {
                for (u32 at = range.start; at < range.end; ++at)
                    if (at + shape.length(&all[at]) <= range.end)
                        take(at, uses[shape.hash(&all[at])]);
            };
            if (item.finding == Finding::by_wording)
                over(tables_.wording, item.question_wording, WordingShape());
            else
                over(tables_.words, item.question_words,
                     FixedShape{anchor_length(item.question_words)});
        };
        for (const u32 number : numbers)
            each_window(tables_.items[number], [](u32, u32& count) { ++count; });
        for (const u32 number : numbers) {
            Item& item = tables_.items[number];
            u32 fewest = ~u32(0);
            each_window(item, [&](u32 at, u32 count) {
                if (count <= fewest) fewest = count, item.anchor = at;
            });
            if (item.finding == Finding::by_wording) posted_[item.anchor] = true;
        }
    }

    // Each solution is posted under the rarest of its windows too.
    void choose_solution_anchors() {
        std::unordered_map<u64, u32> uses;
        const auto each_window = [&](Range range, auto take) {
            const FixedShape shape{anchor_length(range)};
            for (u32 at = range.start; at + anchor_length(range) <= range.end; ++at)
                take(at, uses[shape.hash(&tables_.words[at])]);
        };
        for (const auto [item, field] : solutions_)
            each_window(tables_.fields[field].words, [](u32, u32& count) { ++count; });
        for (const auto [item, field] : solutions_) {
            u32 fewest = ~u32(0);
            each_window(tables_.fields[field].words, [&](u32 at, u32 count) {
                if (count < fewest) fewest = count, tables_.fields[field].anchor = at;
            });
        }
    }

    size_t anchor_length(Range whole) const {
        const size_t words = whole.size();
        return words < rules_.long_window() ? std::min(words, SHORT_WINDOW) : rules_.long_window();
    }

    void index_words(size_t threads) {
        // Rows that ask the same may share their other fields, in any number.
        constexpr size_t MOST_POSTINGS = 32;
        std::vector<Posting> long_ones, short_ones, single_ones;
        posted_.assign(tables_.words.size(), true);
        const auto post = [&](u32 number, Range whole, u32 anchor) {
            const size_t length = anchor_length(whole);
            (length == rules_.long_window() ? long_ones
             : length > 1                   ? short_ones
                                            : single_ones)
                .push_back({number, anchor});
        };
        choose_solution_anchors();
        auto solution = solutions_.begin();
        for (u32 number = 0; number < tables_.items.size(); ++number) {
            const Item& item = tables_.items[number];
            add_run_windows(number, long_ones);
            if (item.finding >= Finding::by_words) post(number, item.question_words, item.anchor);
            for (; solution != solutions_.end() && solution->item == number; ++solution) {
                const Field& field = tables_.fields[solution->field];
                post(number, field.words, field.anchor);
            }
        }
        tables_.short_windows =
            WindowIndexBuilder(tables_.words, FixedShape{SHORT_WINDOW}, short_ones, 1)
                .finish(posted_);
        tables_.single_words =
            WindowIndexBuilder(tables_.words, FixedShape{size_t(1)}, single_ones, 1)
                .finish(posted_);
        WindowIndexBuilder windows(tables_.words, FixedShape{rules_.long_window()},
                                   std::move(long_ones), threads);
        windows.each_crowded_window(MOST_POSTINGS, [&](std::span<const Posting> postings) {
            for (const auto [item, position] : postings.subspan(MOST_POSTINGS))
                posted_[position] = position == tables_.items[item].anchor;
        });
        for (const auto [item, field] : solutions_) posted_[tables_.fields[field].anchor] = true;
        tables_.long_windows = windows.finish(posted_);
    }

    // Posts enough windows that every long run with a distinctive word holds one. That is one
    // window in each `stride`, or where that one is all template or numbers, its neighbours.
    void add_run_windows(u32 number, std::vector<Posting>& postings) const {
        const size_t length = rules_.long_window(), stride = rules_.run_words - length + 1;
        const Item& item = tables_.items[number];
        for (size_t start = item.words.start, end; start < item.words.end; start = end + 1) {
            for (end = start; tables_.words[end];) ++end;
            if (end - start < rules_.run_words) continue;
            const auto post = [&](size_t at) {
                const bool tells = std::count(&tables_.is_distinctive[at],
                                              &tables_.is_distinctive[at + length], true);
                if (tells) postings.push_back({number, u32(at)});
                return tells;
            };
            size_t next = start;
            for (size_t at = start + stride - 1; at + length <= end; at += stride) {
                if (post(at)) continue;
                const size_t stop = std::min(at + stride, end - length + 1);
                for (next = std::max(next, at + 1 - stride); next < stop; ++next) post(next);
            }
        }
    }

    const MatchRules rules_;
    const Roles by_name_;
    const SolutionRule solution_rule_;
    ItemTables<Owned> tables_;
    Tokenizer tokenizer_;
    std::vector<Value> values_, questions_;
    Unescaper unescaper_;
    std::deque<std::string> unescaped_;  // the texts of the values that had escapes
    std::vector<Solution> solutions_;
    // These two have an element for each item.
    std::vector<Passage> passages_;
    std::vector<u32> questions_of_passage_;
    std::unordered_map<u64, u32> first_with_passage_;
    std::unordered_map<u64, u32> originals_;
    // For each position, whether its window goes into the index that is being built.
    std::vector<u8> posted_;
};

}  // namespace maybeset
