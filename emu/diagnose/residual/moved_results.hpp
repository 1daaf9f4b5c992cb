// A product whose results lie in the wrong places.
#pragma once

#include "diagnose/residual/relocation.hpp"
#include "diagnose/residual/scene.hpp"

namespace lastbit::internal::diagnose {

/// As find_relocation(), with the orders of the axes of the whole result too.
[[nodiscard]] std::optional<Relocation> find_moved_results(const Residual& residual, bool thorough);

struct RestoredOutput {
  Tensor got{};
  Finding finding{};
};

/// Undoes a shuffle of results that are only like the right ones, since they have another fault too.
[[nodiscard]] std::optional<RestoredOutput> restore_output(const Residual& residual);

}  // namespace lastbit::internal::diagnose
