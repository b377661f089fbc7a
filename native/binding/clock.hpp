// The time, for the structures that keep it. maybeset/clocked.py sets their attribute `_clock`.
#pragma once

#include <ctime>

#include "binding/module.hpp"

namespace maybeset {

// A steady clock is never set, and runs on while the machine sleeps.
#ifdef __linux__
inline constexpr clockid_t STEADY_CLOCK = CLOCK_BOOTTIME, TICK_CLOCK = CLOCK_MONOTONIC_COARSE;
inline constexpr clockid_t COARSE_SYSTEM_CLOCK = CLOCK_REALTIME_COARSE;
#else
inline constexpr clockid_t STEADY_CLOCK = CLOCK_MONOTONIC, TICK_CLOCK = CLOCK_MONOTONIC;
inline constexpr clockid_t COARSE_SYSTEM_CLOCK = CLOCK_REALTIME;
#endif

inline double seconds_on(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

inline double steady_seconds() { return seconds_on(STEADY_CLOCK); }

// The first reading since the kernel's last tick: 10 ms old at most, and several times faster.
inline double coarse_steady_seconds() {
    thread_local struct {
        timespec tick;
        double seconds;
    } last{};
    timespec tick;
    clock_gettime(TICK_CLOCK, &tick);
    if (tick.tv_nsec != last.tick.tv_nsec || tick.tv_sec != last.tick.tv_sec) [[unlikely]]
        last = {tick, steady_seconds()};
    return last.seconds;
}

// Made at import. Without the GIL, a thread that waits for a local static would hold up the garbage
// collector, while the thread that is making it waits for the collector.
inline PyObject* clock_name = nullptr;

// The C function behind `time.time`. Test tools replace it to travel in time.
inline PyCFunction system_clock = nullptr;

inline void prepare_clock() {
    clock_name = Ref(PyUnicode_InternFromString("_clock")).release();
    const Ref time = Ref(PyImport_ImportModule("time")).attribute("time");
    if (PyCFunction_CheckExact(time.get())) system_clock = PyCFunction_GET_FUNCTION(time.get());
}

// `_clock` is the user's function, or a float to add to the steady clock. This may run Python code,
// so it comes before the guard.
inline double read_clock(PyObject* structure, bool coarse = false) {
    const Ref clock(PyObject_GetAttr(structure, clock_name));
    if (PyFloat_CheckExact(clock.get()))
        return PyFloat_AS_DOUBLE(clock.get()) +
               (coarse ? coarse_steady_seconds() : steady_seconds());
    if (coarse && PyCFunction_CheckExact(clock.get()) &&
        PyCFunction_GET_FUNCTION(clock.get()) == system_clock)
        return seconds_on(COARSE_SYSTEM_CLOCK);
    return from_python<double>(Ref(PyObject_CallNoArgs(clock.get())).get());
}

}  // namespace maybeset
