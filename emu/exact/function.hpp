// The true values of exp, sin and their kin, from MPFR.
#pragma once

#include <span>
#include <string_view>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

struct RealFunction {
  std::string_view name{};
  int arity = 1;
  /// To 64 bits, the last of them sticky, so that encode() rounds it correctly. Special cases follow IEEE
  /// 754.
  Number (*value)(const Number& x, const Number& y) = nullptr;
};

[[nodiscard]] std::span<const RealFunction> real_functions();

}  // namespace lastbit::internal
