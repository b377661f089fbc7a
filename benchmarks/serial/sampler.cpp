// Counts, at each tick of the process's CPU time, whether the running thread is the main one or
// holds the GIL.
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#include <atomic>

extern "C" int PyGILState_Check();

namespace {

std::atomic<long> ticks, serial_ticks;
pthread_t main_thread;

void on_tick(int) {
    ++ticks;
    serial_ticks += pthread_equal(pthread_self(), main_thread) || PyGILState_Check();
}

}  // namespace

extern "C" void start_sampling() {
    main_thread = pthread_self();
    struct sigaction action = {};
    action.sa_handler = on_tick;
    action.sa_flags = SA_RESTART;
    sigaction(SIGPROF, &action, nullptr);
    const itimerval often = {{0, 1000}, {0, 1000}};
    setitimer(ITIMER_PROF, &often, nullptr);
}

// Gives the serial share of the ticks.
extern "C" double stop_sampling() {
    const itimerval never = {};
    setitimer(ITIMER_PROF, &never, nullptr);
    return double(serial_ticks) / double(ticks);
}
