// Parts and copies of a problem.
#include <numeric>

#include "kernel/block_view.hpp"

namespace lastbit::internal {
namespace {

void pick(Axis& axis, const std::vector<std::int64_t>& indices) {
  if (indices.empty()) return;
  auto picks = std::make_shared<std::vector<std::int64_t>>(indices);
  for (std::int64_t& index : *picks) index = axis.picked(index);
  axis.picks = picks;
}

// Makes it a batched GEMM's.
void set_plain_axes(Problem& problem) {
  problem.shape = problem.whole = {problem.batch, problem.m, problem.n};
  problem.batches = {.digits = {{.result_axis = 0, .extent = problem.batch}}};
  problem.rows = {.digits = {{.result_axis = 1, .extent = problem.m}}};
  problem.columns = {.digits = {{.result_axis = 2, .extent = problem.n}}};
}

Operand dense_operand(const Operand& operand, std::span<const Axis::Coordinates> matrices, const Axis& axis,
                      std::int64_t terms) {
  constexpr std::int64_t band = 32;  // The reader may make a copy of its own.
  const std::int64_t lines = axis.size();
  Tensor copy(operand.format(), {std::ssize(matrices), lines, terms});
  OperandReader reader;
  std::vector<std::uint64_t> codes(terms);
  for (std::int64_t i = 0; i < std::ssize(matrices) && copy.size() > 0; ++i) {
    for (std::int64_t first = 0; first < lines; first += band) {
      const Span some{first, std::min(band, lines - first)};
      const Matrix matrix = reader.read(operand, matrices[i], axis, some, std::array{Span{0, terms}});
      for (std::int64_t line = 0; line < some.count; ++line) {
        matrix.read_row(line, std::span(codes), std::identity{});
        write_codes(copy, (i * lines + first + line) * terms, codes);
      }
    }
  }
  return Operand::of(copy);
}

}  // namespace

Shape Problem::locate(std::int64_t batch_index, std::int64_t row, std::int64_t column) const {
  Shape index(shape.size());
  for (const auto& [axis, position] : {std::pair(&batches, batch_index), {&rows, row}, {&columns, column}}) {
    const Axis::Coordinates at = axis->at(position);
    for (std::size_t i = 0; i < axis->digits.size(); ++i)
      index[axis->digits[i].result_axis] += at[i] * axis->digits[i].scale;
  }
  return index;
}

Problem part_of(const Problem& problem, const Selection& selection) {
  Problem part = problem;
  pick(part.batches, selection.batches);
  pick(part.rows, selection.rows);
  pick(part.columns, selection.columns);
  part.batch = part.batches.size();
  part.m = part.rows.size();
  part.n = part.columns.size();
  return part;
}

Tensor elements_of(const Problem& problem, const Tensor& result) {
  const Shape shape{problem.batch, problem.m, problem.n};
  Shape strides;
  for (const Axis* axis : {&problem.batches, &problem.rows, &problem.columns}) {
    if (axis->picks || axis->digits.size() > 1) break;
    strides.push_back(
        axis->digits.empty() ? 0 : axis->digits[0].scale * result.strides()[axis->digits[0].result_axis]);
  }
  if (strides.size() == shape.size())
    return Tensor::view(result.data(), result.format(), shape, strides, std::make_shared<Tensor>(result));

  Tensor elements(result.format(), shape);
  const BlockGrid grid{
      .batch = problem.batch, .m = problem.m, .n = problem.n, .block_rows = 256, .block_columns = 1024};
  for (std::int64_t index = 0; index < grid.count(); ++index) {
    const Block block = grid[index];
    const BlockView from(problem, block, result);
    const BlockView to(block, elements);
    std::vector<std::uint64_t> codes(block.columns);
    for (std::int64_t row = 0; row < block.rows; ++row) {
      from.read_row(row, codes);
      to.write_row(elements.mutable_data(), row, codes.data());
    }
  }
  return elements;
}

Problem frame_of(const Tensor& elements) {
  Problem frame{.batch = elements.shape()[0], .m = elements.shape()[1], .n = elements.shape()[2]};
  set_plain_axes(frame);
  return frame;
}

Tensor part_of(const Tensor& elements, const Selection& selection) {
  return elements_of(part_of(frame_of(elements), selection), elements);
}

std::vector<Span> runs_in_groups(const Problem& problem, Span rows) {
  if (!problem.group_ends) return {rows};
  return runs_of_equal(rows, [&](std::int64_t row) { return problem.group_of(row); });
}

Problem dense_copy(const Problem& problem) {
  Problem dense = problem;
  set_plain_axes(dense);
  for (const auto axis : {&Problem::batches, &Problem::rows, &Problem::columns}) {
    auto origins = std::make_shared<std::vector<std::int64_t>>((problem.*axis).size());
    for (std::int64_t i = 0; i < std::ssize(*origins); ++i) (*origins)[i] = (problem.*axis).position(i);
    (dense.*axis).origins = origins;
  }
  std::vector<Axis::Coordinates> of_a(problem.batch);
  for (std::int64_t i = 0; i < problem.batch; ++i) of_a[i] = problem.batches.at(i);
  std::vector<Axis::Coordinates> of_b = of_a;
  if (problem.group_ends) {
    of_b.clear();
    auto ends = std::make_shared<Shape>();
    for (const Span& run : runs_in_groups(problem, {0, problem.m})) {
      of_b.push_back(problem.matrix_of_b(0, run.first));
      ends->push_back(run.end());
    }
    dense.group_ends = ends;
  }
  dense.a = dense_operand(problem.a, of_a, problem.rows, problem.k);
  dense.b = dense_operand(problem.b, of_b, problem.columns, problem.k);
  if (problem.scales) {
    const std::int64_t blocks = ceil_div(problem.k, problem.scales->block);
    dense.scales->a = dense_operand(problem.scales->a, of_a, problem.rows, blocks);
    dense.scales->b = dense_operand(problem.scales->b, of_b, problem.columns, blocks);
  }
  Epilogue& epilogue = dense.epilogue;
  for (std::optional<Tensor>* tensor :
       {&dense.acc_init, &epilogue.scale_a, &epilogue.scale_b, &epilogue.c, &epilogue.bias}) {
    if (*tensor) *tensor = elements_of(problem, **tensor).copy();
  }
  return dense;
}

}  // namespace lastbit::internal
