#include "kernel/sparsity.hpp"

#include <array>

#include "support/fail.hpp"
#include "unit/sparse.hpp"

namespace lastbit::internal {
namespace {

// A row is read this many elements at a time.
constexpr std::int64_t row_piece = 4096;

// For each set of elements that are not zero, whether a group of this size has too many.
template <int Group>
constexpr std::array<bool, 1 << Group> crowded = [] {
  std::array<bool, 1 << Group> table{};
  for (unsigned nonzero = 0; nonzero < table.size(); ++nonzero)
    table[nonzero] = !stored_elements(nonzero, Group);
  return table;
}();

// The first column of such a group; -1 if there is none.
template <int Group>
std::int64_t crowded_group(const Matrix& line) {
  const Format& format = line.format;
  const std::uint64_t significant = detail::low_bits(format.bits() - (format.has_negative_zero() ? 1 : 0));
  std::array<std::uint8_t, row_piece> marks{};
  line.read_row(0, std::span(marks.data(), line.columns), [significant](std::uint64_t code) -> std::uint8_t {
    return (code & significant) != 0 ? 1 : 0;
  });
  for (std::int64_t first = 0; first < line.columns; first += Group) {
    unsigned nonzero = 0;
    for (int i = 0; i < Group; ++i) nonzero |= unsigned{marks[first + i]} << i;
    if (crowded<Group>[nonzero]) return first;
  }
  return -1;
}

std::int64_t crowded_group(const Matrix& line, int group) {
  return group == 2 ? crowded_group<2>(line) : group == 4 ? crowded_group<4>(line) : crowded_group<8>(line);
}

}  // namespace

void require_storable(const Problem& problem) {
  const UnitInfo& unit = problem.instruction.unit->info;
  if (unit.sparse_group == 0) return;
  OperandReader reader;
  for (std::int64_t line = 0; line < problem.batch * problem.m; ++line) {
    const Axis::Coordinates batch = problem.batches.at(line / problem.m);
    const std::int64_t row = line % problem.m;
    for (std::int64_t k = 0; k < problem.k; k += row_piece) {
      const std::array terms{Span{k, std::min(row_piece, problem.k - k)}};
      const std::int64_t at =
          crowded_group(reader.read(problem.a, batch, problem.rows, {row, 1}, terms), unit.sparse_group);
      if (at < 0) continue;
      fail(
          "A is not {} sparse, as {} needs: in row {}{}, too few of k = {} to {} are zero; give A with its "
          "zeros "
          "in place and prune it, or use the dense instruction",
          sparsity_name(unit.sparse_group), unit.name, problem.rows.at(row)[0],
          problem.batch > 1 ? fmt::format(" of batch {}", problem.batches.position(line / problem.m)) : "",
          k + at, k + at + unit.sparse_group - 1);
    }
  }
}

}  // namespace lastbit::internal
