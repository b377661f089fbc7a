// Runs one operation over a batch of keys: hash a chunk, then probe it under the guard.
//
// An operation is a struct with
//   using Answer = ...;  static constexpr Access access = ...;
//   size_t operator()(S&, const Hash*, size_t count, size_t position, Answer* out) const;
// which returns how many keys it took. After a short count the driver calls `refused(self)`, which
// makes room or throws, and goes on from there. It may have `take_large`, which gets a whole column
// first, and moves `done` as far as it has a better way.
#pragma once

#include "binding/column.hpp"
#include "binding/objects.hpp"
#include "binding/structure.hpp"
#include "kernel/prefetch_loop.hpp"
#include "kernel/threads.hpp"

namespace maybeset {

// The number of keys that a thread processes between checks for Ctrl-C.
inline constexpr size_t SLICE_KEYS = 4 << 20;
// Fewer keys than this do not repay starting a thread.
inline constexpr size_t THREAD_KEYS = 32 << 10;

// Splits the range from `begin` to `end` into chunks, and calls `work(begin, end)` for each on up
// to `threads` threads.
template <class Work>
void in_parallel(size_t begin, size_t end, size_t threads, Work work) {
    constexpr size_t PIECE_KEYS = 8 * CHUNK_KEYS;
    const size_t pieces = (end - begin + PIECE_KEYS - 1) / PIECE_KEYS;
    for_each_index(pieces, std::min(threads, (end - begin) / THREAD_KEYS), [&](size_t piece) {
        const size_t at = begin + piece * PIECE_KEYS;
        work(at, std::min(end, at + PIECE_KEYS));
    });
}

// How a structure's keys become hashes. One whose format has another hash specialises this.
template <class S>
struct Hashing {
    explicit Hashing(Structure<S>& self) : hasher(self.state.hasher) {}

    [[gnu::always_inline]] static Hash of_key(Structure<S>& self, PyObject* key) {
        return hash_key(self.state.hasher, key);
    }

    void of_objects(Objects& keys, Hash* out, size_t most, size_t& count) const {
        keys.hash(hasher, out, most, count);
    }

    // Raises unless `of_column`, which runs without the GIL, can hash every key.
    void check(const Column&) const {}

    void of_column(const Column& keys, size_t begin, size_t end, Hash* out) const {
        keys.hash(hasher, begin, end, out);
    }

    const Hasher hasher;
};

template <class S, class Operation>
class Batch {
    using Answer = typename Operation::Answer;
    static constexpr Access access = Operation::access;

public:
    Batch(Structure<S>& self, Operation operation, bool keep_answers)
        : self_(self), operation_(operation), hashing_(self) {
        if (keep_answers) answers_ = Ref(PyByteArray_FromStringAndSize(nullptr, 0));
    }

    // Runs the batch, and returns the answers as a bytearray, or None. Only a column uses
    // `threads`. Before an exception is raised, the structure's `_batch_stopped` is called with it.
    Ref run(PyObject* source, size_t threads) {
        try {
            self_.use(access, [](S&) {});
            if (PyTuple_Check(source)) run_column(Column(source), threads);
            else run_objects(Objects(source));
        } catch (const PythonError&) {
            report_stop();
        } catch (const std::exception&) {
            set_python_error();
            report_stop();
        }
        return finished_answers();
    }

private:
    void run_objects(Objects keys) {
        Hash hashes[CHUNK_KEYS];
        for (size_t most = 0, count = 0; count == most; check_signals()) {
            most = access == Access::write && keys.one_shot() ? sure_to_fit() : CHUNK_KEYS;
            count = 0;
            try {
                hashing_.of_objects(keys, hashes, most, count);
            } catch (const PythonError&) {
                const PendingError bad_key;
                take(hashes, count);
                bad_key.raise();
            }
            take(hashes, count);
        }
    }

    // Returns how many keys may be read ahead from an iterator. A key that was read and then
    // refused would be lost to the caller.
    size_t sure_to_fit() {
        if constexpr (requires { Operation::may_refuse_any_key; }) {
            return 1;
        } else if constexpr (requires(S view) { view.room(); }) {
            return std::clamp<u64>(self_.use(Access::read, [](S& view) { return view.room(); }), 1,
                                   CHUNK_KEYS);
        } else {
            return 1;
        }
    }

    void take(const Hash* hashes, size_t count) {
        Answer discarded[CHUNK_KEYS];
        Answer* const all = reserve(done_ + count);
        for (;;) {
            const size_t taken = self_.use(access, [&](S& view) {
                return operation_(view, hashes, count, done_, all ? all + done_ : discarded);
            });
            done_ += taken, hashes += taken, count -= taken;
            if (count == 0) return;
            operation_.refused(self_);
        }
    }

    void run_column(const Column& keys, size_t threads) {
        hashing_.check(keys);
        Answer* const all = reserve(keys.size());
        if (keys.size() <= CHUNK_KEYS) {
            Hash hashes[CHUNK_KEYS];
            hashing_.of_column(keys, 0, keys.size(), hashes);
            return take(hashes, keys.size());
        }
        if constexpr (requires { &Operation::take_large; }) {
            operation_.take_large(self_, keys, threads, done_, all);
        }
        if (access == Access::write) threads = 1;
        for (; done_ < keys.size(); check_signals()) {
            const size_t end =
                std::min(keys.size(), done_ + SLICE_KEYS * std::clamp<size_t>(threads, 1, 1024));
            self_.state.guard.release_gil([&] {
                if (threads <= 1) return run_range(keys, done_, end, all);
                in_parallel(done_, end, threads,
                            [&](size_t from, size_t to) { run_range(keys, from, to, all); });
                done_ = end;
            });
            if (done_ < end) operation_.refused(self_);
        }
    }

    // Processes the keys from `at` to `end`. Afterwards `at` is `end`, or the key that was refused.
    void run_range(const Column& keys, size_t& at, size_t end, Answer* all) {
        Hash hashes[CHUNK_KEYS];
        Answer discarded[CHUNK_KEYS];
        while (at < end) {
            const size_t count = std::min(CHUNK_KEYS, end - at);
            const auto probe = [&](auto hashed) {
                const Guard::Turn turn(self_.state.guard, access);
                return operation_(self_.view(access), hashed, count, at,
                                  all ? all + at : discarded);
            };
            const size_t taken = [&] {
                if constexpr (requires { S::takes_word_hashes; }) {
                    if (const auto words = keys.words(at, at + count);
                        words && !hashing_.hasher.secret)
                        return probe(*words);
                }
                hashing_.of_column(keys, at, at + count, hashes);
                return probe(std::as_const(hashes));
            }();
            at += taken;
            if (taken < count) return;
        }
    }

    // Makes room for `count` answers and returns their buffer, or null if answers are not kept.
    Answer* reserve(size_t count) {
        if (!answers_.get()) return nullptr;
        if (count * sizeof(Answer) > size_t(PyByteArray_GET_SIZE(answers_.get())))
            resize(std::max(count, 2 * done_));
        return reinterpret_cast<Answer*>(PyByteArray_AS_STRING(answers_.get()));
    }

    void resize(size_t count) {
        if (PyByteArray_Resize(answers_.get(), Py_ssize_t(count * sizeof(Answer))) < 0)
            throw PythonError();
    }

    Ref finished_answers() {
        if (!answers_.get()) return Ref::share(Py_None);
        resize(done_);
        return std::move(answers_);
    }

    [[noreturn]] void report_stop() {
        const PendingError error;
        Ref(PyObject_CallMethod(self_.object(), "_batch_stopped", "OnO", error.value(),
                                Py_ssize_t(done_), finished_answers().get()));
        error.raise();
    }

    Structure<S>& self_;
    const Operation operation_;
    const Hashing<S> hashing_;
    Ref answers_;
    size_t done_ = 0;
};

}  // namespace maybeset
