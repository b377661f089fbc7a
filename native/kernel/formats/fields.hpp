// What a decoded record's fields mean, in every format. States store digests of the results, so
// these bytes may change only with the version of the rules.
#pragma once

#include "kernel/formats/auto_field.hpp"
#include "kernel/formats/chat_text_v1.hpp"
#include "kernel/hash/key_hash.hpp"

namespace maybeset {

// `maybeset.records.contract.Purpose` describes these, in this order.
enum class Purpose : u8 { compare, words, whole, dialogue, parts, edit, keys, fields };

// This must match `maybeset.records.contract.Status`.
enum class Status : u8 { ok, empty, bad };

struct FieldRules {
    Purpose purpose;
    std::vector<std::string> paths;  // each a run of `.key` and `[]`; none for the whole record
    std::vector<std::string> missing;
    bool is_auto, may_be_absent, checks_all;
    AutoRules layouts;    // whose `references` count without `is_auto` too
    u64 reference_paths;  // a bit for each path that leads to a reference to a file
    KeySet auto_keys;     // the paths, for `is_auto`

    // Returns whether the record's member with that key may be needed.
    bool wants(std::string_view key) const {
        if (is_auto) return auto_keys.has(key);
        return paths.empty() || std::ranges::any_of(paths, [&](std::string_view path) {
                   return path.substr(1).starts_with(key);
               });
    }
};

// Reads the fields of decoded records. It keeps buffers, so use one for each thread.
class FieldReader {
public:
    FieldReader(const FieldRules& rules, ValueArena& arena, ValueWriter& values, ValueWriter& texts)
        : rules_(rules),
          arena_(arena),
          values_(values),
          texts_(texts),
          auto_(rules.layouts, arena, rules.missing) {}

    // Appends the record's value, and its text unless that is the value. Throws Unusable.
    Status read(const Value& record) {
        if (rules_.purpose == Purpose::whole) return read_whole(record);
        find(record);
        if (std::ranges::all_of(
                found_, [&](auto& value) { return arena_.is_empty(value, rules_.missing); })) {
            return Status::empty;
        }
        for (const Value& value : found_) {
            if (&value != found_.data()) values_.put(BETWEEN_FIELDS);
            if (value.type != Value::string) values_.put(NOT_A_STRING);
            if (value.is_nested()) values_.put_canonical(value, arena_);
            else values_.put_leaf(value);
        }
        put_text(record);
        return Status::ok;
    }

    u64 present = 0;  // a bit for each path that the last record had

private:
    static constexpr char NOT_A_STRING = '\xfe', BETWEEN_FIELDS = '\xff';

    void find(const Value& record) {
        found_.clear(), present = 0;
        if (rules_.is_auto) {
            const size_t references = auto_.add_fields_of(record, found_);
            references_ = ~u64(0) << (found_.size() - references);
            return;
        }
        references_ = rules_.reference_paths;
        for (const std::string& path : rules_.paths) {
            const auto value = follow(record, path);
            const bool could_have = record.type == (path[0] == '[' ? Value::list : Value::object);
            if (!value && !(rules_.may_be_absent && (could_have || rules_.checks_all))) {
                throw absent(record, found_.size());
            }
            present |= u64(value.has_value()) << found_.size();
            found_.push_back(value ? value->textual() : Value::of(""));
        }
        if (found_.empty()) found_.push_back(record);
    }

    Unusable absent(const Value& record, size_t path) const {
        return {Unusable::absent, *dead_end_, path, dead_end_ == &record};
    }

    // Returns the value at the path `rest`, which is a sequence of `.key` and `[]`. If there is
    // none, `dead_end_` is the last value on the way.
    std::optional<Value> follow(const Value& value, std::string_view rest,
                                bool skips_system = false) {
        if (rest.empty()) return value;
        if (rest.starts_with("[]") && value.type == Value::list) {
            return follow_each(value.items, rest.substr(2), skips_system);
        }
        if (rest[0] == '.' && value.type == Value::object) {
            // A key may itself hold dots. Of several that fit, the last counts.
            for (auto item = value.items.rbegin(); item != value.items.rend(); ++item) {
                if (!rest.substr(1).starts_with(item->key)) continue;
                const auto after = rest.substr(1 + item->key.size());
                if (!after.empty() && after[0] != '.' && !after.starts_with("[]")) continue;
                return item->type == Value::null ? *item : follow(*item, after, skips_system);
            }
        }
        dead_end_ = &value;
        return std::nullopt;
    }

    // Follows `rest` in each item of a list. Some items may lack the field, as a turn that only
    // calls a tool does, but not all of them.
    std::optional<Value> follow_each(std::span<const Value> items, std::string_view rest,
                                     bool skips_system) {
        bool some = items.empty() || skips_system;
        const Value* first_dead_end = nullptr;
        const Value list = arena_.nested(Value::list, [&] {
            for (const Value& item : items) {
                if (skips_system && dialogue::is_system_turn(item)) continue;
                const auto found =
                    item.type == Value::null ? item : follow(item, rest, skips_system);
                some |= found.has_value();
                if (!found && !first_dead_end) first_dead_end = dead_end_;
                arena_.add(found.value_or(Value{}));
            }
        });
        dead_end_ = first_dead_end;
        return some ? std::optional(list) : std::nullopt;
    }

    // Converts a leaf to a string or a number, or returns nothing for any other type.
    static std::optional<Value> string_or_number(const Value& leaf) {
        if (leaf.is(Rare::text) || leaf.is(Rare::decimal)) return Value::of(leaf.details->plain);
        if (leaf.type == Value::string || leaf.type == Value::number) return leaf;
        return std::nullopt;
    }

    void add_whole(const Value& value) {
        for (const Value& item : value.items) {
            if (value.type == Value::object && may_be_prose(item.key))
                leaves_.push_back(Value::of(item.key));
            add_whole(item);
        }
        if (const auto leaf = string_or_number(value)) leaves_.push_back(*leaf);
    }

    Status read_whole(const Value& record) {
        const size_t before = values_.size;
        leaves_.clear();
        add_whole(record);
        put_lines(leaves_, values_);
        return values_.size > before ? Status::ok : Status::empty;
    }

    void put_text(const Value& record) {
        text_begun_ = false;
        switch (rules_.purpose) {
            case Purpose::words: return put_words();
            case Purpose::dialogue: return put_dialogue(record);
            case Purpose::keys: return put_key(found_[0]);
            case Purpose::parts:
                for (size_t i = 0; i < found_.size(); ++i) put_parts(record, i);
                return;
            case Purpose::fields:
                for (size_t i = 0; i < found_.size(); ++i)
                    name_after(path_of(i)), put_named(found_[i]);
                return;
            case Purpose::edit:
                if (found_[0].type != Value::string)
                    throw Unusable{Unusable::not_string, found_[0]};
                return;
            default: return;
        }
    }

    std::string_view path_of(size_t field) const {
        return rules_.paths.empty() || rules_.is_auto ? std::string_view() : rules_.paths[field];
    }

    void put_words() {
        leaves_.clear();
        for (const Value& value : found_) chats::add_leaves(value, leaves_);
        put_lines(leaves_, texts_);
    }

    void put_dialogue(const Value& record) {
        const size_t before = texts_.size;
        leaves_.clear();
        for (size_t i = 0; i < found_.size(); ++i) {
            const auto value = present >> i & 1 ? follow(record, path_of(i), true) : std::nullopt;
            dialogue::add_said(value.value_or(found_[i]), leaves_);
        }
        put_lines(leaves_, texts_);
        // Chats with nothing but system turns must not all look alike.
        if (texts_.size == before) put_words();
    }

    void put_key(const Value& key) {
        if (key.is(Rare::bytes)) return texts_.put(key.details->plain);
        if (key.type != Value::string && !key.is_integer()) throw Unusable{Unusable::not_key, key};
        texts_.put_leaf(key);
    }

    static void put_lines(const chats::Leaves& leaves, ValueWriter& out) {
        for (const Value& leaf : leaves) {
            if (&leaf != leaves.data()) out.put('\n');
            out.put_leaf(leaf);
        }
    }

    void begin_part() {
        if (std::exchange(text_begun_, true)) texts_.put(BETWEEN_FIELDS);
    }

    void name_after(std::string_view path) {
        name_.clear();
        for (path.remove_prefix(path.starts_with('.')); !path.empty();) {
            if (path.starts_with("[]")) path.remove_prefix(2);
            else name_ += path[0], path.remove_prefix(1);
        }
        if (name_.starts_with('.')) name_.erase(0, 1);
    }

    void put_named(const Value& value) {
        const size_t size = name_.size();
        for (const Value& item : value.items) {
            if (value.type == Value::object) name_.append(size ? "." : "").append(item.key);
            put_named(item);
            name_.resize(size);
        }
        const auto leaf = string_or_number(value);
        if (!leaf) return;
        begin_part();
        texts_.put(
            std::string_view(name_).substr(size - std::min(size, JsonScanner::MOST_NAME_BYTES)));
        texts_.put(NOT_A_STRING), texts_.put_leaf(*leaf);
    }

    void put_parts(const Value& record, size_t field) {
        const Value& value = found_[field];
        leaves_.clear();
        if (references_ >> field & 1) {
            if (!arena_.is_empty(value)) chats::add_with_keys(value, leaves_, arena_);
            return put_references(leaves_);
        }
        for (auto& leaves : said_) leaves.clear();
        const bool is_chat =
            sort_by_turns(record, field) || chats::group_by_speaker(value, said_, arena_);
        for (size_t speaker = is_chat ? 0 : chats::OTHERS; speaker < chats::SPEAKERS; ++speaker) {
            begin_part(), put_lines(said_[speaker], texts_);
        }
        // `AutoField` has taken the references out of its turns already.
        if (rules_.layouts.references.empty() || (rules_.is_auto && field == 0)) return;
        chats::add_references(value, rules_.layouts.references, leaves_, arena_);
        if (!leaves_.empty()) put_references(leaves_);
    }

    // Writes the references as a part of one word, the hex of their digest, so that no
    // normalization of words can blur them: `aB3x.jpg` and `Ab3X.jpg` are two files, and so are two
    // long URLs that differ in one place.
    void put_references(const chats::Leaves& leaves) {
        begin_part();
        if (leaves.empty()) return;
        const size_t start = texts_.size;
        for (const Value& leaf : leaves) texts_.put_leaf(leaf), texts_.put(BETWEEN_FIELDS);
        const Hash digest = xxh3(texts_.since(start));
        texts_.size = start;
        for (const u64 half : {digest.low, digest.high}) {
            for (int shift = 0; shift < 64; shift += 4)
                texts_.put(char('a' + (half >> shift & 15)));
        }
    }

    // Groups a field such as `messages[].content` by the roles of its turns. Returns false if the
    // list holds no turns.
    bool sort_by_turns(const Value& record, size_t field) {
        const std::string_view path = path_of(field);
        const Value& value = found_[field];
        const size_t brackets = path.find("[]");
        if (brackets == path.npos || value.type != Value::list) return false;
        const auto turns = follow(record, path.substr(0, brackets));
        if (!turns) throw absent(record, field);
        if (turns->type != Value::list || turns->items.size() != value.items.size() ||
            std::ranges::none_of(turns->items, chats::role_of)) {
            return false;
        }
        for (size_t i = 0; i < value.items.size(); ++i) {
            const Value &turn = turns->items[i], &item = value.items[i];
            auto& leaves = said_[chats::classify_speaker(turn).value_or(chats::OTHERS)];
            if (item.items.empty() || item.items.data() != turn.items.data()) {
                chats::add_speech(item, leaves, arena_);
                continue;
            }
            chats::Said whole_turn;
            chats::group_by_speaker(item, whole_turn, arena_);
            for (auto& more : whole_turn) leaves.insert(leaves.end(), more.begin(), more.end());
        }
        return true;
    }

    const FieldRules& rules_;
    ValueArena& arena_;
    ValueWriter &values_, &texts_;
    AutoField auto_;
    std::vector<Value> found_;
    u64 references_ = 0;  // a bit for each of `found_` that refers to a file
    const Value* dead_end_ = nullptr;
    chats::Leaves leaves_;
    chats::Said said_;
    std::string name_;
    bool text_begun_ = false;
};

}  // namespace maybeset
