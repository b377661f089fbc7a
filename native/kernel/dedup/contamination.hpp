// Finds benchmark items in documents. benchmark_items.hpp has the terms, and
// docs/decontamination.md the rules. Every match starts at a window that the document shares with
// an item, and spreads from it.
#pragma once

#include <unordered_map>
#include <utility>

#include "kernel/dedup/benchmark_items.hpp"
#include "kernel/text/escapes.hpp"

namespace maybeset {

struct Match {
    i64 document, item;
    // The match's bytes in the document. Only a document's best match has them; the others have
    // zeros.
    i64 start, end;
    double overlap;
};

// Matches documents against the items. It keeps buffers, so use one for each thread.
class Matcher {
public:
    Matcher(MatchRules rules, ItemTables<Viewed> tables) : rules_(rules), tables_(tables) {}

    // Appends a match for each item that the text holds, the one with the most overlap first.
    void find(std::string_view text, i64 document, std::vector<Match>& matches) {
        read(unescaper_.decode(text));
        tables_.wording_windows.find(
            wording_, WordingShape(), tables_.wording,
            [&](size_t at, Posting posting) { follow_wording(u32(at), posting); });
        const auto find_words = [&](const WindowIndex<Viewed>& index, auto shape) {
            index.find(words_, shape, tables_.words,
                       [&](size_t at, Posting posting) { follow_words(u32(at), posting); });
        };
        if (rules_.long_window() == LONG_WINDOW)
            find_words(tables_.long_windows, FIXED_SHAPE<LONG_WINDOW>);
        else find_words(tables_.long_windows, FixedShape{rules_.long_window()});
        find_words(tables_.short_windows, FIXED_SHAPE<SHORT_WINDOW>);
        find_words(tables_.single_words, FIXED_SHAPE<1>);
        if (found_.empty()) return;

        const auto before = std::ssize(matches);
        for (const auto& [item, found] : found_)
            matches.push_back({document, item, 0, 0, found.overlap});
        std::ranges::sort(matches.begin() + before, matches.end(), {},
                          [](const Match& match) { return std::pair(-match.overlap, match.item); });
        Match& best = matches[size_t(before)];
        const Found& found = found_[u32(best.item)];
        const Range place = found.in_wording ? words_around(found.place) : found.place;
        const auto original = [&](i64 offset) { return i64(unescaper_.original(size_t(offset))); };
        best.start = original(spans_of({place.start, place.start + 1})[0].start);
        best.end = original(spans_of({place.end - 1, place.end})[0].end);
    }

private:
    // Between two parts of a match, a document may have this many words more than the item.
    static constexpr u32 SLACK_WORDS = 16;
    // Bounds on the work for repetitive text.
    static constexpr size_t MOST_PREDECESSORS = 48, MOST_RUNS = 1 << 18, LONG_RUN = 64;
    static constexpr u32 NONE = ~u32(0);

    struct Found {
        double overlap;
        Range place;
        bool in_wording;
    };

    // The best series of runs that ends with some run: its distinctive length, and its start.
    struct Chain {
        u32 length, start;
    };

    // Wording that the document and an item share without a break.
    struct Run {
        Range in_document, in_item;
        Chain of_question, of_item;
        u32 previous;  // the same item's run before it
    };

    void read(std::string_view text) {
        text_ = text, spans_.clear(), wording_places_.clear();
        const auto tokens = tokenizer_.tokenize(text);
        const size_t room = tokens.size() + LOOK_AHEAD;
        if (buffer_.size() < 2 * room) buffer_.resize(2 * room);
        Word *const words = buffer_.data(), *const wording = words + room;
        size_t worded = 0;
        for (size_t i = 0; i < tokens.size(); ++i) {
            words[i] = wording[worded] = word_of(tokens[i]);
            worded += !tokens[i].trivial;
        }
        std::fill_n(words + tokens.size(), LOOK_AHEAD, 0);
        std::fill_n(wording + worded, LOOK_AHEAD, 0);
        words_ = {words, tokens.size()}, wording_ = {wording, worded};
        forget_runs();
        if (!found_.empty()) found_ = {};
    }

    void forget_runs() {
        if (!runs_.empty()) latest_run_ = {};
        runs_.clear();
    }

    // Returns the byte spans of those words. Locating is slow, so only the text around them is
    // read.
    std::span<const Span> spans_of(Range words) {
        if (words.start < first_located_ || words.end > first_located_ + spans_.size()) {
            const auto marks = tokenizer_.landmarks();
            const auto token = &Tokenizer::Landmark::token;
            const auto from = std::ranges::upper_bound(marks, words.start, {}, token)[-1];
            const auto to = std::ranges::lower_bound(marks, words.end, {}, token);
            const size_t end = to == marks.end() ? text_.size() : to->byte;
            const auto shift = i64(from.byte);
            first_located_ = from.token, spans_.clear();
            for (const Span span : tokenizer_.locate(text_.substr(0, end).substr(from.byte)).spans)
                spans_.push_back({span.start + shift, span.end + shift});
        }
        return std::span(spans_).subspan(words.start - first_located_, words.size());
    }

    // Converts a range in the wording to the range of words from its first to its last.
    Range words_around(Range wording) {
        auto& places = wording_places_;
        for (u32 at = places.empty() ? 0 : places.back() + 1; places.size() < wording.end; ++at)
            if (is_wording(words_[at])) places.push_back(at);
        return {places[wording.start], places[wording.end - 1] + 1};
    }

    void note(u32 item, Found found) {
        Found& best = found_[item];
        if (found.overlap > best.overlap) best = found;
    }

    // Returns the longest range of `text` around `at` that equals `items` around `position`.
    static Range spread(Words text, u32 at, Words items, u32 position) {
        Range same = {at, at};
        while (same.start && text[same.start - 1] == items[position - (at - same.start) - 1])
            --same.start;
        while (same.end < text.size() && text[same.end] == items[position + (same.end - at)])
            ++same.end;
        return same;
    }

    void follow_wording(u32 at, Posting posting) {
        if (runs_.size() == MOST_RUNS) forget_runs();
        u32& latest = latest_run_.try_emplace(posting.item, NONE).first->second;
        size_t tried = 0;
        for (u32 i = latest; i != NONE && tried++ < MOST_PREDECESSORS; i = runs_[i].previous) {
            const Run& run = runs_[i];
            const bool aligned = run.in_item.start - run.in_document.start == posting.position - at;
            if (at + WordingShape().length(&wording_[at]) <= run.in_document.end &&
                (aligned || run.in_document.size() >= LONG_RUN))
                return;
        }
        const Range place = spread(wording_, at, tables_.wording, posting.position);
        const u32 start = posting.position - (at - place.start);
        const u32 previous = std::exchange(latest, u32(runs_.size()));
        Run& run = runs_.emplace_back(Run{place, {start, start + place.size()}, {}, {}, previous});
        // Most runs are a common phrase that no other run joins, so their items need not be read.
        if (previous == NONE && weight(place.of(wording_)) < MIN_MATCH_LENGTH) return;
        const Item& item = tables_.items[posting.item];
        const Range question = item.question_wording;
        const auto score = [&](Run& scored) {
            scored.of_question = best_chain(scored, &Run::of_question, question);
            scored.of_item = best_chain(scored, &Run::of_item, item.wording);
        };
        if (previous != NONE && runs_[previous].previous == NONE) score(runs_[previous]);
        score(run);

        const bool has_question =
            run.in_item.start <= question.start && question.end <= run.in_item.end;
        if (item.finding == Finding::by_wording && has_question)
            note(posting.item, {1, place, true});
        // Tells whether the chain is only a part of a short question, and too short to identify it.
        const auto needs_answer = [&](Chain chain) {
            return !has_question && chain.length < MIN_QUESTION_PART_LENGTH &&
                   chain.length <= run.of_question.length && is_short(question);
        };
        if (item.finding == Finding::by_overlap)
            judge(posting.item, run.of_question, question, place.end, needs_answer);
        judge(posting.item, run.of_item, item.wording, place.end, needs_answer);
    }

    bool is_short(Range wording) const {
        return wording.size() * LETTER < SHORT_QUESTION_LENGTH &&
               weight(wording.of(tables_.wording)) < SHORT_QUESTION_LENGTH;
    }

    // Returns the best chain that ends with `run`, counting only what lies in `part` of the item.
    Chain best_chain(const Run& run, Chain Run::* chain, Range part) const {
        const auto length_from = [&](u32 start) {
            return tables_.distinctive_length(std::max(start, part.start),
                                              std::min(run.in_item.end, part.end));
        };
        Chain best = {length_from(run.in_item.start), run.in_document.start};
        size_t tried = 0;
        for (u32 i = run.previous; i != NONE && tried++ < MOST_PREDECESSORS;
             i = runs_[i].previous) {
            const Run& before = runs_[i];
            const i64 gap = i64(run.in_document.start) - before.in_document.end;
            const i64 item_gap = i64(run.in_item.start) - before.in_item.end;
            const i64 repeated = std::max<i64>({-gap, -item_gap, 0});
            if (repeated >= run.in_item.size() || gap > std::max<i64>(item_gap, 0) + SLACK_WORDS)
                continue;
            const u32 length =
                (before.*chain).length + length_from(run.in_item.start + u32(repeated));
            if (length > best.length) best = {length, (before.*chain).start};
        }
        return best;
    }

    void judge(u32 item, Chain chain, Range part, u32 end, auto needs_answer) {
        if (chain.length < MIN_MATCH_LENGTH) return;
        const double overlap = double(chain.length) / tables_.distinctive_length(part);
        if (overlap < (rules_.min_overlap > 0 ? rules_.min_overlap : 1)) return;
        if (!needs_answer(chain)) return note(item, {overlap, {chain.start, end}, true});
        Range place = words_around({chain.start, end});
        if (find_fields_beside(tables_.items[item], place)) note(item, {overlap, place, false});
    }

    // Notes a match if the window at `at` is the anchor of a solution, all of which stands there.
    void follow_solution(u32 at, Posting posting) {
        const Range own = tables_.items[posting.item].fields;
        const auto fields = tables_.fields.subspan(own.start, own.size());
        const auto end_of = [](const Field& field) { return field.words.end; };
        const auto field = std::ranges::upper_bound(fields, posting.position, {}, end_of);
        if (field == fields.end() || field->anchor != posting.position) return;
        const u32 before = field->anchor - field->words.start;
        if (at < before || at - before + field->words.size() > words_.size()) return;
        const Range place = {at - before, at - before + field->words.size()};
        if (std::ranges::equal(place.of(words_), field->words.of(tables_.words)))
            note(posting.item, {1, place, false});
    }

    void follow_words(u32 at, Posting posting) {
        const Item& item = tables_.items[posting.item];
        follow_solution(at, posting);
        const bool is_anchor = item.finding >= Finding::by_words && posting.position == item.anchor;
        const auto earlier = found_.find(posting.item);
        if (earlier != found_.end() && (!is_anchor || earlier->second.overlap == 1)) return;
        const Range place = spread(words_, at, tables_.words, posting.position);
        const u32 start = posting.position - (at - place.start);
        const Range question = item.question_words;
        if (is_anchor && start <= question.start && question.end <= start + place.size()) {
            const u32 first = place.start + (question.start - start);
            judge_question(posting.item, {first, first + question.size()});
        }
        const u32 length = weight(place.of(words_));
        if (length < WORD * rules_.run_words) return;
        u32 distinctive = 0;
        for (u32 i = start; i < start + place.size(); ++i)
            distinctive += tables_.is_distinctive[i] * weight(tables_.words[i]);
        // Code and worked sums are mostly numbers and single letters, and coincide more easily.
        if (distinctive >= (rules_.min_overlap > 0 ? (WORD * rules_.run_words + 2) / 3 : 1)) {
            const double overlap = double(length) / weight(item.words.of(tables_.words));
            note(posting.item, {overlap, place, false});
        }
    }

    // Decides on a match, given that the document has all the words of the item's question at
    // `place`.
    void judge_question(u32 number, Range place) {
        const Item& item = tables_.items[number];
        const Range question = place;
        if (item.finding == Finding::with_answer && !find_fields_beside(item, place)) return;
        const auto where = spans_of(question);
        if (Operators::between(question.of(words_), where, text_) == item.operators)
            note(number, {1, place, false});
    }

    // Whether the answer, an instruction, or half of the other fields stand beside the question at
    // `place`, or a worded one right after it. Widens `place` to take them in.
    bool find_fields_beside(const Item& item, Range& place) const {
        constexpr u32 MOST_COMPARED = 16 * WORD, MOST_REACH = 400, RIGHT_AFTER = 4;
        const Range question = place;
        const u32 reach =
            std::min(item.words.size() - item.question_words.size() + item.fields.size(),
                     MOST_REACH) +
            SLACK_WORDS;
        const Range after = {question.end,
                             u32(std::min<size_t>(question.end + reach, words_.size()))};
        const Range before = {question.start - std::min(question.start, reach), question.start};
        u32 length = weight(question.of(words_)) + WORD * item.operators.count;
        u32 others = 0, others_found = 0;
        bool answered = false;
        for (const auto& [range, role, anchor] :
             tables_.fields.subspan(item.fields.start, item.fields.size())) {
            Words value = range.of(tables_.words);
            size_t compared = 0;
            for (u32 held = 0; compared < value.size() && held < MOST_COMPARED;)
                held += weight(value[compared++]);
            value = value.first(compared);
            const bool suffices = role == Role::answer || role == Role::instruction;
            others += !suffices;
            auto found = std::ranges::search(after.of(words_), value);
            if (found.empty() && role != Role::answer)
                found = std::ranges::search(before.of(words_), value);
            if (found.empty()) continue;
            const auto start = u32(found.begin() - words_.begin());
            const bool tells = std::count(&tables_.is_distinctive[range.start],
                                          &tables_.is_distinctive[range.end], true);
            answered |= suffices || (tells && start - question.end <= RIGHT_AFTER);
            others_found += !suffices, length += weight(value);
            place = {std::min(place.start, start), std::max(place.end, start + u32(value.size()))};
        }
        return (answered || (others && 2 * others_found >= others)) &&
               length >= MIN_LENGTH_WITH_ANSWER;
    }

    const MatchRules rules_;
    const ItemTables<Viewed> tables_;
    Unescaper unescaper_;
    Tokenizer tokenizer_;
    // The present document.
    std::string_view text_;
    std::vector<Word> buffer_;
    Words words_, wording_;
    std::vector<Span> spans_;  // of the words from `first_located_` on
    size_t first_located_ = 0;
    std::vector<u32> wording_places_;  // each wording word's index in `words_`, as far as needed
    std::vector<Run> runs_;
    std::unordered_map<u32, u32> latest_run_;
    std::unordered_map<u32, Found> found_;
};

}  // namespace maybeset
