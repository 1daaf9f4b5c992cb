// Schedule recovery.
#pragma once

#include <string>
#include <vector>

#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

struct Recovery {
  Problem problem{};          ///< The one to judge by: as it was stated, or with what the output shows.
  Tensor golden{};            ///< Its output, or that of an order which is too likely chance to be named.
  std::string flags{};        ///< Those that state the problem's schedule, and whatever else was found.
  bool found = false;         ///< They hold something that nobody stated.
  bool names_order = false;   ///< That is an order or a unit, and not only what follows the sum.
  bool undetermined = false;  ///< The output does not show which order gave it.
  std::vector<std::string> alike{};  ///< The flags of whatever else gives the output.
  std::vector<std::string> warnings{};
  /// That of an order which gave `golden` but is not named.
  std::optional<Instruction> withheld_instruction{};

  [[nodiscard]] Instruction golden_instruction() const {
    return withheld_instruction.value_or(problem.instruction);
  }
};

/// Looks for a schedule, an instruction or an architecture, as far as they are open, that gives the output.
/// One that gives all but a few elements is kept too, since those are then the fault.
[[nodiscard]] Recovery recover(const CheckRequest& request);

}  // namespace lastbit::internal::diagnose
