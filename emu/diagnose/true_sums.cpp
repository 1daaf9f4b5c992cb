#include "diagnose/true_sums.hpp"

#include "diagnose/alter.hpp"
#include "kernel/operand_loader.hpp"
#include "support/integer.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::diagnose {
namespace {

std::vector<double> numbers_in_line(const Tensor& lines, std::int64_t line) {
  const std::int64_t length = lines.shape().back();
  std::vector<std::uint64_t> codes(length);
  read_codes(lines, line * length, codes);
  std::vector<double> numbers(length);
  std::ranges::transform(codes, numbers.begin(),
                         [format = lines.format()](std::uint64_t code) { return number_of(code, format); });
  return numbers;
}

std::vector<double> scaled_line(const Problem& dense, const Operand& operand, const Operand* scales,
                                std::int64_t line) {
  std::vector<double> values = numbers_in_line(operand.tensor, line);
  if (scales == nullptr) return values;
  const std::vector<double> factors = numbers_in_line(scales->tensor, line);
  for (std::int64_t k = 0; k < std::ssize(values); ++k) values[k] *= factors[k / dense.scales->block];
  return values;
}

// The epilogue and the cast, on sums that were made elsewhere.
Tensor finished(Problem dense, const std::vector<double>& sums, const Execution& execution) {
  Tensor start(dense.instruction.accumulator(), dense.shape);
  for (std::int64_t i = 0; i < start.size(); ++i)
    start.set_bits(i, from_double(sums[i], start.format()).code);
  dense.acc_init = start;
  const auto form = dense.schedule.epilogue;
  dense.schedule = {.tf32 = dense.schedule.tf32,
                    .scale_order = dense.schedule.scale_order,
                    .epilogue = form < Schedule::Epilogue::c_first ? form : std::nullopt,
                    .widen = dense.schedule.widen};
  pick_terms(dense, {});
  return solve(dense, execution);
}

std::vector<double> first_values(const Problem& dense) {
  return dense.acc_init ? numbers_of(*dense.acc_init) : std::vector<double>(element_count(dense.shape));
}

void add_scalar_sums(const Problem& dense, Span columns, std::vector<double>& sums) {
  const std::int64_t n = columns.count;
  std::vector<float> across(dense.k * n);
  std::vector<float> totals(n);
  for (std::int64_t row = 0; row < dense.batch * dense.m; ++row) {
    const std::int64_t first = first_line_of_b(dense, row);
    const bool is_new = row == 0 || first != first_line_of_b(dense, row - 1);
    for (std::int64_t j = 0; is_new && j < n; ++j) {
      for (std::int64_t k = 0; const double value : scaled_line_of_b(dense, first + columns.first + j))
        across[k++ * n + j] = static_cast<float>(value);
    }
    const std::span<double> line = std::span(sums).subspan(row * dense.n + columns.first, n);
    std::ranges::transform(line, totals.begin(), [](double start) { return static_cast<float>(start); });
    for (std::int64_t k = 0; const double value : scaled_line_of_a(dense, row)) {
      const auto factor = static_cast<float>(value);
      for (std::int64_t j = 0; j < n; ++j) totals[j] += factor * across[k * n + j];
      ++k;
    }
    std::ranges::copy(totals, line.begin());
  }
}

Reference reference_in_group(const Problem& problem, const Block& block, double subnormal_weight) {
  Reference reference(block.rows, block.columns);
  Reference::Scaling scaling{.subnormal_weight = subnormal_weight};
  OperandLoader loader(problem);
  // The loader may copy what it reads. The weights' last bits depend on this depth, so no block may choose
  // it.
  std::int64_t depth =
      std::min<std::int64_t>(loader.depth(std::array{Span{0, problem.k}}), max_instruction_k);
  if (problem.scales) depth = round_up(depth, problem.scales->block);
  for (std::int64_t k = 0; k < problem.k; k += depth) {
    const Span terms{k, std::min(depth, problem.k - k)};
    const Chain chain = loader.read(block, {&terms, 1});
    if (problem.scales) {
      const std::int64_t size = problem.scales->block;
      std::tie(scaling.a, scaling.b) =
          loader.read_scales(block, std::array{Span{k / size, ceil_div(terms.count, size)}});
      scaling.block = size * terms_for_each_k(problem);
    }
    reference.add_product(chain.a, chain.b, scaling);
  }
  return reference;
}

}  // namespace

Reference reference_of(const Problem& problem, const Block& block, double subnormal_weight) {
  if (!problem.group_ends) return reference_in_group(problem, block, subnormal_weight);
  Reference reference(block.rows, block.columns);
  for (const Span& rows : runs_in_groups(problem, {block.row, block.rows})) {
    const Reference part = reference_in_group(
        problem, {block.batch, rows.first, block.column, rows.count, block.columns}, subnormal_weight);
    const std::int64_t start = (rows.first - block.row) * reference.pitch;
    std::copy_n(part.sums.begin(), rows.count * part.pitch, reference.sums.begin() + start);
    std::copy_n(part.weights.begin(), rows.count * part.pitch, reference.weights.begin() + start);
  }
  return reference;
}

std::vector<double> scaled_line_of_a(const Problem& dense, std::int64_t line) {
  return scaled_line(dense, dense.a, dense.scales ? &dense.scales->a : nullptr, line);
}

std::vector<double> scaled_line_of_b(const Problem& dense, std::int64_t line) {
  return scaled_line(dense, dense.b, dense.scales ? &dense.scales->b : nullptr, line);
}

TrueSums true_sums_of(const Problem& dense) {
  TrueSums sums{.values = first_values(dense)};
  for (const double value : sums.values) sums.weights.push_back(std::abs(value));
  for (std::int64_t batch = 0, index = 0; batch < dense.batch; ++batch) {
    const Reference reference = reference_of(dense, {.batch = batch, .rows = dense.m, .columns = dense.n});
    for (std::int64_t row = 0; row < dense.m; ++row) {
      for (std::int64_t column = 0; column < dense.n; ++column, ++index) {
        sums.values[index] += reference.sums[row * reference.pitch + column];
        sums.weights[index] += reference.weights[row * reference.pitch + column];
      }
    }
  }
  return sums;
}

Variant with_true_sums() {
  return {.run = [](const Problem& dense, const Execution& execution) {
    return finished(dense, true_sums_of(dense).values, execution);
  }};
}

Variant with_scalar_sums() {
  return {.run = [](const Problem& dense, const Execution& execution) {
    constexpr std::int64_t band = 64;
    std::vector<double> sums = first_values(dense);
    for (std::int64_t first = 0; first < dense.n; first += band)
      add_scalar_sums(dense, {first, std::min(band, dense.n - first)}, sums);
    return finished(dense, sums, execution);
  }};
}

}  // namespace lastbit::internal::diagnose
