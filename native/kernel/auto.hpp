// `--field auto`: a record's conversation, spelled one way whatever its layout, or else its text.
// records/auto.py is the rule, and this must agree.
#pragma once

#include "kernel/chats.hpp"

namespace maybeset {

class AutoField {
public:
    AutoField(Tree& tree, std::span<const std::string> missing) : tree_(tree), missing_(missing) {}

    // Appends the turns and what is attached to them, or else the text.
    void add_fields_of(const Value& record, std::vector<Value>& found) {
        record_ = &record;
        for (const auto key : {"messages", "conversations", "history"}) {
            // It may hold JSON.
            if (get(key).type == Value::string && !get(key).text.empty()) throw LeftToPython();
        }
        const Value text = is_filled("text") ? get("text") : Value::of("");
        turns_.clear();
        if (!add_conversation() && !is_filled("text")) throw LeftToPython();
        if (turns_.empty()) return found.push_back(text);
        if (is_filled("system") && !is_system(turns_[0])) {
            const auto others = std::ssize(turns_);
            add("system", get("system"));
            std::rotate(turns_.begin(), turns_.begin() + others, turns_.end());
        }
        if (is_filled("text") && !only_spells_out(text)) add("user", text);
        found.push_back(list_of(turns_));
        for (const auto key : ATTACHED) {
            if (is_filled(key)) found.push_back(get(key));
        }
    }

private:
    static constexpr std::string_view ATTACHED[] = {"context", "tools",    "image", "images",
                                                    "video",   "videos",   "audio", "audios",
                                                    "chosen",  "rejected", "label", "kto_tag"};

    Value get(std::string_view key) const {
        const Value* const found = record_->find(key);
        return found ? *found : Value{};
    }

    bool is_filled(std::string_view key) { return !tree_.is_empty(get(key), missing_); }

    static bool is_system(const Value& turn) {
        const Value* const role = turn.find("role");
        return role && role->type == Value::string && role->text == "system";
    }

    // Of the first layout that has anything in it, if there is one.
    bool add_conversation() {
        for (const auto key : {"messages", "conversations"}) {
            if (get(key).type == Value::list && is_filled(key)) return add("user", get(key)), true;
        }
        if (record_->find("instruction") && record_->find("output") &&
            (is_filled("instruction") || is_filled("input") || is_filled("output"))) {
            if (is_filled("history")) add_history(get("history"));
            add_question(get("instruction"), get("input"));
            return add("assistant", get("output")), true;
        }
        if (record_->find("prompt") && record_->find("completion") &&
            (is_filled("prompt") || is_filled("completion"))) {
            return add("user", get("prompt")), add("assistant", get("completion")), true;
        }
        return false;
    }

    void add_history(const Value& history) {
        if (history.type != Value::list) return add_item(history);
        for (const Value& item : history.items) {
            if (item.type != Value::list || item.items.size() != 2) add_item(item);
            else add("user", item.items[0]), add("assistant", item.items[1]);
        }
    }

    void add_question(const Value& instruction, const Value& input) {
        const auto is_text = [](auto& part) {
            return part.type == Value::string && !part.text.empty();
        };
        if (!is_text(instruction) || !is_text(input))
            return add("user", instruction), add("user", input);
        const std::string_view first = tree_.text_of(instruction), second = tree_.text_of(input);
        char* const joined = tree_.allocate<char>(first.size() + 2 + second.size());
        char* const gap = std::ranges::copy(first, joined).out;
        add("user", Value::of({joined, std::ranges::copy(second, std::fill_n(gap, 2, '\n')).out}));
    }

    // What `role` says, or a list's own turns.
    void add(std::string_view role, const Value& value) {
        if (value.type == Value::list) {
            for (const Value& item : value.items) add_item(item);
        } else if (!tree_.is_empty(value)) {
            add_turn(Value::of(role), value);
        }
    }

    // An item that is no turn stays as it is.
    void add_item(const Value& item) {
        const Value* const role = chats::role_of(item);
        if (!role) {
            if (!tree_.is_empty(item)) turns_.push_back(item);
            return;
        }
        said_.clear();
        chats::add_said_in(item, said_, tree_);
        std::erase_if(said_, [&](auto& leaf) { return tree_.is_empty(leaf); });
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
        turns_.push_back(tree_.nested(Value::object, [&] {
            tree_.add(role.named("role")), tree_.add(content.named("content"));
        }));
    }

    Value list_of(std::span<const Value> items) {
        return tree_.nested(Value::list, [&] {
            for (const Value& item : items) tree_.add(item);
        });
    }

    // Whether `text` is the turns put into a template.
    bool only_spells_out(const Value& text) {
        if (text.type != Value::string) return false;
        std::string_view rest = tree_.text_of(text);
        size_t spoken = 0;
        for (const Value& turn : turns_) {
            if (is_system(turn)) continue;
            const Value* const content = turn.find("content");
            if (!content || content->type != Value::string) return false;
            if (!skip_past_lines(rest, tree_.text_of(*content))) return false;
            ++spoken;
        }
        return spoken >= 2;
    }

    // False unless `text` holds each of the lines, in their order.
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

    Tree& tree_;
    std::span<const std::string> missing_;
    const Value* record_ = nullptr;
    std::vector<Value> turns_;
    chats::Leaves said_;
};

}  // namespace maybeset
