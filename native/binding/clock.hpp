// The time, for the structures that keep it. maybeset/core/clocked.py sets their attribute
// `_clock`.
#pragma once

#include "binding/module.hpp"
#include "binding/system.hpp"

namespace maybeset {

inline double seconds_on(clockid_t clock) {
    timespec now;
    clock_gettime(clock, &now);
    return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

inline double steady_seconds() { return seconds_on(CLOCKS.steady); }

// Returns a cached reading of the steady clock, which is renewed at each tick of the kernel. It is
// 10 ms old at most, and several times faster than a new reading.
inline double coarse_steady_seconds() {
    if (CLOCKS.tick == CLOCKS.steady) return steady_seconds();
    thread_local struct {
        timespec tick;
        double seconds;
    } last{};
    timespec tick;
    clock_gettime(CLOCKS.tick, &tick);
    if (tick.tv_nsec != last.tick.tv_nsec || tick.tv_sec != last.tick.tv_sec) [[unlikely]]
        last = {tick, steady_seconds()};
    return last.seconds;
}

// The string "_clock". It is made at import rather than as a local static: in a free-threaded
// build, a thread that waits for the static could deadlock with the garbage collector.
inline PyObject* clock_name = nullptr;

// The C function behind `time.time`, recorded at import. Test tools replace it to fake the time.
inline PyCFunction system_clock = nullptr;

inline void prepare_clock() {
    clock_name = Ref(PyUnicode_InternFromString("_clock")).release();
    const Ref time = Ref(PyImport_ImportModule("time")).attribute("time");
    if (PyCFunction_CheckExact(time.get())) system_clock = PyCFunction_GET_FUNCTION(time.get());
}

// Returns the structure's time. Its `_clock` is the user's function, or a float to add to the
// steady clock. This may run Python code, so call it before taking the guard.
inline double read_clock(PyObject* structure, bool coarse = false) {
    const Ref clock(PyObject_GetAttr(structure, clock_name));
    if (PyFloat_CheckExact(clock.get()))
        return PyFloat_AS_DOUBLE(clock.get()) +
               (coarse ? coarse_steady_seconds() : steady_seconds());
    if (coarse && PyCFunction_CheckExact(clock.get()) &&
        PyCFunction_GET_FUNCTION(clock.get()) == system_clock)
        return seconds_on(CLOCKS.coarse_system);
    return from_python<double>(Ref(PyObject_CallNoArgs(clock.get())).get());
}

}  // namespace maybeset
