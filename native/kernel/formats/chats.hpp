// Groups a chat's texts by their speaker: the system, the user, and everyone else.
#pragma once

#include <optional>

#include "kernel/formats/value.hpp"

namespace maybeset::chats {

enum Speaker { SYSTEM, USER, OTHERS, SPEAKERS };

using Leaves = std::vector<Value>;
using Said = std::array<Leaves, SPEAKERS>;

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, word) != words.end();
}

inline bool is_small_letter(char byte) { return u8(byte - 'a') < 26; }

inline std::string lowered(std::string_view text) {
    std::string lower(text);
    for (char& byte : lower) byte |= u8(byte - 'A') < 26 ? 0x20 : 0;
    return lower;
}

inline bool is_bookkeeping(std::string_view key) {
    if (key.find('\n') != key.npos) return false;
    const auto ends_in = [&](std::string_view end, auto may_precede) {
        return key.size() > end.size() && key.ends_with(end) &&
               may_precede(key[key.size() - end.size() - 1]);
    };
    for (const std::string_view end : {"id", "signature", "tokens"}) {
        if (key == end || ends_in(end, [](char byte) { return byte == '_'; })) return true;
    }
    return ends_in("Id", is_small_letter) || ends_in("Signature", is_small_letter) ||
           is_among(key, {"type", "index", "cache_control", "annotations"});
}

inline bool is_speech_key(std::string_view key) {
    if (is_among(key, {"content", "value"})) return true;
    if (is_among(key, {"role", "from"}) || is_bookkeeping(key)) return false;
    std::string lower = lowered(key);
    // Python's case-insensitive matching takes these letters for i, k and s too.
    static constexpr std::pair<std::string_view, std::string_view> CASES[] = {
        {"\u0130", "i"}, {"\u0131", "i"}, {"\u212a", "k"}, {"\u017f", "s"}};
    for (const auto& [letter, plain] : CASES) {
        if (lower.find(letter) == lower.npos) continue;
        std::string spelled;
        for (std::string_view rest = lower; !rest.empty();) {
            const bool is_letter = rest.starts_with(letter);
            spelled += is_letter ? plain[0] : rest[0];
            rest.remove_prefix(is_letter ? letter.size() : 1);
        }
        lower = spelled;
    }
    std::string_view rest = lower;
    const auto skip = [&](std::string_view start) {
        return rest.starts_with(start) && (rest.remove_prefix(start.size()), true);
    };
    if (skip("reasoning") || skip("thinking") || skip("thought")) {
        skip("s");
        return !(skip("_") && rest.empty()) && std::ranges::all_of(rest, is_small_letter);
    }
    if (skip("tool") || skip("function")) {
        if (rest == "s") return true;
        skip("_");
        return (skip("call") || skip("result") || skip("response")) && is_among(rest, {"", "s"});
    }
    return is_among(rest, {"content", "value", "text", "parts", "refusal", "analysis"});
}

// Returns whether the value is true, as Python's `bool` would.
inline bool is_true(const Value& value) {
    if (value.type == Value::null || value.is_nested()) return !value.items.empty();
    if (value.type == Value::string) return !value.text.empty();
    if (value.is(Rare::text)) return !value.details->plain.empty();
    return !is_among(value.text, {"false", "0", "0.0", "-0.0"});
}

// Returns the speaker's role if `item` is a chat turn, and otherwise null.
inline const Value* role_of(const Value& item) {
    const Value* role = item.find("role");
    if (!role || !is_true(*role)) role = item.find("from");
    const bool is_turn = role && role->type == Value::string &&
                         std::ranges::any_of(item.items, is_speech_key, &Value::key);
    return is_turn ? role : nullptr;
}

inline std::optional<Speaker> classify_speaker(const Value& item) {
    const Value* const role = role_of(item);
    if (!role) return std::nullopt;
    const std::string name = lowered(role->text);
    if (is_among(name, {"system", "developer"})) return SYSTEM;
    return is_among(name, {"user", "human"}) ? USER : OTHERS;
}

inline void add_leaves(const Value& value, Leaves& leaves) {
    for (const Value& item : value.items) add_leaves(item, leaves);
    if (!value.is_nested() && value.type != Value::null) leaves.push_back(value);
}

inline void add_with_keys(const Value& value, Leaves& leaves, ValueArena& arena) {
    if (!value.is_nested()) return add_leaves(value, leaves);
    if (value.type == Value::list) {
        for (const Value& item : value.items) add_with_keys(item, leaves, arena);
        return;
    }
    for (const Value* item : arena.sorted(value)) {
        if (item->type == Value::null) continue;
        leaves.push_back(Value::of(item->key));
        add_with_keys(*item, leaves, arena);
    }
}

// Appends the texts of a turn's content or tool calls, without bookkeeping such as ids.
inline void add_speech(const Value& value, Leaves& leaves, ValueArena& arena) {
    if (!value.is_nested()) return add_leaves(value, leaves);
    if (value.type == Value::list) {
        for (const Value& item : value.items) add_speech(item, leaves, arena);
        return;
    }
    for (const Value* item : arena.sorted(value)) {
        if (is_among(item->key,
                     {"arguments", "args", "input", "parameters", "response", "output"})) {
            add_with_keys(*item, leaves, arena);
        } else if (!is_bookkeeping(item->key)) {
            add_speech(*item, leaves, arena);
        }
    }
}

inline void add_said_in(const Value& turn, Leaves& leaves, ValueArena& arena) {
    for (const Value* item : arena.sorted(turn)) {
        if (is_speech_key(item->key)) add_speech(*item, leaves, arena);
    }
}

// Appends each text in `value` to its speaker's list, and returns whether `value` holds a turn.
// Text outside any turn goes to OTHERS.
inline bool group_by_speaker(const Value& value, Said& said, ValueArena& arena) {
    if (const auto speaker = classify_speaker(value))
        return add_said_in(value, said[*speaker], arena), true;
    if (!value.is_nested()) add_leaves(value, said[OTHERS]);
    bool holds_turn = false;
    for (const Value& item : value.items) holds_turn |= group_by_speaker(item, said, arena);
    return holds_turn;
}

// Adds what stands under one of `keys` at any depth, and each object whose `type` is one of them,
// such as the picture among the parts of a turn.
inline void add_references(const Value& value, const KeySet& keys, Leaves& leaves,
                           ValueArena& arena) {
    for (const Value& item : value.items) {
        if (item.key == "type" && item.type == Value::string && keys.has(item.text)) {
            return add_with_keys(value, leaves, arena);
        }
    }
    for (const Value& item : value.items) {
        if (keys.has(item.key) && !arena.is_empty(item)) add_with_keys(item, leaves, arena);
        else if (item.is_nested()) add_references(item, keys, leaves, arena);
    }
}

}  // namespace maybeset::chats
