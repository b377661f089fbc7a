// maybeset._native.window: the window filter.
#include "kernel/filters/window.hpp"

#include <cmath>

#include "binding/buckets.hpp"
#include "binding/clock.hpp"
#include "binding/filter.hpp"

namespace maybeset {
namespace {

struct BoundWindow : Window {
    // An add moves other keys about, so beside other processes a look-up needs the writers' lock.
    Access look_up_access;
};

using Self = Structure<BoundWindow>;

// The timeline, then two sections for each layer: its counts and its buckets.
BoundWindow bind_window(const Layout& layout) {
    const Ref listed(PyMapping_GetItemString(layout.params(), "layers"));
    const Ref shapes(PySequence_Tuple(listed.get()));
    const size_t count = size_t(PyTuple_GET_SIZE(shapes.get()));
    require(count > 0 && layout.buffers.size() == 1 + 2 * count, "each layer has two sections");
    Window filter{
        {}, layout.section<Timeline>(0, 1), EPOCHS_PER_WINDOW / layout.param<double>("window")};
    for (size_t i = 0; i < count; ++i) {
        PyObject* shape = PyTuple_GET_ITEM(shapes.get(), i);
        filter.layers.push_back(
            {bind_buckets(layout, 2 + 2 * i, shape, TAG_BITS), layout.section<u64>(1 + 2 * i, TAGS),
             Layout::param(shape, "limit"), Layout::param<u8>(shape, "fingerprint_bits")});
    }
    return {std::move(filter), layout.lock_fd >= 0 ? Access::write : Access::read};
}

// From this many seconds up, the lag of the coarse clock is a twentieth of the margin on either
// side of a window.
constexpr double COARSE_WINDOW = 10;

double epoch_at(const Window& filter, double seconds) {
    const double epoch = std::floor(seconds * filter.epochs_per_second);
    // Further out, rounding could use up the margins round a window.
    require(std::abs(epoch) < 0x1p48,
            "the clock must give a finite number, within 5e13 windows of 0");
    return epoch;
}

Access look_up_access(Self& self) {
    return self.use(Access::read, [](BoundWindow& filter) { return filter.look_up_access; });
}

// The key's buckets arrive while the clock is read.
std::pair<double, Access> read_clock_for(Self& self, Hash hash) {
    const auto [coarse, access] = self.use(Access::read, [hash](BoundWindow& filter) {
        filter.prefetch(hash);
        return std::pair(filter.epochs_per_second <= EPOCHS_PER_WINDOW / COARSE_WINDOW,
                         filter.look_up_access);
    });
    return {read_clock(self.object(), coarse), access};
}

[[gnu::flatten]] int contains_now(PyObject* object, PyObject* key) {
    return at_boundary(-1, [&] {
        Self& self = *reinterpret_cast<Self*>(object);
        const Hash hash = hash_key(self.state.hasher, key);
        const auto [seconds, access] = read_clock_for(self, hash);
        return int(self.use(access, [hash, now = seconds](Window& filter) {
            return filter.contains(hash, epoch_at(filter, now));
        }));
    });
}

[[gnu::flatten]] bool add_now(Self& self, PyObject* key) {
    const Hash hash = hash_key(self.state.hasher, key);
    for (const double seconds = read_clock_for(self, hash).first;; self.make_room()) {
        const Added added = self.use(Access::write, [=](Window& filter) {
            const double epoch = epoch_at(filter, seconds);
            const Window::Change change(filter);
            return filter.add(hash, epoch);
        });
        if (added != Added::full) [[likely]]
            return predicted(added == Added::fresh);
    }
}

template <Access Needed>
struct ContainsAt {
    using Answer = u8;
    static constexpr Access access = Needed;
    double seconds;

    size_t operator()(const Window& filter, const Hash* hashes, size_t count, size_t,
                      u8* found) const {
        const double epoch = epoch_at(filter, seconds);
        return pipeline(
            count, [&](size_t i) { filter.prefetch(hashes[i]); },
            [&](size_t i) { return found[i] = filter.contains(hashes[i], epoch), true; });
    }

    void refused(Self&) const {}
};

// A batch may outlast a window, so a reading of the clock serves only a few chunks. The next chunk
// is refused, which brings the driver back here with the GIL.
struct AddAsTheyCome {
    using Answer = u8;
    static constexpr Access access = Access::write;
    unsigned chunks_per_reading;
    mutable unsigned chunks_left = 0;
    mutable double seconds = 0;
    mutable bool wants_room = false;

    size_t operator()(Window& filter, const Hash* hashes, size_t count, size_t, u8* fresh) const {
        if (!chunks_left) return 0;
        const double epoch = epoch_at(filter, seconds);
        const Window::Change change(filter);
        const size_t taken = pipeline(
            count, [&](size_t i) { filter.prefetch(hashes[i]); },
            [&](size_t i) {
                const Added added = filter.add(hashes[i], epoch);
                fresh[i] = added == Added::fresh;
                return added != Added::full;
            });
        wants_room = taken < count;
        chunks_left -= !wants_room;
        return taken;
    }

    void refused(Self& self) const {
        if (std::exchange(wants_room, false)) return self.make_room();
        seconds = read_clock(self.object()), chunks_left = chunks_per_reading;
    }
};

Ref contains_many(Self& self, PyObject* source, size_t threads) {
    const double seconds = read_clock(self.object());
    if (look_up_access(self) == Access::write)
        return Batch(self, ContainsAt<Access::write>{seconds}, true).run(source, threads);
    return Batch(self, ContainsAt<Access::read>{seconds}, true).run(source, threads);
}

Ref add_many(Self& self, PyObject* source, bool keep_answers, size_t /* threads */) {
    const bool column = PyTuple_Check(source);
    return Batch(self, AddAsTheyCome{column ? 32u : 1u}, keep_answers).run(source, 1);
}

// For each layer, the fingerprints that have not expired, and how many it could tell apart.
std::vector<double> live_counts(Self& self) {
    const double seconds = read_clock(self.object());
    return self.use(look_up_access(self), [=](Window& filter) {
        const double epoch = epoch_at(filter, seconds);
        std::vector<double> counts;
        for (const Window::Layer& layer : filter.layers) {
            double live = 0;
            for (unsigned tag = 0; tag < TAGS; ++tag)
                live += filter.timeline->is_live(tag, epoch) ? double(layer.tagged[tag]) : 0;
            counts.insert(counts.end(), {live, layer.buckets.hash_space()});
        }
        return counts;
    });
}

constexpr const char* ADD_NOW_DOC = R"(add($self, key, /)
--

Adds a key, or starts its window anew. Of racing adds of one key, at most one gets True.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

Returns:
    True if the key was certainly not added in the last window, and False if it may have been.

Raises:
    TypeError: `key` is not of a type that can be a key.
    ValueError: The structure is closed, or was loaded with `mmap=True` and is read-only.)";

Ref make_type() {
    prepare_clock();
    return make_structure_type<BoundWindow, bind_window>(
        "maybeset._native.window.Window",
        {method<add_now>("add", ADD_NOW_DOC), method<add_many>("_add_many"),
         method<contains_many>("_contains_many"), method<live_counts>("_live_counts")},
        contains_now);
}

}  // namespace

PyMODINIT_FUNC PyInit_window() { return make_module("maybeset._native.window", {}, {make_type}); }

}  // namespace maybeset
