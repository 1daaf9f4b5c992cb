#pragma once

#include <span>
#include <string>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

struct ExactValue {
  double nearest = 0;
  std::string hex{};  ///< Every bit, as a hexadecimal float; or `nan`, `inf`, `-inf`.
};

/// The true value of c + sum of a[k] * b[k], for operands of any float or integer format.
[[nodiscard]] ExactValue exact_dot(std::span<const Number> a, std::span<const Number> b, const Number& c);

}  // namespace lastbit::internal
