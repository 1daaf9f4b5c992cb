#pragma once

#include <string>

#include "lastbit/report.hpp"

namespace lastbit::internal {

/// What the two outputs are called: `got` and `golden`, or two architectures.
struct Sides {
  explicit Sides(const Report& report);

  std::string got = "got";
  std::string golden = "golden";
};

}  // namespace lastbit::internal
