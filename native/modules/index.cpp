// maybeset._native.index: the loops of the exact index, maybeset.lsm.tree.
#include "binding/batch.hpp"
#include "binding/block_checks.hpp"
#include "binding/bloom_geometry.hpp"
#include "binding/clock.hpp"
#include "kernel/index/marks.hpp"

namespace maybeset {
namespace {

using Tree = Structure<Lsm>;

size_t entry_bytes(EntryType type) {
    return with_entry(type, [](auto entry) { return sizeof entry; });
}

EntryType read_entry_type(PyObject* params) {
    const u8 type = Layout::param<u8>(params, "entry_type");
    require(type <= u8(EntryType::short_key_with_value), "there is no such type of entry");
    return EntryType(type);
}

// The result reads only entries, until the caller points it at the filter and the first keys.
Run bind_entries(PyObject* params, std::span<const u64> words, EntryType type) {
    const std::span file(reinterpret_cast<const u8*>(words.data()), words.size_bytes());
    const u64 size_bytes = Layout::param(params, "entries_bytes");
    const bool packed = type == EntryType::short_key_with_value;
    const Run run{file,
                  Layout::param(params, "homes"),
                  size_bytes / (packed ? BLOCK_BYTES : entry_bytes(type)),
                  nullptr,
                  read_bloom_geometry(params),
                  Layout::param<bool>(params, "marked"),
                  false,
                  {}};
    require(size_bytes <= file.size() && run.homes < run.size, "a run is too short");
    require(run.filter.block_words == 8 && run.filter.probes == 1, "a run's filter is one line");
    return run;
}

// A run's sections are its file up to the checksums, its filter, and the three of its checks.
constexpr size_t TABLE_SECTIONS = 4, RUN_SECTIONS = 5;

Run bind_run(PyObject* params, const Layout& layout, size_t first, EntryType type) {
    require(first + RUN_SECTIONS <= layout.buffers.size(), "a section is missing");
    const Buffer* const sections = &layout.buffers[first];
    const auto words = sections[0].as<const u64>();
    Run run = bind_entries(params, words, type);
    const u64 filter_start = Layout::param(params, "entries_bytes") / 8;
    const u64 filter_end = filter_start + 8 * run.filter.blocks();
    const u64 first_keys = type == EntryType::short_key_with_value ? run.size : 0;
    require(filter_end + first_keys == words.size(), "a run's size disagrees with its parameters");
    run.first_keys = words.data() + filter_end;
    run.filter.bits = layout.section<u64>(first + 1, 8 * run.filter.blocks());
    run.filter_is_mapped = run.filter.bits == words.data() + filter_start;
    run.checks = bind_block_checks(sections[2], sections[3], sections[4]);
    return run;
}

std::span<u8> writable(const Layout& layout, size_t index) {
    require(index < layout.buffers.size() && !layout.buffers[index].read_only(),
            "a section is missing or read-only");
    const std::span<u64> words = layout.buffers[index].as<u64>();
    return {reinterpret_cast<u8*>(words.data()), words.size_bytes()};
}

// The sections are the counters, the table, the journal, scratch space, those of each run and, if
// the tree has marks, their counts.
Lsm bind_tree(const Layout& layout) {
    Lsm tree{read_entry_type(layout.params()),
             layout.section<Lsm::Counters>(0, 1),
             writable(layout, 1),
             writable(layout, 2),
             writable(layout, 3),
             {}};
    const size_t entry = entry_bytes(tree.type), piece = tree.scratch.size() / Lsm::SCRATCH_BYTES;
    const Lsm::Counters& counters = *tree.counters;
    require(!writable(layout, 0).empty() && 0 < counters.homes && counters.homes < counters.size &&
                counters.size <= tree.slots.size() / entry,
            "the table does not fit its memory");
    require(0 < piece && piece < UINT32_MAX, "the scratch space has the wrong size");
    require(tree.journal.empty() || tree.journal.size() / entry >= piece, "the journal is short");
    const Ref runs(PySequence_Tuple(Ref(PyMapping_GetItemString(layout.params(), "runs")).get()));
    for (size_t i = 0; i < size_t(PyTuple_GET_SIZE(runs.get())); ++i) {
        tree.runs.push_back(bind_run(PyTuple_GET_ITEM(runs.get(), i), layout,
                                     TABLE_SECTIONS + RUN_SECTIONS * i, tree.type));
    }
    const size_t last = TABLE_SECTIONS + RUN_SECTIONS * tree.runs.size();
    if (last < layout.buffers.size()) {
        require(tree.type == EntryType::digest && !writable(layout, last).empty(),
                "values and marks do not mix");
        tree.marks = layout.section<Marks>(last, 1);
    }
    require(tree.marks || std::ranges::none_of(tree.runs, &Run::marked), "a run has marks");
    tree.timed = tree.marks && layout.param<bool>("timed");
    tree.watched = layout.param<bool>("watched");
    return tree;
}

// Runs are mapped read-only, so the tree is written to with the access that they leave it.
Lsm& opened(Tree& self) { return self.view(Access::read); }

Lsm& held(Tree& self) {
    require(self.state.guard.held_for_writing(), "this needs a hold for writing");
    return opened(self);
}

// Tells a new child process whether the fork came in the middle of a change.
bool is_held(Tree& self) { return self.state.guard.held_for_writing(); }

// Returns how far it came: short of the end if it needs room, or to let Python look at Ctrl-C.
size_t answer(Tree& self, std::span<const u64> keys, size_t at, u64 code, std::span<u8> absent,
              std::span<i64> values) {
    const size_t size = absent.size();
    require(at <= size, "the sizes disagree");
    require(code <= u64(Operation::insert), "there is no such operation");
    const Operation operation = Operation(code);
    const auto step = [&](Lsm& tree) {
        const size_t key_words = tree.type == EntryType::short_key_with_value ? 1 : 2;
        const bool valued = tree.type != EntryType::digest;
        require(keys.size() == key_words * size && values.size() == (valued ? size : 0),
                "the sizes disagree");
        const Queries rest{keys.data() + key_words * at, size - at, absent.data() + at,
                           valued ? values.data() + at : nullptr};
        if (tree.marks) return MarkedLsm{tree, *tree.marks}.answer_some(operation, rest);
        if (operation == Operation::discard) return size_t(0);
        return with_entry(tree.type, [&]<class Entry>(Entry) {
            if (operation == Operation::ask) return tree.answer_some<Entry, false>(rest, true);
            return tree.answer_some<Entry, true>(rest, operation == Operation::add);
        });
    };
    // Taking the GIL back can cost more than a small batch does. Each key may miss the cache.
    if (size - at <= CHUNK_KEYS / 4)
        return at + self.state.guard.run(Access::write, [&] { return step(opened(self)); });
    self.state.guard.run(Access::write, [] {});  // A turn would wait for this thread's own hold.
    self.state.guard.release_gil([&] {
        const size_t start = at, end = std::min(size, at + SLICE_KEYS);
        try {
            for (size_t taken = 1; taken && at < end; at += taken) {
                const Guard::Turn turn(self.state.guard, Access::write);
                taken = step(opened(self));
            }
        } catch (const DamagedFile&) {
            // Python first learns which keys are done. Its next call meets the damage again.
            if (at == start) throw;
        }
    });
    return at;
}

void grow(Tree& self, u64 homes, u64 size, u64 limit) {
    Lsm& tree = held(self);
    Lsm::Counters& counters = *tree.counters;
    require(counters.homes <= homes && homes < size && counters.size <= size &&
                size <= tree.slots.size() / entry_bytes(tree.type),
            "the table does not fit its memory");
    without_gil([&] {
        with_entry(tree.type, [&]<class Entry>(Entry) {
            tree.table<Entry>().spread({tree.table<Entry>().slots, homes, size});
        });
    });
    counters.homes = homes, counters.size = size, counters.limit = limit;
}

// Merges the table and the last runs, one for each of `cursors` after the first. The caller has
// checked those runs.
bool merge(Tree& self, std::span<u64> cursors, u64 homes, u64 first, std::span<u64> window) {
    Lsm& tree = held(self);
    require(cursors.size() - 1 <= tree.runs.size(), "there are not so many runs");
    bool more = false;
    if (tree.marks) {
        const std::span slots(reinterpret_cast<MarkedEntry*>(window.data()), window.size() / 2);
        const MarkedLsm marked{tree, *tree.marks};
        without_gil([&] { more = marked.merge(cursors, homes, first, slots); });
        return more;
    }
    return with_entry(tree.type, [&]<class Entry>(Entry) {
        if constexpr (Packed<Entry>) {
            const std::span blocks(reinterpret_cast<PackedBlock*>(window.data()),
                                   window.size_bytes() / BLOCK_BYTES);
            without_gil([&] { more = tree.merge_packed(cursors, blocks); });
        } else {
            std::vector sources{tree.table<Entry>()};
            for (const Run& run : std::span(tree.runs).last(cursors.size() - 1))
                sources.push_back(run.table<Entry>());
            const std::span slots(reinterpret_cast<Entry*>(window.data()),
                                  window.size_bytes() / sizeof(Entry));
            const auto keep = [](auto&&...) { return true; };
            without_gil([&] {
                more = sources.size() == 1
                           ? copy_table(sources[0], cursors[0], homes, first, slots)
                           : merge_tables(sources, cursors, homes, first, slots, keep);
            });
        }
        return more;
    });
}

u64 fill_filter(PyObject* params, std::span<const u64> file, u64 at, u64 first,
                std::span<u64> window) {
    const EntryType type = read_entry_type(params);
    const Run run = bind_entries(params, file, type);
    without_gil([&] {
        at = with_entry(
            type, [&]<class Entry>(Entry) { return run.fill_filter<Entry>(at, first, window); });
    });
    return at;
}

// Returns the entries of the chosen blocks of a packed run, which the caller has checked.
std::vector<ShortEntry> unpack(PyObject* params, std::span<const u64> file,
                               std::span<const u8> path, std::span<const u64> blocks) {
    Run run = bind_entries(params, file, EntryType::short_key_with_value);
    run.checks.path = {reinterpret_cast<const char*>(path.data()), path.size()};
    std::vector<ShortEntry> entries;
    without_gil([&] {
        BlockEntries own;
        for (const u64 block : blocks) {
            const i64 count = run.unpack(block, own);
            require(count >= 0, "there is no such block");
            entries.insert(entries.end(), own.begin(), own.begin() + count);
        }
    });
    return entries;
}

Lsm& key_set(Tree& self) {
    require(opened(self).type == EntryType::digest, "an index with values takes digests, not keys");
    return self.state.view;
}

// Whether Python has work to do before a single call.
bool needs_attention(Tree& self, Operation operation) {
    const auto [timed, watched] = self.state.guard.run(
        Access::read, [&] { return std::pair(key_set(self).timed, key_set(self).watched); });
    if (watched || !timed) return watched;
    const Ref reading(PyObject_CallMethodNoArgs(self.object(), clock_name));
    const double now = PyFloat_AsDouble(reading.get());
    if (now == -1 && PyErr_Occurred()) throw PythonError();
    return self.state.guard.run(Access::read, [&] {
        const Marks* marks = key_set(self).marks;
        return marks && !marks->up_to_date(operation, now);
    });
}

// A single call on a tree that has marks, is watched, or needs room. Whether the key was there.
[[gnu::noinline]] bool apply(Tree& self, Operation operation, Hash digest) {
    const auto call = [&](const char* method) {
        Ref(PyObject_CallMethod(self.object(), method, "i", int(operation)));
    };
    const Access access = Access(operation != Operation::ask);
    if (needs_attention(self, operation)) call("_before");
    for (;; call("_make_room")) {
        const auto present = self.state.guard.run(access, [&]() -> std::optional<bool> {
            Lsm& tree = key_set(self);
            if (tree.marks) return MarkedLsm{tree, *tree.marks}.apply(operation, digest);
            if (operation == Operation::add) {
                const Added added = tree.add(digest);
                return added == Added::full ? std::nullopt : std::optional(added == Added::seen);
            }
            const bool found = tree.contains(digest);
            return found && operation == Operation::discard ? std::nullopt : std::optional(found);
        });
        if (present) return *present;
    }
}

int contains(PyObject* object, PyObject* key) {
    return at_boundary(-1, [&] {
        Tree& self = *reinterpret_cast<Tree*>(object);
        const Hash digest = hash_key(self.state.hasher, key);
        const int found = self.state.guard.run(Access::read, [&] {
            const Lsm& tree = key_set(self);
            return tree.marks || tree.watched ? -1 : int(tree.contains(digest));
        });
        return found < 0 ? int(apply(self, Operation::ask, digest)) : found;
    });
}

PyObject* add(PyObject* object, PyObject* key) {
    return at_boundary<PyObject*>(nullptr, [&] {
        Tree& self = *reinterpret_cast<Tree*>(object);
        const Hash digest = hash_key(self.state.hasher, key);
        const Added added = self.state.guard.run(Access::write, [&] {
            Lsm& tree = key_set(self);
            return tree.marks || tree.watched ? Added::full : tree.add(digest);
        });
        return PyBool_FromLong(added == Added::full ? !apply(self, Operation::add, digest)
                                                    : added == Added::fresh);
    });
}

PyObject* discard(PyObject* object, PyObject* key) {
    return at_boundary<PyObject*>(nullptr, [&] {
        Tree& self = *reinterpret_cast<Tree*>(object);
        return PyBool_FromLong(apply(self, Operation::discard, hash_key(self.state.hasher, key)));
    });
}

// Fills `out` with the hashes of the keys again and again, and calls `take(count)` each time. The
// keys before a bad one are taken too.
void hash_in_slices(Tree& self, PyObject* source, std::span<Hash> out, PyObject* take) {
    require(!out.empty(), "there is no room for hashes");
    const Hasher hasher = self.state.hasher;
    const auto give = [&](size_t count) { Ref(PyObject_CallOneArg(take, to_python(count).get())); };
    if (PyTuple_Check(source)) {
        const Column keys(source);
        for (size_t at = 0, end; at < keys.size(); at = end) {
            end = std::min(keys.size(), at + out.size());
            without_gil([&] { keys.hash(hasher, at, end, out.data()); });
            give(end - at);
        }
        return;
    }
    Objects keys(source);
    for (size_t count = out.size(); count == out.size(); give(count)) {
        count = 0;
        try {
            keys.hash(hasher, out.data(), out.size(), count);
        } catch (const PythonError&) {
            const PendingError bad_key;
            give(count);
            bad_key.raise();
        }
    }
}

constexpr const char* ADD_KEY_DOC = R"(add($self, key, /)
--

Adds a key, or renews its ttl. The change is durable after the next commit.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

Returns:
    True if the key is new, and False if it was in the set.

Raises:
    TypeError: `key` is not of a type that can be a key.
    MaybesetError: The set is read-only, or this process is a fork of its writer.)";

constexpr const char* DISCARD_DOC = R"(discard($self, key, /)
--

Forgets a key. An absent key is no error. The change is durable after the next commit.

Args:
    key: A `str`, `bytes`, `int`, `UUID`, or a tuple of those.

Returns:
    True if the key was in the set.

Raises:
    TypeError: `key` is not of a type that can be a key.
    MaybesetError: The set is read-only, or this process is a fork of its writer.)";

Ref make_tree_type() {
    prepare_clock();
    return make_structure_type<Lsm, bind_tree>("maybeset._native.index.Lsm",
                                               {method<answer>("_answer"),
                                                method<is_held>("_is_held"),
                                                method<grow>("_grow"),
                                                method<merge>("_merge"),
                                                method<hash_in_slices>("_hash_in_slices"),
                                                {"add", add, METH_O, ADD_KEY_DOC},
                                                {"discard", discard, METH_O, DISCARD_DOC}},
                                               contains);
}

}  // namespace

PyMODINIT_FUNC PyInit_index() {
    return make_module("maybeset._native.index",
                       {function<fill_filter>("fill_filter"), function<unpack>("unpack")},
                       {make_tree_type});
}

}  // namespace maybeset
