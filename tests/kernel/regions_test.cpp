#include "inputs/generate.hpp"
#include "kernel/problem.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

// The upper rows split K, and the lower ones promote and have a B of their own.
class TwoRegions : public testing::TestWithParam<int> {
 protected:
  static constexpr std::int64_t rows = 150;
  static constexpr std::int64_t cut = 70;
  static constexpr std::int64_t columns = 130;

  [[nodiscard]] internal::Problem problem(const std::vector<Range>& window = {}) const {
    internal::Problem made = internal::make_problem(a, upper_b, {.arch = "h100", .window = window});
    made.regions = {{.batches = {0, 1}, .rows = {0, cut}, .columns = {0, columns}, .schedule = upper},
                    {.batches = {0, 1},
                     .rows = {cut, rows - cut},
                     .columns = {0, columns},
                     .schedule = lower,
                     .b = internal::Operand::of(lower_b.transposed())}};
    return made;
  }

  // `positions` is any problem with the axes of the one that gave `got`.
  void expect_bits(const Tensor& got, const internal::Problem& positions) const {
    const Tensor above = gemm(a, upper_b, {.arch = "h100", .schedule = upper});
    const Tensor below = gemm(a, lower_b, {.arch = "h100", .schedule = lower});
    ASSERT_EQ(got.size(), positions.m * positions.n);
    for (std::int64_t i = 0; i < got.size(); ++i) {
      const Shape at = positions.locate(0, i / positions.n, i % positions.n);
      ASSERT_EQ(got.bits(i), (at[0] < cut ? above : below).bits(at[0] * columns + at[1]))
          << at[0] << ',' << at[1];
    }
  }

  Tensor a = internal::normal_tensor(e4m3, {rows, 1024}, 1);
  Tensor upper_b = internal::normal_tensor(e4m3, {1024, columns}, 2);
  Tensor lower_b = internal::normal_tensor(e4m3, {1024, columns}, 3);
  Schedule upper{.split_k = 3};
  Schedule lower{.promote_every = 128};
  internal::Execution execution{.threads = GetParam()};
};

TEST_P(TwoRegions, GiveTheirOwnBitsWholeAndInAWindow) {
  for (const internal::Problem& one : {problem(), problem({{60, 90}, {5, 100}}), problem({{80, 81}, {}})}) {
    expect_bits(internal::solve(one, execution), one);
    Tensor into(f32, one.shape);
    internal::solve_into(one, execution, into);
    expect_bits(into, one);
  }
}

TEST_P(TwoRegions, KeepTheirPlacesInASampleAndInItsCopy) {
  const internal::Problem sample = internal::part_of(problem({{60, 150}, {5, 130}}),
                                                     {.rows = {89, 0, 10, 9, 40}, .columns = {124, 3, 64}});
  expect_bits(internal::solve(sample, execution), sample);
  const internal::Problem copy = internal::dense_copy(sample);
  expect_bits(internal::solve(copy, execution), sample);
  const internal::Selection fewer{.rows = {3, 2}, .columns = {1}};
  expect_bits(internal::solve(internal::dense_copy(internal::part_of(copy, fewer)), execution),
              internal::part_of(sample, fewer));
}

INSTANTIATE_TEST_SUITE_P(Threads, TwoRegions, testing::Values(1, 2, 7));

}  // namespace
}  // namespace lastbit::test
