// Every call to the operating system that differs between Linux and macOS. MAYBESET_POSIX=1 makes
// Linux take the portable clocks, as it does the portable forms in maybeset/storage/system.py.
#pragma once

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <string_view>
#include <system_error>

namespace maybeset {

// Tries to change an open file description's lock on one byte to F_RDLCK, F_WRLCK or F_UNLCK.
// Linux, macOS and POSIX.1-2024 have these locks. F_SETLK would not do: its locks belong to the
// process, so they keep no two openings apart, and closing any opening drops them all.
inline bool try_lock_byte(int fd, int byte, int type) {
    struct flock range{};
    range.l_type = short(type), range.l_whence = SEEK_SET, range.l_start = byte, range.l_len = 1;
    if (fcntl(fd, F_OFD_SETLK, &range) == 0) return true;
    if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
    throw std::system_error(errno, std::generic_category());
}

// Whether this is the thread that gets signals. It needs no GIL.
inline bool on_main_thread() {
#ifdef __linux__
    return syscall(SYS_gettid) == getpid();
#else
    return pthread_main_np() != 0;
#endif
}

struct Clocks {
    // A clock that is never set, is the same throughout a time namespace, and runs on while the
    // machine sleeps.
    clockid_t steady = CLOCK_MONOTONIC;
    // These two may be as old as the kernel's last tick, and are then several times faster.
    clockid_t tick = CLOCK_MONOTONIC, coarse_system = CLOCK_REALTIME;
};

inline const Clocks CLOCKS = [] {
#ifdef __linux__
    const char* const forced = std::getenv("MAYBESET_POSIX");
    if (!forced || std::string_view(forced) != "1")
        return Clocks{CLOCK_BOOTTIME, CLOCK_MONOTONIC_COARSE, CLOCK_REALTIME_COARSE};
#endif
    return Clocks();
}();

}  // namespace maybeset
