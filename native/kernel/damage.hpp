// The error for stored bytes that are not what was written. Python sees it as CorruptFileError.
#pragma once

#include <stdexcept>

namespace maybeset {

struct DamagedFile : std::runtime_error {
    using runtime_error::runtime_error;
};

}  // namespace maybeset
