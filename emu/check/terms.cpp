#include "check/terms.hpp"

#include "kernel/operand_loader.hpp"
#include "lastbit/detail/arithmetic.hpp"
#include "unit/sparse.hpp"

namespace lastbit::internal {
namespace {

std::vector<Number> decoded_line(const Matrix& line) {
  std::vector<Number> numbers(line.columns);
  line.read_row(0, std::span(numbers), [&](std::uint64_t code) { return decode(code, line.format); });
  return numbers;
}

// A NaN or an infinity of B has no effect where a sparse A stores nothing.
void drop_unstored(Terms& terms, int group) {
  for (std::size_t first = 0; first < terms.a.size(); first += group) {
    const std::size_t count = std::min<std::size_t>(group, terms.a.size() - first);
    unsigned nonzero = 0;
    for (std::size_t i = 0; i < count; ++i) nonzero |= terms.a[first + i].is_zero() ? 0 : 1U << i;
    const unsigned stored = stored_elements(nonzero, group).value_or(~0U);
    for (std::size_t i = 0; i < count; ++i) {
      if ((stored >> i) % 2 == 0 && !terms.b[first + i].is_finite()) terms.b[first + i] = {};
    }
  }
}

}  // namespace

Terms terms_of(const Problem& problem, std::int64_t index) {
  const Block element{.batch = index / problem.n / problem.m,
                      .row = index / problem.n % problem.m,
                      .column = index % problem.n,
                      .rows = 1,
                      .columns = 1};
  const BlockAffine affine(problem, element);
  Terms terms{.c = affine.init(0, 0), .affine = affine.at(0, 0)};
  if (problem.k == 0) return terms;
  OperandLoader loader(problem);
  const Chain chain = loader.read(element, std::array{Span{0, problem.k}});
  terms.a = decoded_line(chain.a);
  terms.b = decoded_line(chain.b.transposed());
  if (problem.instruction.is_sparse()) drop_unstored(terms, problem.instruction.unit->info.sparse_group);
  if (problem.scales) {
    const auto [of_a, of_b] =
        loader.read_scales(element, std::array{Span{0, ceil_div(problem.k, problem.scales->block)}});
    terms.scale_a = decoded_line(of_a);
    terms.scale_b = decoded_line(of_b.transposed());
    terms.block = problem.scales->block * terms_for_each_k(problem);
  }
  return terms;
}

Terms with_scales_applied(Terms terms) {
  for (std::int64_t k = 0; terms.block > 0 && k < std::ssize(terms.a); ++k) {
    terms.a[k] = detail::arithmetic::product(terms.a[k], terms.scale_a[k / terms.block]);
    terms.b[k] = detail::arithmetic::product(terms.b[k], terms.scale_b[k / terms.block]);
  }
  terms.block = 0;
  return terms;
}

}  // namespace lastbit::internal
