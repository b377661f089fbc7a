// maybeset._native.top_k: heavy hitters. It keeps keys, not just hashes, so it walks batches
// itself.
#include "kernel/sketches/top_k.hpp"

#include "binding/batch.hpp"
#include "binding/counts.hpp"

namespace maybeset {
namespace {

using Self = Structure<TopK>;

TopK bind(const Layout& layout) {
    const u64 counters = layout.param<u32>("counters");
    require(counters >= 2 && layout.buffers.size() == 4, "it needs counters and four sections");
    const TopK top{layout.section<TopK::State>(0, 1),
                   {layout.section<TopK::Entry>(1, counters), counters},
                   {layout.section<u32>(2, 4 * counters), 4 * counters},
                   layout.buffers[3].as<char>()};
    require(top.is_sound(), "its entries point outside it");
    return top;
}

// Why a key was not added.
struct Refusal {
    bool overflow = false;
    u64 lacking_bytes = 0;

    explicit operator bool() const { return overflow || lacking_bytes; }

    void resolve(Self& self) const {
        if (overflow) refuse_overflow(self.object());
        Ref(PyObject_CallMethod(self.object(), "_make_room", "n", Py_ssize_t(lacking_bytes)));
    }
};

// `key` is a std::string_view, an Integer or a Composite.
template <class Key>
[[gnu::always_inline]] inline Refusal try_add(TopK& top, Hash hash, Key key, std::string_view form,
                                              u64 count) {
    if (!top.fits(count)) return {true};
    char digits[21];
    return {false, top.add(hash, count, [&]() -> TopK::Name {
                if constexpr (std::is_same_v<Key, Integer>) return {form, key.spell(digits)};
                else if constexpr (std::is_same_v<Key, Composite>) return {form, key.encoded};
                else return {form, key};
            })};
}

// A letter for each type in a valid key: `(s(ib))` for `("a", (1, b"c"))`.
void append_form(Self& self, std::string& form, PyObject* key) {
    if (PyUnicode_Check(key)) {
        form += 's';
    } else if (PyBytes_Check(key)) {
        form += 'b';
    } else if (PyTuple_Check(key)) {
        form += '(';
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); ++i)
            append_form(self, form, PyTuple_GET_ITEM(key, i));
        form += ')';
    } else if (PyIndex_Check(key)) {
        form += 'i';
    } else {
        form +=
            char(from_python<u8>(Ref(PyObject_CallMethod(self.object(), "_form", "O", key)).get()));
    }
}

Ref add(Self& self, PyObject* key, u64 count) {
    visit_key(key, [&](auto plain) __attribute__((always_inline)) {
        std::string form;
        append_form(self, form, key);
        const Hash hash = self.state.hasher(plain);
        const auto attempt = [&](TopK& top) { return try_add(top, hash, plain, form, count); };
        while (const Refusal refusal = self.use(Access::write, attempt)) refusal.resolve(self);
    });
    return Ref::share(Py_None);
}

void add_objects(Self& self, PyObject* source, size_t& done) {
    Objects keys(source);
    for (Ref key; (key = keys.next()).get();) {
        add(self, key.get(), 1);
        if (++done % CHUNK_KEYS == 0) check_signals();
    }
}

std::string_view form_of(const Values& values) {
    switch (values.type) {
        case Values::Type::signed_integer:
        case Values::Type::unsigned_integer: return "i";
        case Values::Type::uuid: return "u";
        case Values::Type::utf32: return "s";
        default: return values.text ? "s" : "b";
    }
}

void add_column(Self& self, const Column& keys, size_t& done) {
    const Hasher hasher = self.state.hasher;
    for (; done < keys.size(); check_signals()) {
        const std::string_view form = form_of(keys.first_values());
        const size_t end = std::min(keys.size(), done + SLICE_KEYS);
        Refusal refusal;
        self.state.guard.release_gil([&] {
            while (done < end && !refusal) {
                const Guard::Turn turn(self.state.guard, Access::write);
                TopK top = self.view(Access::write);
                keys.for_each(done, std::min(end, done + CHUNK_KEYS), [&](auto key) {
                    if (!refusal) done += !(refusal = try_add(top, hasher(key), key, form, 1));
                });
            }
        });
        if (refusal) refusal.resolve(self);
    }
}

void update(Self& self, PyObject* source) {
    size_t done = 0;
    const bool finished = at_boundary(false, [&] {
        self.use(Access::write, [](TopK&) {});
        if (PyTuple_Check(source)) add_column(self, Column(source), done);
        else add_objects(self, source, done);
        return true;
    });
    if (finished) return;
    const PendingError error;
    Ref(PyObject_CallMethod(self.object(), "_batch_stopped", "OnO", error.value(), Py_ssize_t(done),
                            Py_None));
    error.raise();
}

// For a caller that holds `mine` for writing, and alone has `theirs`.
void merge(PyObject* mine, PyObject* theirs) {
    const Layout target(mine), source(theirs);
    bind(target).merge(bind(source));
}

constexpr const char* ADD_DOC = R"(add($self, key, /, count=1)
--

Counts a key `count` more times.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.
    count: How many occurrences to add.

Raises:
    FilterFullError: The total would pass 2**64 - 1. Nothing has changed.
    TypeError: `key` is not of a type that can be a key.
    ValueError: `count` is negative or too large, or the sketch is read-only.)";

Ref make_type() {
    return make_structure_type<TopK, bind>(
        "maybeset._native.top_k.Hitters",
        {counted_add<TopK, add>(ADD_DOC), method<update>("_update")});
}

}  // namespace

PyMODINIT_FUNC PyInit_top_k() {
    return make_module("maybeset._native.top_k", {function<merge>("merge")}, {make_type});
}

}  // namespace maybeset
