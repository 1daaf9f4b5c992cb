#include "check/accuracy.hpp"

#include <cmath>

#include "check/terms.hpp"
#include "support/parallel.hpp"
#include "support/random.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal {
namespace {

// One element from each of `count` equal runs, so none comes twice.
std::vector<std::int64_t> sample_indices(std::int64_t size, std::int64_t count) {
  Random random(1);
  std::vector<std::int64_t> indices;
  for (std::int64_t run = 0; run < count; ++run) {
    const std::int64_t first = run * size / count;
    indices.push_back(first + random.below((run + 1) * size / count - first));
  }
  return indices;
}

Report::Error error_of(const Tensor& output, const std::vector<std::pair<std::int64_t, double>>& truths) {
  if (truths.empty()) return {};
  const Format& format = output.format();
  Report::Error error;
  double squared_error = 0;
  double squared_truth = 0;
  std::vector<double> ulps;
  for (const auto& [index, truth] : truths) {
    const double distance = std::abs(output.value(index) - truth);
    error.max_abs = std::max(error.max_abs, distance);
    squared_error += distance * distance;
    squared_truth += truth * truth;
    if (!format.is_float()) {
      ulps.push_back(distance);
      continue;
    }
    const int binade =
        truth == 0 ? format.min_exponent() : std::max(std::ilogb(truth), format.min_exponent());
    ulps.push_back(std::ldexp(distance, format.fraction_bits - binade));
  }
  std::ranges::sort(ulps);
  error.relative_rms = squared_error == 0 ? 0 : std::sqrt(squared_error / squared_truth);
  error.median_ulp = (ulps[(ulps.size() - 1) / 2] + ulps[ulps.size() / 2]) / 2;
  error.max_ulp = ulps.back();
  return error;
}

}  // namespace

ExactValue true_value(const Problem& problem, std::int64_t index) {
  Terms terms = terms_of(problem, index);
  if (problem.schedule.tf32 == Schedule::Tf32::split) {
    // 3xTF32 stands in for f32, so the truth is that of the whole words.
    Problem words = problem;
    words.schedule.tf32.reset();
    for (Operand* operand : {&words.a, &words.b})
      operand->tensor = operand->tensor.reinterpreted(formats::f32);
    terms = terms_of(words, index);
  }
  terms = with_scales_applied(std::move(terms));
  const Format& accumulator = problem.instruction.accumulator();
  const auto* integer = std::get_if<IntegerSum>(&problem.instruction.unit->arithmetic);
  ExactValue sum =
      integer != nullptr && integer->exclusive_or
          ? exact_dot({}, {}, decode(run_chain(problem.instruction, terms.a, terms.b, terms.c), accumulator))
          : exact_dot(terms.a, terms.b, decode(terms.c, accumulator));
  if (problem.epilogue.empty()) return sum;
  const double value = terms.affine.of(sum.nearest);
  return {.nearest = is_clamped(problem.epilogue, value) ? 0 : value};
}

Report::Accuracy measure_accuracy(const Problem& problem, const Tensor& got, const Tensor& golden,
                                  int threads) {
  constexpr std::int64_t term_budget = 1 << 21;
  const std::int64_t count =
      std::min(got.size(), std::clamp<std::int64_t>(term_budget / (problem.k + 1), 16, 4096));
  const std::vector<std::int64_t> indices = sample_indices(got.size(), count);
  std::vector<double> values(count);
  parallel_for(count, threads, [&]() -> Task {
    return [&](std::int64_t i) { values[i] = true_value(problem, indices[i]).nearest; };
  });

  std::vector<std::pair<std::int64_t, double>> truths;
  for (std::int64_t i = 0; i < count; ++i) {
    if (std::isfinite(values[i]) && std::isfinite(got.value(indices[i])) &&
        std::isfinite(golden.value(indices[i]))) {
      truths.emplace_back(indices[i], values[i]);
    }
  }
  return {.sampled = count,
          .measured = std::ssize(truths),
          .got = error_of(got, truths),
          .golden = error_of(golden, truths)};
}

}  // namespace lastbit::internal
