#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lastbit/cast.hpp"
#include "lastbit/op.hpp"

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

struct PtxCast {
  Format from{};
  Format to{};
  CastOptions options{};
};

struct PtxOp {
  std::string name{};
  Format format{};
  OpOptions options{};
};

// The call of `cast` or `op` that gives an instruction's bits. Each throws InputError if there is none.
[[nodiscard]] PtxCast parse_ptx_cast(std::string_view instruction);
[[nodiscard]] PtxOp parse_ptx_op(std::string_view instruction);

}  // namespace lastbit::internal
