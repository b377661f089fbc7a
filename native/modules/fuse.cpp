// maybeset._native.fuse: the binary fuse filter, and the two steps that build one.
#include <chrono>

#include "binding/filter.hpp"
#include "binding/fuse_layout.hpp"
#include "binding/system.hpp"

namespace maybeset {
namespace {

// Called without the GIL, it throws after Ctrl-C. Taking the GIL can be slow, so it seldom looks.
class SignalWatch {
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds PERIOD{50};

public:
    void operator()() {
        if (Clock::now() < next_look_) return;
        // Only the first thread gets signals, and any other could be ended while it took the GIL.
        if (on_main_thread()) {
            const PyGILState_STATE state = PyGILState_Ensure();
            const int status = PyErr_CheckSignals();
            PyGILState_Release(state);
            if (status < 0) throw PythonError();
        }
        next_look_ = Clock::now() + PERIOD;
    }

private:
    Clock::time_point next_look_ = Clock::now() + PERIOD;
};

size_t arrange(std::span<const Hash> hashes, std::span<Hash> out, u64 seed) {
    require(out.size() >= hashes.size(), "the output is too short");
    size_t distinct = 0;
    without_gil([&] { distinct = arrange_for_fuse(hashes, out.data(), seed, SignalWatch()); });
    return distinct;
}

bool solve(PyObject* described, std::span<const Hash> hashes, std::span<u64> scratch) {
    const Layout layout(described);
    const Fuse filter = bind_fuse(layout);
    const u64 cells = filter.cell_count();
    require(!layout.buffers[0].read_only(), "the cells are read-only");
    require(scratch.size() > 2 * cells, "the scratch space is too short");
    bool solved = false;
    without_gil(
        [&] { solved = solve_fuse(filter, hashes, &scratch[0], &scratch[cells], SignalWatch()); });
    return solved;
}

}  // namespace

PyMODINIT_FUNC PyInit_fuse() {
    return make_module(
        "maybeset._native.fuse", {function<arrange>("arrange"), function<solve>("solve")},
        {[] { return make_filter_type<Fuse, bind_fuse>("maybeset._native.fuse.Fuse"); }});
}

}  // namespace maybeset
