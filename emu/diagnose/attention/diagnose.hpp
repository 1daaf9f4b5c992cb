// Naming the cause of a wrong attention output. docs/attention.md lists the causes.
#pragma once

#include "attention/search.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal::sdpa {

struct Symptoms {
  const Problem& problem;
  const Observed& observed;
  const Tensor& got;  ///< [B,H,S,Dv]: all that the user gave, sampled or not.
  /// For each observed row, its error over what a legal kernel leaves. Negative if it was not judged.
  std::vector<double> badness{};
  double lean = 0;  ///< In ULP away from zero, if the output cast leans.
  std::int64_t effort = 1;
  /// Whether a known order gives every observed bit for this other problem.
  std::function<bool(const Problem&)> confirm{};
};

/// Adds causes, with their sketch, and warnings.
void diagnose_attention(const Symptoms& symptoms, Report& report);

}  // namespace lastbit::internal::sdpa
