#include "check/terms.hpp"

#include "kernel/feed.hpp"
#include "lastbit/detail/arithmetic.hpp"

namespace lastbit::internal {
namespace {

std::vector<Number> decoded_line(const Matrix& line) {
  std::vector<Number> numbers(line.columns);
  line.read_row(0, std::span(numbers), [&](std::uint64_t code) { return decode(code, line.format); });
  return numbers;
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
  Feed feed(problem);
  const Chain chain = feed.read(element, std::array{Span{0, problem.k}});
  terms.a = decoded_line(chain.a);
  terms.b = decoded_line(chain.b.transposed());
  if (problem.scales) {
    const auto [of_a, of_b] =
        feed.read_scales(element, std::array{Span{0, ceil_div(problem.k, problem.scales->block)}});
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

int terms_for_each_k(const Problem& problem) {
  return problem.schedule.tf32 == Schedule::Tf32::split ? 3 : 1;
}

}  // namespace lastbit::internal
