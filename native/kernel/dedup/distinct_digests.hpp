// Drops repeats among one document's digests, so that any digest which the index already has must
// come from an earlier document.
#pragma once

#include <bit>
#include <span>
#include <vector>

#include "kernel/integers.hpp"

namespace maybeset {

// Keeps its buffers between documents; use one for each thread.
class DistinctDigests {
public:
    // Appends the distinct ones of `found` to `digests`, and tells where each of `found` went.
    std::span<const u32> append(std::span<const Hash> found, std::vector<Hash>& digests) {
        slots_.assign(std::bit_ceil(4 * found.size() + 1), VACANT);
        places_.resize(found.size());
        const size_t wrap = slots_.size() - 1;
        for (size_t i = 0; i < found.size(); ++i) {
            size_t slot = found[i].low & wrap;
            while (slots_[slot] != VACANT && digests[slots_[slot]] != found[i])
                slot = (slot + 1) & wrap;
            if (slots_[slot] == VACANT) {
                slots_[slot] = u32(digests.size());
                digests.push_back(found[i]);
            }
            places_[i] = slots_[slot];
        }
        return places_;
    }

private:
    static constexpr u32 VACANT = ~u32(0);

    std::vector<u32> slots_, places_;
};

}  // namespace maybeset
