// `--field auto`: a record's conversation, spelled one way whatever its layout, or else its text.
// records/auto.py has the table of layouts.
#pragma once

#include "kernel/formats/chats.hpp"
#include "kernel/formats/value_from_json.hpp"

namespace maybeset {

// A chat layout, and the rules that list them. `maybeset.records.auto` describes their fields.
struct ChatLayout {
    std::vector<KeySet> needs;
    KeySet turns, user, assistant, history;
    bool needs_filled;
};

struct AutoRules {
    std::vector<ChatLayout> layouts;
    KeySet system, attached, references;
};

class AutoField {
public:
    AutoField(const AutoRules& rules, ValueArena& arena, std::span<const std::string> missing)
        : rules_(rules), arena_(arena), missing_(missing) {}

    // Appends to `found` the record's turns with their attachments, or else its text, and then its
    // references to files. Returns the number of references.
    size_t add_fields_of(const Value& record, std::vector<Value>& found) {
        record_ = &record, key_bits_ = 0;
        if (record.type != Value::object) throw Unusable{Unusable::no_layout, record};
        for (const Value& item : record.items) key_bits_ |= KeySet::bit_of(item.key);
        const bool has_text = is_filled(get("text"));
        const Value text = has_text ? get("text") : Value::of("");
        turns_.clear(), references_.clear();
        const ChatLayout* const layout = add_conversation();
        if (!layout && !has_text) require_empty();
        if (turns_.empty()) {
            found.push_back(text);
            return has_text ? add_references(found) : 0;
        }
        if (any_filled(rules_.system) && !is_system(turns_[0])) {
            const auto others = std::ssize(turns_);
            add_together("system", rules_.system);
            std::rotate(turns_.begin(), turns_.begin() + others, turns_.end());
        }
        if (has_text && !is_rendered_chat(text)) add("user", text);
        found.push_back(list_of(turns_));
        for_each_filled(rules_.attached, [&](auto key, const Value& value) {
            if (!layout->assistant.has(key)) found.push_back(value);
        });
        return add_references(found);
    }

private:
    const Value* find(std::string_view key) const {
        return key_bits_ & KeySet::bit_of(key) ? record_->find(key) : nullptr;
    }

    Value get(std::string_view key) const {
        const Value* const found = find(key);
        return found ? found->textual() : Value{};
    }

    bool is_filled(const Value& value) { return !arena_.is_empty(value, missing_); }

    // Calls `take` with each of those keys that the record has, and its value.
    void for_each(const KeySet& keys, auto take) const {
        if (!(keys.bits() & key_bits_)) return;
        for (const std::string_view key : keys) {
            if (const Value* const found = find(key)) take(key, found->textual());
        }
    }

    void for_each_filled(const KeySet& keys, auto take) {
        for_each(keys, [&](auto key, const Value& value) {
            if (is_filled(value)) take(key, value);
        });
    }

    bool any_filled(const KeySet& keys) {
        bool any = false;
        for_each_filled(keys, [&](auto, auto&) { any = true; });
        return any;
    }

    bool fits(const ChatLayout& layout) const {
        return std::ranges::all_of(layout.needs, [&](const KeySet& keys) {
            return std::ranges::any_of(keys, [&](auto& key) { return find(key); });
        });
    }

    // Throws unless a record without turns or text is really empty: it must have nothing in the
    // places where those could be.
    void require_empty() {
        const Unusable unknown{Unusable::no_layout, *record_};
        bool fits_any = find("text"), has_more = any_filled(rules_.system);
        for (const ChatLayout& layout : rules_.layouts) {
            for_each(layout.turns, [&](auto key, const Value& value) {
                if (!is_filled(unpacked(value, arena_))) return;
                throw Unusable{Unusable::not_turns, value.named(key)};
            });
            for_each(layout.history, [&](auto, const Value& value) {
                has_more |= is_filled(unpacked(value, arena_));
            });
            has_more |= any_filled(layout.user) || any_filled(layout.assistant);
            fits_any |= fits(layout);
        }
        if (has_more || !fits_any) throw unknown;
    }

    size_t add_references(std::vector<Value>& found) {
        const size_t before = found.size();
        for_each_filled(rules_.references, [&](auto, auto& value) { found.push_back(value); });
        if (!references_.empty()) found.push_back(list_of(references_));
        return found.size() - before;
    }

    static bool is_system(const Value& turn) {
        const Value* const role = turn.find("role");
        return role && role->type == Value::string && role->text == "system";
    }

    // Adds the turns of the first layout that fits and is not empty. Returns that layout, or null.
    const ChatLayout* add_conversation() {
        for (const ChatLayout& layout : rules_.layouts) {
            if (fits(layout) && (add_turns(layout) || add_exchange(layout))) return &layout;
        }
        return nullptr;
    }

    bool add_turns(const ChatLayout& layout) {
        return std::ranges::any_of(layout.turns, [&](auto& key) {
            const Value turns = unpacked(get(key), arena_);
            return turns.type == Value::list && is_filled(turns) && (add("user", turns), true);
        });
    }

    bool add_exchange(const ChatLayout& layout) {
        const auto has_any = [&](const KeySet& keys) { return any_filled(keys); };
        if (layout.needs_filled ? !std::ranges::all_of(layout.needs, has_any)
                                : !has_any(layout.user) && !has_any(layout.assistant)) {
            return false;
        }
        for_each(layout.history, [&](auto, const Value& value) {
            if (const Value history = unpacked(value, arena_); is_filled(history))
                add_history(history);
        });
        add_together("user", layout.user), add_together("assistant", layout.assistant);
        return true;
    }

    void add_history(const Value& history) {
        if (history.type != Value::list) return add_item(history);
        for (const Value& item : history.items) {
            if (item.type != Value::list || item.items.size() != 2) add_item(item);
            else add("user", item.items[0]), add("assistant", item.items[1]);
        }
    }

    // Adds several texts, such as an instruction and its input, as one turn with blank lines
    // between.
    void add_together(std::string_view role, const KeySet& keys) {
        pieces_.clear();
        for_each(keys, [&](auto, const Value& value) {
            if (!arena_.is_empty(value)) pieces_.push_back(value);
        });
        const auto is_text = [](auto& piece) { return piece.type == Value::string; };
        if (pieces_.size() < 2 || !std::ranges::all_of(pieces_, is_text)) {
            for (const Value& piece : pieces_) add(role, piece);
            return;
        }
        size_t room = 16;
        for (const Value& piece : pieces_) room += piece.text.size() + 2;
        char *const joined = arena_.allocate<char>(room), *end = joined;
        for (const Value& piece : pieces_) {
            if (end != joined) end = std::fill_n(end, 2, '\n');
            end = piece.escaped ? put_unescaped(end, piece.text)
                                : std::ranges::copy(piece.text, end).out;
        }
        add(role, Value::of({joined, end}));
    }

    // Adds `value` as a turn of `role` or, if it is a list, adds the list's own turns.
    void add(std::string_view role, const Value& value) {
        if (value.is_nested() && !rules_.references.empty()) {
            chats::add_references(value, rules_.references, references_, arena_);
        }
        if (value.type == Value::list) {
            for (const Value& item : value.items) add_item(item);
        } else if (!arena_.is_empty(value)) {
            add_turn(Value::of(role), value);
        }
    }

    // Adds one item of a list of turns. An item that is not a turn is kept as it is.
    void add_item(const Value& item) {
        const Value* const role = chats::role_of(item);
        if (!role) {
            if (!arena_.is_empty(item)) turns_.push_back(item);
            return;
        }
        said_.clear();
        chats::add_said_in(item, said_, arena_);
        std::erase_if(said_, [&](auto& leaf) { return arena_.is_empty(leaf); });
        for (Value& leaf : said_) {
            if (leaf.type == Value::rare) leaf = leaf.textual();
        }
        if (!said_.empty())
            add_turn(usual_name(*role), said_.size() > 1 ? list_of(said_) : said_[0]);
    }

    static Value usual_name(const Value& role) {
        const std::string name = chats::lowered(role.text);
        if (chats::is_among(name, {"system", "developer"})) return Value::of("system");
        if (chats::is_among(name, {"user", "human"})) return Value::of("user");
        const bool answers = chats::is_among(name, {"assistant", "gpt", "chatgpt", "model", "bot"});
        return answers ? Value::of("assistant") : role;
    }

    void add_turn(const Value& role, const Value& content) {
        turns_.push_back(arena_.nested(Value::object, [&] {
            arena_.add(role.named("role")), arena_.add(content.named("content"));
        }));
    }

    Value list_of(std::span<const Value> items) {
        return arena_.nested(Value::list, [&] {
            for (const Value& item : items) arena_.add(item);
        });
    }

    // Returns whether `text` is only the turns again, rendered through a chat template.
    bool is_rendered_chat(const Value& text) {
        if (text.type != Value::string) return false;
        std::string_view rest = arena_.text_of(text);
        size_t spoken = 0;
        for (const Value& turn : turns_) {
            if (is_system(turn)) continue;
            const Value* const content = turn.find("content");
            if (!content || content->type != Value::string) return false;
            if (!skip_past_lines(rest, arena_.text_of(*content))) return false;
            ++spoken;
        }
        return spoken >= 2;
    }

    // Moves `text` past each of the lines. Returns false unless it holds all of them, in their
    // order.
    static bool skip_past_lines(std::string_view& text, std::string_view lines) {
        for (size_t start; (start = lines.find_first_not_of(" \t\r\n")) != lines.npos;) {
            lines.remove_prefix(start);
            const size_t size = lines.substr(0, lines.find('\n')).find_last_not_of(" \t\r") + 1;
            const void* const found = memmem(text.data(), text.size(), lines.data(), size);
            if (!found) return false;
            text.remove_prefix(size_t(static_cast<const char*>(found) - text.data()) + size);
            lines.remove_prefix(size);
        }
        return true;
    }

    const AutoRules& rules_;
    ValueArena& arena_;
    std::span<const std::string> missing_;
    const Value* record_ = nullptr;
    u64 key_bits_ = 0;  // of the record's keys, as `KeySet` has them
    std::vector<Value> turns_, pieces_;
    chats::Leaves said_, references_;
};

}  // namespace maybeset
