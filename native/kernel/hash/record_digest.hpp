// The digest by which dedup knows a record or a line.
#pragma once

#include <span>

#include "kernel/hash/key_hash.hpp"

namespace maybeset {

// `secret` has at least XXH3_SECRET_SIZE_MIN bytes.
inline Hash xxh3_with_secret(std::string_view bytes, std::span<const u8> secret) {
    const XXH128_hash_t hash =
        XXH3_128bits_withSecret(bytes.data(), bytes.size(), secret.data(), secret.size());
    return {hash.low64, hash.high64};
}

}  // namespace maybeset
