// maybeset._native.blocklist: canonical URLs, their keys, and a quick "certainly clean".
#include "binding/filter.hpp"
#include "binding/fuse_layout.hpp"
#include "kernel/filters/blocklist_keys.hpp"

namespace maybeset {
namespace {

// The keys of a blocklist's entries. Without an update, `added` and `withdrawn` have no keys.
struct EntryFilter {
    Fuse base, added, withdrawn;
    std::span<const Shape> base_shapes, new_shapes;

    // An update's filters are small, and stay in the cache.
    void prefetch(Hash hash) const { base.prefetch(hash); }

    bool contains(Hash hash) const {
        if (added.keys && added.contains(hash)) return true;
        return base.contains(hash) && !(withdrawn.keys && withdrawn.contains(hash));
    }
};

// The sections are those of docs/format.md: four of the base, then any of its update.
EntryFilter bind_entry_filter(const Layout& layout) {
    enum : size_t { base_shapes = 1, added_cells = 4, withdrawn_cells, new_shapes };
    const size_t sections = layout.buffers.size();
    require(sections == added_cells || sections > new_shapes, "a section is missing");
    EntryFilter filter{};
    filter.base = bind_fuse(layout);
    filter.base_shapes = layout.buffers[base_shapes].as<const Shape>();
    if (sections > new_shapes) {
        const Ref update(PyMapping_GetItemString(layout.params(), "update"));
        const Ref withdrawn(PyMapping_GetItemString(update.get(), "withdrawn"));
        filter.added = bind_fuse_at(layout, update.get(), added_cells);
        filter.withdrawn = bind_fuse_at(layout, withdrawn.get(), withdrawn_cells);
        filter.new_shapes = layout.buffers[new_shapes].as<const Shape>();
    }
    return filter;
}

// Looks keys up by their hashes in the fuse filter that `described` lays out.
std::vector<u8> contains_hashes(PyObject* described, std::span<const Hash> hashes) {
    const Layout layout(described);
    const Fuse filter = bind_fuse(layout);
    std::vector<u8> found(hashes.size());
    without_gil([&] { ContainsMany()(filter, hashes.data(), hashes.size(), 0, found.data()); });
    return found;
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

// Rules out most unlisted texts without Python. It keeps its buffers from one text to the next.
class QuickCheck {
public:
    // False is certain. True leaves the decision to Python, as for any text that is not plain.
    bool may_match(Structure<EntryFilter>& self, PyObject* text) {
        if (!read_plain(text, target_)) return true;
        return self.use(Access::read, [&](const EntryFilter& filter) {
            hashes_.clear();
            for (const auto shapes : {filter.base_shapes, filter.new_shapes}) {
                if (shapes.empty()) continue;
                for_each_key(shapes, target_, key_, [&](std::string_view key) {
                    filter.prefetch(hashes_.emplace_back(self.state.hasher(key)));
                });
            }
            return std::ranges::any_of(hashes_, [&](Hash hash) { return filter.contains(hash); });
        });
    }

private:
    Target target_;
    std::string key_;
    std::vector<Hash> hashes_;
};

bool may_match(Structure<EntryFilter>& self, PyObject* text) {
    return QuickCheck().may_match(self, text);
}

std::vector<u8> may_match_many(Structure<EntryFilter>& self, PyObject* texts) {
    require(PyTuple_Check(texts), "the texts must be a tuple");
    QuickCheck screener;
    std::vector<u8> answers(size_t(PyTuple_GET_SIZE(texts)));
    for (size_t i = 0; i < answers.size(); ++i) {
        answers[i] = screener.may_match(self, PyTuple_GET_ITEM(texts, i));
    }
    return answers;
}

Ref make_entry_filter_type() {
    return make_filter_type<EntryFilter, bind_entry_filter>(
        "maybeset._native.blocklist.EntryFilter",
        {method<may_match>("_may_match"), method<may_match_many>("_may_match_many")});
}

}  // namespace

PyMODINIT_FUNC PyInit_blocklist() {
    return make_module(
        "maybeset._native.blocklist",
        {function<parse_plain>("parse_plain"), function<canonical_path>("canonical_path"),
         function<keys>("keys"), function<contains_hashes>("contains_hashes")},
        {make_entry_filter_type});
}

}  // namespace maybeset
