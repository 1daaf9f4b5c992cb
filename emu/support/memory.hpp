#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace lastbit::internal {

/// Zeroed memory. Throws InputError, naming `purpose`, if the process could never hold that much.
[[nodiscard]] std::shared_ptr<void> allocate(std::int64_t bytes, std::string_view purpose);

/// glibc keeps the pages of whatever was freed below a block that is still in use.
void release_freed_memory();

}  // namespace lastbit::internal
