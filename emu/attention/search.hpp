// Finding the known order that gives an output.
#pragma once

#include "attention/solve.hpp"

namespace lastbit::internal::sdpa {

/// What a kernel gave for some rows.
struct Observed {
  Queries queries{};
  Tensor output{};              ///< Row-major [queries,columns of the window].
  std::optional<Tensor> lse{};  ///< f32 [queries]

  /// The LSE of a row that sees no key is left out, since wrappers and releases change it.
  [[nodiscard]] bool same_lse(std::int64_t index, std::uint64_t code) const;
};

struct Match {
  Order order{};
  Rows rows{};
  std::vector<Order> alike{};  ///< Others that give the same bits. A large output is tried with only a few.
};

/// The first of the orders that gives every bit.
[[nodiscard]] std::optional<Match> find_order(const Problem& problem, std::vector<Order> orders,
                                              const Observed& observed, const Execution& execution);

}  // namespace lastbit::internal::sdpa
