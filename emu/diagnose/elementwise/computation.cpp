#include "diagnose/elementwise/computation.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

Tensor result_of(const OpPlan& plan, const OpOptions& options) {
  Tensor output(plan.format, plan.shape);
  run_op(plan, output, options);
  return output;
}

// A shift count keeps its own format.
std::span<Tensor> values_in(OpPlan& plan) {
  return std::span(plan.operands).first(plan.rule.operation.is_shift() ? 1 : plan.operands.size());
}

// As C converts: to an integer by truncation, and between integers by the low bits.
Tensor converted(const Tensor& tensor, const Format& to) {
  if (to.is_float()) return cast(tensor, to, {.threads = 1});
  return cast(tensor, to,
              {.round = Rounding::toward_zero,
               .overflow = tensor.format().is_float() ? Overflow::saturate : Overflow::wrap,
               .threads = 1});
}

Tensor result_in(OpPlan plan, const Format& format, bool same_bits, const OpOptions& options) {
  const Format stated = plan.format;
  for (Tensor& operand : values_in(plan))
    operand = same_bits ? operand.reinterpreted(format) : converted(operand, format);
  plan.rule.format = format;
  plan.format = plan.rule.operation.result_format(format);
  plan.narrowing.reset();
  const Tensor output = result_of(plan, options);
  return same_bits ? output : converted(output, stated);
}

}  // namespace

std::string Computation::name_of(std::size_t input) const {
  return inputs.size() == 1 ? "the input" : std::string("operand ") + static_cast<char>('a' + input);
}

Computation cast_computation(const Tensor& input, const Tensor& got, const CastOptions& options) {
  Recipe stated{.cast = options};
  if (options.round == Rounding::stochastic) stated.cast.round.reset();
  stated.cast.stochastic = {};
  const auto run = [to = got.format()](const Recipe& recipe, const Inputs& inputs) {
    Tensor value = recipe.read_as ? inputs[0].reinterpreted(*recipe.read_as) : inputs[0];
    if (recipe.by_way_of)
      value = cast(value, *recipe.by_way_of, {.round = recipe.first_round, .threads = recipe.cast.threads});
    return cast(value, recipe.written_as.value_or(to), recipe.cast);
  };
  return {.stated = stated, .inputs = {input}, .got = got, .run = run};
}

Computation op_computation(const OpPlan& plan, const Tensor& got, const OpOptions& options) {
  const auto run = [plan, options](const Recipe& recipe, const Inputs& inputs) {
    OpPlan other = plan;
    other.rule = recipe.rule;
    other.operands = inputs;
    other.shape = inputs[0].shape();
    if (recipe.read_as) return result_in(other, *recipe.read_as, true, options);
    if (recipe.computed_in) return result_in(other, *recipe.computed_in, false, options);
    if (other.narrowing) {
      if (other.rule.round != plan.rule.round) other.narrowing->round = other.rule.round;
      if (other.rule.overflow != plan.rule.overflow) other.narrowing->overflow = other.rule.overflow;
      if (other.rule.ftz != plan.rule.ftz)
        other.narrowing->flush = other.rule.ftz ? Flush::outputs : Flush::none;
    }
    if (recipe.by_way_of) {
      other.rule.format = *recipe.by_way_of;
      for (Tensor& operand : other.operands) operand = cast(operand, other.rule.format);
      other.narrowing = CastOptions{.round = other.rule.round, .overflow = other.rule.overflow};
    }
    return result_of(other, options);
  };
  return {.stated = {.rule = plan.rule},
          .inputs = plan.operands,
          .got = got,
          .run = run,
          .operation = plan.rule.operation};
}

Tensor gathered(const Tensor& tensor, const Indices& indices) {
  Tensor picked(tensor.format(), {std::ssize(indices)});
  return map_codes(picked, tensor.format(),
                   [&](std::int64_t i, std::uint64_t) { return tensor.bits(indices[i]); });
}

Computation gathered(Computation computation, const Indices& indices) {
  for (Tensor& input : computation.inputs) input = gathered(input, indices);
  computation.got = gathered(computation.got, indices);
  return computation;
}

ElementCodes codes_at(const Inputs& inputs, std::int64_t index) {
  ElementCodes codes{};
  for (std::size_t i = 0; i < inputs.size(); ++i) codes[i] = inputs[i].bits(index);
  return codes;
}

std::optional<Tensor> output_of(const Computation& computation, const Recipe& recipe) {
  try {
    Inputs inputs = computation.inputs;
    for (const auto& step : recipe.before) step(inputs);
    Tensor output = computation.run(recipe, inputs).reinterpreted(computation.got.format());
    for (const auto& step : recipe.after) output = step(output, inputs);
    return output;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool gives(const Computation& computation, const Recipe& recipe, bool any_nan) {
  const std::optional<Tensor> output = output_of(computation, recipe);
  if (!output) return false;
  const Format& format = computation.got.format();
  std::array<std::uint64_t, chunk_size> theirs{};
  bool same = true;
  for_each_chunk(computation.got, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    if (!same) return;
    const std::span<std::uint64_t> others = std::span(theirs).first(codes.size());
    read_codes(*output, first, others);
    same = std::ranges::equal(codes, others, [&](std::uint64_t x, std::uint64_t y) {
      return any_nan ? same_code(x, y, format) : x == y;
    });
  });
  return same;
}

ElementMask wrong_elements(const Computation& computation, const Tensor& model) {
  ElementMask mask = mismatches_of(computation.got, model);
  for (std::int64_t i = 0; computation.tolerates && i < model.size(); ++i) {
    if (!mask.marked[i] ||
        !computation.tolerates(codes_at(computation.inputs, i), computation.got.bits(i), model.bits(i)))
      continue;
    mask.marked[i] = false;
    --mask.count;
  }
  return mask;
}

}  // namespace lastbit::internal::diagnose::elementwise
