#include "diagnose/residual/residual.hpp"

#include <cmath>

#include "diagnose/alter.hpp"
#include "diagnose/legal_orders.hpp"
#include "kernel/widening.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

// The seed's line, and those with a share of the marks that the fullest other one has.
Indices full_lines(const Indices& lines, const Indices& counts, std::int64_t seed) {
  constexpr double least_share = 0.3;
  double own = 0;
  double fullest = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    double& most = lines[i] == seed ? own : fullest;
    most = std::max(most, static_cast<double>(counts[i]));
  }
  own = std::clamp(fullest, own / 3, own);
  Indices full;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i] == seed || static_cast<double>(counts[i]) > least_share * own) full.push_back(lines[i]);
  }
  return full;
}

}  // namespace

Residual::Residual(const CheckRequest& request, const Tensor& golden, Budget& budget)
    : request_(request),
      budget_(budget),
      formula_(formula_of(request)),
      got_(request.got),
      golden_(golden),
      bad_(mismatches_of(request.got, golden)) {
  const Problem& stated = problem();
  const std::int64_t slabs = stated.group_ends ? std::ssize(*stated.group_ends) : stated.batch;
  norms_ = {std::vector<double>(stated.batch * stated.m, -1), std::vector<double>(slabs * stated.n, -1)};
  calibrate();
  for (Place at; at.matrix < stated.batch; ++at.matrix) {
    for (at.row = 0; at.row < stated.m; ++at.row) unmark_noise(at);
  }
}

void Residual::unmark_noise(Place at) {
  const Problem& stated = problem();
  const std::int64_t slab = formula_.slab_of(at.matrix, at.row);
  const bool is_bare = stated.epilogue.empty() && !stated.acc_init;
  const double per_term = allowance_.of_sum / std::sqrt(static_cast<double>(stated.k));
  const double largest = largest_value_of(stated.out_format);
  Interruptible::poll();
  for (std::int64_t index = got_.flat(at); at.entry < stated.n; ++at.entry, ++index) {
    if (!bad_.marked[index]) continue;
    const double size = std::abs(golden_(at));
    const double apart = std::abs(got_(at) - golden_(at));
    bool is_noise = std::isfinite(size) && apart <= allowance_.of_output * size;
    // Most elements of a large output are settled without the whole prediction.
    if (!is_noise && is_bare && 2 * size < largest) {
      is_noise =
          apart <= allowance_.least + (allowance_.of_output + allowance_.of_sum) * size +
                       per_term * norm_of(Side::rows, slab, at.row) * norm_of(Side::columns, slab, at.entry);
    } else if (!is_noise) {
      is_noise = agrees(got_(at), expected(at), stated.out_format);
    }
    if (!is_noise) continue;
    bad_.marked[index] = false;
    --bad_.count;
  }
}

// The longest legal chain loses the most, and another rounding of the operands comes on top.
void Residual::calibrate() {
  constexpr double deviations = 8;
  const Problem& stated = problem();
  const Format& out = stated.out_format;
  const bool rounds = stated.instruction.accumulator().is_float() || out.is_float();
  allowance_ = {.of_sum = rounds ? std::ldexp(4, -stated.work_format().fraction_bits) : 0,
                .of_output = out.is_float() ? std::ldexp(1, -out.fraction_bits) : 0,
                .least = out.is_float() ? std::ldexp(1, out.min_exponent() - out.fraction_bits) : 0.5};
  if (!rounds) return;
  const Area area = slab_at({}).thinned_to(std::clamp<std::int64_t>((1 << 20) / stated.k, 16, 256), 64);
  Problem bare = dense_copy(part_of(stated, {{0}, area.rows, area.columns}));
  const Sheet plain = sheet(formula_, area);
  bare.epilogue = {};
  bare.schedule.epilogue.reset();
  bare.schedule.scale_at.reset();
  bare.out_format = stated.work_format();
  double worst = 0;
  for (const Variant& order : {Variant{}, lossy_orders(bare, request_.latitude).front()}) {
    const std::optional<Tensor> sums =
        output_with(order, bare, {.threads = 1, .path = request_.execution.path});
    std::vector<double> errors;
    for (std::int64_t i = 0; sums && i < plain.size(); ++i) {
      const Predicted& element = plain.predicted()[i];
      const double error =
          (sums->value(i) - element.sum) / (element.size / std::abs(element.gain) + std::abs(element.sum));
      if (std::isfinite(error)) errors.push_back(error);
    }
    worst = std::max(worst, rms_of(errors));
  }
  allowance_.of_sum += deviations * worst + (stated.instruction.accumulator().is_float()
                                                 ? std::ldexp(std::sqrt(static_cast<double>(stated.k)),
                                                              -stated.work_format().fraction_bits)
                                                 : 0);
  const Widening* widening = stated.b.widening.get();
  if (widening != nullptr && widening->scales)
    allowance_.of_sum += std::ldexp(1.5, -widening->format.fraction_bits);
  if (stated.epilogue.is_curved()) allowance_.of_sum += 0x1p-12;
}

bool Residual::is_linear() const {
  const Sheet some = sheet(formula_, slab_at({}).thinned_to(16, 16));
  std::int64_t unlike = 0;
  for (std::int64_t i = 0; i < some.size(); ++i)
    unlike += agrees(golden_(some.place(i)), some.predicted()[i], problem().out_format) ? 0 : 1;
  return 2 * unlike <= some.size();
}

double Residual::norm_of(Side side, std::int64_t slab, std::int64_t line) const {
  const Problem& stated = problem();
  double& norm = side == Side::rows ? norms_[0][(stated.group_ends ? 0 : slab) * stated.m + line]
                                    : norms_[1][slab * stated.n + line];
  if (norm < 0) norm = std::sqrt(scaled_lines_of(formula_, side, slab, {line}).squares[0]);
  return norm;
}

Predicted Residual::expected(const Place& at) const {
  const std::int64_t slab = formula_.slab_of(at.matrix, at.row);
  Predicted element{.size = norm_of(Side::rows, slab, at.row) * norm_of(Side::columns, slab, at.entry) /
                            std::sqrt(static_cast<double>(problem().k))};
  finish_prediction(element, formula_, at, allowance_);
  element.value = golden_(at);
  const double rest = std::abs(element.value - element.addend);
  if (std::isfinite(rest)) {
    element.tolerance += (allowance_.of_output * (element.addend == 0 ? 1 : 2) + allowance_.of_sum) * rest;
  }
  if (!std::isfinite(element.tolerance)) element.tolerance = allowance_.of_output * std::abs(element.value);
  element.sum = (element.value - element.addend) / element.gain;
  return element;
}

Area Residual::slab_at(const Place& at) const {
  const Problem& stated = problem();
  Area area{at.matrix, ascending(stated.m), ascending(stated.n)};
  if (stated.group_ends)
    std::erase_if(area.rows,
                  [&](std::int64_t row) { return stated.group_of(row) != stated.group_of(at.row); });
  return area;
}

Area Residual::crossing(const ElementMask& marks, const Area& within, const Place& seed) const {
  const auto is_marked = [&](std::int64_t row, std::int64_t column) {
    return marks.marked[got_.flat({within.batch, row, column})];
  };
  Area area{within.batch, {seed.row}, {}};
  for (int turn = 0; turn < 3; ++turn) {
    const bool finds_columns = turn != 1;
    const Indices& lines = finds_columns ? within.columns : within.rows;
    const Area known = area.thinned(64, 64);
    Indices counts(lines.size());
    for (std::size_t i = 0; i < lines.size(); ++i) {
      for (const std::int64_t other : finds_columns ? known.rows : known.columns)
        counts[i] += (finds_columns ? is_marked(other, lines[i]) : is_marked(lines[i], other)) ? 1 : 0;
    }
    (finds_columns ? area.columns : area.rows) =
        full_lines(lines, counts, finds_columns ? seed.entry : seed.row);
  }
  // In a single line, an element that is right by chance is still worth its equation.
  if (10 * area.columns.size() > 9 * within.columns.size() && area.rows.size() < 4)
    area.columns = within.columns;
  if (10 * area.rows.size() > 9 * within.rows.size() && area.columns.size() < 4) area.rows = within.rows;
  return area;
}

}  // namespace lastbit::internal::diagnose
