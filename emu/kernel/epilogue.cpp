#include "kernel/epilogue.hpp"

#include "exact/activation.hpp"
#include "kernel/math.hpp"
#include "support/fail.hpp"

namespace lastbit::internal {
namespace {

// One of the epilogue's tensors in the work format, a row of a block at a time.
class EpilogueRows {
 public:
  EpilogueRows(const Problem& problem, const Block& block, const std::optional<Tensor>& tensor,
               std::uint64_t absent)
      : work_(problem.work_format()), codes_(block.columns, absent) {
    if (!tensor) return;
    from_ = tensor->format();
    view_.emplace(problem, block, *tensor);
  }

  const Codes& row(std::size_t index) {
    // What is broadcast down the rows is converted once.
    if (view_ && (index == 0 || view_->row_offsets()[index] != view_->row_offsets()[index - 1])) {
      view_->read_row(index, codes_);
      convert_codes(codes_, from_, work_);
    }
    return codes_;
  }

 private:
  Format from_{};
  Format work_;
  std::optional<BlockView> view_;
  Codes codes_;
};

using Form = Schedule::Epilogue;

// What a second kernel reads, after the first has written this value of the work format.
std::uint64_t as_stored(const Problem& problem, std::uint64_t code) {
  const Format work = problem.work_format();
  const Number number = decode(code, work);
  if (number.is_nan()) return code;
  const Format& out = problem.out_format;
  return encode(decode(encode(number, out, problem.out_round, problem.out_overflow).code, out), work).code;
}

// The linear part of the epilogue for one element. A factor of 1 and an addend of -0 change nothing.
struct LinearRule {
  const Problem& problem;
  Form form{};
  Schedule::ScaleOrder order{};
  std::uint64_t alpha = 0;
  std::uint64_t beta = 0;

  template <typename Math>
  std::uint64_t operator()(const Math& math, std::uint64_t sum, std::uint64_t scale_a, std::uint64_t scale_b,
                           std::uint64_t c, std::uint64_t bias) const {
    if (form == Form::cast_then_scale) sum = stored(sum);
    auto [value, factor] = apply_scales(math, order, sum, scale_a, scale_b);
    factor = math.multiply(alpha, factor);
    switch (form) {
      case Form::fma_beta: return math.fma(beta, c, math.fma(value, factor, bias));
      case Form::unfused:
        return math.add(math.add(math.multiply(value, factor), math.multiply(beta, c)), bias);
      case Form::cast_then_scale:
      case Form::cast_then_bias:
        return math.add(stored(math.fma(value, factor, math.multiply(beta, c))), bias);
      case Form::cast_then_add:
        return math.add(stored(math.add(stored(math.multiply(value, factor)), math.multiply(beta, c))), bias);
      default: return math.add(math.fma(value, factor, math.multiply(beta, c)), bias);
    }
  }

  [[nodiscard]] std::uint64_t stored(std::uint64_t code) const { return as_stored(problem, code); }
};

void run_linear(const Problem& problem, const Epilogue& epilogue, Form form, const Block& block, Path path,
                std::span<const std::uint64_t> stored, Codes& sums) {
  const Format work = problem.work_format();
  const std::uint64_t one = from_double(1, work).code;
  const std::uint64_t nothing = from_double(-0.0, work).code;
  const LinearRule rule{.problem = problem,
                        .form = form,
                        .order = problem.schedule.scale_order.value_or(Schedule::ScaleOrder::together),
                        .alpha = from_double(epilogue.alpha.value_or(1), work).code,
                        .beta = epilogue.c ? from_double(epilogue.beta, work).code : one};
  EpilogueRows scale_a(problem, block, epilogue.scale_a, one);
  EpilogueRows scale_b(problem, block, epilogue.scale_b, one);
  EpilogueRows c(problem, block, epilogue.c, form == Form::fma_alpha_zero ? 0 : nothing);
  EpilogueRows bias(problem, block, epilogue.bias, nothing);
  with_math(work, path, [&](const auto& math) {
    for (std::int64_t i = 0; i < block.rows; ++i) {
      std::uint64_t* row = &sums[i * block.columns];
      const std::uint64_t* a_row = scale_a.row(i).data();
      const std::uint64_t* b_row = scale_b.row(i).data();
      const std::uint64_t* c_row = stored.empty() ? c.row(i).data() : &stored[i * block.columns];
      const std::uint64_t* bias_row = bias.row(i).data();
      for (std::int64_t j = 0; j < block.columns; ++j)
        row[j] = rule(math, row[j], a_row[j], b_row[j], c_row[j], bias_row[j]);
    }
  });
}

Form form_of(const Problem& problem) { return problem.schedule.epilogue.value_or(Form::fma_alpha); }

bool starts_from_c(const Problem& problem) {
  return problem.epilogue.c && (form_of(problem) == Form::c_first || form_of(problem) == Form::both_first);
}

bool starts_from_bias(const Problem& problem) {
  return problem.epilogue.bias &&
         (form_of(problem) == Form::bias_first || form_of(problem) == Form::both_first);
}

// The epilogue without what the schedule has moved into the sum.
Epilogue after_the_sum(const Problem& problem) {
  Epilogue rest = problem.epilogue;
  if (starts_from_c(problem)) rest.c.reset();
  if (starts_from_bias(problem)) rest.bias.reset();
  if (place_of_scales(problem) != Schedule::ScaleAt::end) rest.scale_a = rest.scale_b = std::nullopt;
  return rest;
}

}  // namespace

bool starts_from_addends(const Problem& problem) {
  return starts_from_c(problem) || starts_from_bias(problem);
}

Schedule::ScaleAt place_of_scales(const Problem& problem) {
  const bool scaled = problem.epilogue.scale_a || problem.epilogue.scale_b;
  return scaled ? problem.schedule.scale_at.value_or(Schedule::ScaleAt::end) : Schedule::ScaleAt::end;
}

void require_epilogue_fits(const Problem& problem, bool promotes) {
  const Epilogue& epilogue = problem.epilogue;
  const bool at_promotion = place_of_scales(problem) == Schedule::ScaleAt::promotion;
  if (at_promotion && !promotes) fail("--scale-at promotion needs a promotion; give --promote-every too");
  if (at_promotion && problem.scales && !problem.scales->in_unit)
    fail("each promotion already applies block scales; leave out --scale-at");
  if (!starts_from_addends(problem)) return;
  const std::string flag = to_flags({.epilogue = form_of(problem)});
  if (problem.acc_init) fail("both {} and --acc-init start the accumulator; leave out one of them", flag);
  if (epilogue.alpha.value_or(1) != 1 || ((epilogue.scale_a || epilogue.scale_b) && !at_promotion)) {
    fail("with {}, alpha and the scales would multiply what starts the accumulator; choose another epilogue",
         flag);
  }
  const bool scaled_promotion = at_promotion || (problem.scales && !problem.scales->in_unit);
  if (!problem.instruction.accumulator().is_float() && !scaled_promotion)
    fail("{} needs a float accumulator; start an integer one with --acc-init", flag);
}

void read_starting_addends(const Problem& problem, const Block& block, Path path, Codes& sums) {
  const Epilogue& whole = problem.epilogue;
  const Epilogue addends{.beta = whole.beta,
                         .c = starts_from_c(problem) ? whole.c : std::nullopt,
                         .bias = starts_from_bias(problem) ? whole.bias : std::nullopt};
  std::ranges::fill(sums, from_double(-0.0, problem.work_format()).code);
  run_linear(problem, addends, Form::fma_alpha, block, path, {}, sums);
}

void apply_scales_onto(const Problem& problem, const Block& block, Path path,
                       std::span<const std::uint64_t> totals, Codes& sums) {
  const bool fused = problem.schedule.promote_form != Schedule::PromoteForm::unfused;
  run_linear(problem, {.scale_a = problem.epilogue.scale_a, .scale_b = problem.epilogue.scale_b},
             fused ? Form::fma_alpha : Form::unfused, block, path, totals, sums);
}

void apply_linear(const Problem& problem, const Block& block, Path path, Codes& sums) {
  if (!problem.epilogue.empty())
    run_linear(problem, after_the_sum(problem), form_of(problem), block, path, {}, sums);
}

void apply_linear_onto(const Problem& problem, const Block& block, Path path,
                       std::span<const std::uint64_t> stored, Codes& sums) {
  const Epilogue rest = after_the_sum(problem);
  const Epilogue factors{.scale_a = rest.scale_a, .scale_b = rest.scale_b, .alpha = rest.alpha};
  if (!factors.empty()) {
    const Form form = form_of(problem) <= Form::unfused ? form_of(problem) : Form::fma_alpha;
    run_linear(problem, factors, form, block, path, stored, sums);
  } else if (!stored.empty()) {
    add_codes(sums, stored, problem.work_format(), path);
  }
}

std::optional<std::uint64_t> finish_element(const Problem& problem, std::uint64_t sum, const Format& from) {
  const Format format = problem.epilogue.empty() ? from : problem.work_format();
  Codes sums{sum};
  convert_codes(sums, from, format);
  apply_linear(problem, {.rows = 1, .columns = 1}, Path::tuned, sums);
  if (decode(sums[0], format).is_nan() && !problem.out_format.has_nan()) return std::nullopt;
  return OutputStage(problem, format, Path::plain).finish(sums[0]);
}

double curved_value(const Epilogue& epilogue, double linear) {
  const double scale = epilogue.out_scale.value_or(1);
  return !epilogue.is_curved() || scale == 0 ? linear
                                             : scale * activation_of(epilogue.activation, linear / scale);
}

double linear_value(const Epilogue& epilogue, double curved) {
  const double scale = epilogue.out_scale.value_or(1);
  return epilogue.is_curved() ? scale * positive_preimage(epilogue.activation, curved / scale) : curved;
}

OutputStage::OutputStage(const Problem& problem, const Format& from, Path path)
    : problem_(problem),
      from_(from),
      keeps_code_(from == problem.out_format && problem.out_overflow == Overflow::nonfinite) {
  if (problem.epilogue.out_scale) out_scale_ = from_double(*problem.epilogue.out_scale, from).code;
  const Format& to = problem.out_format;
  if (path == Path::tuned && from == formats::f32 && to.is_float() && to.bytes() <= 2) {
    CastRule rule = make_cast_rule(from, to, {.round = problem.out_round, .overflow = problem.out_overflow});
    rule.nan.kind = NanRule::Kind::refused;  // Such a row takes the plain way.
    tuned_.emplace(rule, 0);
  }
}

std::uint64_t OutputStage::activate(std::uint64_t code) const {
  const Epilogue& epilogue = problem_.epilogue;
  if (const std::optional<Format>& input = epilogue.activation_input) {
    code = input == problem_.out_format
               ? as_stored(problem_, code)
               : encode(decode(encode(decode(code, from_), *input).code, *input), from_).code;
  }
  if (epilogue.relu) {
    const Number number = decode(code, from_);
    if (number.negative && !number.is_nan()) code = 0;
  }
  if (epilogue.is_curved()) code = rounded_activation(epilogue.activation, code, from_);
  return out_scale_ ? PlainMath{from_}.multiply(code, *out_scale_) : code;
}

std::uint64_t OutputStage::cast(std::uint64_t code) const {
  if (keeps_code_) return code;
  const Number number = decode(code, from_);
  if (number.is_nan() && !problem_.out_format.has_nan()) {
    fail("cannot write the result as {}: it holds a NaN, and the format has no NaN; choose another",
         problem_.out_format.name);
  }
  return encode(number, problem_.out_format, problem_.out_round, problem_.out_overflow).code;
}

void OutputStage::store(Codes& codes, const BlockView& view, std::byte* data) {
  const Epilogue& epilogue = problem_.epilogue;
  if (epilogue.relu && !epilogue.activation_input && !epilogue.is_curved() && !out_scale_ &&
      from_ == formats::f32) {
    // The codes from -0 to -infinity. Signs are random, so this must not branch.
    for (std::uint64_t& code : codes) code *= code - 0x80000000 > 0x7f800000 ? 1 : 0;
  } else if (epilogue.relu || epilogue.is_curved() || out_scale_) {
    for (std::uint64_t& code : codes) code = activate(code);
  }
  const std::size_t width = view.column_offsets().size();
  for (std::size_t i = 0; i < view.row_offsets().size(); ++i) {
    const std::span<std::uint64_t> row = std::span(codes).subspan(i * width, width);
    if (tuned_ && store_by_vectors(row, view, i, data)) continue;
    if (!keeps_code_) {
      for (std::uint64_t& code : row) code = cast(code);
    }
    view.write_row(data, i, row.data());
  }
}

bool OutputStage::store_by_vectors(std::span<const std::uint64_t> codes, const BlockView& view,
                                   std::size_t row, std::byte* data) {
  const std::int64_t count = round_up(std::ssize(codes), cast_kernel_step);
  words_.resize(count);
  halves_.resize(count);
  std::ranges::transform(codes, words_.begin(),
                         [](std::uint64_t code) { return static_cast<std::uint32_t>(code); });
  auto* narrow = reinterpret_cast<std::byte*>(halves_.data());
  if (tuned_->convert(reinterpret_cast<const std::byte*>(words_.data()), narrow, count) < count) return false;
  if (problem_.out_format.bytes() == 2) {
    view.write_row(data, row, halves_.data());
  } else {
    view.write_row(data, row, reinterpret_cast<const std::uint8_t*>(narrow));
  }
  return true;
}

}  // namespace lastbit::internal
