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
    const std::uint64_t want = oracle_dot(one.unit, one.instruction_k, codes_of(one.a.slice(0, i / n, 1)),
                                          codes_of(one.b.slice(1, i % n, 1)), c);
    if (d.bits(i) != want) return false;
  }
  return true;
}

TEST(PlainPath, EqualsTheOracleForEveryUnitShapeAndStyle) {
  std::uint64_t seed = 0;
  for (const UnitInfo& unit : dense_nvidia_units()) {
    for (const std::string& shape : unit.shapes) {
      for (int style = 0; style < style_count; ++style) {
        ++seed;
        const auto k = static_cast<std::int64_t>(1 + seed % 43);
        ASSERT_TRUE(plain_equals_oracle(hard_case(unit, shape, static_cast<Style>(style), 2, 2, k, seed)))
            << unit.name << ' ' << shape << ", style " << style;
      }
    }
  }
}

RC_GTEST_PROP(PlainPath, EqualsTheOracleOnLongChains, ()) {
  RC_ASSERT(plain_equals_oracle(draw_hard_case(2, 2, 300)));
}

}  // namespace
}  // namespace lastbit::test
