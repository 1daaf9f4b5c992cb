#include <vector>

#include "kernel/reducer.hpp"
#include "support/integer.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal {
namespace {

// A multiple of every instruction's K, so that only the last piece of a chain is padded.
constexpr std::int64_t plain_depth = max_instruction_k;

std::vector<Number> decode_rows(const Matrix& matrix) {
  std::vector<Number> numbers(matrix.rows * matrix.columns);
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    matrix.read_row(row, std::span(numbers).subspan(row * matrix.columns, matrix.columns),
                    [&](std::uint64_t code) { return decode(code, matrix.format); });
  }
  return numbers;
}

}  // namespace

Reducer plain_reducer(const Instruction& instruction) {
  return [instruction](const Chain& chain, std::span<std::uint64_t> accumulators) {
    const auto& [a, b, scale_a, scale_b] = chain;
    const std::int64_t block = instruction.unit->info.scale_block;
    for (std::int64_t k = 0; k < a.columns; k += plain_depth) {
      const std::int64_t depth = std::min(plain_depth, a.columns - k);
      const std::vector<Number> rows = decode_rows(a.window(0, k, a.rows, depth));
      const std::vector<Number> columns = decode_rows(b.window(k, 0, depth, b.columns).transposed());
      const std::int64_t blocks = block == 0 ? 0 : ceil_div(depth, block);
      const auto scales = [&](const Matrix& all) {
        return block == 0 ? std::vector<Number>() : decode_rows(all.window(0, k / block, all.rows, blocks));
      };
      const std::vector<Number> row_scales = scales(scale_a);
      const std::vector<Number> column_scales = scales(scale_b.transposed());
      for (std::int64_t i = 0; i < a.rows; ++i) {
        for (std::int64_t j = 0; j < b.columns; ++j) {
          std::uint64_t& c = accumulators[i * b.columns + j];
          c = run_chain(instruction, std::span(rows).subspan(i * depth, depth),
                        std::span(columns).subspan(j * depth, depth), c,
                        {.a = std::span(row_scales).subspan(i * blocks, blocks),
                         .b = std::span(column_scales).subspan(j * blocks, blocks)});
        }
      }
    }
  };
}

}  // namespace lastbit::internal
