// check_gemm and check_conv: which elements are judged, and where they lie in the result.
#include "check/check_product.hpp"

#include "check/difference.hpp"
#include "check/judge_readings.hpp"
#include "check/readings.hpp"
#include "check/sample.hpp"
#include "kernel/setup.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

// Without a stated output format, a narrow output shows its own.
Problem problem_for_output(const Product& product, GemmOptions& options, const Format& got) {
  Problem problem = product.problem(options);
  if (options.out_format || got == problem.out_format) return problem;
  const bool integers = !problem.instruction.accumulator().is_float();
  if (got.bytes() >= problem.out_format.bytes() && got != formats::bf16 && !(integers && got.is_float()))
    return problem;
  if (!integers || !got.is_signed()) require_float(got, "the output under test", "--out-format");
  options.out_format = got;
  return product.problem(options);
}

// For `--arch auto`: any architecture that can compute the product. The search goes on from there.
std::string first_able_arch(const Product& product, GemmOptions options) {
  if (!options.kernel.empty())
    fail("what --kernel does depends on the GPU; name it with --arch, or leave out --kernel");
  std::vector<std::string> archs{"sm90"};
  for (const Unit& unit : unit_table()) add_once(archs, unit.info.arch);
  std::string refusal;
  for (const std::string& arch : archs) {
    options.arch = arch;
    try {
      (void)product.problem(options);
      return arch;
    } catch (const InputError& error) {
      if (refusal.empty()) refusal = error.what();
    }
  }
  fail("no architecture computes this; for one, {}", refusal);
}

// A library that promotes binds its kernels to the longest chains that it has.
std::int64_t promotion_of(const Problem& problem, const GemmOptions& options) {
  std::int64_t longest = problem.schedule.promote_every.value_or(0);
  if (longest == 0 || !problem.kernel) return longest;
  for (const LibraryChoice& choice :
       library_choices(problem.kernel->name, problem, options.schedule, !options.instruction.empty())) {
    if (choice.schedule.promote_every.value_or(0) == 0) return 0;
    longest = std::max(longest, *choice.schedule.promote_every);
  }
  return longest;
}

diagnose::Latitude latitude_of(const Problem& problem, const GemmOptions& options) {
  return {.promotion = promotion_of(problem, options),
          .epilogue_open = !options.schedule.epilogue,
          .overflow_open = !options.out_overflow_stated && problem.out_overflow == Overflow::nonfinite &&
                           diagnose::has_narrow_output(problem) && problem.out_format.has_nan()};
}

// A large product gets more. A long sum gets less, since its search and its bounds take longer.
double budget_for(const Problem& problem, const CheckOptions& check) {
  const auto terms = static_cast<double>(problem.k);
  const double products = static_cast<double>(problem.batch * problem.m * problem.n) * terms;
  const double usual = diagnose::Budget::usual_steps;
  return static_cast<double>(check.effort) * (usual - std::min(2e4 * terms, 0.4 * usual) + products / 512);
}

std::optional<Tensor> unread_c_of(const Product& product, GemmOptions options, const Problem& stated,
                                  const Selection& sample) {
  if (!options.c || stated.epilogue.c) return std::nullopt;
  options.beta = 1;
  try {
    return elements_of(part_of(stated, sample), *product.problem(options).epilogue.c);
  } catch (const InputError&) {
    return std::nullopt;  // What is not read need not fit.
  }
}

}  // namespace

Judgement internal::check_product(const Product& product, const Tensor& got, GemmOptions options,
                                  const CheckOptions& check) {
  const DefaultFloatEnvironment environment;
  if (check.sample < 0) fail("--sample is {}; give a number of elements", check.sample);
  if (check.effort < 1) fail("--effort is {}; give 1 or more", check.effort);
  const bool any_arch = lowercase(options.arch) == "auto";
  if (any_arch) options.arch = first_able_arch(product, options);
  const Problem problem = problem_for_output(product, options, got.format());
  const Tensor window = got.shape() == problem.whole ? window_of(problem, got) : got;
  require_comparable(window, problem.shape);
  const Tensor output = about("the output under test", [&] { return interpret(window, problem.out_format); });
  const Selection sample = check.sample == 0 ? Selection{} : draw_sample(problem, check.sample, check.seed);
  const Tensor judged = elements_of(part_of(problem, sample), output);

  const auto budget = std::make_shared<diagnose::Budget>(budget_for(part_of(problem, sample), check));
  const std::optional<Tensor> unread_c = unread_c_of(product, options, problem, sample);
  std::vector<diagnose::CheckRequest> requests;
  std::vector<bool> close;
  for (const Reading& reading : readings_of(product, options, problem)) {
    diagnose::CheckRequest request{.problem = part_of(reading.problem, sample),
                                   .got = judged,
                                   .execution = Execution::of(options),
                                   .stated = reading.options.schedule,
                                   .latitude = latitude_of(reading.problem, reading.options),
                                   .search = check.search,
                                   .instruction_stated = !reading.options.instruction.empty(),
                                   .any_arch = any_arch,
                                   .unread_c = unread_c,
                                   .budget = budget};
    request.latitude.widen_form_stated = options.widen_form.has_value();
    if (product.convolution) request.conv = {product.a, product.b, *product.convolution, reading.options};
    if (!requests.empty()) request.reading_flags = reading.flags;
    requests.push_back(std::move(request));
    close.push_back(reading.is_close);
  }
  Judgement judgement = judge_readings(requests, close, check);
  Report& report = judgement.report;
  report.op = product.convolution ? "conv" : "gemm";
  report.shape = problem.whole;
  if (problem.shape != problem.whole)
    report.window = {.first = window_start(problem), .shape = problem.shape};
  if (report.elements < output.size()) report.sample = {.of = output.size(), .seed = check.seed};
  return judgement;
}

Report check_gemm(const Tensor& a, const Tensor& b, const Tensor& got, const GemmOptions& options,
                  const CheckOptions& check) {
  return check_product({a, b}, got, options, check).report;
}

Report check_conv(const Tensor& x, const Tensor& w, const Tensor& got, const Convolution& convolution,
                  const GemmOptions& options, const CheckOptions& check) {
  return check_product({x, w, convolution}, got, options, check).report;
}

}  // namespace lastbit
