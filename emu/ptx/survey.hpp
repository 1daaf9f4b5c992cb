// What the code of a program tells the sanitizer in advance, which saves it time and memory.
#pragma once

#include <cstdint>
#include <vector>

#include "ptx/program.hpp"

namespace lastbit::ptx {

struct Survey {
  /// By instruction: the first with its spelling and its source line. An unrolled loop has one site.
  std::vector<std::uint32_t> sites{};
  /// By parameter: whether its value is only ever the address of loads. Reads through it need no record.
  std::vector<bool> is_only_read{};
  bool is_by_triton = false;  ///< Its source is Python.
};

[[nodiscard]] Survey survey_of(const Program& program);

}  // namespace lastbit::ptx
