#include "binding/guard.hpp"

#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "binding/system.hpp"

namespace maybeset {
namespace {

// The lock word is the fork epoch, these two flags and the number of readers. A word from an
// earlier epoch counts as free: its holders do not exist in this process.
constexpr u64 WRITING = u64(1) << 31, WRITER_WAITS = u64(1) << 30, READERS = WRITER_WAITS - 1;
constexpr u64 EPOCH = u64(1) << 32;

// A waiting thread spins this many times before it sleeps. That outlasts the few microseconds for
// which a batch holds the lock.
constexpr unsigned SPIN_ATTEMPTS = 200;

std::atomic<u64> epoch = 0;
std::atomic<int> turns = 0, forks = 0;

thread_local std::vector<std::pair<const Guard*, Access>> own_holds;

void back_off(unsigned attempt) {
    if (attempt < SPIN_ATTEMPTS) std::this_thread::yield();
    else std::this_thread::sleep_for(std::chrono::microseconds(50));
}

struct WithGil {
    ~WithGil() { PyGILState_Release(state); }
    PyGILState_STATE state = PyGILState_Ensure();
};

[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] {
        ++forks;
        for (unsigned attempt = 0; turns != 0; ++attempt) back_off(attempt);
    },
    [] { --forks; }, [] { forks = 0, turns = 0, epoch += EPOCH; });

}  // namespace

bool Guard::try_acquire(Access access, unsigned attempt) {
    u64 seen = word_.load(std::memory_order_relaxed);
    const u64 now = epoch.load(std::memory_order_relaxed);
    const u64 word = seen - now < EPOCH ? seen : now;
    if (access == Access::read) {
        // Readers let a waiting writer go first, but only for a while, since the writer may be
        // waiting for a lock that this reader's thread already holds.
        if (word & WRITING || (word & WRITER_WAITS && attempt < SPIN_ATTEMPTS / 2)) return false;
        return word_.compare_exchange_strong(seen, word + 1, std::memory_order_acquire);
    }
    if (word & (WRITING | READERS)) {
        word_.compare_exchange_strong(seen, word | WRITER_WAITS, std::memory_order_relaxed);
        return false;
    }
    if (!word_.compare_exchange_strong(seen, now | WRITING, std::memory_order_acquire))
        return false;
    locked_fd_ = -1;
    if (fd_ < 0) return true;
    try {
        if (try_lock_byte(fd_, WRITER_BYTE, F_WRLCK)) return locked_fd_ = fd_, true;
    } catch (...) {
        release(access);
        throw;
    }
    return release(access), false;
}

void Guard::release(Access access) {
    if (access == Access::write && locked_fd_ >= 0) try_lock_byte(locked_fd_, WRITER_BYTE, F_UNLCK);
    word_.fetch_sub(access == Access::write ? WRITING : 1, std::memory_order_release);
}

Guard::Turn::Turn(Guard& guard, Access access) : guard_(guard), access_(access) {
    for (unsigned attempt = 0;; back_off(attempt++)) {
        if (forks != 0) continue;
        ++turns;
        bool acquired = false;
        try {
            acquired = forks == 0 && guard.try_acquire(access, attempt);
        } catch (...) {
            --turns;
            throw;
        }
        if (acquired && !guard.file_was_replaced(access)) return;
        if (acquired) guard.release(access);
        --turns;
        if (acquired) {
            const WithGil gil;
            guard.catch_up();
        }
    }
}

Guard::Turn::~Turn() {
    guard_.release(access_);
    --turns;
}

void Guard::refuse_reentry(Access access) const {
    for (const auto& [guard, held] : own_holds) {
        if (guard != this || (held == Access::read && access == Access::read)) continue;
        fail(PyExc_RuntimeError,
             "this structure is busy with a call that this one interrupted; in a signal handler, "
             "set a flag and use the structure afterwards");
    }
}

void Guard::enter(Access access) {
    // The lock is taken only while the GIL is held, so no fork can come between that and the work.
    for (unsigned attempt = 0; !try_acquire(access, attempt); ++attempt) {
        if (attempt == 0) refuse_reentry(access);
        if (attempt < SPIN_ATTEMPTS) {
            back_off(attempt);
        } else {
            without_gil([&] { back_off(attempt); });
            check_signals();
        }
    }
    ++outsiders_;
}

void Guard::enter_current_file(Access access) {
    for (enter(access); file_was_replaced(access); enter(access)) {
        leave(access);
        catch_up();
    }
}

bool Guard::file_was_replaced(Access access) const {
    if (access == Access::read || fd_ < 0) return false;
    struct stat named;
    return stat(path_.c_str(), &named) != 0 || named.st_ino != inode_ || named.st_dev != device_;
}

void Guard::catch_up() { Ref(PyObject_CallMethod(owner_, "_follow_replacement", nullptr)); }

void Guard::leave(Access access) {
    release(access);
    --outsiders_;
}

void Guard::hold(Access access) {
    own_holds.reserve(own_holds.size() + 1);
    enter(access);
    own_holds.emplace_back(this, access);
}

void Guard::let_go(Access access) {
    const auto hold = std::ranges::find(own_holds, std::pair<const Guard*, Access>(this, access));
    require(hold != own_holds.end(), "this thread has no such hold");
    own_holds.erase(hold);
    leave(access);
}

bool Guard::held_for_writing() const { return word_ & WRITING; }

void Guard::share_through(int fd, std::string path, PyObject* owner) {
    if (fd >= 0) {
        struct stat opened;
        if (fstat(fd, &opened) != 0) throw std::system_error(errno, std::generic_category());
        device_ = opened.st_dev, inode_ = opened.st_ino;
        path_ = std::move(path), owner_ = owner;
    }
    // A shared file counts as one outsider, since other processes are not stopped by this one's
    // GIL.
    outsiders_ += (fd >= 0) - (fd_ >= 0);
    fd_ = fd;
}

}  // namespace maybeset
