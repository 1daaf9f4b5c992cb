#pragma once

#include "attention/pass.hpp"
#include "kernel/problem.hpp"

namespace lastbit::internal::sdpa {

/// Some rows of the output.
struct Rows {
  Tensor output{};  ///< [queries,Dv], of the window's columns alone.
  Tensor lse{};     ///< f32 [queries]
};

/// A row's bits do not depend on which other rows are asked for. `tracer` is for a single query.
[[nodiscard]] Rows solve(const Problem& problem, const Order& order, std::span<const Query> queries,
                         const Execution& execution, const Tracer& tracer = {});

}  // namespace lastbit::internal::sdpa
