#include "ptx/matrix/spoilt.hpp"

#include <algorithm>

#include "lastbit/rounding.hpp"

namespace lastbit::ptx::matrix {
namespace {

std::vector<Terms> live_terms(const Factor& factor, const SpoiltLines& own, const SpoiltLines& other) {
  if (std::ranges::all_of(other.lines, [](const Terms& terms) { return terms.all() || terms.none(); }))
    return {};
  const Packing& packing = factor.form->packing;
  const std::uint64_t without_sign = detail::low_bits(packing.bits - 1);
  std::vector<Terms> live = own.lines;
  live.resize(packing.height());
  for (int line = 0; line < packing.height(); ++line) {
    for (int k = 0; k < packing.width(); ++k) {
      if ((packing.read(factor.bytes.data(), line, k) & without_sign) != 0) live[line].set(k);
    }
  }
  return live;
}

}  // namespace

SpoiltProduct::SpoiltProduct(const Factor& a, const SpoiltLines& rows, const Factor& b,
                             const SpoiltLines& columns)
    : rows_(rows),
      columns_(columns),
      live_in_a_(live_terms(a, rows, columns)),
      live_in_b_(live_terms(b, columns, rows)) {}

std::optional<std::uint32_t> SpoiltProduct::taint_of(int row, int column) const {
  if (rows_.has(row)) return rows_.origin;
  if (columns_.has(column)) return columns_.origin;
  if (!live_in_b_.empty() && (rows_.lines[row] & live_in_b_[column]).any()) return rows_.origin;
  if (!live_in_a_.empty() && (columns_.lines[column] & live_in_a_[row]).any()) return columns_.origin;
  return std::nullopt;
}

}  // namespace lastbit::ptx::matrix
