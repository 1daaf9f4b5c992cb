// What may have run in place of an approximate instruction: another one, or the true function.
#include <fmt/core.h>

#include <cstdlib>

#include "diagnose/elementwise.hpp"
#include "diagnose/elementwise/changes.hpp"
#include "format/distance.hpp"
#include "ops/approximation.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

Change to_rule(std::string id, std::string message, const ElementRule& rule, std::string_view needs = {}) {
  return {std::move(id), std::move(message), "", [rule](Recipe& recipe) { recipe.rule = rule; }, needs};
}

ElementRule correctly_rounded(const sfu::Instruction& instruction, bool ftz) {
  return {.operation = find_operation(instruction.exact()),
          .format = instruction.format(),
          .ftz = ftz,
          .nans = NanResult::cuda};
}

bool repeats_an_instruction(const sfu::Instruction& row) {
  using Kind = sfu::Routine::Kind;
  if (!row.routine || row.type != sfu::Instruction::Type::f32) return row.paired;
  const sfu::Routine& routine = *row.routine;
  return routine.kind == Kind::division ||
         (routine.kind == Kind::scaled && routine.before == 0 && routine.after == 0);
}

std::vector<const sfu::Instruction*> rivals_of(const sfu::Instruction& stated) {
  std::vector<const sfu::Instruction*> rivals;
  for (const auto rows : {sfu::instructions(), sfu::intrinsics()}) {
    for (const sfu::Instruction& row : rows) {
      if (&row != &stated && (!repeats_an_instruction(row) || row.name == stated.name) &&
          row.type == stated.type && row.operand_count() == stated.operand_count())
        rivals.push_back(&row);
    }
  }
  return rivals;
}

bool differs_in_flushing_alone(const sfu::Instruction& stated, const sfu::Instruction& other) {
  if (stated.routine || other.routine) return stated.name == other.name;
  return stated.function == other.function && stated.division == other.division && stated.ftz != other.ftz;
}

bool is_one_divisor(const Tensor& tensor) {
  for (std::int64_t index = 1; index < tensor.size(); ++index) {
    if (tensor.bits(index) != tensor.bits(0)) return false;
  }
  return true;
}

void add_flushing(Changes& changes, const sfu::Instruction& stated, const sfu::Instruction& other) {
  using enum sfu::Function;
  const bool shows = stated.function != sin && stated.function != cos && stated.function != tanh;
  changes.push_back(to_rule(
      other.ftz ? "flushed-subnormals" : "kept-subnormals",
      fmt::format("subnormals are {}, as in {}", other.ftz ? "flushed" : "kept", approximation_label(other)),
      approximation_rule(other),
      !shows                   ? ""
      : stated.function == ex2 ? "subnormal results"
                               : "subnormals"));
}

Change rounded_reciprocal(const sfu::Instruction& stated, const Tensor& divisor) {
  ElementRule rule = correctly_rounded(stated, stated.ftz);
  rule.divide_by_reciprocal = true;
  if (stated.type == sfu::Instruction::Type::f32 && is_one_divisor(divisor)) {
    return to_rule(std::string(constant_divisor),
                   "the compiler knew the divisor, and multiplied by its correctly rounded reciprocal", rule);
  }
  return to_rule("reciprocal-multiply", "the dividend is multiplied by a correctly rounded reciprocal", rule);
}

}  // namespace

Changes other_forms(const OpPlan& plan) {
  const sfu::Instruction& stated = *plan.rule.operation.instruction;
  const std::vector<const sfu::Instruction*> rivals = rivals_of(stated);
  Changes changes;
  if (stated.exact() == "div") changes.push_back(rounded_reciprocal(stated, plan.operands[1]));
  for (const sfu::Instruction* other : rivals) {
    if (differs_in_flushing_alone(stated, *other)) add_flushing(changes, stated, *other);
  }
  for (const bool ftz : {false, true}) {
    changes.push_back(to_rule("other-instruction",
                              fmt::format("it is the correctly rounded {}{}, and no approximation",
                                          stated.exact(), ftz ? " with subnormals flushed" : ""),
                              correctly_rounded(stated, ftz)));
  }
  for (const sfu::Instruction* other : rivals) {
    if (!differs_in_flushing_alone(stated, *other))
      changes.push_back(to_rule("other-instruction", "it is the result of " + approximation_label(*other),
                                approximation_rule(*other)));
  }
  if (stated.format().bits() == 16 && !stated.routine) {
    changes.push_back({"output-rounding",
                       "the f32 instruction's result is rounded to nearest, and not cut off", "",
                       [wide = approximation_rule(sfu::find_instruction(
                            stated.function == sfu::Function::ex2 ? "ex2.approx.f32" : "tanh.approx.f32"))](
                           Recipe& recipe) {
                         recipe.rule = wide;
                         recipe.by_way_of = formats::f32;
                       }});
  }
  return changes;
}

std::optional<Report::Cause> other_approximation(const OpPlan& plan, const Tensor& got,
                                                 const Tensor& golden) {
  constexpr std::int64_t most_compared = 4096;  // With the true function, which is slow.
  const sfu::Instruction& stated = *plan.rule.operation.instruction;
  const ElementRule exact = correctly_rounded(stated, stated.ftz);
  const std::int64_t usual = plan.format.bits() >= 32 ? 4 : 1;
  const ElementMask differing = mismatches_of(got, golden);
  const std::int64_t stride = differing.count / most_compared + 1;
  // A few stray results are no other algorithm.
  if (differing.count < 8 || differing.count < got.size() / 100) return std::nullopt;
  for (std::int64_t index = 0, seen = 0; index < got.size(); ++index) {
    if (!differing.marked[index] || seen++ % stride != 0) continue;
    const std::uint64_t truth = float_element(exact, codes_at(plan.operands, index));
    const std::optional<std::int64_t> theirs = ulp_distance(got.bits(index), truth, plan.format);
    const std::int64_t ours = ulp_distance(golden.bits(index), truth, plan.format).value_or(0);
    if (got.bits(index) != truth && (!theirs || std::abs(*theirs) - usual > std::abs(ours)))
      return std::nullopt;
  }
  return Report::Cause{
      .id = "other-instruction",
      .message = fmt::format("it is another approximation of {0}, as a library's would be; to judge "
                             "that, check the operation {0} with --bound",
                             stated.exact())};
}

}  // namespace lastbit::internal::diagnose::elementwise
