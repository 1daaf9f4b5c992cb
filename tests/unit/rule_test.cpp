#include "exact/value.hpp"
#include "support/hard_inputs.hpp"
#include "support/oracle.hpp"
#include "support/testing.hpp"
#include "unit/dot.hpp"
#include "unit/loss.hpp"
#include "unit/select.hpp"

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

// One step against the exact sum. Normal values keep clear of flushes and of the exponent floor.
TEST(Losses, CoverAStepAndItsTraceEndsInItsResult) {
  std::uint64_t seed = 0;
  for (const UnitInfo& unit : units()) {
    if (!unit.a.is_float() || unit.a == f64 || unit.scale_block != 0) continue;
    const HardCase one = hard_case(unit, unit.shapes[0], Style::normal, 1, 1, 32, ++seed);
    const internal::Instruction instruction =
        internal::select_instruction(unit.arch, one.options.instruction, unit.a, unit.b, unit.accumulator);
    std::vector<Number> a;
    std::vector<Number> b;
    double sum = 0;
    double weight = 0;
    for (int k = 0; k < instruction.step_products(); ++k) {
      a.push_back(decode(one.a.bits(k), unit.a));
      b.push_back(decode(one.b.bits(k), unit.b));
      sum += one.a.value(k) * one.b.value(k);
      weight += internal::weight_of(a[k], unit.a) * internal::weight_of(b[k], unit.b);
    }
    internal::Trace trace;
    const std::uint64_t code = run_chain(instruction, a, b, 0, {}, &trace);
    const internal::Losses losses = losses_of(instruction);
    // The steps of zeros that fill the instruction can round again.
    const double steps = 1.0 * instruction.k / instruction.step_products();
    EXPECT_NEAR(to_double(code, unit.accumulator), sum,
                (instruction.k * losses.term + steps * losses.result) * weight)
        << unit.name;
    ASSERT_FALSE(trace.empty()) << unit.name;
    EXPECT_EQ(encode(trace.back().after, unit.accumulator).code, code) << unit.name;
  }
}

}  // namespace
}  // namespace lastbit::test
