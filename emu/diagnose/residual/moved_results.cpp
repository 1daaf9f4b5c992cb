#include "diagnose/residual/moved_results.hpp"

#include "diagnose/residual/axis_orders.hpp"

namespace lastbit::internal::diagnose {
namespace {

IndexNames output_names(const Residual& residual) {
  const std::vector<Ingredient>& operands = residual.formula().ingredients;
  return {operands[0].index_names.matrix, operands[0].index_names.row, operands[1].index_names.row};
}

// A convolution's result has more axes than its product, and so may a batched one.
Misplacements other_axis_orders(const Residual& residual) {
  constexpr std::int64_t largest_output = 1 << 22;
  const Problem& problem = residual.problem();
  const std::int64_t size = residual.got().size();
  if (problem.shape.size() < 3 || size != element_count(problem.shape) || size > largest_output) return {};
  const Shape strides = row_major_strides(problem.shape);
  const auto offsets_of = [&](const Axis& axis) {
    Indices offsets(axis.size());
    for (std::int64_t i = 0; i < axis.size(); ++i) offsets[i] = axis.offset(i, strides);
    return offsets;
  };
  const Numbers in_result(residual.request().got, {offsets_of(problem.batches), offsets_of(problem.rows),
                                                   offsets_of(problem.columns)});
  const auto index_at = std::make_shared<Indices>(size);
  for (std::int64_t index = 0; index < size; ++index)
    (*index_at)[in_result.offset(in_result.place(index))] = index;
  residual.budget().spend(20 * static_cast<double>(size));
  Misplacements orders;
  std::vector<AxisOrder> all = axis_orders(problem.shape);
  if (residual.request().conv) std::ranges::copy(axis_paddings(problem.shape), std::back_inserter(all));
  for (const AxisOrder& order : all) {
    const auto source = [=](const Place& at, const Place&) {
      const std::int64_t from = order.source(in_result.offset(at));
      return from < 0 ? elsewhere : in_result.place((*index_at)[from]);
    };

    using enum Misplacement::Kind;
    orders.push_back(
        {order.is_stride ? address : (order.moves_channels && residual.request().conv ? transposed : layout),
         order.words, source, order.is_stride ? IndexRule::Kind::stride : IndexRule::Kind::shuffle});
  }
  return orders;
}

}  // namespace

std::optional<Relocation> find_moved_results(const Residual& residual, bool thorough) {
  const OutputPair outputs{residual.got(),
                           residual.golden(),
                           [&](const Place& at) { return residual.expected(at).tolerance; },
                           residual.bad(),
                           output_names(residual),
                           thorough ? Misplacements{} : other_axis_orders(residual)};
  std::optional<Relocation> found = find_relocation(outputs, thorough, residual.budget());
  // A wrong stride has a rule. What has none is the work of an epilogue.
  if (found && !found->source) found->id = "permuted-output";
  return found;
}

std::optional<RestoredOutput> restore_output(const Residual& residual) {
  constexpr double least_evidence = 60;
  const Numbers& got = residual.got();
  const double error = spread_of(residual.golden()).deviation / 2;
  std::vector<Measurement> measurements;
  for (const std::int64_t index : residual.bad().some(1 << 14))
    measurements.push_back({got.place(index), got(got.place(index)), error});
  const Estimate estimate(residual.golden(), measurements);
  const IndexNames names = output_names(residual);
  for (const Misplacement& found : locate_by_rules(estimate, names, {}, residual.budget())) {
    const bool is_shuffle =
        found.manner == IndexRule::Kind::shuffle || found.kind == Misplacement::Kind::transposed;
    if (!is_shuffle || found.score.evidence < least_evidence || found.score.gain < 2 * least_evidence)
      continue;
    Tensor restored = residual.request().got.copy();
    for (std::int64_t index = 0; index < got.size(); ++index) {
      const Place from = found.source(got.place(index), got.extents());
      if (got.holds(from)) restored.set_bits(got.flat(from), residual.request().got.bits(index));
    }
    return RestoredOutput{restored,
                          {{found.kind == Misplacement::Kind::transposed ? "transposed" : "permuted-output"},
                           "the results are stored " + found.words,
                           sketch_of(found, got.extents(), measurements.back().place.matrix, names,
                                     "Which result each place holds")}};
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::diagnose
