// What a decoded record's fields mean. records/fields.py is the rule, and this must agree byte for
// byte, since states store digests of the results.
#pragma once

#include "kernel/auto.hpp"

namespace maybeset {

// `maybeset.records.formats.nested` agrees. `string` is for both EDIT and KEYS.
enum class Purpose : u8 { compare, words, whole, parts, string, fields };

// `maybeset.records.contract.Status` agrees.
enum class Status : u8 { ok, empty, bad };

struct FieldRules {
    Purpose purpose;
    std::vector<std::string> paths;  // each a run of `.key` and `[]`; none for the whole record
    std::vector<std::string> missing;
    bool is_auto, may_be_absent, checks_all;
};

// Use one for each thread.
class FieldReader {
public:
    FieldReader(const FieldRules& rules, Tree& tree, ValueWriter& values, ValueWriter& texts)
        : rules_(rules), tree_(tree), values_(values), texts_(texts), auto_(tree, rules.missing) {}

    // Appends the record's value, and its text for the purposes `words`, `parts` and `fields`.
    Status read(const Value& record) {
        if (rules_.purpose == Purpose::whole) return read_whole(record);
        find(record);
        if (std::ranges::all_of(
                found_, [&](auto& value) { return tree_.is_empty(value, rules_.missing); })) {
            return Status::empty;
        }
        for (const Value& value : found_) {
            if (&value != found_.data()) values_.put(BETWEEN_FIELDS);
            if (value.type != Value::string) values_.put(NOT_A_STRING);
            if (value.is_nested()) values_.put_canonical(value, tree_);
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
        if (rules_.is_auto) return auto_.add_fields_of(record, found_);
        for (const std::string& path : rules_.paths) {
            const auto value = follow(record, path);
            const bool could_have = record.type == (path[0] == '[' ? Value::list : Value::object);
            if (!value && !(rules_.may_be_absent && (could_have || rules_.checks_all))) {
                throw LeftToPython();
            }
            present |= u64(value.has_value()) << found_.size();
            found_.push_back(value.value_or(Value::of("")));
        }
        if (found_.empty()) found_.push_back(record);
    }

    std::optional<Value> follow(const Value& value, std::string_view rest) {
        if (rest.empty()) return value;
        if (rest.starts_with("[]") && value.type == Value::list) {
            return follow_each(value.items, rest.substr(2));
        }
        if (rest[0] != '.' || value.type != Value::object) return std::nullopt;
        // A key may itself hold dots. Of several that fit, the last counts.
        for (auto item = value.items.rbegin(); item != value.items.rend(); ++item) {
            if (!rest.substr(1).starts_with(item->key)) continue;
            const auto after = rest.substr(1 + item->key.size());
            if (!after.empty() && after[0] != '.' && !after.starts_with("[]")) continue;
            return item->type == Value::null ? *item : follow(*item, after);
        }
        return std::nullopt;
    }

    // Some items may lack the field, but not all.
    std::optional<Value> follow_each(std::span<const Value> items, std::string_view rest) {
        bool some = items.empty();
        const Value list = tree_.nested(Value::list, [&] {
            for (const Value& item : items) {
                const auto found = item.type == Value::null ? item : follow(item, rest);
                some |= found.has_value();
                tree_.add(found.value_or(Value{}));
            }
        });
        return some ? std::optional(list) : std::nullopt;
    }

    Status read_whole(const Value& record) {
        const size_t before = values_.size;
        leaves_.clear();
        chats::add_leaves(record, leaves_);
        std::erase_if(leaves_, [](auto& leaf) { return leaf.type == Value::word; });
        put_lines(leaves_, values_);
        return values_.size > before ? Status::ok : Status::empty;
    }

    void put_text(const Value& record) {
        text_begun_ = false;
        leaves_.clear();
        for (size_t i = 0; i < found_.size(); ++i) {
            const bool has_path = !rules_.paths.empty() && !rules_.is_auto;
            const auto path = has_path ? rules_.paths[i] : std::string_view();
            if (rules_.purpose == Purpose::words) chats::add_leaves(found_[i], leaves_);
            if (rules_.purpose == Purpose::parts) put_parts(record, path, found_[i]);
            if (rules_.purpose == Purpose::fields) name_after(path), put_named(found_[i]);
            if (rules_.purpose == Purpose::string && found_[i].type != Value::string) {
                throw LeftToPython();
            }
        }
        put_lines(leaves_, texts_);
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
        if (value.type != Value::string && value.type != Value::number) return;
        begin_part();
        texts_.put(
            std::string_view(name_).substr(size - std::min(size, JsonScanner::MOST_NAME_BYTES)));
        texts_.put(NOT_A_STRING), texts_.put_leaf(value);
    }

    void put_parts(const Value& record, std::string_view path, const Value& value) {
        for (auto& leaves : said_) leaves.clear();
        const bool is_chat =
            sort_by_turns(record, path, value) || chats::sort_by_voice(value, said_, tree_);
        for (size_t voice = is_chat ? 0 : chats::OTHERS; voice < chats::VOICES; ++voice) {
            begin_part(), put_lines(said_[voice], texts_);
        }
    }

    // In `messages[].content`, the turns tell who speaks. False where there are none.
    bool sort_by_turns(const Value& record, std::string_view path, const Value& value) {
        const size_t brackets = path.find("[]");
        if (brackets == path.npos || value.type != Value::list) return false;
        const auto turns = follow(record, path.substr(0, brackets));
        if (!turns) throw LeftToPython();
        if (turns->type != Value::list || turns->items.size() != value.items.size() ||
            std::ranges::none_of(turns->items, chats::role_of)) {
            return false;
        }
        for (size_t i = 0; i < value.items.size(); ++i) {
            const Value &turn = turns->items[i], &item = value.items[i];
            auto& leaves = said_[chats::voice_of(turn).value_or(chats::OTHERS)];
            if (item.items.empty() || item.items.data() != turn.items.data()) {
                chats::add_speech(item, leaves, tree_);
                continue;
            }
            chats::Said whole_turn;
            chats::sort_by_voice(item, whole_turn, tree_);
            for (auto& more : whole_turn) leaves.insert(leaves.end(), more.begin(), more.end());
        }
        return true;
    }

    const FieldRules& rules_;
    Tree& tree_;
    ValueWriter &values_, &texts_;
    AutoField auto_;
    std::vector<Value> found_;
    chats::Leaves leaves_;
    chats::Said said_;
    std::string name_;
    bool text_begun_ = false;
};

}  // namespace maybeset
