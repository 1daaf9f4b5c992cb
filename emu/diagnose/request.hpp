// What the search and the diagnosis of a product are asked about. docs/diagnosis.md describes both.
#pragma once

#include <optional>

#include "diagnose/budget.hpp"
#include "kernel/problem.hpp"

namespace lastbit::internal::diagnose {

/// What a convolution's problem was made from, so that it can be made again in another way.
struct ConvInputs {
  Tensor x{};
  Tensor w{};
  Convolution convolution{};
  GemmOptions options{};
};

/// The statements that limit a correct kernel's error. What a search finds never changes them.
struct Latitude {
  std::int64_t promotion = 0;     ///< No chain is longer, if this is not 0.
  bool epilogue_open = false;     ///< C and the bias may start the accumulator, or follow the cast.
  bool overflow_open = false;     ///< The output cast may saturate.
  bool approximate_tanh = false;  ///< The activation may rest on tanh.approx.
  bool widen_form_stated = false;
};

struct CheckRequest {
  Problem problem{};
  Tensor got{};  ///< [batch,M,N], in the output format.
  Execution execution{};
  Schedule stated{};  ///< The caller's own flags, without those of a named kernel.
  Latitude latitude{};
  bool search = true;
  bool instruction_stated = false;
  bool any_arch = false;  ///< The problem's unit is only the first that has its formats.
  std::optional<ConvInputs> conv{};
  /// Set if the problem is not the stated one, but another legal reading of the options: what else states it.
  std::optional<std::string> reading_flags{};
  /// [batch,M,N]: a C that was given with a beta of 0, and that the problem therefore lacks.
  std::optional<Tensor> unread_c{};
  /// One for all the readings of a check.
  std::shared_ptr<Budget> budget = std::make_shared<Budget>(Budget::usual_steps);
};

/// Whether the output cast rounds what the epilogue computes.
[[nodiscard]] inline bool has_narrow_output(const Problem& problem) {
  return problem.out_format.is_float() &&
         problem.out_format.fraction_bits < problem.work_format().fraction_bits;
}

/// How many casts a correct kernel may make of its scaled sum, before its last: one before C, and one before
/// the bias.
[[nodiscard]] inline int early_casts(const Problem& problem, const Latitude& latitude) {
  using enum Schedule::Epilogue;
  const Epilogue& epilogue = problem.epilogue;
  const bool open = latitude.epilogue_open && !epilogue.out_scale;
  const bool before_c = open || problem.schedule.epilogue == cast_then_add;
  const bool own_form_casts =
      problem.schedule.epilogue >= cast_then_bias && problem.schedule.epilogue < c_first;
  const bool before_bias = before_c || own_form_casts;
  const int stated = own_form_casts && !epilogue.bias && (!open || epilogue.is_curved()) ? 1 : 0;
  if (!has_narrow_output(problem)) return 0;
  return (before_c && epilogue.c ? 1 : 0) + (before_bias && epilogue.bias ? 1 : 0) + stated;
}

/// How many times it is worth solving the whole problem to settle a doubt: once, unless it is small.
[[nodiscard]] inline std::int64_t spare_runs(const Problem& problem) {
  const double products = static_cast<double>(problem.batch * problem.m * problem.n) * (problem.k + 64.0);
  return static_cast<std::int64_t>(std::clamp(0x1p31 / products, 1.0, 24.0));
}

}  // namespace lastbit::internal::diagnose
