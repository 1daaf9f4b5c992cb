// What the adapters for test frameworks share with the hunt. No part of the interface.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lastbit/tensor.hpp"

namespace lastbit::detail {

/// Codes that are easier to read than `code`, the simplest first.
[[nodiscard]] std::vector<std::uint64_t> simpler_codes(std::uint64_t code, const Format& format);

/// The shape and format, and a line for each of the first elements that are not +0.
[[nodiscard]] std::string describe(const Tensor& tensor);

}  // namespace lastbit::detail
