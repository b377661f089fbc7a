#include "binding/column.hpp"

namespace maybeset {
namespace {

using Type = Values::Type;

template <class T>
T& in_capsule(PyObject* capsule, const char* name) {
    void* pointer = PyCapsule_GetPointer(capsule, name);
    if (!pointer) throw PythonError();
    return *static_cast<T*>(pointer);
}

bool is_uuid(const ArrowSchema& schema) {
    const char* at = schema.metadata;
    if (!at) return false;
    const auto next = [&] {
        const std::string_view text(at + 4, load<u32>(at));
        at = text.end();
        return text;
    };
    for (u32 pairs = load<u32>(std::exchange(at, at + 4)); pairs--;) {
        const std::string_view key = next(), value = next();
        if (key == "ARROW:extension:name") return value == "arrow.uuid";
    }
    return false;
}

Values arrow_values(const ArrowSchema& schema, const ArrowArray& array) {
    const std::string_view format = schema.format;
    const auto values = [&](Type type, size_t width) {
        const char* items =
            static_cast<const char*>(array.buffers[1]) + size_t(array.offset) * width;
        const bool text = format == "u" || format == "U" || format == "vu";
        return Values{type, items, Py_ssize_t(width), width, array.buffers + 2, text};
    };
    if (const size_t at = std::string_view("cCsSiIlL").find(format); format.size() == 1 && at < 8) {
        return values(at % 2 ? Type::unsigned_integer : Type::signed_integer, size_t(1) << at / 2);
    }
    if (format == "u" || format == "z") return values(Type::offsets, 4);
    if (format == "U" || format == "Z") return values(Type::offsets, 8);
    if (format == "vu" || format == "vz") return values(Type::views, 16);
    if (format == "w:16" && is_uuid(schema)) return values(Type::uuid, 16);
    if (format.starts_with("w:")) return values(Type::fixed, std::stoul(schema.format + 2));
    if (format == "+s")
        fail(PyExc_TypeError, "a table is not a batch of keys; pass one of its columns");
    fail(PyExc_TypeError,
         "an Arrow column of keys holds text, bytes or integers, not format '%s'; cast it to one "
         "of those",
         schema.format);
}

bool is_null(const ArrowArray& array, size_t index) {
    if (array.null_count == 0) return false;
    if (array.n_buffers == 0) return true;
    const auto* valid = static_cast<const u8*>(array.buffers[0]);
    const size_t bit = size_t(array.offset) + index;
    return valid && !(valid[bit / 8] >> bit % 8 & 1);
}

[[noreturn]] void refuse_null(size_t position) {
    fail(PyExc_ValueError, "the key at position %zu is null; drop or fill the nulls first",
         position);
}

template <class Kind>
[[gnu::flatten]] void hash_with(Kind kind, const Column& column, size_t begin, size_t end,
                                Hash* out) {
    column.for_each(begin, end, [&](auto key) { *out++ = kind(key); });
}

}  // namespace

[[gnu::noinline]] std::string_view Values::converted(const char* at, std::string& scratch) const {
    if (type == Type::utf32) {
        // NumPy pads text with zeros.
        size_t length = width / 4;
        while (length && load<u32>(at + 4 * (length - 1)) == 0) --length;
        return to_utf8<u32>(at, length, scratch);
    }
    scratch.clear();
    for (int i = 0; i < 16; ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) scratch += '-';
        for (const int shift : {4, 0}) scratch += "0123456789abcdef"[u8(at[i]) >> shift & 15];
    }
    return scratch;
}

size_t Column::Chunk::code(size_t index) const {
    // Codes are never negative, and the machine is little-endian.
    const char* at = codes->items + index * codes->width;
    switch (codes->width) {
        case 1: return load<u8>(at);
        case 2: return load<u16>(at);
        case 4: return load<u32>(at);
        default: return load<u64>(at);
    }
}

Column::Column(PyObject* source) {
    const char* form;
    PyObject *first, *second = nullptr;
    if (!PyArg_ParseTuple(source, "sO|O", &form, &first, &second)) throw PythonError();
    if (std::string_view(form) == "arrow stream") {
        read_stream(in_capsule<ArrowArrayStream>(first, "arrow_array_stream"));
    } else if (std::string_view(form) == "arrow array") {
        read_arrow(in_capsule<ArrowSchema>(first, "arrow_schema"),
                   in_capsule<ArrowArray>(second, "arrow_array"));
    } else if (std::string_view(form) == "spans" && second) {
        read_spans(first, second);
    } else {
        read_numpy(first, form);
        hashed_ = std::string_view(form) == "hashes";
        require(!hashed_ || buffer_->item_bytes() == sizeof(Hash), "a hash has 16 bytes");
    }
}

void Column::read_spans(PyObject* spans, PyObject* data) {
    const auto edges = buffer_.emplace(spans, PyBUF_SIMPLE).as<const u64>();
    heap_start_ = heap_.emplace(data, PyBUF_SIMPLE).data();
    bool outside = false;
    for (size_t i = 1; i < edges.size(); i += 2)
        outside |= (edges[i - 1] > edges[i]) | (edges[i] > heap_->size_bytes());
    require(!outside, "a key lies outside its buffer");
    if (edges.size() < 2) return;
    chunks_.push_back(
        {0, edges.size() / 2, {Type::spans, buffer_->data(), 16, 16, &heap_start_}, {}});
}

void Column::read_numpy(PyObject* array, std::string_view kind) {
    const Buffer& buffer = buffer_.emplace(array, PyBUF_STRIDES);
    const Type type = kind == "i"   ? Type::signed_integer
                      : kind == "u" ? Type::unsigned_integer
                      : kind == "U" ? Type::utf32
                                    : Type::fixed;
    const Py_ssize_t size = PyObject_Size(array);
    if (size < 0) throw PythonError();
    if (size == 0) return;
    chunks_.push_back({0,
                       size_t(size),
                       {type, buffer.data(), buffer.stride(), buffer.item_bytes(), nullptr},
                       {}});
}

void Column::read_stream(ArrowArrayStream& stream) {
    const auto check = [&](int status) {
        if (status == 0) return;
        const char* reason = stream.get_last_error(&stream);
        fail(PyExc_ValueError, "the Arrow stream of keys failed: %s",
             reason ? reason : "no reason given");
    };
    const Owned<ArrowSchema> schema(new ArrowSchema{});
    check(stream.get_schema(&stream, schema.get()));
    for (;;) {
        ArrowArray& array = *arrays_.emplace_back(new ArrowArray{});
        check(stream.get_next(&stream, &array));
        if (!array.release) return;
        read_arrow(*schema, array);
    }
}

void Column::read_arrow(const ArrowSchema& schema, const ArrowArray& array) {
    const size_t begin = size(), length = size_t(array.length);
    if (length == 0) return;
    if (std::string_view(schema.format) == "n") refuse_null(begin);
    for (size_t i = 0; array.null_count != 0 && i < length; ++i) {
        if (is_null(array, i)) refuse_null(begin + i);
    }
    Chunk chunk{begin, begin + length, arrow_values(schema, array), {}};
    if (const ArrowArray* entries = array.dictionary) {
        require(!entries->dictionary, "a dictionary of dictionaries is not a batch of keys");
        chunk.codes = std::exchange(chunk.values, arrow_values(*schema.dictionary, *entries));
        for (size_t i = 0; i < length; ++i) {
            require(chunk.code(i) < size_t(entries->length),
                    "an Arrow dictionary index is out of range");
            if (is_null(*entries, chunk.code(i))) refuse_null(begin + i);
        }
    }
    chunks_.push_back(chunk);
}

std::optional<WordHashes> Column::words(size_t begin, size_t end) const {
    const Chunk& chunk = *std::ranges::upper_bound(chunks_, begin, {}, &Chunk::end);
    const Values& values = chunk.values;
    const bool is_signed = values.type == Type::signed_integer;
    if (!is_signed && values.type != Type::unsigned_integer) return {};
    if (values.width != 8 || chunk.codes || end > chunk.end) return {};
    return WordHashes{values.items + Py_ssize_t(begin - chunk.begin) * values.stride, values.stride,
                      u64(is_signed) << 63};
}

void Column::hash(const Hasher& hasher, size_t begin, size_t end, Hash* out) const {
    if (hashed_) {
        for (size_t i = begin; i < end; ++i)
            *out++ = load<Hash>(buffer_->data() + Py_ssize_t(i) * buffer_->stride());
        return;
    }
    if (hasher.secret) hash_with(*hasher.secret, *this, begin, end, out);
    else hash_with(PublicHash(), *this, begin, end, out);
}

}  // namespace maybeset
