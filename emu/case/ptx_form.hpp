#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lastbit::internal {

/// An elementwise PTX instruction such as `cvt.rn.satfinite.e4m3x2.f32`, taken apart.
struct PtxForm {
  std::string opcode{};
  std::vector<std::string> modifiers{};
  std::string result{};  ///< The format of one element, even where the instruction takes pairs.
  std::string source{};
};

/// Throws InputError if the types are missing.
[[nodiscard]] PtxForm parse_ptx_form(std::string_view instruction);

}  // namespace lastbit::internal
