#include "check/screen.hpp"

#include <mutex>

#include "check/best.hpp"
#include "exact/reference.hpp"
#include "exact/value.hpp"
#include "kernel/blocks.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal {
namespace {

struct BlockScreening {
  std::int64_t impossible = 0;
  Best<Suspect> suspects;
};

Reference reference_of(const Problem& problem, const Block& block) {
  // With K = 0 there is no element to point at.
  const auto part = [&](const Matrix& whole, std::int64_t first, std::int64_t count) {
    return whole.window(problem.k == 0 ? 0 : first, 0, count, problem.k);
  };
  return reference_product(
      part(Matrix::of(problem.a, block.batch), block.row, block.rows),
      part(Matrix::of(problem.b, block.batch).transposed(), block.column, block.columns).transposed());
}

void screen_block(const Problem& problem, const Block& block, const Matrix& got, const Matrix& golden,
                  BlockScreening& result) {
  const ProvenBound bound(problem);
  const Format& accumulator = problem.instruction.accumulator();
  Reference reference;
  for (std::int64_t row = block.row; row < block.row + block.rows; ++row) {
    for (std::int64_t column = block.column; column < block.column + block.columns; ++column) {
      const std::uint64_t code = got.at(row, column);
      if (code == golden.at(row, column)) continue;
      if (reference.sums.empty()) reference = reference_of(problem, block);

      const std::int64_t at = (row - block.row) * reference.pitch + column - block.column;
      const Number c = problem.acc_init
                           ? decode(Matrix::of(*problem.acc_init, block.batch).at(row, column), accumulator)
                           : Number{};
      const double weight = reference.weights[at] + weight_of(c, accumulator);
      const ProvenBound::Finding finding = bound.judge(code, reference.sums[at] + value_of(c), weight);
      if (!finding.possible) ++result.impossible;
      if (finding.error == 0) continue;
      result.suspects.offer({.index = (block.batch * problem.m + row) * problem.n + column,
                             .finding = finding,
                             .relative_error = finding.error / weight});
    }
  }
}

}  // namespace

Screening screen(const Problem& problem, const Tensor& got, const Tensor& golden,
                 const GemmOptions& options) {
  // Each suspect is later summed many times on the plain path.
  const auto limit = static_cast<std::size_t>(std::clamp<std::int64_t>((1 << 19) / (problem.k + 1), 4, 64));
  const BlockGrid grid{
      .batch = problem.batch, .m = problem.m, .n = problem.n, .block_rows = 512, .block_columns = 256};
  BlockScreening total{.suspects = Best<Suspect>(limit)};
  std::mutex mutex;
  const Task task = [&](std::int64_t index) {
    const Block block = grid[index];
    BlockScreening part{.suspects = Best<Suspect>(limit)};
    screen_block(problem, block, Matrix::of(got, block.batch), Matrix::of(golden, block.batch), part);
    const std::scoped_lock lock(mutex);
    total.impossible += part.impossible;
    for (const Suspect& suspect : part.suspects.items()) total.suspects.offer(suspect);
  };
  parallel_for(grid.count(), options.threads, [&] { return Task(task); }, options.progress);
  return {.impossible = total.impossible, .suspects = total.suspects.items()};
}

}  // namespace lastbit::internal
