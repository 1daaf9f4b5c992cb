// The words and tables that the terminal and the HTML page share.
#pragma once

#include <string>

#include "lastbit/report.hpp"

namespace lastbit::internal {

/// `3c00 = 1`.
[[nodiscard]] std::string code_text(std::uint64_t code, const Format& format);

}  // namespace lastbit::internal
