#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>

#include "check/best.hpp"
#include "check/decide.hpp"
#include "check/difference.hpp"
#include "check/floor_formulas.hpp"
#include "check/tolerance.hpp"
#include "diagnose/elementwise.hpp"
#include "lastbit/detail/arithmetic.hpp"
#include "lastbit/op.hpp"
#include "ops/op_plan.hpp"
#include "sfu/f32.hpp"
#include "sfu/instruction.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace internal {
namespace {

constexpr double unbounded_share = std::numeric_limits<double>::infinity();

// |x| in units of 2^exponent.
double size_in(const Number& x, int exponent) {
  return std::ldexp(static_cast<double>(x.significand), x.exponent - exponent);
}

// The exponent of the gap between the format's values around x; at a power of two, of the smaller gap.
int gap_exponent(const Number& x, const Format& format) {
  const int lead = x.exponent + static_cast<int>(std::bit_width(x.significand - 1)) - 1;
  return (x.is_zero() ? format.min_exponent() : std::max(lead, format.min_exponent())) - format.fraction_bits;
}

struct ElementError {
  double share = 0;    // Of what is allowed.
  double allowed = 0;  // As an absolute error.
  std::int64_t index = 0;

  [[nodiscard]] auto rank() const { return std::pair(share, -index); }
};

// For bits that differ from the golden ones.
ElementError error_against(const Allowance& allowance, std::uint64_t got_code, const Number& truth,
                           const ElementRule& rule) {
  namespace math = detail::arithmetic;
  const Format& format = rule.format;
  const std::uint64_t nearest_code = encode(truth, format).code;
  const Number nearest = decode(nearest_code, format);
  Number got = decode(got_code, format);
  if (!got.is_finite() || !nearest.is_finite()) {
    return {.share = got.is_nan() && nearest.is_nan() ? 0 : unbounded_share};
  }
  if (got.is_zero() && nearest.is_zero() && allowance.measure != Measure::absolute) {
    return {.share = got.negative == nearest.negative ? 0 : unbounded_share};
  }
  if (rule.ftz && got.is_zero() && !nearest.is_zero() && got.negative == nearest.negative) {
    // Any subnormal may have been flushed to it; the largest is the nearest to a normal result.
    got_code = detail::pack(got.negative, detail::low_bits(format.fraction_bits), format);
    got = decode(got_code, format);
  }

  const Number error = math::sum(truth, math::negated(got), Rounding::nearest_even);
  const int gap = gap_exponent(truth, format);
  double amount = size_in(error, gap);  // In the measure's own unit,
  double unit = std::ldexp(1, gap);     // which is this large.
  if (allowance.measure == Measure::steps) {
    amount = std::abs(static_cast<double>(*ulp_distance(got_code, nearest_code, format)));
  } else if (allowance.measure != Measure::ulp) {
    // A subnormal has too few bits for a relative bound, and gets that of the smallest normal value.
    unit = allowance.measure == Measure::absolute
               ? 1
               : std::max(size_in(truth, 0), std::ldexp(1, format.min_exponent()));
    amount = size_in(error, 0) / unit;
  }
  return {.share = amount == 0 ? 0 : amount / allowance.limit, .allowed = allowance.limit * unit};
}

ElementCodes operands_at(const OpPlan& plan, std::int64_t index) {
  ElementCodes codes{};
  for (std::size_t i = 0; i < plan.operands.size(); ++i) codes[i] = plan.operands[i].bits(index);
  return codes;
}

struct ErrorTally {
  std::int64_t beyond = 0;
  std::int64_t unpromised = 0;
  Best<ElementError> worst{worst_shown};

  void merge(const ErrorTally& other) {
    beyond += other.beyond;
    unpromised += other.unpromised;
    for (const ElementError& error : other.worst.items()) worst.offer(error);
  }
};

ErrorTally tally_chunk(const OpPlan& plan, const VendorBound& bound, const Tensor& got, const Tensor& golden,
                       std::int64_t first) {
  ErrorTally tally;
  for (std::int64_t index = first; index < std::min(first + chunk_size, got.size()); ++index) {
    const std::uint64_t code = got.bits(index);
    if (code == golden.bits(index)) continue;
    const ElementCodes codes = operands_at(plan, index);
    const auto allowance = bound.allowance_at(to_double(codes[bound.operand], plan.format));
    if (!allowance) {
      ++tally.unpromised;
      continue;
    }
    ElementError error = error_against(*allowance, code, true_value(plan.rule, codes), plan.rule);
    error.index = index;
    tally.beyond += error.share > 1 ? 1 : 0;
    tally.worst.offer(error);
  }
  return tally;
}

void judge_by_bound(Report& report, const OpPlan& plan, const VendorBound& bound, const Tensor& got,
                    const Tensor& golden, int threads) {
  ErrorTally tally;
  std::mutex mutex;
  parallel_for(ceil_div(got.size(), chunk_size), threads, [&]() -> Task {
    return [&](std::int64_t chunk) {
      const ErrorTally part = tally_chunk(plan, bound, got, golden, chunk * chunk_size);
      const std::scoped_lock lock(mutex);
      tally.merge(part);
    };
  });
  const std::vector<ElementError>& worst = tally.worst.items();
  const double largest = worst.empty() ? 0 : worst.front().share;
  report.tolerance = {.name = bound.name,
                      .rule = bound.text(),
                      .evidence = bound.evidence,
                      .beyond = tally.beyond,
                      .unpromised = tally.unpromised,
                      .largest_share = largest};
  if (report.mismatches == 0) return;

  if (!worst.empty()) report.worst.clear();
  for (const ElementError& error : worst) {
    Report::Element element = element_at(got, golden, error.index);
    element.allowed = error.allowed;
    element.wrong = error.share > 1;
    report.worst.push_back(element);
  }
}

VendorBound bound_for(OpPlan& plan, const std::string& family) {
  if (const sfu::Instruction* instruction = plan.rule.operation.instruction) {
    fail("{} is judged bit for bit; to judge by a bound, name the operation {}", instruction->name,
         instruction->exact());
  }
  VendorBound bound = find_bound(family, plan.rule.operation.name, plan.format);
  const ElementRule& rule = plan.rule;
  if (rule.round != Rounding::nearest_even || rule.overflow != Overflow::nonfinite || rule.sat || rule.relu) {
    fail("a bound concerns the plain function; leave out --round, --overflow, --sat and --relu");
  }
  if (plan.narrowing || rule.divide_by_reciprocal) {
    fail("a bound is measured from the true value, but this profile or promotion rounds twice; leave it out");
  }
  plan.rule.ftz = rule.ftz || bound.always_flushes;
  return bound;
}

// Only errors that no approximation has are diagnosed. Without a bound, that is more than the few steps that
// vendors' libraries allow themselves.
diagnose::Tolerates approximation_of(const OpPlan& plan, const std::optional<VendorBound>& bound) {
  return [&plan, bound](const ElementCodes& codes, std::uint64_t got, std::uint64_t model) {
    const Format& format = plan.format;
    if (bound) {
      const auto allowance = bound->allowance_at(to_double(codes[bound->operand], format));
      // Twice the bound, since this measures from a rounded value.
      return !allowance || error_against(*allowance, got, decode(model, format), plan.rule).share <= 2;
    }
    const std::int64_t usual = format.bits() >= 32 ? 16 : 2;
    const std::optional<std::int64_t> steps = ulp_distance(got, model, format);
    return steps && *steps != 0 && std::abs(*steps) <= usual;
  };
}

bool differs_only_by_open_flushes(const OpPlan& plan, const Tensor& got, const Tensor& golden) {
  const sfu::Instruction& instruction = *plan.rule.operation.instruction;
  for (std::int64_t index = 0; index < got.size(); ++index) {
    if (got.bits(index) == golden.bits(index)) continue;
    const ElementCodes codes = operands_at(plan, index);
    if (!sfu::may_flush(instruction, codes[0], codes[1]) ||
        got.bits(index) != (golden.bits(index) & sfu::f32_sign))
      return false;
  }
  return true;
}

void judge_instruction(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                       const OpOptions& options) {
  Findings findings{.basis = Findings::Basis::instruction};
  if (report.mismatches > 0 && differs_only_by_open_flushes(plan, got, golden)) {
    findings.formula =
        "only where a product rounds up to 2^-126, and no source says whether a GPU flushes that";
  } else {
    diagnose::diagnose_instruction(report, plan, got, golden, options);
    if (!report.causes.empty() && report.causes.front().id == diagnose::constant_divisor &&
        report.causes.front().confirmed)
      findings.formula = "they are those that the compiler makes of a division by a constant";
  }
  conclude(report, findings);
}

Tensor output_under_test(const Tensor& got, const OpPlan& plan) {
  require_comparable(got, plan.shape);
  const bool bare =
      got.format().kind == Format::Kind::unsigned_integer && got.format().bytes() == plan.format.bytes();
  return bare ? got.reinterpreted(plan.format)
              : about(fmt::format("the result is {}, and the output under test", plan.format.name),
                      [&] { return interpret(got, plan.format); });
}

}  // namespace
}  // namespace internal

Report check_op(std::string_view name, const std::vector<Tensor>& operands, const Tensor& got,
                const OpOptions& options, const CheckOpOptions& check) {
  using namespace internal;
  const DefaultFloatEnvironment environment;
  OpPlan plan = plan_op(name, operands, options);
  const auto bound = check.bound.empty() ? std::nullopt : std::optional(bound_for(plan, check.bound));
  const Tensor output = output_under_test(got, plan);
  Tensor golden(plan.format, plan.shape);
  run_op(plan, golden, options);

  const FormulaFit fit = fit_floor_formula(plan, output, golden, options);

  Report report = measure_difference(output, fit.golden.value_or(golden));
  report.op = "op";
  report.profile = plan.profile;
  if (plan.rule.operation.code == Opcode::approximation) {
    judge_instruction(report, plan, output, golden, options);
    return report;
  }
  const bool is_function = plan.rule.operation.code == Opcode::function;
  if (bound) judge_by_bound(report, plan, *bound, output, golden, options.threads);
  if (bound ? report.tolerance->beyond > 0 : is_function && report.mismatches > 0) {
    diagnose::diagnose_approximation(report, plan, output, golden, options, approximation_of(plan, bound));
  } else if (!bound && !is_function && fit.formula.empty()) {
    diagnose::diagnose_op(report, plan, output, golden, options);
  }
  conclude(report, {.basis = is_function ? Findings::Basis::function : Findings::Basis::operation,
                    .nan_bits_fixed = options.like.vendor == Vendor::cuda,
                    .formula = fit.formula});
  return report;
}

}  // namespace lastbit
