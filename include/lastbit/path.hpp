#pragma once

#include <cstdint>

namespace lastbit {

/// Both paths give the same bits. The plain one is the specification: integers only, and slow.
enum class Path : std::uint8_t { tuned, plain };

}  // namespace lastbit
