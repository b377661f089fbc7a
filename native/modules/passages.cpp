// maybeset._native.passages: the per-word work of `substring`.
#include "binding/block_checks.hpp"
#include "binding/texts.hpp"
#include "kernel/dedup/passage_cuts.hpp"
#include "kernel/formats/json_scanner.hpp"

namespace maybeset {
namespace {

using namespace passages;

void require_length(size_t min_words) {
    require(min_words - 1 < Shingler<Hash>::MOST_WORDS, "a run has 1 to 1000 words");
}

// Takes `count` items off the front of a batch's list.
template <class Item>
std::span<Item> take(std::span<Item>& rest, size_t count) {
    require(count <= rest.size(), "a document's items are out of range");
    return std::exchange(rest, rest.subspan(count)).first(count);
}

// Calls `visit(document, offset, its words, their statuses)` for each document that has words.
// `statuses` has those of all the batch's runs, and then those of its extended runs.
template <class Byte, class Visit>
void each_document(std::span<const Counts> documents, std::span<const Word> words,
                   std::span<Byte> statuses, Visit visit) {
    require(statuses.size() == 2 * words.size(), "there are two statuses for each word");
    const auto extended = statuses.subspan(words.size());
    for (size_t i = 0, offset = 0; i < documents.size(); offset += documents[i++].words) {
        if (!documents[i].words) continue;
        const auto own = take(words, documents[i].words).first(documents[i].words - 1);
        visit(i, offset, own,
              Statuses<Byte>{statuses.subspan(offset, own.size()),
                             extended.subspan(offset, own.size())});
    }
}

auto fingerprint(Texts texts, size_t min_words, bool whole_sentences, bool cut_code,
                 size_t rules_version) {
    require_length(min_words);
    Fingerprints found({min_words, whole_sentences, cut_code, rules_version});
    without_gil([&] {
        size_t bytes = 0;
        for (size_t i = 0; i < texts.size(); ++i) bytes += texts[i].size();
        // Normalising gives a byte at most two words, so 32 bits count them.
        require(bytes < 1u << 31, "a batch of text must be under 2 GiB");
        found.words.reserve(bytes / 5);
        for (size_t i = 0; i < texts.size(); ++i) found.add(texts[i]);
    });
    return std::tuple(std::move(found.documents), std::move(found.words), std::move(found.anchors),
                      std::move(found.keys), std::move(found.pieces));
}

// The words of earlier batches, which are in a file, and then those of this one. They are read and
// not mapped, as the file may be larger than memory or the address space.
class StoredWords {
public:
    struct Window {
        std::span<const Word> words;
        size_t first;
    };

    // The batch's words come from `start` on.
    StoredWords(int fd, BlockChecks checks, size_t start, std::span<const Word> batch)
        : fd_(fd), checks_(checks), start_(start), batch_(batch) {}

    // At least so many words before and after `place`, as far as they are of its document.
    Window around(size_t place, size_t before, size_t after) {
        require(place < start_ + batch_.size(), "an anchor's place is out of range");
        if (place >= start_) return {batch_, start_};
        const size_t first = place - std::min(before, place), end = std::min(place + after, start_);
        if (first < first_ || end > first_ + read_.size()) {
            first_ = first;
            read_.resize(std::min(end + READ_AHEAD, start_) - first);
            const size_t size = read_.size() * sizeof(Word);
            check_by_reading(checks_, fd_, first * sizeof(Word), first * sizeof(Word) + size);
            const ssize_t got = pread(fd_, read_.data(), size, off_t(first * sizeof(Word)));
            if (got < 0) throw std::system_error(errno, std::generic_category());
            require(size_t(got) == size, "the stored words are cut short");
        }
        return {read_, first_};
    }

private:
    // The next anchors mostly lead to the same passage.
    static constexpr size_t READ_AHEAD = 384;

    const int fd_;
    const BlockChecks checks_;
    const size_t start_;
    const std::span<const Word> batch_;
    std::vector<Word> read_;
    size_t first_ = 0;
};

// The file `fd` has the `start` words before the batch's. `places` says where among them all each
// anchor first stood.
void compare_anchors(std::span<const Counts> documents, std::span<const Word> words,
                     std::span<const Anchor> anchors, std::span<const i64> places, int fd,
                     BlockChecks checks, size_t start, size_t min_words, size_t rules_version,
                     std::span<u8> statuses) {
    require_length(min_words);
    without_gil([&] {
        StoredWords stored(fd, checks, start, words);
        each_document(documents, words, statuses, [&](size_t i, size_t offset, auto own, auto out) {
            // States before version 3 hold no digests of extended runs.
            const bool is_plain = has_equal_weights(own);
            const size_t run_tokens = run_end(own, 0, min_words);
            if (is_plain || rules_version < 3) out.extended = {};
            for (const Anchor& anchor : take(anchors, documents[i].anchors)) {
                const size_t place = size_t(take(places, 1)[0]), own_start = start + offset;
                require(anchor.first <= anchor.at && anchor.at < own.size() &&
                            anchor.at < anchor.end + min_words && anchor.end <= own.size(),
                        "an anchor is out of range");
                if (place == own_start + anchor.at) continue;
                const size_t reach =
                    is_plain ? anchor.end + run_tokens : run_end(own, anchor.end, min_words);
                const size_t end = std::clamp<size_t>(reach, anchor.at + 1, own.size());
                const auto there = stored.around(place, anchor.at - anchor.first, end - anchor.at);
                const Status if_equal = place < own_start ? seen : unseen;
                compare(own.first(std::max<size_t>(end, anchor.end)), anchor, there.words,
                        place - there.first, min_words, if_equal, out);
            }
        });
    });
}

auto digest_doubtful(std::span<const Counts> documents, std::span<const Word> words,
                     std::span<const u8> statuses, size_t min_words) {
    require_length(min_words);
    require(statuses.size() <= ~u32(0), "a batch has too many words");
    Doubts doubts(min_words, statuses.data());
    without_gil([&] {
        each_document(documents, words, statuses,
                      [&](size_t, size_t, auto own, auto known) { doubts.add(own, known); });
    });
    return std::tuple(std::move(doubts.digests), std::move(doubts.uses));
}

// A row of a verdict's cuts: bytes of the record's text.
struct Cut {
    i64 record;
    u32 end, start;
};

// The cuts of the documents that keep a word. The others are marked as `emptied`.
std::vector<Cut> choose_cuts(std::span<const Counts> documents, std::span<const Word> words,
                             std::span<const u8> statuses, std::span<const Piece> pieces,
                             size_t min_words, bool keeps_scraps, std::span<u8> emptied) {
    require_length(min_words);
    require(emptied.size() == documents.size(), "there is one mark for each document");
    std::vector<Cut> cuts;
    without_gil([&] {
        CutChooser chooser(min_words, keeps_scraps);
        each_document(documents, words, statuses, [&](size_t i, size_t, auto own, auto known) {
            const size_t before = cuts.size();
            emptied[i] =
                chooser.choose(own, known, take(pieces, documents[i].pieces),
                               [&](u32 start, u32 end) { cuts.push_back({i64(i), end, start}); });
            if (emptied[i]) cuts.resize(before);
        });
    });
    return cuts;
}

// Widens a cut by the white space on one side, so that the stronger of its two breaks stays.
// `text` starts where the last cut ended.
std::string_view with_spacing(std::string_view text, size_t start, size_t end) {
    size_t left = start, right = end;
    while (left && is_space(text[left - 1])) --left;
    while (right < text.size() && is_space(text[right])) ++right;
    const std::string_view before = text.substr(left, start - left);
    const std::string_view after = text.substr(end, right - end);
    const auto strength = [](std::string_view gap) {
        return std::ranges::count(gap, '\n') + !gap.empty();
    };
    if (right == text.size() || (left && strength(after) >= strength(before)))
        return text.substr(left, end - left);
    // What follows keeps its indentation.
    if (const size_t last = after.rfind('\n'); last != after.npos)
        start = left + (before.rfind('\n') + 1), right = end + last + 1;
    return text.substr(start, right - start);
}

// Appends a cut's JSON. Places count characters, as Python's slices do.
class CutList {
public:
    std::string json;

    void begin() { json += '[', line_ = 1, characters_ = 0; }

    void add(std::string_view kept, std::string_view cut) {
        pass(kept);
        const size_t start = characters_, blank = size_t(trimmed(cut).data() - cut.data());
        pass(cut.substr(0, blank));
        const size_t line = line_;
        pass(cut.substr(blank));
        json += json.back() == '[' ? "{\"line\": " : ", {\"line\": ";
        (json += std::to_string(line)) += ", \"start\": ";
        (json += std::to_string(start)) += ", \"end\": ";
        (json += std::to_string(characters_)) += ", \"text\": ";
        quoted_.resize(std::max(quoted_.size(), MOST_ESCAPE_BYTES * cut.size() + 18));
        json.append(quoted_.data(), put_json_string(quoted_.data(), cut, false)) += '}';
    }

private:
    void pass(std::string_view text) {
        u32 lines = 0, characters = 0;
        for (const char c : text) lines += c == '\n', characters += (c & 0xc0) != 0x80;
        line_ += lines, characters_ += characters;
    }

    size_t line_ = 1, characters_ = 0;
    std::string quoted_;
};

// For each record that `cuts` name: its text without those spans, and a JSON array of them.
// Each comes as the joined items and their offsets.
auto cut_spans(Texts texts, std::span<const Cut> cuts) {
    std::string kept;
    CutList listed;
    std::vector<i64> kept_offsets{0}, listed_offsets{0};
    without_gil([&] {
        size_t bytes = 0;
        for (size_t i = 0; i < texts.size(); ++i) bytes += texts[i].size();
        kept.reserve(bytes), listed.json.reserve(bytes);
        for (auto cut = cuts.begin(); cut != cuts.end();) {
            const i64 record = cut->record;
            require(u64(record) < texts.size(), "a cut names no record");
            const std::string_view text = texts[size_t(record)];
            size_t done = 0;
            for (listed.begin(); cut != cuts.end() && cut->record == record; ++cut) {
                require(done <= cut->start && cut->start < cut->end && cut->end <= text.size(),
                        "a cut lies outside its text");
                const auto gone =
                    with_spacing(text.substr(done), cut->start - done, cut->end - done);
                const std::string_view stays(text.data() + done, gone.data());
                kept += stays;
                listed.add(stays, gone);
                done += stays.size() + gone.size();
            }
            kept_offsets.push_back(i64((kept += text.substr(done)).size()));
            listed_offsets.push_back(i64((listed.json += ']').size()));
        }
    });
    return std::tuple(std::move(kept), std::move(kept_offsets), std::move(listed.json),
                      std::move(listed_offsets));
}

}  // namespace

PyMODINIT_FUNC PyInit_passages() {
    return make_module(
        "maybeset._native.passages",
        {function<fingerprint>("fingerprint"), function<compare_anchors>("compare_anchors"),
         function<digest_doubtful>("digest_doubtful"), function<choose_cuts>("choose_cuts"),
         function<cut_spans>("cut_spans")});
}

}  // namespace maybeset
