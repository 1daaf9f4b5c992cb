// Inputs are mapped, so a program that writes to one changes the data under us.
#pragma once

#include <functional>

#include "command.hpp"

namespace lastbit::cli {

/// Runs the program. If an input changes before the result is out, that is the one error, whatever the change
/// led to: a wrong result, another error or SIGBUS.
[[nodiscard]] Exit with_inputs_watched(const std::function<Exit()>& run);

/// Throws that error. Call it before a result leaves the program.
void require_steady_inputs();

}  // namespace lastbit::cli
