#pragma once

#include <cstdint>
#include <optional>

#include "lastbit/gemm.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal {

/// A GEMM whose arguments have been checked and whose defaults have been filled in.
struct Problem {
  Instruction instruction{};
  Tensor a{};                        ///< [M,K], perhaps with a batch axis.
  Tensor b{};                        ///< [K,N], likewise.
  std::optional<Tensor> acc_init{};  ///< In the accumulator's format.
  Format out_format{};
  Rounding out_round{};
  Overflow out_overflow{};
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Shape shape{};  ///< Of the result.
};

[[nodiscard]] Problem make_problem(const Tensor& a, const Tensor& b, const GemmOptions& options);

/// Fills `d`, which has the problem's shape and output format.
void solve(const Problem& problem, const GemmOptions& options, Tensor& d);

}  // namespace lastbit::internal
