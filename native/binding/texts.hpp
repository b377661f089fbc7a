// `maybeset.records.texts.Texts` as a parameter: many byte strings in one buffer.
#pragma once

#include <string_view>

#include "binding/module.hpp"

namespace maybeset {

// A view of the strings. Its spans are checked when it is made, and reading it needs no GIL.
struct Texts {
    const char* data;
    std::span<const i64> starts, ends;

    size_t size() const { return starts.size(); }
    std::string_view operator[](size_t i) const { return {data + starts[i], data + ends[i]}; }
};

template <>
struct Argument<Texts> {
    explicit Argument(PyObject* texts)
        : data(part(texts, "data")),
          starts(part(texts, "starts")),
          ends(part(texts, "ends")),
          value{data.data(), starts.as<const i64>(), ends.as<const i64>()} {
        require(value.starts.size() == value.ends.size(), "starts and ends differ in length");
        bool outside = false;
        for (size_t i = 0; i < value.size(); ++i) {
            outside |= (u64(value.starts[i]) > u64(value.ends[i])) |
                       (u64(value.ends[i]) > data.size_bytes());
        }
        require(!outside, "a text lies outside its buffer");
    }

    static Buffer part(PyObject* texts, const char* name) {
        return Buffer(Ref::share(texts).attribute(name).get(), PyBUF_SIMPLE);
    }

    Buffer data, starts, ends;
    Texts value;
};

}  // namespace maybeset
