// Conversions and arithmetic of one lane, by the rules that `cast` and `op` apply to tensors.
#include <algorithm>
#include <optional>

#include "cuda/fiber_block.hpp"
#include "ops/cast_rule.hpp"
#include "ops/op_plan.hpp"
#include "ops/ptx_scalar.hpp"
#include "sfu/instruction.hpp"
#include "support/fail.hpp"

namespace lastbit::detail {
namespace {

// In a pair, fp4 takes a nibble and fp6 a byte.
int slot_bits(const Format& format) { return format.bits() <= 4 ? 4 : 8 * format.bytes(); }

}  // namespace

struct ScalarInstruction::Rule {
  std::string spelling{};
  std::string refusal{};  // If it cannot run.
  Format from{};
  Format to{};
  bool reads_pairs = false;
  bool writes_pair = false;
  int arity = 1;
  std::optional<internal::CastRule> cast{};
  internal::ElementRule op{};

  void parse() {
    const internal::ScalarForm spelled = internal::parse_scalar_form(spelling);
    reads_pairs = spelled.reads_pairs;
    writes_pair = spelled.writes_pair;
    if (spelled.is_conversion()) {
      const internal::PtxCast form = internal::cast_of(spelled);
      cast = internal::make_cast_rule(from = form.from, to = form.to, form.options);
      arity = writes_pair && !reads_pairs ? 2 : 1;
      if (to.is_float() && to.bits() <= 8 && !writes_pair)
        internal::fail("PTX converts to it in pairs; add x2");
      return;
    }
    // The headers spell an intrinsic like an instruction: `__expf.f32`.
    const bool is_intrinsic =
        std::ranges::count(sfu::intrinsics(), spelled.opcode, &sfu::Instruction::name) > 0;
    const internal::PtxOp form = is_intrinsic ? internal::PtxOp{spelled.opcode, parse_format(spelled.result)}
                                              : internal::op_of(spelled);
    from = to = form.format;
    if (!to.is_float() || to.bits() < 16 || to == formats::tf32) {
      internal::fail("arithmetic is offered in f16, bf16, f32 and f64");
    }
    arity = internal::find_operation(form.name).arity;
    op = internal::plan_op(form.name, std::vector(arity, Tensor(to, {1})), form.options).rule;
  }

  void require_sizes(std::size_t result_bytes, std::initializer_list<std::size_t> operand_bytes) const {
    const auto bytes = [](const Format& format, bool pair) -> std::size_t {
      return pair ? slot_bits(format) / 4 : format.bytes();
    };
    if (std::ssize(operand_bytes) != arity) {
      internal::fail("it takes {} operands, and is given {}", arity, operand_bytes.size());
    }
    for (const std::size_t given : operand_bytes) {
      if (given == bytes(from, reads_pairs)) continue;
      internal::fail("it takes operands of {} bytes, and is given one of {}", bytes(from, reads_pairs),
                     given);
    }
    if (result_bytes != bytes(to, writes_pair)) {
      internal::fail("its result has {} bytes, and is asked for as {}", bytes(to, writes_pair), result_bytes);
    }
  }

  [[nodiscard]] std::uint64_t element(const internal::ElementCodes& codes) const {
    if (!cast) return internal::float_element(op, codes);
    const std::optional<std::uint64_t> result = cast->apply(codes[0]);
    if (!result) internal::fail("{}: its operand {}", spelling, cast->refusal(codes[0]));
    return *result;
  }
};

ScalarInstruction::ScalarInstruction(std::string_view spelling, std::size_t result_bytes,
                                     std::initializer_list<std::size_t> operand_bytes) {
  Rule rule{.spelling = std::string(spelling)};
  try {
    rule.parse();
    rule.require_sizes(result_bytes, operand_bytes);
  } catch (const InputError& error) {
    rule.refusal = fmt::format("{}: {}", spelling, error.what());
  }
  rule_ = std::make_shared<const Rule>(std::move(rule));
}

void ScalarInstruction::require_formats() const {
  const internal::Gpu& gpu = internal::cuda::FiberBlock::current(rule_->spelling).gpu();
  const sfu::Instruction* approximation = rule_->op.operation.instruction;
  const int needed = approximation != nullptr
                         ? approximation->since_sm()
                         : std::max(internal::first_sm_with(rule_->from), internal::first_sm_with(rule_->to));
  if (needed == 0 || !rule_->refusal.empty() || gpu.sm() >= needed) return;
  // A lane that stops frees nothing, so the message must not be its own.
  thread_local std::string message;
  message =
      fmt::format("{} needs sm{} or later, and the launch is for {}", rule_->spelling, needed, gpu.name);
  internal::cuda::stop_thread(KernelError::Kind::illegal_instruction, message);
}

std::uint64_t ScalarInstruction::run(const std::array<std::uint64_t, 3>& operands) const {
  const Rule& rule = *rule_;
  if (!rule.refusal.empty())
    internal::cuda::stop_thread(KernelError::Kind::illegal_instruction, rule.refusal);
  if (!rule.writes_pair) return rule.element(operands);
  std::uint64_t pair = 0;
  for (const int slot : {0, 1}) {
    internal::ElementCodes codes{operands[1 - slot]};  // Of two operands, the first gives the upper half.
    if (rule.reads_pairs) {
      for (int i = 0; i < rule.arity; ++i) {
        codes[i] = (operands[i] >> (slot * slot_bits(rule.from))) & low_bits(rule.from.bits());
      }
    }
    pair |= rule.element(codes) << (slot * slot_bits(rule.to));
  }
  return pair;
}

}  // namespace lastbit::detail
