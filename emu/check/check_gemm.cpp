// check_gemm and check_conv: which elements are judged, and where they lie in the result.
#include "check/difference.hpp"
#include "check/judge.hpp"
#include "check/sample.hpp"
#include "kernel/setup.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;
using ProblemMaker = std::function<Problem(const GemmOptions&)>;

// Without a stated output format, a narrow output shows its own.
Problem problem_for_output(const ProblemMaker& make, GemmOptions& options, const Format& got) {
  Problem problem = make(options);
  if (options.out_format || got == problem.out_format) return problem;
  const bool integers = !problem.instruction.accumulator().is_float();
  if (got.bytes() >= problem.out_format.bytes() && got != formats::bf16 && !(integers && got.is_float()))
    return problem;
  if (!integers || !got.is_signed()) require_float(got, "the output under test", "--out-format");
  options.out_format = got;
  return make(options);
}

Report check_product(const ProblemMaker& make, const Tensor& got, GemmOptions options,
                     const CheckOptions& check) {
  const DefaultFloatEnvironment environment;
  if (check.sample < 0) fail("--sample is {}; give a number of elements", check.sample);
  const Problem problem = problem_for_output(make, options, got.format());
  const Tensor window = got.shape() == problem.whole ? window_of(problem, got) : got;
  require_comparable(window, problem.shape);
  const Tensor output = about("the output under test", [&] { return interpret(window, problem.out_format); });
  const Problem part =
      check.sample == 0 ? problem : part_of(problem, draw_sample(problem, check.sample, check.seed));

  Report report = judge(part, elements_of(part, output), options, check);
  report.shape = problem.whole;
  if (problem.shape != problem.whole)
    report.window = {.first = window_start(problem), .shape = problem.shape};
  if (report.elements < output.size()) report.sample = {.of = output.size(), .seed = check.seed};
  return report;
}

}  // namespace

Report check_gemm(const Tensor& a, const Tensor& b, const Tensor& got, const GemmOptions& options,
                  const CheckOptions& check) {
  Report report = check_product([&](const GemmOptions& chosen) { return make_problem(a, b, chosen); }, got,
                                options, check);
  report.op = "gemm";
  return report;
}

Report check_conv(const Tensor& x, const Tensor& w, const Tensor& got, const Convolution& convolution,
                  const GemmOptions& options, const CheckOptions& check) {
  Report report =
      check_product([&](const GemmOptions& chosen) { return make_problem(x, w, convolution, chosen); }, got,
                    options, check);
  report.op = "conv";
  return report;
}

}  // namespace lastbit
