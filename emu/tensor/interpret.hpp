// What a user's tensor means in the format that they named.
#pragma once

#include <string_view>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// Unsigned integers are bit patterns. Floats are values, and must be exact in `format`, except that tf32
/// takes any f32 word. For an integer format, all is values but unsigned words of its own size. Never rounds.
[[nodiscard]] Tensor interpret(const Tensor& tensor, const Format& format);

/// Throws InputError if an element has bits above the width of `format`.
void require_codes_fit(const Tensor& tensor, const Format& format);

/// Throws InputError, asking for `flag`, unless `format` is a float format.
void require_float(const Format& format, std::string_view holder, std::string_view flag = "--format");

}  // namespace lastbit::internal
