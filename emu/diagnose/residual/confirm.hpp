// Reruns the model with what was read from the residual.
#pragma once

#include "diagnose/residual/pieces.hpp"
#include "diagnose/residual/relocation.hpp"

namespace lastbit::internal::diagnose {

struct Confirmation {
  bool gives_every_bit = false;
  std::string schedule{};  ///< The flags of an order that it needs, if the golden output has another.
  std::optional<Finding> on_top{};  ///< A second fault, of those that are tried on any product.
  std::int64_t undetermined = 0;    ///< Elements that rest on data which we do not have.
};

[[nodiscard]] Confirmation confirm(const Residual& residual, const std::vector<Piece>& pieces);
[[nodiscard]] Confirmation confirm(const Residual& residual, const Tensor& golden,
                                   const Relocation& relocation);

}  // namespace lastbit::internal::diagnose
