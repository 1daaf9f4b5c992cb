#include "support/hard_inputs.hpp"
#include "support/oracle.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

bool plain_equals_oracle(HardCase one) {
  one.options.path = Path::plain;
  const Tensor d = gemm(one.a, one.b, one.options);
  const std::int64_t n = d.shape()[1];
  for (std::int64_t i = 0; i < d.size(); ++i) {
    const std::uint64_t c = one.options.acc_init ? one.options.acc_init->bits(i) : 0;
    OracleScales scales;
    if (one.options.scale_a) {
      scales = {codes_of(one.options.scale_a->slice(0, i / n, 1)),
                codes_of(one.options.scale_b->slice(1, i % n, 1))};
    }
    const std::uint64_t want = oracle_dot(one.unit, one.instruction_k, codes_of(one.a.slice(0, i / n, 1)),
                                          codes_of(one.b.slice(1, i % n, 1)), c, scales);
    if (d.bits(i) != want) return false;
  }
  return true;
}

TEST(PlainPath, EqualsTheOracleForEveryUnitShapeAndStyle) {
  std::uint64_t seed = 0;
  for_each_unit_and_style([&](const UnitInfo& unit, const std::string& shape, Style style) {
    const auto k = static_cast<std::int64_t>(1 + ++seed % (unit.scale_block != 0 ? 83 : 43));
    EXPECT_TRUE(plain_equals_oracle(hard_case(unit, shape, style, 2, 2, k, seed)))
        << unit.name << ' ' << shape << ", style " << static_cast<int>(style);
  });
}

RC_GTEST_PROP(PlainPath, EqualsTheOracleOnLongChains, ()) {
  RC_ASSERT(plain_equals_oracle(draw_any_hard_case(2, 2, 300)));
}

}  // namespace
}  // namespace lastbit::test
