// Thrift's compact protocol as Python objects. It raises ValueError for any malformed input.
#pragma once

#include "binding/module.hpp"

namespace maybeset {

class ThriftReader {
public:
    explicit ThriftReader(std::span<const u8> bytes) : rest_(bytes) {}

    // Structs become dicts by field id, and lists dicts by position; doubles and maps become None.
    // `wanted` is None for everything, or a dict from those keys (-1 for any) to what is wanted of
    // each, or Ellipsis for a value's encoded bytes. The rest is passed over without making
    // objects.
    Ref read_struct(PyObject* wanted) { return value(STRUCT, wanted, 0); }

    size_t unread_bytes() const { return rest_.size(); }

private:
    enum : unsigned { STOP, YES, NO, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT };
    static constexpr int MAX_DEPTH = 32;

    std::span<const u8> take(u64 size) {
        require(size <= rest_.size(), "Thrift data is cut");
        return std::exchange(rest_, rest_.subspan(size)).first(size);
    }

    u64 varint() {
        u64 number = 0;
        for (unsigned shift = 0;; shift += 7) {
            require(shift < 64, "a Thrift number is too long");
            const u8 byte = take(1)[0];
            number |= u64(byte & 0x7F) << shift;
            if (byte < 0x80) return number;
        }
    }

    i64 integer() {
        const u64 zigzag = varint();
        return i64(zigzag >> 1) ^ -i64(zigzag & 1);
    }

    // A field's header holds a boolean's value, but in a container it takes a byte.
    static unsigned item_type(unsigned type) { return type == YES || type == NO ? BYTE : type; }

    // Reads one value. If `wanted` is null, it skips the value and makes no object.
    Ref value(unsigned type, PyObject* wanted, int depth) {
        require(depth < MAX_DEPTH, "Thrift data nests too deeply");
        if (wanted == Py_Ellipsis) {
            const auto before = rest_;
            value(type, nullptr, depth);
            return to_python(before.first(before.size() - rest_.size()));
        }
        const auto made = [&](auto plain) { return wanted ? to_python(plain) : Ref(); };
        switch (type) {
            case YES:
            case NO: return made(type == YES);
            case BYTE: return made(int8_t(take(1)[0]));
            case I16:
            case I32:
            case I64: return made(integer());
            case BINARY: return made(take(varint()));
            case LIST:
            case SET: return list(wanted, depth + 1);
            case STRUCT: return fields(wanted, depth + 1);
            case DOUBLE: take(8); break;
            case MAP: skip_map(depth + 1); break;
            default: require(false, "a Thrift type is unknown");
        }
        return Ref::share(Py_None);
    }

    void member(const Ref& into, i64 key, unsigned type, PyObject* wanted, int depth) {
        if (wanted && wanted != Py_None) {
            require(PyDict_Check(wanted), "what is wanted must be a dict or None");
            PyObject* own = PyDict_GetItem(wanted, to_python(key).get());
            wanted = own ? own : PyDict_GetItem(wanted, to_python(-1).get());
        }
        const Ref item = value(type, wanted, depth);
        if (wanted && PyDict_SetItem(into.get(), to_python(key).get(), item.get()) < 0)
            throw PythonError();
    }

    Ref fields(PyObject* wanted, int depth) {
        Ref found = wanted ? Ref(PyDict_New()) : Ref();
        int16_t id = 0;
        for (u8 header; (header = take(1)[0]) != STOP;) {
            id = int16_t(header >> 4 ? id + (header >> 4) : integer());
            member(found, id, header & 15, wanted, depth);
        }
        return found;
    }

    // Reads a list. Each item takes a byte or more, so a forged count soon runs out of data.
    Ref list(PyObject* wanted, int depth) {
        Ref found = wanted ? Ref(PyDict_New()) : Ref();
        const u8 header = take(1)[0];
        const u64 count = header >> 4 == 15 ? varint() : header >> 4;
        for (u64 i = 0; i < count; ++i)
            member(found, i64(i), item_type(header & 15), wanted, depth);
        return found;
    }

    void skip_map(int depth) {
        const u64 count = varint();
        const u8 types = count ? take(1)[0] : 0;
        for (u64 i = 0; i < count; ++i) {
            value(item_type(types >> 4), nullptr, depth);
            value(item_type(types & 15), nullptr, depth);
        }
    }

    std::span<const u8> rest_;
};

}  // namespace maybeset
