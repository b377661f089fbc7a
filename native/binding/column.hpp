// NumPy and Arrow columns as keys, read in place. Once built, a column needs no GIL.
#pragma once

#include <arrow/c/abi.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "binding/python.hpp"
#include "kernel/hash/key_hash.hpp"
#include "kernel/text/utf8.hpp"

namespace maybeset {

// A run of values with one memory layout.
struct Values {
    enum class Type { signed_integer, unsigned_integer, fixed, uuid, utf32, offsets, views, spans };

    Type type;
    const char* items;  // the values, or their offsets or views
    Py_ssize_t stride;
    size_t width;              // bytes of an item
    const void* const* heaps;  // the buffers that offsets or views point into
    bool text = false;         // offsets or views of Arrow strings, not of binary

    template <class Visit>
    [[gnu::always_inline]] void for_each(size_t begin, size_t end, Visit visit) const {
        std::string scratch;
        const auto each = [&, first = items, step = stride](auto read)
                              __attribute__((always_inline)) {
                                  for (size_t i = begin; i < end; ++i)
                                      visit(read(first + Py_ssize_t(i) * step));
                              };
        const auto integers = [&]<class... T>() __attribute__((always_inline)) {
            ((sizeof(T) == width ? each([](const char* at) { return Integer::of(load<T>(at)); })
                                 : void()),
             ...);
        };
        switch (type) {
            case Type::signed_integer:
                return integers.template operator()<int8_t, int16_t, int32_t, i64>();
            case Type::unsigned_integer: return integers.template operator()<u8, u16, u32, u64>();
            default:
                return each([&](const char* at)
                                __attribute__((always_inline)) { return bytes(at, scratch); });
        }
    }

private:
    [[gnu::always_inline]] std::string_view bytes(const char* at, std::string& scratch) const {
        const auto heap = [&](size_t index) { return static_cast<const char*>(heaps[index]); };
        switch (type) {
            case Type::offsets:
                if (width == 4) return {heap(0) + load<u32>(at), heap(0) + load<u32>(at + 4)};
                return {heap(0) + load<u64>(at), heap(0) + load<u64>(at + 8)};
            case Type::views: {
                const size_t size = load<u32>(at);
                return {size <= 12 ? at + 4 : heap(load<u32>(at + 8)) + load<u32>(at + 12), size};
            }
            case Type::spans: return {heap(0) + load<u64>(at), heap(0) + load<u64>(at + 8)};
            case Type::fixed: return {at, width};
            default: return converted(at, scratch);
        }
    }

    std::string_view converted(const char* at, std::string& scratch) const;
};

class Column {
public:
    // `source` is one of the tuples that `maybeset.core.keys.batch` makes. Nulls are refused here.
    explicit Column(PyObject* source);

    size_t size() const { return chunks_.empty() ? 0 : chunks_.back().end; }

    // Returns the first chunk's values, whose type all chunks share. The column must not be empty.
    const Values& first_values() const { return chunks_.front().values; }

    // Calls `visit` with a std::string_view or an Integer for each key from `begin` to `end`.
    template <class Visit>
    [[gnu::always_inline]] void for_each(size_t begin, size_t end, Visit visit) const {
        auto chunk = std::ranges::upper_bound(chunks_, begin, {}, &Chunk::end);
        for (; begin < end; begin = chunk++->end) {
            const size_t from = begin - chunk->begin, to = std::min(end, chunk->end) - chunk->begin;
            // A dictionary's entries are visited as runs of one.
            const bool coded = chunk->codes.has_value();
            for (size_t i = from; i < (coded ? to : from + 1); ++i) {
                const size_t first = coded ? chunk->code(i) : from;
                chunk->values.for_each(first, coded ? first + 1 : to, visit);
            }
        }
    }

    void hash(const Hasher& hasher, size_t begin, size_t end, Hash* out) const;

    // Returns a view that hashes the keys from `begin` to `end` on demand, if they are 64-bit
    // integers within one chunk.
    std::optional<WordHashes> words(size_t begin, size_t end) const;

private:
    struct Chunk {
        size_t begin, end;
        Values values;
        std::optional<Values> codes;
        size_t code(size_t index) const;
    };

    template <class T>
    struct Release {
        void operator()(T* exported) const {
            if (exported->release) exported->release(exported);
            delete exported;
        }
    };
    template <class T>
    using Owned = std::unique_ptr<T, Release<T>>;

    void read_numpy(PyObject* array, std::string_view kind);
    void read_spans(PyObject* spans, PyObject* data);
    void read_stream(ArrowArrayStream& stream);
    void read_arrow(const ArrowSchema& schema, const ArrowArray& array);

    std::vector<Chunk> chunks_;
    std::optional<Buffer> buffer_, heap_;
    const void* heap_start_ = nullptr;
    bool hashed_ = false;
    std::vector<Owned<ArrowArray>> arrays_;
};

}  // namespace maybeset
