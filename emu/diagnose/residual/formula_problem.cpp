// From a formula back to a problem, so that the model can confirm a guess bit for bit.
#include <atomic>
#include <numeric>

#include "diagnose/alter.hpp"
#include "diagnose/residual/formula.hpp"
#include "kernel/widening.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal::diagnose {
namespace {

// In the first of the formats that holds every value; the last rounds them if `may_round`.
template <typename ValueAt>
Tensor tensor_in(const std::vector<Format>& choices, bool may_round, const Shape& shape, int threads,
                 const ValueAt& value_at) {
  for (const Format& format : choices) {
    const Format words = format == formats::tf32 ? formats::f32 : format;
    Tensor tensor(words, shape);
    std::atomic<bool> fits = true;
    parallel_for(shape[0] * shape[1], threads, [&]() -> Task {
      return [&, codes = std::vector<std::uint64_t>(shape[2])](std::int64_t line) mutable {
        const auto [matrix, row] = std::div(line, shape[1]);
        for (std::int64_t entry = 0; entry < shape[2]; ++entry) {
          const Encoded encoded = from_double(value_at(matrix, row, entry), words);
          if (encoded.inexact && (!may_round || &format != &choices.back())) fits = false;
          codes[entry] = encoded.code;
        }
        write_codes(tensor, line * shape[2], codes);
      };
    });
    if (fits) return tensor.reinterpreted(format);
  }
  fail("the unit cannot take these numbers");
}

class ProblemBuilder {
 public:
  ProblemBuilder(const Formula& formula, const Selection& selection, int threads)
      : formula_(formula),
        threads_(threads),
        stated_(formula.problem),
        batches_(selection.batches.empty() ? ascending(stated_.batch) : selection.batches),
        rows_(selection.rows.empty() ? ascending(stated_.m) : selection.rows),
        columns_(selection.columns.empty() ? ascending(stated_.n) : selection.columns),
        slabs_(batches_),
        dense_(dense_copy(part_of(stated_, selection))) {
    if (!stated_.group_ends) return;
    slabs_.clear();
    for (const std::int64_t end : *dense_.group_ends) slabs_.push_back(stated_.group_of(rows_[end - 1]));
  }

  Problem build() {
    dense_.k = formula_.terms();
    if (is_changed(Side::rows, Ingredient::Role::operand)) dense_.a = along_k(formula_.ingredients[0], 1);
    if (stated_.b.widening) {
      widen_weights();
    } else if (is_changed(Side::columns, Ingredient::Role::operand)) {
      dense_.b = along_k(formula_.ingredients[1], 1);
    }
    if (dense_.scales) set_block_scales();
    for (const Ingredient& ingredient : formula_.ingredients) {
      if (!ingredient.runs_along_k() && ingredient.misread) set_after_sum(ingredient);
    }
    order_terms();
    return dense_;
  }

 private:
  [[nodiscard]] bool is_changed(Side side, Ingredient::Role last) const {
    return formula_.terms() != stated_.k ||
           std::ranges::any_of(formula_.ingredients, [&](const Ingredient& one) {
             return one.side == side && one.role <= last && one.misread;
           });
  }

  [[nodiscard]] Operand along_k(const Ingredient& ingredient, std::int64_t span) const {
    const bool by_rows = ingredient.side == Side::rows;
    const bool is_operand = ingredient.role == Ingredient::Role::operand;
    const Format own =
        is_operand ? (by_rows ? stated_.a : stated_.b).tensor.format() : ingredient.numbers().format();
    const bool is_fixed = is_operand || (stated_.scales && stated_.scales->in_unit);
    std::vector choices{own};
    if (!is_fixed) choices.push_back(formats::f32);
    if (is_operand && !by_rows && stated_.b.widening) choices.push_back(formats::s8);
    const Indices& lines = by_rows ? rows_ : columns_;
    const Shape shape{std::ssize(by_rows ? batches_ : slabs_), std::ssize(lines), ceil_div(dense_.k, span)};
    return Operand::of(tensor_in(
        choices, !is_fixed, shape, threads_, [&](std::int64_t matrix, std::int64_t line, std::int64_t entry) {
          const std::int64_t slab =
              by_rows ? formula_.slab_of(batches_[matrix], lines[line]) : slabs_[matrix];
          return ingredient.at(slab, lines[line], entry * span / ingredient.span)
              .value_or(ingredient.is_factor() ? 1 : 0);
        }));
  }

  [[nodiscard]] bool scales_weights() const {
    return stated_.b.widening && stated_.b.widening->scales &&
           stated_.b.widening->form != WidenForm::unscaled;
  }

  void widen_weights() {
    if (!is_changed(Side::columns, Ingredient::Role::scale)) return;
    Widening widening = *stated_.b.widening;
    std::int64_t span = 0;
    const auto grids = [&](const auto& visit) {
      for (const Ingredient& one : formula_.ingredients) {
        if (one.role == Ingredient::Role::zero) visit(one, widening.zeros);
        if (one.role == Ingredient::Role::scale && one.side == Side::columns && scales_weights())
          visit(one, widening.scales);
      }
    };
    grids([&](const Ingredient& one, std::optional<WeightGrid>&) { span = std::gcd(span, one.span); });
    grids([&](const Ingredient& one, std::optional<WeightGrid>& grid) { grid = {along_k(one, span), span}; });
    dense_.b = along_k(formula_.ingredients[1], 1);
    dense_.b.widening = std::make_shared<Widening>(widening);
    dense_.b = widened(dense_.b);
  }

  // A dense copy of a problem in which each matrix of B is a batch.
  [[nodiscard]] Operand widened(const Operand& weights) const {
    const Shape& shape = weights.tensor.shape();
    Problem frame = frame_of(Tensor(formats::u8, {shape[0], 1, shape[1]}));
    frame.k = shape[2];
    frame.a = Operand::of(Tensor(formats::u8, {shape[0], 1, shape[2]}));
    frame.b = weights;
    return dense_copy(frame).b;
  }

  void set_block_scales() {
    BlockScales& scales = *dense_.scales;
    std::vector<const Ingredient*> own;
    for (const Ingredient& one : formula_.ingredients) {
      if (one.role != Ingredient::Role::scale || (one.side == Side::columns && scales_weights())) continue;
      own.push_back(&one);
      scales.block = std::gcd(scales.block, one.span);
    }
    if (scales.block != stated_.scales->block && scales.in_unit) fail("the unit has no such blocks");
    if (dense_.schedule.promote_every > scales.block) dense_.schedule.promote_every = scales.block;
    for (Operand* side : {&scales.a, &scales.b})
      pick_terms(*side, Indices(ceil_div(dense_.k, scales.block), 0));
    for (const Ingredient* one : own)
      (one->side == Side::rows ? scales.a : scales.b) = along_k(*one, scales.block);
  }

  void set_after_sum(const Ingredient& ingredient) {
    using enum Ingredient::Role;
    Epilogue& epilogue = dense_.epilogue;
    std::optional<Tensor>& tensor = ingredient.role == init          ? dense_.acc_init
                                    : ingredient.role == c           ? epilogue.c
                                    : ingredient.role == bias        ? epilogue.bias
                                    : ingredient.name.ends_with('A') ? epilogue.scale_a
                                                                     : epilogue.scale_b;
    if (tensor && !ingredient.given) fail("the model has no place for another such tensor");
    const Format wide = ingredient.role == init ? dense_.instruction.accumulator() : dense_.work_format();
    tensor = tensor_in({tensor ? tensor->format() : wide, wide}, true, dense_.shape, threads_,
                       [&](std::int64_t batch, std::int64_t row, std::int64_t column) {
                         return ingredient
                             .at_element(formula_.slab_of(batches_[batch], rows_[row]), rows_[row],
                                         columns_[column])
                             .value_or(0);
                       });
  }

  // A run that is summed again follows itself. Whole instructions that are missing were skipped.
  void order_terms() {
    const std::vector<int>& counts = formula_.counts;
    if (std::ranges::count(counts, 1) == formula_.terms()) return;
    const std::int64_t whole = std::max<std::int64_t>(granule_of(dense_), dense_.instruction.k);
    Indices order;
    for (const Span& run : runs_of_equal({0, formula_.terms()}, [&](std::int64_t k) { return counts[k]; })) {
      const bool is_aligned = run.first % whole == 0 && run.count % whole == 0;
      if (counts[run.first] == 0 && !is_aligned) order.resize(order.size() + run.count, no_term);
      for (int time = 0; time < counts[run.first]; ++time)
        std::ranges::copy(ascending(run.count, run.first), std::back_inserter(order));
    }
    pick_terms(dense_, order);
  }

  const Formula& formula_;
  int threads_;
  const Problem& stated_;
  Indices batches_;
  Indices rows_;
  Indices columns_;
  Indices slabs_;  // One for each matrix of B.
  Problem dense_;
};

// The formula took each first value from the rounded output. Here it is the accumulator itself.
void carry_accumulators(Problem& dense, const std::function<Place(const Place&)>& source,
                        const Execution& execution) {
  constexpr int longest_chain = 16;
  Problem bare = dense;
  bare.epilogue = {};
  bare.schedule.epilogue.reset();
  bare.schedule.scale_at.reset();
  bare.out_format = dense.instruction.accumulator();
  for (int link = 0; link < longest_chain; ++link) {
    const Tensor sums = solve(bare, execution);
    const Numbers frame(sums);
    const Tensor starts = map_codes(sums, sums.format(), [&](std::int64_t index, std::uint64_t) {
      const Place from = source(frame.place(index));
      return frame.holds(from) ? sums.bits(frame.flat(from)) : 0;
    });
    if (mismatches_of(starts, *bare.acc_init).count == 0) break;
    dense.acc_init = bare.acc_init = starts;
  }
}

}  // namespace

Problem problem_of(const Formula& formula, const Selection& selection, const Execution& execution) {
  Problem dense =
      ProblemBuilder(formula, selection, spare_runs(formula.problem) == 1 ? execution.threads : 1).build();
  const Problem& stated = formula.problem;
  const bool is_whole = dense.batch == stated.batch && dense.m == stated.m && dense.n == stated.n;
  if (formula.carried_from && is_whole && spare_runs(dense) >= 16)
    carry_accumulators(dense, formula.carried_from, execution);
  return dense;
}

}  // namespace lastbit::internal::diagnose
