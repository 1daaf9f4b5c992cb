#pragma once

#include <cstddef>
#include <cstdint>

namespace lastbit::internal {

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t step) { return (value + step - 1) / step; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_div(value, step) * step;
}

/// The low `bits` bits of `code`, read as two's complement.
constexpr std::int64_t sign_extended(std::uint64_t code, int bits) {
  return static_cast<std::int64_t>(code << (64 - bits)) >> (64 - bits);
}

}  // namespace lastbit::internal
