// The modifiers that loads, stores and atomics share.
#pragma once

#include "ptx/decoder.hpp"

namespace lastbit::ptx {

struct MemoryForm {
  Space space = Space::generic;
  bool strong = false;  ///< Volatile, relaxed, or stronger.
  bool is_volatile = false;
  bool releases = false;
  bool has_policy = false;  ///< A last operand, which only tunes the cache.
  std::size_t vector = 1;
};

/// Also takes the hints to caches, which change no result.
[[nodiscard]] MemoryForm take_memory_form(Decoder& d);

/// A register of 128 bits is two of 64.
[[nodiscard]] inline std::vector<Reg> halves_of(Reg whole) {
  return {{.row = whole.row, .bits = 64}, {.row = whole.row + 2, .bits = 64}};
}

/// With the space that the access really has: a variable's name stands for its place in its own space.
[[nodiscard]] Address take_address(Decoder& d, std::size_t index, Space space);

}  // namespace lastbit::ptx
