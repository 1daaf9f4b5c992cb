// Faults in the weight and the bias, and in how X is read.
#include <fmt/core.h>

#include <limits>
#include <map>
#include <memory>

#include "norms/suspects.hpp"

namespace lastbit::norms {
namespace {

using Source = std::function<double(std::int64_t row, std::int64_t j)>;

Fault::Edit filled_from(const Source& source) {
  return [source](std::int64_t row, Values& values) {
    for (std::int64_t j = 0; j < std::ssize(values); ++j) values[j] = source(row, j);
  };
}

// Takes element j from another place. One outside the operand may hold anything.
void add_index_faults(const Problem& problem, const std::string& how,
                      const std::function<std::int64_t(std::int64_t, std::int64_t)>& place, Faults& faults) {
  const auto moved = [&](const Values& operand) {
    return filled_from([&operand, place](std::int64_t row, std::int64_t j) {
      const std::int64_t from = place(row, j);
      return from >= 0 && from < std::ssize(operand) ? operand[from]
                                                     : std::numeric_limits<double>::quiet_NaN();
    });
  };
  if (problem.has_weight)
    faults.push_back(
        {.id = "wrong-weight", .message = "the weight is " + how, .weight = moved(problem.weight)});
  if (problem.has_bias)
    faults.push_back({.id = "bias", .message = "the bias is " + how, .bias = moved(problem.bias)});
  if (problem.has_weight && problem.has_bias) {
    faults.push_back({.id = "wrong-weight",
                      .message = "the weight, like the bias, is " + how,
                      .weight = moved(problem.weight),
                      .bias = moved(problem.bias)});
  }
}

void add_misplaced_operand_faults(const Problem& problem, Faults& faults) {
  using Index = std::int64_t;
  const Index n = problem.n;
  for (const Index shift : {1, -1, 2, -2, 4, -4, 8, -8}) {
    if (4 * std::abs(shift) > n) break;
    const std::string how = fmt::format("read from column j {} {}", shift > 0 ? '+' : '-', std::abs(shift));
    add_index_faults(problem, how, [=](Index, Index j) { return (j + shift + n) % n; }, faults);
    add_index_faults(problem, how, [=](Index, Index j) { return j + shift; }, faults);
  }
  add_index_faults(
      problem, "indexed by the row, not by the column", [=](Index row, Index) { return row % n; }, faults);
  add_index_faults(problem, "read backwards", [=](Index, Index j) { return n - 1 - j; }, faults);
  add_index_faults(
      problem, "read with each pair of columns swapped",
      [=](Index, Index j) { return std::min(j ^ 1, n - 1); }, faults);
  for (Index tile = 1; tile < n && tile <= 4096; tile *= 2) {
    add_index_faults(
        problem,
        tile == 1 ? "read from column 0 alone"
                  : fmt::format("read from column j mod {}, without the offset of the tile", tile),
        [=](Index, Index j) { return j % tile; }, faults);
  }
}

// The statistics along another axis, for each line that a row crosses. They are kept, since rows share them.
Fault other_axis_fault(const Problem& problem, std::size_t axis, std::int64_t stride) {
  const std::int64_t length = problem.x.shape()[axis];
  auto known = std::make_shared<std::map<std::int64_t, std::vector<Statistics>>>();
  return {.id = "wrong-axis",
          .message = fmt::format("the statistics are taken along axis {}, not along the last", axis),
          .normalized = [&problem, length, stride, known](std::int64_t row, Values& x) {
            const std::int64_t first = row - row / stride % length * stride;
            std::vector<Statistics>& lines = (*known)[first];
            Values line(length);
            for (std::int64_t j = std::ssize(lines); j < problem.n; ++j) {
              for (std::int64_t i = 0; i < length; ++i)
                line[i] = problem.x.value((first + i * stride) * problem.n + j);
              lines.push_back(statistics_of(problem.kind, line));
            }
            for (std::int64_t j = 0; j < problem.n; ++j) x[j] = normalized_by(problem, lines[j], x[j]);
          }};
}

Fault tile_by_tile_fault(const Problem& problem, std::int64_t tile) {
  return {.id = "missing-terms",
          .message = fmt::format(
              "each tile of {} columns is normalised by itself; merge the statistics of the whole row first",
              tile),
          .normalized = [&problem, tile](std::int64_t, Values& x) {
            for (std::int64_t first = 0; first < problem.n; first += tile) {
              const auto part = std::span(x).subspan(first, std::min(tile, problem.n - first));
              const Statistics statistics = statistics_of(problem.kind, Values(part.begin(), part.end()));
              for (double& value : part) value = normalized_by(problem, statistics, value);
            }
          }};
}

// The pitch applies within each matrix of `height` rows.
Fault stride_fault(const Problem& problem, std::int64_t pitch, std::int64_t start, std::int64_t height) {
  const std::int64_t n = problem.n;
  const auto offset = [=](std::int64_t row) { return row % height * pitch + start; };
  return {.id = "wrong-stride",
          .message = start != 0 ? fmt::format("X is read from an offset of {:+}", start)
                                : fmt::format("the rows of X are read {} elements apart, not {}", pitch, n),
          .input = [=, &problem](
                       std::int64_t row,
                       Values& x) { x = read_values(problem.x, row / height * height * n + offset(row), n); },
          .is_blind = [=](std::int64_t row) { return offset(row) < 0 || offset(row) + n > height * n; }};
}

}  // namespace

void add_operand_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  if (problem.is_softmax()) return;
  using Rule = double (*)(double w, double b);
  const auto by = [&](Rule rule) -> Fault::Edit {
    if (rule == nullptr) return {};
    return filled_from(
        [&problem, rule](std::int64_t, std::int64_t j) { return rule(problem.weight[j], problem.bias[j]); });
  };
  const auto add = [&](bool applies, std::string id, std::string message, Rule weight, Rule bias) {
    if (applies)
      faults.push_back(
          {.id = std::move(id), .message = std::move(message), .weight = by(weight), .bias = by(bias)});
  };
  const bool has_w = problem.has_weight;
  const bool has_b = problem.has_bias;
  const Rule one = [](double, double) { return 1.0; };
  const Rule zero = [](double, double) { return -0.0; };
  add(
      has_w, "wrong-weight",
      "the row is multiplied by 1 + weight, as in Gemma; if that is meant, give 1 + weight as W",
      [](double w, double) { return 1 + w; }, nullptr);
  add(
      has_w, "wrong-weight", "the row is multiplied by weight - 1: the kernel lacks the 1 + that W includes",
      [](double w, double) { return w - 1; }, nullptr);
  add(has_w, "wrong-weight", "the weight is left out", one, nullptr);
  add(has_w, "wrong-weight", "the weight is applied twice", [](double w, double) { return w * w; }, nullptr);
  add(
      has_w, "wrong-weight", "the row is divided by the weight", [](double w, double) { return 1 / w; },
      nullptr);
  add(has_b, "bias", "the bias is left out", nullptr, zero);
  add(has_b, "bias", "the bias is added twice", nullptr, [](double, double b) { return 2 * b; });
  add(has_b, "bias", "the bias is subtracted", nullptr, [](double, double b) { return -b; });
  add(has_w && has_b, "bias", "the bias is added before the weight multiplies the row", nullptr,
      [](double w, double b) { return w * b; });
  add(has_w && has_b, "wrong-weight", "the weight and the bias are both left out", one, zero);
  add(
      has_w && has_b, "wrong-weight", "the weight and the bias are swapped",
      [](double, double b) { return b; }, [](double w, double) { return w; });
  const Fault::Edit weigh = [&problem](std::int64_t, Values& x) {
    for (std::int64_t j = 0; j < problem.n; ++j) x[j] *= problem.weight[j];
  };
  if (has_w) {
    faults.push_back({.id = "wrong-weight",
                      .message = "the weight multiplies the row before its statistics are taken",
                      .input = weigh,
                      .weight = by(one)});
  }
  add_misplaced_operand_faults(problem, faults);
}

void add_layout_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  if (scene.has_linear_rows()) return;
  const std::int64_t n = problem.n;
  const Shape& shape = problem.x.shape();
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size() - 1; axis-- > 0; stride *= shape[axis]) {
    if (shape[axis] > 1) faults.push_back(other_axis_fault(problem, axis, stride));
  }
  for (std::int64_t tile = 4; tile < n; tile *= 2) faults.push_back(tile_by_tile_fault(problem, tile));
  for (const std::int64_t start : {1, -1}) faults.push_back(stride_fault(problem, n, start, problem.rows));
  if (problem.rows == 1) return;
  std::vector<std::int64_t> pitches = padded_lengths(n);
  pitches.insert(pitches.end(),
                 {n + 1, n - 1, n + 2, n + 4, n + 8, n + 16, n - 8, 2 * n, n / 2, problem.rows, 0});
  for (const std::int64_t pitch : pitches) {
    if (pitch < 0 || pitch == n) continue;
    faults.push_back(stride_fault(problem, pitch, 0, problem.rows));
    if (const std::int64_t height = shape[shape.size() - 2]; height > 1 && height < problem.rows)
      faults.push_back(stride_fault(problem, pitch, 0, height));
  }
  faults.push_back({.id = "transposed",
                    .message = "X is read as if it were stored column by column",
                    .input = filled_from([&problem](std::int64_t row, std::int64_t j) {
                      return problem.x.value(j * problem.rows + row);
                    })});
}

}  // namespace lastbit::norms
