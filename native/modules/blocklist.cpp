// maybeset._native.blocklist: canonical URLs, their keys, and a quick "certainly clean".
#include "binding/filter.hpp"
#include "binding/fuse_layout.hpp"
#include "kernel/expressions.hpp"

namespace maybeset {
namespace {

struct Screen : Fuse {
    std::span<const Shape> shapes;
};

Screen bind_screen(const Layout& layout) {
    require(layout.buffers.size() > 1, "a section is missing");
    return {bind_fuse(layout), layout.buffers[1].as<const Shape>()};
}

Ref to_text(std::string_view bytes) {
    return Ref(PyUnicode_FromStringAndSize(bytes.data(), Py_ssize_t(bytes.size())));
}

std::string from_text(PyObject* text) {
    Py_ssize_t size;
    const char* bytes = PyUnicode_AsUTF8AndSize(text, &size);
    if (!bytes) throw PythonError();
    return {bytes, size_t(size)};
}

bool read_plain(PyObject* text, Target& target) {
    if (is_plain_ascii(text)) return url::parse_plain(ascii_bytes(text), target);
    return PyBytes_CheckExact(text) &&
           url::parse_plain({PyBytes_AS_STRING(text), size_t(PyBytes_GET_SIZE(text))}, target);
}

Ref parse_plain(PyObject* text) {
    Target target;
    if (!read_plain(text, target)) return Ref::share(Py_None);
    return to_python(std::tuple(to_text(target.host), to_text(target.path), to_text(target.query),
                                to_text(target.mailbox)));
}

std::tuple<Ref, Ref> canonical_path(PyObject* rest) {
    Target target;
    url::set_path(target, from_text(rest));
    return {to_text(target.path), to_text(target.query)};
}

Ref keys(std::span<const Shape> shapes, PyObject* host, PyObject* path, PyObject* query,
         PyObject* mailbox) {
    const Target target{from_text(host), from_text(path), from_text(query), from_text(mailbox)};
    Ref found(PyList_New(0));
    std::string scratch;
    for_each_key(shapes, target, scratch, [&](std::string_view key) {
        if (PyList_Append(found.get(), to_text(key).get()) < 0) throw PythonError();
    });
    return found;
}

// Keeps its buffers from one text to the next.
class Screener {
public:
    // False is certain. True leaves the decision to Python, as for any text that is not plain.
    bool may_match(Structure<Screen>& self, PyObject* text) {
        if (!read_plain(text, target_)) return true;
        return self.use(Access::read, [&](const Screen& screen) {
            hashes_.clear();
            for_each_key(screen.shapes, target_, key_, [&](std::string_view key) {
                screen.prefetch(hashes_.emplace_back(self.state.hasher(key)));
            });
            return std::ranges::any_of(hashes_, [&](Hash hash) { return screen.contains(hash); });
        });
    }

private:
    Target target_;
    std::string key_;
    std::vector<Hash> hashes_;
};

bool may_match(Structure<Screen>& self, PyObject* text) { return Screener().may_match(self, text); }

std::vector<u8> may_match_many(Structure<Screen>& self, PyObject* texts) {
    require(PyTuple_Check(texts), "the texts must be a tuple");
    Screener screener;
    std::vector<u8> answers(size_t(PyTuple_GET_SIZE(texts)));
    for (size_t i = 0; i < answers.size(); ++i) {
        answers[i] = screener.may_match(self, PyTuple_GET_ITEM(texts, i));
    }
    return answers;
}

Ref make_screen_type() {
    return make_filter_type<Screen, bind_screen>(
        "maybeset._native.blocklist.Screen",
        {method<may_match>("_may_match"), method<may_match_many>("_may_match_many")});
}

}  // namespace

PyMODINIT_FUNC PyInit_blocklist() {
    return make_module("maybeset._native.blocklist",
                       {function<parse_plain>("parse_plain"),
                        function<canonical_path>("canonical_path"), function<keys>("keys")},
                       {make_screen_type});
}

}  // namespace maybeset
