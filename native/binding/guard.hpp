// Who may touch a structure: many readers or one writer, among threads and, for a shared file,
// among processes. Nobody waits long while holding the GIL, so a holder may run Python code.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>

#include "binding/python.hpp"

namespace maybeset {

enum class Access : bool { read, write };

class Guard {
public:
    // With nobody at work outside the GIL, the GIL is the lock.
    bool gil_suffices() const {
#ifdef Py_GIL_DISABLED
        return false;
#else
        return outsiders_.load(std::memory_order_relaxed) == 0;
#endif
    }

    // For a thread that holds the GIL. `work` is short and runs no Python code; the wait may.
    template <class Work>
    [[gnu::always_inline]] auto run(Access access, Work work) {
        if (gil_suffices()) [[likely]]
            return work();
        const Held held(*this, access);
        return work();
    }

    // Releases the GIL around `work`, which takes `Turn`s on any threads.
    template <class Work>
    void release_gil(Work work) {
        const Outsider outsider(*this);
        without_gil(work);
    }

    // Access for a thread inside `release_gil`. A fork waits for every turn to end, so the child
    // never inherits half a change.
    class Turn {
    public:
        Turn(Guard& guard, Access access);
        Turn(const Turn&) = delete;
        ~Turn();

    private:
        Guard& guard_;
        Access access_;
    };

    // Access that lasts across Python code. Both need the GIL, on one thread. Whatever that code
    // does that would wait for this very hold raises RuntimeError instead.
    void hold(Access access);
    void let_go(Access access);

    bool held_for_writing() const;

    // Makes writers lock a byte of this open file too; -1 for none. Needs write access. Whenever
    // `path` has come to name another file, `run` and `Turn` first call `owner._catch_up()`, which
    // attaches that file or raises. A `hold` leaves that check to its Python code.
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
