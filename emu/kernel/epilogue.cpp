#include "kernel/epilogue.hpp"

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

// The linear part of the epilogue for one element. A factor of 1 and an addend of -0 change nothing.
struct LinearRule {
  Schedule::Epilogue form{};
  Schedule::ScaleOrder order{};
  std::uint64_t alpha = 0;
  std::uint64_t beta = 0;

  template <typename Math>
  std::uint64_t operator()(const Math& math, std::uint64_t sum, std::uint64_t scale_a, std::uint64_t scale_b,
                           std::uint64_t c, std::uint64_t bias) const {
    auto [value, factor] = apply_scales(math, order, sum, scale_a, scale_b);
    factor = math.multiply(alpha, factor);
    switch (form) {
      case Schedule::Epilogue::fma_beta: return math.fma(beta, c, math.fma(value, factor, bias));
      case Schedule::Epilogue::unfused:
        return math.add(math.add(math.multiply(value, factor), math.multiply(beta, c)), bias);
      default: return math.add(math.fma(value, factor, math.multiply(beta, c)), bias);
    }
  }
};

void run_linear(const Problem& problem, const Epilogue& epilogue, const Block& block, Path path,
                std::span<const std::uint64_t> stored, Codes& sums) {
  const Format work = problem.work_format();
  const std::uint64_t one = from_double(1, work).code;
  const std::uint64_t nothing = from_double(-0.0, work).code;
  const LinearRule rule{.form = problem.schedule.epilogue.value_or(Schedule::Epilogue::fma_alpha),
                        .order = problem.schedule.scale_order.value_or(Schedule::ScaleOrder::together),
                        .alpha = from_double(epilogue.alpha.value_or(1), work).code,
                        .beta = epilogue.c ? from_double(epilogue.beta, work).code : one};
  EpilogueRows scale_a(problem, block, epilogue.scale_a, one);
  EpilogueRows scale_b(problem, block, epilogue.scale_b, one);
  EpilogueRows c(problem, block, epilogue.c, rule.form == Schedule::Epilogue::fma_alpha_zero ? 0 : nothing);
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

}  // namespace

void apply_linear(const Problem& problem, const Block& block, Path path, Codes& sums) {
  if (!problem.epilogue.empty()) run_linear(problem, problem.epilogue, block, path, {}, sums);
}

void apply_linear_onto(const Problem& problem, const Block& block, Path path,
                       std::span<const std::uint64_t> stored, Codes& sums) {
  const Epilogue& whole = problem.epilogue;
  const Epilogue factors{.scale_a = whole.scale_a, .scale_b = whole.scale_b, .alpha = whole.alpha};
  if (!factors.empty()) {
    run_linear(problem, factors, block, path, stored, sums);
  } else if (!stored.empty()) {
    add_codes(sums, stored, problem.work_format(), path);
  }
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
  if (problem_.epilogue.relu) {
    const Number number = decode(code, from_);
    if (number.negative && !number.is_nan()) code = 0;
  }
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
  if (problem_.epilogue.relu || out_scale_) {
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
