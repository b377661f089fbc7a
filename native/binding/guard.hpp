// The reader-writer lock of a structure, among threads and, for a shared file, among processes.
// Nobody waits long while holding the GIL, so the lock's holder may run Python code.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

#include "binding/python.hpp"

namespace maybeset {

enum class Access : bool { read, write };

class Guard {
public:
    // Returns true if no thread or process uses the structure without the GIL. Holding the GIL is
    // then enough, and the lock need not be taken.
    bool gil_suffices() const {
#ifdef Py_GIL_DISABLED
        return false;
#else
        return outsiders_.load(std::memory_order_relaxed) == 0;
#endif
    }

    // Runs `work` under the lock, for a thread that holds the GIL. `work` must be short and run no
    // Python code. Waiting for the lock may run signal handlers.
    template <class Work>
    [[gnu::always_inline]] auto run(Access access, Work work) {
        if (gil_suffices()) [[likely]]
            return work();
        const Held held(*this, access);
        return work();
    }

    // Releases the GIL around `work`, whose threads lock the structure by making a `Turn`.
    template <class Work>
    void release_gil(Work work) {
        const Outsider outsider(*this);
        without_gil(work);
    }

    // Holds the lock for a thread inside `release_gil`. A fork waits until no `Turn` exists, so the
    // child never inherits half a change.
    class Turn {
    public:
        Turn(Guard& guard, Access access);
        Turn(const Turn&) = delete;
        ~Turn();

    private:
        Guard& guard_;
        Access access_;
    };

    // Take and release the lock around Python code. Both need the GIL, and the same thread. If that
    // code would wait for the lock that it holds, it gets a RuntimeError instead.
    void hold(Access access);
    void let_go(Access access);

    bool held_for_writing() const;

    // Makes writers also lock a byte of the open file `fd`, or of none if that is -1. The caller
    // must hold the write lock. Whenever `path` has come to name another file, `run` and `Turn`
    // first call `owner._follow_replacement()`, which attaches that file or raises. After `hold`,
    // the Python code must check that itself.
    void share_through(int fd, std::string path = {}, PyObject* owner = nullptr);

private:
    struct Held {
        Held(Guard& guard, Access access) : guard(guard), access(access) {
            guard.enter_current_file(access);
        }
        ~Held() { guard.leave(access); }
        Guard& guard;
        Access access;
    };

    struct Outsider {
        explicit Outsider(Guard& guard) : guard(guard) { ++guard.outsiders_; }
        ~Outsider() { --guard.outsiders_; }
        Guard& guard;
    };

    void enter(Access access);
    void enter_current_file(Access access);
    void leave(Access access);
    bool file_was_replaced(Access access) const;
    void catch_up();
    void refuse_reentry(Access access) const;
    bool try_acquire(Access access, unsigned attempt);
    void release(Access access);

    std::atomic<u64> word_ = 0;
    std::atomic<int> outsiders_ = 0;
    int fd_ = -1, locked_fd_ = -1;
    std::string path_;
    dev_t device_ = 0;
    ino_t inode_ = 0;
    std::atomic<PyObject*> owner_ = nullptr;
};

// The bytes of a shared file that are locked; docs/format.md has the protocol.
inline constexpr int WRITER_BYTE = 1;

}  // namespace maybeset
