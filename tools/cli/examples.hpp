#pragma once

#include <string_view>

namespace lastbit::cli {

/// The line that the help of a command starts with. `command` is `check gemm`, or empty for the program.
[[nodiscard]] std::string_view example_of(std::string_view command);

}  // namespace lastbit::cli
