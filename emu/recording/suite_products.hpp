// What the suite's cases of whole kernels are made with.
#pragma once

#include <array>

#include "recording/case.hpp"

namespace lastbit::internal {

using Settings = std::map<std::string, Setting>;

struct Runs {
  std::string runner;
  std::string a;
  std::string b;
  std::string out;
};

/// With its name and the cards that can run it, but no operands.
[[nodiscard]] Case kernel_case(const std::string& op, const Runs& runs, const std::string& label,
                               const Settings& settings);

/// `sizes` are M, N and K. B is [N,K] unless the settings say otherwise.
[[nodiscard]] Case gemm_case(const Runs& runs, const std::string& label, std::array<std::int64_t, 3> sizes,
                             Settings settings = {}, const std::string& fill = "normal");

}  // namespace lastbit::internal
