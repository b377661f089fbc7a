// A parallel loop on short-lived threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "kernel/integers.hpp"

namespace maybeset {

// Calls `work(i)` for each i below `count`, on up to `threads` threads, this one among them.
template <class Work>
void for_each_index(size_t count, size_t threads, Work work) {
    std::atomic<size_t> next = 0;
    std::exception_ptr error;
    std::mutex error_mutex;
    const auto take_turns = [&] {
        try {
            for (size_t index; (index = next++) < count;) work(index);
        } catch (...) {
            const std::lock_guard lock(error_mutex);
            error = std::current_exception();
        }
    };
    std::vector<std::thread> helpers;
    try {
        while (helpers.size() + 1 < std::min(threads, count)) helpers.emplace_back(take_turns);
    } catch (const std::exception&) {
        // The threads that did start do all the work.
    }
    take_turns();
    for (std::thread& helper : helpers) helper.join();
    if (error) std::rethrow_exception(error);
}

}  // namespace maybeset
