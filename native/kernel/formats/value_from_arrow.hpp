// Decodes the rows of a validated Arrow array, as pyarrow's `as_py` would.
#pragma once

#include <arrow/c/abi.h>

#include "kernel/formats/value.hpp"

namespace maybeset {

class ArrowDecoder {
public:
    ArrowDecoder(const ArrowSchema& schema, const ArrowArray& array)
        : array_(&array), format_(schema.format), name_(schema.name ? schema.name : "") {
        // An extension type gives its storage another meaning.
        if (schema.metadata && names_extension(schema.metadata)) format_ = "?";
        if (schema.dictionary) children_.emplace_back(*schema.dictionary, *array.dictionary);
        for (i64 i = 0; i < schema.n_children; ++i) {
            children_.emplace_back(*schema.children[i], *array.children[i]);
        }
    }

    Value value(i64 row, ValueArena& arena) const {
        if (u64(row) >= u64(array_->length)) throw Undecoded();
        if (format_ == "n") return {};
        if (format_.starts_with("+u") || format_ == "+r") throw Undecoded();  // no null bits
        const i64 at = row + array_->offset;
        if (array_->buffers[0] && !bit(0, at)) return {};
        if (format_ == "+s") {
            return object(children_.size(), arena, [&] {
                for (auto& child : children_) arena.add(child.value(at, arena).named(child.name_));
            });
        }
        if (format_ == "+l") return list(cell<int32_t>(at), cell<int32_t>(at + 1), arena);
        if (format_ == "+L") return list(cell<i64>(at), cell<i64>(at + 1), arena);
        if (format_ == "+m") return map(cell<int32_t>(at), cell<int32_t>(at + 1), arena);
        if (format_.starts_with("+w:")) {
            const i64 width = std::atoll(format_.data() + 3);
            return list(at * width, (at + 1) * width, arena);
        }
        if (format_ == "vu") return viewed_string(at);
        switch (format_.size() == 1 ? format_[0] : '?') {
            case 'u': return string(2, cell<int32_t>(at), cell<int32_t>(at + 1));
            case 'U': return string(2, cell<i64>(at), cell<i64>(at + 1));
            case 'b': return {Value::word, false, bit(1, at) ? "true" : "false"};
            case 'f': return arena.real(cell<float>(at));
            case 'g': return arena.real(cell<double>(at));
            case 'c': return integer(cell<int8_t>(at), arena);
            case 'C': return integer(cell<u8>(at), arena);
            case 's': return integer(cell<int16_t>(at), arena);
            case 'S': return integer(cell<u16>(at), arena);
            case 'i': return integer(cell<int32_t>(at), arena);
            case 'I': return integer(cell<u32>(at), arena);
            case 'l': return integer(cell<i64>(at), arena);
            case 'L': return integer(cell<u64>(at), arena);
            default: throw Undecoded();
        }
    }

private:
    // Metadata is a count of pairs, and then each key and value after its length.
    static bool names_extension(const char* at) {
        const auto length = [&] { return size_t(load<int32_t>(std::exchange(at, at + 4))); };
        for (size_t left = 2 * length(); left--;) {
            const size_t size = length();
            if (std::string_view(at, size) == "ARROW:extension:name") return true;
            at += size;
        }
        return false;
    }

    const char* bytes(i64 buffer) const {
        return static_cast<const char*>(array_->buffers[buffer]);
    }
    bool bit(i64 buffer, i64 at) const { return bytes(buffer)[at / 8] >> at % 8 & 1; }

    template <class T>
    T cell(i64 at) const {
        return load<T>(bytes(1) + at * i64(sizeof(T)));
    }

    Value integer(auto number, ValueArena& arena) const {
        return array_->dictionary ? children_[0].value(i64(number), arena) : arena.integer(number);
    }

    Value string(i64 buffer, i64 start, i64 end) const {
        return Value::of(start == end ? "" : std::string_view(bytes(buffer) + start, end - start));
    }

    // A view is a length, and then 12 bytes of text, or else 4 of them, a buffer and an offset.
    Value viewed_string(i64 at) const {
        const i64 size = cell<int32_t>(4 * at), start = cell<int32_t>(4 * at + 3);
        if (size <= 12) return string(1, 16 * at + 4, 16 * at + 4 + size);
        return string(2 + cell<int32_t>(4 * at + 2), start, start + size);
    }

    Value list(i64 start, i64 end, ValueArena& arena) const {
        return arena.nested(Value::list, [&] {
            for (i64 at = start; at < end; ++at) arena.add(children_[0].value(at, arena));
        });
    }

    // Makes an object. A repeated key is left to Python, since Arrow has no rule for which value
    // counts.
    static Value object(size_t size, ValueArena& arena, auto fill) {
        const Value value = arena.nested(Value::object, fill);
        if (value.items.size() != size) throw Undecoded();
        return value;
    }

    Value map(i64 start, i64 end, ValueArena& arena) const {
        return object(size_t(end - start), arena, [&] {
            for (i64 at = start; at < end; ++at) {
                const auto pair = children_[0].value(at, arena).items;
                if (pair.size() != 2 || pair[0].type != Value::string) throw Undecoded();
                arena.add(pair[1].named(pair[0].text));
            }
        });
    }

    const ArrowArray* array_;
    std::string_view format_, name_;
    std::vector<ArrowDecoder> children_;  // or the dictionary
};

}  // namespace maybeset
