// What `near` compares of a chat in a state of 0.1.0: all that is said, but not by the system.
#pragma once

#include "kernel/formats/chats.hpp"

namespace maybeset::dialogue {

constexpr std::string_view SPEECH_KEYS[] = {"content", "value",      "text",
                                            "parts",   "tool_calls", "function_call"};

// Returns the speaker's role if `item` is a chat turn, and otherwise null.
inline const Value* speaker_of(const Value& item) {
    const Value* role = item.find("role");
    if (!role || !chats::is_true(*role)) role = item.find("from");
    const bool speaks = std::ranges::any_of(SPEECH_KEYS, [&](auto key) { return item.find(key); });
    return speaks && role && role->type == Value::string ? role : nullptr;
}

inline bool is_system_turn(const Value& item) {
    const Value* const speaker = speaker_of(item);
    return speaker && chats::lowered(speaker->text) == "system";
}

// Adds the leaves of `value`, but of each turn in a list only its speech.
inline void add_said(const Value& value, chats::Leaves& leaves) {
    if (!value.is_nested()) return chats::add_leaves(value, leaves);
    const Value* const text = value.find("text");
    if (text && text->type == Value::string && value.find("type")) return leaves.push_back(*text);
    for (const Value& item : value.items) {
        if (value.type == Value::object || !speaker_of(item)) {
            add_said(item, leaves);
        } else if (!is_system_turn(item)) {
            for (const auto key : SPEECH_KEYS) {
                if (const Value* const speech = item.find(key)) add_said(*speech, leaves);
            }
        }
    }
}

}  // namespace maybeset::dialogue
