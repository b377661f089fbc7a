// One decoded record, whatever its format, and the canonical JSON of its values.
#pragma once

#include <charconv>
#include <cmath>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernel/formats/json_scanner.hpp"

namespace maybeset {

// Thrown by a decoder for what it does not know, such as a rare type of Arrow.
struct Undecoded {};

// A value that JSON has no type for, such as bytes or a decimal.
struct Rare {
    // This must match `maybeset.records.decoded`. `text` is a UUID, or bytes that are UTF-8.
    enum Kind : u8 { text, bytes, decimal, missing, other };

    Kind kind;
    std::string_view type_name, plain;  // `plain` is the text, the bytes or the digits
};

struct Value {
    // A `word` is true, false, NaN or an infinity.
    enum Type : u8 { null, word, number, rare, string, list, object };

    Type type = null;
    // True for a string whose `text` still has the escapes of canonical JSON.
    bool escaped = false;
    std::string_view text = {};         // a string's text, or else as Python's json writes it
    std::span<const Value> items = {};  // of a list or an object, in the record's order
    std::string_view key = {};          // of an object's item
    const Rare* details = nullptr;      // of a rare value

    static Value of(std::string_view text) { return {string, false, text}; }

    bool is_nested() const { return type >= list; }

    // Returns the object's member with that key, or null.
    const Value* find(std::string_view wanted) const {
        if (type != object) return nullptr;
        const auto found = std::ranges::find(items, wanted, &Value::key);
        return found == items.end() ? nullptr : &*found;
    }

    Value named(std::string_view name) const { return {type, escaped, text, items, name, details}; }

    bool is(Rare::Kind kind) const { return type == rare && details->kind == kind; }

    // Returns a UUID, or bytes that are UTF-8, as a string. Parquet writers may store text as
    // bytes.
    Value textual() const { return is(Rare::text) ? of(details->plain) : *this; }

    bool is_integer() const { return type == number && text.find_first_of(".e") == text.npos; }
};

// Thrown for a record that cannot be read. `maybeset.records.faults` words the message.
struct Unusable {
    enum Fault : u8 { absent, no_layout, not_turns, not_string, not_key, too_deep, too_large };

    Fault fault;
    Value place = {};  // the value at fault, or in which the search for a field ended
    size_t path = 0;   // the index of the field
    bool place_is_record = false;
};

// A small set of names, with a bit mask that quickly rules most other keys out.
class KeySet {
public:
    KeySet() = default;
    explicit KeySet(std::vector<std::string> names) : names_(std::move(names)) {
        for (const std::string& name : names_) bits_ |= bit_of(name);
    }

    static u64 bit_of(std::string_view key) {
        return key.empty() ? 1 : u64(1) << (key.size() * 11 + u8(key[0]) + u8(key.back()) * 5) % 64;
    }

    bool has(std::string_view key) const {
        return (bits_ & bit_of(key)) && std::ranges::find(names_, key) != names_.end();
    }

    u64 bits() const { return bits_; }
    bool empty() const { return names_.empty(); }
    auto begin() const { return names_.begin(); }
    auto end() const { return names_.end(); }

private:
    std::vector<std::string> names_;
    u64 bits_ = 0;
};

// Undoes canonical JSON's escapes. `escaped` must hold no `\u`, and `out` must have room for 16
// bytes more than `escaped`.
inline char* put_unescaped(char* out, std::string_view escaped) {
    const char *at = escaped.data(), *const end = at + escaped.size();
    const auto is_special = [](Sixteen bytes) { return (bytes == '\\') | (bytes == 0); };
    for (PlainBytes<true, decltype(is_special)> plain(at, end, is_special);; at += 2) {
        plain.pass(at, out);
        if (end - at < 2) break;
        *out++ = JSON_ESCAPES[u8(at[1])];
    }
    return out;
}

// Owns the values of one record, until `clear`.
class ValueArena {
public:
    void clear() {
        if (blocks_.size() > 1) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
        used_ = 0, values_ = 0;
        open_.clear();
    }

    template <class T>
    T* allocate(size_t count) {
        const size_t size = (count * sizeof(T) + 7) / 8;
        if (blocks_.empty() || size > capacity_ - used_) {
            capacity_ = std::max(size, 2 * capacity_), used_ = 0;
            blocks_.emplace_back(new u64[capacity_]);
        }
        return reinterpret_cast<T*>(blocks_.back().get() + std::exchange(used_, used_ + size));
    }

    std::string_view keep(std::string_view text) {
        char* const copy = allocate<char>(text.size());
        return {copy, std::ranges::copy(text, copy).out};
    }

    std::string_view text_of(const Value& value) {
        if (!value.escaped) return value.text;
        char* const text = allocate<char>(value.text.size() + 16);
        return {text, put_unescaped(text, value.text)};
    }

    // Returns whether the value counts as empty. `missing` are further strings that do.
    bool is_empty(const Value& value, std::span<const std::string> missing = {}) {
        if (value.type == Value::string) {
            return value.text.empty() ||
                   (!missing.empty() && std::ranges::count(missing, text_of(value)));
        }
        if (value.type == Value::null || value.text == "NaN") return true;
        if (value.is(Rare::missing)) return true;
        if (value.is(Rare::text)) return value.details->plain.empty();
        return value.is_nested() && std::ranges::all_of(value.items, [&](auto& item) {
                   return is_empty(item, missing);
               });
    }

    // Returns a list or an object of the values that `fill` passes to `add`.
    Value nested(Value::Type type, auto fill) {
        const size_t first = open_.size();
        fill();
        const size_t count = open_.size() - first;
        Value* const items = allocate<Value>(count);
        std::uninitialized_copy_n(open_.begin() + std::ptrdiff_t(first), count, items);
        open_.resize(first);
        Value value{type, false, {}, {items, count}};
        if (type == Value::object && repeats_a_key(value)) value.items = merged({items, count});
        return value;
    }

    void add(const Value& item) {
        if (++values_ > MOST_VALUES) throw Unusable{Unusable::too_large};
        open_.push_back(item);
    }

    // Returns an object's items in the order of their keys' code points.
    std::span<const Value*> sorted(const Value& object) {
        const std::span order(allocate<const Value*>(object.items.size()), object.items.size());
        std::ranges::transform(object.items, order.begin(), [](auto& item) { return &item; });
        std::ranges::sort(order, {}, &Value::key);
        return order;
    }

    Value integer(auto number) {
        char digits[24];
        return {Value::number, false,
                keep({digits, std::to_chars(digits, digits + 24, number).ptr})};
    }

    // Makes a number whose text is that of Python's `repr`.
    Value real(double number) {
        if (std::isnan(number)) return {Value::word, false, "NaN"};
        if (std::isinf(number)) return {Value::word, false, number < 0 ? "-Infinity" : "Infinity"};
        char text[40];
        const double size = std::abs(number);
        const bool is_fixed = size == 0 || (size >= 1e-4 && size < 1e16);
        const auto form = is_fixed ? std::chars_format::fixed : std::chars_format::scientific;
        char* end = std::to_chars(text, text + 38, number, form).ptr;
        if (is_fixed && std::find(text, end, '.') == end) *end++ = '.', *end++ = '0';
        return {Value::number, false, keep({text, end})};
    }

private:
    // This must match the limit in `maybeset.records.contract`.
    static constexpr size_t MOST_VALUES = 1 << 23;

    // Merges repeated keys. Each keeps its first place and its last value, as in Python's json
    // module.
    static std::span<const Value> merged(std::span<Value> items) {
        std::map<std::string_view, size_t> places;
        for (const Value& item : items) {
            items[places.try_emplace(item.key, places.size()).first->second] = item;
        }
        return items.first(places.size());
    }

    bool repeats_a_key(const Value& object) {
        if (object.items.size() <= 8) {
            return std::ranges::any_of(object.items,
                                       [&](auto& item) { return object.find(item.key) != &item; });
        }
        const auto order = sorted(object);
        return std::ranges::adjacent_find(order, {}, &Value::key) != order.end();
    }

    std::vector<std::unique_ptr<u64[]>> blocks_;
    size_t capacity_ = 1 << 10, used_ = 0;  // words of the last block
    size_t values_ = 0;
    std::vector<Value> open_;
};

struct OutOfRoom {};

// Appends to the caller's array, and throws OutOfRoom when that is too small.
class ValueWriter {
public:
    explicit ValueWriter(std::span<char> room) : room_(room) {}

    void put(char byte) { *reserve(1) = byte, ++size; }
    void put(std::string_view bytes) { reach(std::ranges::copy(bytes, reserve(bytes.size())).out); }

    // Writes a string's own text, or the JSON of a number or a word.
    void put_leaf(const Value& leaf) {
        if (leaf.escaped) reach(put_unescaped(reserve(leaf.text.size() + 16), leaf.text));
        else put(leaf.text);
    }

    // Writes JSON with sorted keys and no spaces, in which only what must be is escaped.
    void put_canonical(const Value& value, ValueArena& arena) {
        bool first = true;
        switch (value.type) {
            case Value::null: return put("null");
            case Value::string: return put_quoted(value);
            case Value::list:
                put('[');
                for (const Value& item : value.items) {
                    if (!std::exchange(first, false)) put(',');
                    put_canonical(item, arena);
                }
                return put(']');
            case Value::object:
                put('{');
                for (const Value* item : arena.sorted(value)) {
                    if (!std::exchange(first, false)) put(',');
                    put_quoted(Value::of(item->key)), put(':'), put_canonical(*item, arena);
                }
                return put('}');
            default: return put(value.text);
        }
    }

    std::string_view since(size_t start) const { return {room_.data() + start, size - start}; }

    size_t size = 0;

private:
    char* reserve(size_t bytes) const {
        if (bytes > room_.size() - size) throw OutOfRoom();
        return room_.data() + size;
    }

    void reach(const char* end) { size = size_t(end - room_.data()); }

    // Writes a string in quotes. Unlike `put_json_string`, it leaves a lone surrogate as it is.
    void put_quoted(const Value& string) {
        put('"');
        if (string.escaped) return put(string.text), put('"');
        for (const char *at = string.text.data(), *const end = at + string.text.size(); at < end;) {
            const Sixteen bytes = load_sixteen(at, end);
            std::memcpy(reserve(16), &bytes, 16);
            const unsigned plain =
                first_hit((bytes == '"') | (bytes == '\\') | ((bytes & -32) == 0));
            at += plain, size += plain;
            if (plain == 16 || at == end) continue;
            const char byte = *at++;
            const size_t known = byte == '\n' ? 0 : std::string_view("\n\"\\\t\r\b\f").find(byte);
            put('\\');
            if (known != std::string_view::npos) put("n\"\\trbf"[known]);
            else put("u00"), put(char('0' + byte / 16)), put("0123456789abcdef"[byte & 15]);
        }
        put('"');
    }

    std::span<char> room_;
};

}  // namespace maybeset
