// Schedule recovery.
#pragma once

#include <string>
#include <vector>

#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

struct Recovery {
  Problem problem{};  ///< The one to judge by: as it was stated, or with what was found.
  Tensor golden{};    ///< Its output.
  bool found = false;
  std::string flags{};               ///< That state what was found.
  std::vector<std::string> alike{};  ///< The flags of whatever else gives the output.
  std::vector<std::string> warnings{};
};

/// Looks for a schedule, an instruction or an architecture, as far as they are open, that gives the output.
/// One that gives all but a few elements is kept too, since those are then the fault.
[[nodiscard]] Recovery recover(const CheckRequest& request);

}  // namespace lastbit::internal::diagnose
