// maybeset._native.contamination: the per-word work of `decontaminate`.
#include "kernel/dedup/contamination.hpp"

#include <cstring>
#include <unordered_set>

#include "binding/texts.hpp"
#include "kernel/dedup/item_indexer.hpp"

namespace maybeset {
namespace {

// Each name that a field of the items has, followed by the byte 0xFF.
std::string field_names(Texts items) {
    std::string names;
    without_gil([&] {
        std::unordered_set<std::string_view> seen;
        for (size_t i = 0; i < items.size(); ++i) {
            each_field(items[i], [&](std::string_view name, std::string_view) {
                if (seen.insert(name).second) names.append(name).push_back('\xff');
            });
        }
    });
    return names;
}

// Marks each record that has one field called `question`, with more than one plain word, and
// neither JSON within a string nor the word "canary".
void mark_single_items(Texts records, Texts question, std::span<u8> is_single) {
    require(question.size() == 1 && is_single.size() == records.size(),
            "there is one name, and one result for each record");
    const auto is_letter = [](char byte) { return u8((byte | 0x20) - 'a') < 26; };
    without_gil([&] {
        for (size_t i = 0; i < records.size(); ++i) {
            size_t questions = 0;
            bool is_plain = true;
            each_field(records[i], [&](std::string_view name, std::string_view text) {
                const size_t first = text.find_first_not_of(" \t\r\n");
                if (name == question[0])
                    questions += first == text.npos || std::ranges::all_of(text, is_letter) ? 2 : 1;
                if (first != text.npos && (text[first] == '{' || text[first] == '['))
                    is_plain &= text.find('"') == text.npos;
            });
            for (const std::string_view word : {"anary", "ANARY"})
                is_plain &= !memmem(records[i].data(), records[i].size(), word.data(), word.size());
            is_single[i] = is_plain && questions == 1;
        }
    });
}

ItemIndexer::Roles roles_of(Texts names, std::span<const u8> roles) {
    require(names.size() == roles.size(), "there is one role for each name");
    ItemIndexer::Roles found;
    for (size_t i = 0; i < names.size(); ++i) found[names[i]] = Role(roles[i]);
    return found;
}

MatchRules checked_rules(double min_overlap, size_t run_words) {
    require(run_words - 1 < 1000, "a run has 1 to 1000 words");
    return {min_overlap, run_words};
}

// Tables are packed into one buffer, so that they can be sent to other machines. Each array is
// its length and then its elements, padded to whole words.
size_t packed_words(const auto& array) { return 1 + (array.size() * sizeof(array[0]) + 7) / 8; }

// The packed tables, in memory from `allocate(size_bytes)`. For each item, `originals` gets the
// first that asks the same question, and `findable` whether any document could match it.
Ref index_items(Texts items, Texts names, std::span<const u8> name_roles, double min_overlap,
                size_t run_words, size_t threads, PyObject* allocate, std::span<u32> originals,
                std::span<u8> findable) {
    require(originals.size() == items.size() && findable.size() == items.size(),
            "there is one result for each item");
    const MatchRules rules = checked_rules(min_overlap, run_words);
    ItemTables<Owned> tables;
    size_t size_words = 0;
    auto by_name = roles_of(names, name_roles);
    without_gil([&] {
        ItemIndexer indexer(rules, std::move(by_name));
        indexer.expect(items.size() ? size_t(items.ends.back()) : 0);
        for (size_t i = 0; i < items.size(); ++i) indexer.add(items[i]);
        tables = indexer.finish(std::max<size_t>(threads, 1));
        const auto has_solution = [&](const Item& item) {
            const auto fields =
                std::span(tables.fields).subspan(item.fields.start, item.fields.size());
            return std::ranges::any_of(fields, &Field::anchor);
        };
        for (size_t i = 0; i < items.size(); ++i) {
            const Item& original = tables.items[originals[i] = tables.items[i].original];
            findable[i] = original.finding != Finding::never || has_solution(tables.items[i]) ||
                          tables.distinctive_length(original.wording) >= MIN_MATCH_LENGTH;
        }
        tables.each_array([&](const auto& array) { size_words += packed_words(array); });
    });
    Ref packed(PyObject_CallOneArg(allocate, to_python(8 * size_words).get()));
    const Buffer buffer(packed.get(), PyBUF_WRITABLE);
    std::span<u64> rest = buffer.as<u64>();
    require(rest.size() >= size_words, "the tables need more room");
    without_gil([&] {
        tables.each_array([&]<class T>(std::vector<T>& array) {
            rest[0] = array.size();
            std::ranges::copy(array, reinterpret_cast<T*>(rest.data() + 1));
            rest = rest.subspan(packed_words(array));
            array = std::vector<T>();
        });
    });
    return packed;
}

// The matches of all texts, given what `index_items` returned for the same rules.
std::vector<Match> match(Texts texts, std::span<const u64> packed, double min_overlap,
                         size_t run_words) {
    ItemTables<Viewed> tables;
    tables.each_array([&]<class T>(std::span<const T>& array) {
        require(!packed.empty() && packed[0] <= 8 * (packed.size() - 1) / sizeof(T),
                "the tables are cut");
        array = {reinterpret_cast<const T*>(packed.data() + 1), packed[0]};
        packed = packed.subspan(packed_words(array));
    });
    Matcher matcher(checked_rules(min_overlap, run_words), tables);
    std::vector<Match> matches;
    without_gil([&] {
        for (size_t i = 0; i < texts.size(); ++i) matcher.find(texts[i], i64(i), matches);
    });
    return matches;
}

}  // namespace

PyMODINIT_FUNC PyInit_contamination() {
    return make_module(
        "maybeset._native.contamination",
        {function<field_names>("field_names"), function<mark_single_items>("mark_single_items"),
         function<index_items>("index_items"), function<match>("match")});
}

}  // namespace maybeset
