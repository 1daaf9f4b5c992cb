#include "ops/op_plan.hpp"

#include <algorithm>

#include "ops/approximation.hpp"
#include "ops/op_profiles.hpp"
#include "ops/promote.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

Shape broadcast_shape(const std::vector<Tensor>& operands) {
  Shape shape;
  for (const Tensor& operand : operands) {
    Shape joined = shape;
    if (operand.rank() > shape.size()) joined.insert(joined.begin(), operand.rank() - shape.size(), 1);
    for (std::size_t back = 1; back <= operand.rank(); ++back) {
      const std::int64_t extent = operand.shape()[operand.rank() - back];
      std::int64_t& common = joined[joined.size() - back];
      if (common != extent && common != 1 && extent != 1) {
        fail("shapes {} and {} do not broadcast; counted from the last axis, extents must be equal or 1",
             bracketed(shape), bracketed(operand.shape()));
      }
      if (extent != 1) common = extent;
    }
    shape = joined;
  }
  (void)element_count(shape);
  return shape;
}

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  Shape strides(shape.size(), 0);
  for (std::size_t back = 1; back <= tensor.rank(); ++back) {
    const std::size_t axis = tensor.rank() - back;
    if (tensor.shape()[axis] != 1) strides[shape.size() - back] = tensor.strides()[axis];
  }
  return Tensor::view(tensor.data(), tensor.format(), shape, strides, std::make_shared<Tensor>(tensor));
}

// As the languages convert: floats to nearest, integers by their low bits.
Tensor converted_operand(const Tensor& operand, const Format& format, const OpOptions& options) {
  if (operand.format() == format) return operand;
  if (!format.is_float())
    return cast(operand, format, {.overflow = Overflow::wrap, .threads = options.threads});
  const bool keeps_nans = options.like.vendor == Vendor::torch || options.like.vendor == Vendor::ml_dtypes;
  return cast(operand, format,
              {.nan = keeps_nans ? NanPolicy::keep : NanPolicy::canonical, .threads = options.threads});
}

void require_integer_request(const Operation& operation, const Format& format, const OpOptions& options) {
  if (operation.takes == Takes::floats) {
    fail(
        "{} takes floats, but the operands are {}; if they are bit patterns, name their format with --format",
        operation.name, format.name);
  }
  if (options.ftz || options.round != Rounding::nearest_even) {
    fail("--ftz and --round are for floats, but the operands are {}; div truncates, and floordiv rounds down",
         format.name);
  }
  if (options.overflow && options.overflow != Overflow::wrap && options.overflow != Overflow::saturate) {
    fail("{} has no value for --overflow {}; choose wrap or saturate", format.name,
         to_string(*options.overflow));
  }
  constexpr std::array clamped{Opcode::add,  Opcode::sub,      Opcode::mul,     Opcode::div,
                               Opcode::fma,  Opcode::muladd,   Opcode::abs,     Opcode::neg,
                               Opcode::min,  Opcode::max,      Opcode::rem,     Opcode::addc,
                               Opcode::subb, Opcode::floordiv, Opcode::floormod};
  if ((options.sat || options.overflow == Overflow::saturate) &&
      std::ranges::count(clamped, operation.code) == 0) {
    fail("{} works on bits and cannot saturate; leave out --sat and --overflow", operation.name);
  }
}

void require_valid_request(const Operation& operation, const Format& format, const OpOptions& options) {
  (void)thread_count(options.threads);
  if (options.round == Rounding::stochastic) {
    fail(
        "an operation cannot round stochastically; compute in a wider format, then cast with --round "
        "stochastic");
  }
  if (operation.code == Opcode::compare && (options.sat || options.relu)) {
    fail("{} is a comparison, which takes neither --sat nor --relu", operation.name);
  }
  if (!format.is_float()) {
    require_integer_request(operation, format, options);
  } else if (operation.takes == Takes::integers) {
    fail("{} takes integers, but the operands are {}; save their bits as unsigned integers", operation.name,
         format.name);
  } else if (options.overflow == Overflow::wrap) {
    fail("{} cannot wrap; choose --overflow nonfinite, saturate or propagate", format.name);
  }
}

// Moves the plan to f32. A flush still concerns the subnormals of the narrow format.
void move_to_f32(OpPlan& plan, const OpOptions& options, const Promoted& promoted) {
  CastOptions narrowing{.overflow = promoted.saturates ? plan.rule.overflow : options.overflow,
                        .like = options.like,
                        .threads = options.threads,
                        .path = options.path};
  if (options.round != Rounding::nearest_even) narrowing.round = options.round;
  if (options.ftz) narrowing.flush = Flush::outputs;
  for (Tensor& operand : plan.operands) {
    if (operand.format() == formats::f32) continue;
    operand = cast(operand, formats::f32,
                   {.nan = NanPolicy::keep,
                    .flush = options.ftz ? Flush::inputs : Flush::none,
                    .threads = options.threads});
  }
  plan.narrowing = narrowing;
  plan.rule.format = formats::f32;
  plan.rule.overflow = Overflow::nonfinite;
}

OpPlan plan_approximation(const Operation& operation, const std::vector<Tensor>& operands,
                          const OpOptions& options) {
  (void)thread_count(options.threads);
  const sfu::Instruction& instruction = choose_approximation(operation, operands, options);
  OpPlan plan{.rule = approximation_rule(instruction),
              .shape = broadcast_shape(operands),
              .format = instruction.format(),
              .profile = approximation_profile(instruction, options.arch)};
  for (const Tensor& operand : operands)
    plan.operands.push_back(broadcast_to(operand_for(instruction, operand), plan.shape));
  return plan;
}

}  // namespace

Format op_result_format(std::string_view name, const std::vector<Tensor>& operands,
                        const OpOptions& options) {
  const Operation operation = find_operation(name);
  require_arity(operation, operands.size());
  if (operation.code == Opcode::approximation)
    return choose_approximation(operation, operands, options).format();
  return operation.result_format(promote(options.promote, operation, operands).format);
}

OpPlan plan_op(std::string_view name, const std::vector<Tensor>& operands, const OpOptions& options) {
  const Operation operation = find_operation(name);
  require_arity(operation, operands.size());
  if (operation.code == Opcode::approximation) return plan_approximation(operation, operands, options);
  if (!options.arch.empty()) {
    fail(
        "--arch is for approximate instructions such as ex2.approx.f32, and {} is the same on every GPU; for "
        "a vendor's edge cases, give --like",
        operation.name);
  }
  const Promoted promoted = promote(options.promote, operation, operands);
  const Format& format = promoted.format;
  require_valid_request(operation, format, options);
  if (operation.is_shift() && operands[1].format().is_float()) {
    fail("a shift count must be an integer, not {}", operands[1].format().name);
  }

  OpPlan plan{.rule = {.operation = operation,
                       .format = format,
                       .round = options.round,
                       .overflow = options.overflow.value_or(promoted.saturates ? Overflow::saturate
                                                                                : Overflow::nonfinite),
                       .ftz = options.ftz,
                       .sat = options.sat || (!format.is_float() && options.overflow == Overflow::saturate),
                       .relu = options.relu},
              .shape = broadcast_shape(operands)};
  apply_profile(options.like, plan.rule);
  plan.format = operation.result_format(format);
  if (options.like.vendor != Vendor::none) {
    plan.profile = {.name = to_string(options.like), .evidence = op_evidence(options.like, plan.rule)};
  }

  for (std::size_t i = 0; i < operands.size(); ++i) {
    Format wanted = format;
    if (i == 1 && operation.is_shift()) wanted = formats::u64;
    if (i == 1 && promoted.wide_scalar) wanted = formats::f32;
    plan.operands.push_back(converted_operand(operands[i], wanted, options));
  }
  // PyTorch rounds each step of a 16-bit floordiv to 16 bits, unless the divisor is a scalar.
  const bool stays_narrow = options.like.vendor == Vendor::torch && operation.code == Opcode::floordiv &&
                            format.bits() == 16 && operands[1].size() != 1;
  if (promoted.wide_scalar || (computes_in_f32(options.like, plan.rule) && !stays_narrow)) {
    if (operation.code == Opcode::muladd) {
      OpOptions first = options;
      first.promote = Promotion::none;
      first.sat = first.relu = false;
      plan.operands = {op("mul", {plan.operands[0], plan.operands[1]}, first), plan.operands[2]};
      plan.rule.operation = find_operation("add");
    }
    move_to_f32(plan, options, promoted);
  }
  for (Tensor& operand : plan.operands) operand = broadcast_to(operand, plan.shape);
  return plan;
}

}  // namespace lastbit::internal
