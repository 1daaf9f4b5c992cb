#include <hwy/targets.h>

#include <cfenv>
#include <cmath>

#include "ops/operation.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"

namespace lastbit::test::op_rules {
namespace {

constexpr Profile cuda{Vendor::cuda};
constexpr Profile intel{Vendor::intel};

Tensor of(const Format& format, double value) { return Tensor::from_values(format, {1}, {value}); }
Tensor coded(const Format& format, std::uint64_t code) { return Tensor::from_bits(format, {1}, {code}); }

std::uint64_t on_codes(const char* name, const Format& format, const std::vector<std::uint64_t>& codes,
                       const OpOptions& options = {}) {
  std::vector<Tensor> operands(codes.size());
  std::ranges::transform(codes, operands.begin(), [&](std::uint64_t code) { return coded(format, code); });
  return op(name, operands, options).bits(0);
}

Tensor random_codes(const Format& format, const Shape& shape, std::uint64_t seed) {
  Tensor tensor(format, shape);
  internal::Random random(seed);
  std::byte* bytes = tensor.mutable_data();
  for (std::int64_t i = 0; i < tensor.size() * format.bytes(); ++i) {
    // Half of the bytes are edges, so that zeros, subnormals, infinities and NaNs all occur.
    constexpr std::array<std::uint8_t, 8> edges{0, 0, 0x80, 0x7f, 0xff, 0x7c, 0x3c, 0x3f};
    bytes[i] = static_cast<std::byte>(random.below(2) == 0 ? edges[random.below(8)] : random.next());
  }
  return tensor;
}

bool same_bits(const Tensor& got, const Tensor& want) { return compare(got, want).mismatches == 0; }

TEST(OpPaths, VectorsEqualPlainOnEveryInstructionSet) {
  for (const Format& format : {f16, bf16, f32}) {
    const std::vector all{random_codes(format, {70001}, 1), random_codes(format, {70001}, 2),
                          random_codes(format, {70001}, 3)};
    for (const char* name : {"add", "sub", "mul", "div", "sqrt", "rcp", "fma"}) {
      if (std::string_view(name) == "fma" && format != f32) continue;
      const std::vector operands(all.begin(), all.begin() + internal::find_operation(name).arity);
      const Tensor plain = op(name, operands, {.threads = 1, .path = Path::plain});
      for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        EXPECT_TRUE(same_bits(op(name, operands, {.threads = 2}), plain))
            << name << ' ' << format.name << ' ' << hwy::TargetName(target);
      }
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

TEST(OpPaths, EstimatedFunctionsEqualPlainUnderEveryModifier) {
  for (const Format& format : {f32, bf16, e4m3, e8m0}) {
    const std::vector operands{random_codes(format, {300}, 1), random_codes(format, {300}, 2)};
    for (OpOptions options : std::vector<OpOptions>{{.overflow = Overflow::saturate},
                                                    {.overflow = Overflow::propagate},
                                                    {.like = {Vendor::torch}},
                                                    {.ftz = true},
                                                    {.sat = true},
                                                    {.relu = true}}) {
      const std::array tuned{op("pow", operands, options), op("log", {operands[0]}, options)};
      options.path = Path::plain;
      EXPECT_TRUE(same_bits(tuned[0], op("pow", operands, options))) << format.name;
      EXPECT_TRUE(same_bits(tuned[1], op("log", {operands[0]}, options))) << format.name;
    }
  }
}

TEST(OpPaths, TablesAndModifiersEqualPlain) {
  const std::vector bytes{random_codes(e4m3, {140000}, 1), random_codes(e4m3, {140000}, 2)};
  EXPECT_TRUE(same_bits(op("div", bytes), op("div", bytes, {.path = Path::plain})));
  const std::vector halves{random_codes(f16, {4096}, 1), random_codes(f16, {4096}, 2)};
  for (OpOptions options : std::vector<OpOptions>{{.round = Rounding::up},
                                                  {.overflow = Overflow::saturate},
                                                  {.like = intel},
                                                  {.like = {Vendor::torch}},
                                                  {.ftz = true},
                                                  {.sat = true},
                                                  {.relu = true}}) {
    const Tensor tuned = op("div", halves, options);
    options.path = Path::plain;
    EXPECT_TRUE(same_bits(tuned, op("div", halves, options)));
    EXPECT_FALSE(same_bits(tuned, op("div", halves)));
  }
}

TEST(OpPaths, IgnoreTheCallersRoundingMode) {
  const std::vector operands{random_codes(f32, {4096}, 1), random_codes(f32, {4096}, 2)};
  const Tensor nearest = op("mul", operands);
  std::fesetround(FE_UPWARD);
  const Tensor again = op("mul", operands, {.threads = 1});
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(same_bits(again, nearest));
}

TEST(OpShapes, BroadcastAndFollowStrides) {
  const Tensor a = random_codes(bf16, {2, 1, 70}, 1);
  const Tensor b = random_codes(bf16, {70, 9}, 2).transposed();
  const Tensor d = op("sub", {a, b});
  ASSERT_EQ(d.shape(), (Shape{2, 9, 70}));
  for (std::int64_t i = 0; i < d.size(); ++i) {
    ASSERT_EQ(d.bits(i), on_codes("sub", bf16, {a.bits(i / 630 * 70 + i % 70), b.bits(i % 630)}));
  }
  EXPECT_EQ(op("add", {Tensor(f32, {0, 3}), Tensor(f32, {1, 1})}).shape(), (Shape{0, 3}));
  EXPECT_EQ(op("neg", {Tensor(f32, {})}).bits(0), 0x80000000);
  EXPECT_REFUSED(op("add", {Tensor(f32, {2, 3}), Tensor(f32, {2})}), "[2,3] and [2] do not broadcast");
  EXPECT_REFUSED(op("add", {Tensor(u8, {1 << 20, 1}), Tensor(u8, {1 << 20})}), "MiB");
}

TEST(OpShapes, IntoAnOperandOrUnalignedMemory) {
  Tensor a = random_codes(f16, {300}, 1);
  const Tensor want = op("mul", {a, a}, {.path = Path::plain});
  std::vector<std::byte> memory(601);
  Tensor odd = Tensor::view(static_cast<void*>(memory.data() + 1), f16, {300});
  op_into(odd, "mul", {a, a});
  op_into(a, "mul", {a, a});
  EXPECT_TRUE(same_bits(odd, want));
  EXPECT_TRUE(same_bits(a, want));
  EXPECT_REFUSED(op_into(a, "lt", {a, a}), "the result is [300] u8");
}

TEST(OpRules, FusedAndUnfusedDiffer) {
  EXPECT_EQ(on_codes("fma", f16, {0x4656, 0x3145, 0x0691}), 0x3c2d);  // 3c2c by way of f32.
  const std::vector operands{random_codes(f16, {2000}, 1), random_codes(f16, {2000}, 2),
                             random_codes(f16, {2000}, 3)};
  for (const OpOptions& options : std::vector<OpOptions>{{}, {.like = {Vendor::torch}}, {.ftz = true}}) {
    const Tensor product = op("mul", {operands[0], operands[1]}, options);
    EXPECT_TRUE(same_bits(op("muladd", operands, options), op("add", {product, operands[2]}, options)));
    EXPECT_FALSE(same_bits(op("muladd", operands, options), op("fma", operands, options)));
  }
}

TEST(OpRules, Modifiers) {
  EXPECT_EQ(on_codes("mul", f16, {0x8001, 0x7000}, {.ftz = true}), 0x8000);
  EXPECT_EQ(on_codes("mul", f16, {0x8400, 0x3800}, {.ftz = true}), 0x8000);
  EXPECT_EQ(on_codes("mul", f16, {0x0400, 0x3bff}, {.ftz = true}), 0x0400);  // Rounded first.
  EXPECT_EQ(on_codes("eq", f16, {0x0001, 0x8002}, {.ftz = true}), 1);
  EXPECT_EQ(on_codes("add", f16, {0x7c00, 0xfc00}, {.sat = true}), 0);
  EXPECT_EQ(on_codes("muladd", f16, {0x4000, 0x4000, 0xc300}, {.sat = true}), 0x3800);
  EXPECT_EQ(on_codes("fma", f16, {0xbc00, 0x3c00, 0}, {.relu = true}), 0);
  EXPECT_EQ(on_codes("fma", f16, {0xfe00, 0x3c00, 0}, {.relu = true}), 0x7fff);
  EXPECT_EQ(on_codes("min", s16, {0xffff, 5}, {.relu = true}), 0);
  EXPECT_EQ(on_codes("add", s8, {100, 100}, {.overflow = Overflow::saturate}), 127);
}

TEST(OpRules, AbsAndNegTouchTheSignAlone) {
  for (const Format& format : {e4m3, e5m2, e4m3fnuz}) {
    for (std::uint64_t code = 0; code < 256; ++code) {
      const bool fixed = format == e4m3fnuz && code % 128 == 0;
      ASSERT_EQ(on_codes("neg", format, {code}), fixed ? code : code ^ 128);
      ASSERT_EQ(on_codes("abs", format, {code}), fixed ? code : code & 127);
    }
  }
  EXPECT_EQ(on_codes("neg", f16, {0x7e01}, {.like = cuda}), 0x7fff);
  EXPECT_EQ(on_codes("abs", f64, {0xfff0000000000001}, {.like = cuda}), 0xfff0000000000001);
}

TEST(OpProfiles, ShiftsAreClampedOrMasked) {
  EXPECT_EQ(on_codes("shl", u32, {1, 32}, {.like = cuda}), 0);
  EXPECT_EQ(on_codes("shr", s32, {0x80000000, 40}, {.like = cuda}), 0xffffffff);
  EXPECT_EQ(on_codes("shl", u32, {1, 32}, {.like = intel}), 1);
  EXPECT_EQ(on_codes("shl", u64, {1, 96}, {.like = intel}), std::uint64_t{1} << 32);
  EXPECT_EQ(on_codes("shl", u8, {1, 9}, {.like = intel}), 0);
  EXPECT_EQ(op("shl", {coded(u32, 1), of(s8, -1)}, {.like = intel}).bits(0), 0x80000000);
  EXPECT_REFUSED(on_codes("shl", u32, {1, 32}), "element [0]: GPUs differ on shifting u32 by 32");
}

TEST(OpProfiles, IntelDividesByTheReciprocalAndFlushesF16) {
  EXPECT_EQ(op("div", {of(f32, 169), of(f32, 13)}).value(0), 13);
  EXPECT_EQ(op("div", {of(f32, 169), of(f32, 13)}, {.like = cuda}).value(0), 13);
  EXPECT_EQ(op("div", {of(f32, 169), of(f32, 13)}, {.like = intel}).value(0), 13.000001F);
  EXPECT_EQ(on_codes("add", f16, {1, 1}, {.like = intel}), 0);
  EXPECT_EQ(on_codes("max", f16, {0x7e01, 0xfe02}, {.like = intel}), 0xfe02);
}

TEST(OpProfiles, Fp8ResultsTakeTheVendorsCast) {
  const std::vector operands{of(e4m3, 448), of(e4m3, 448)};
  EXPECT_EQ(op("add", operands).bits(0), 0x7f);
  EXPECT_EQ(op("add", operands, {.like = cuda}).bits(0), 0x7e);
  EXPECT_EQ(op("add", operands, {.like = {Vendor::ml_dtypes}}).bits(0), 0x7f);
}

TEST(OpPromotion, GivesEachLibrarysFormat) {
  struct Row {
    Format a, b;
    std::array<std::string_view, 4> wanted;  // c++, esimd, cntk, torch; empty where it is refused.
  };
  const std::vector<Row> rows{
      {f16, f16, {"f16", "f16", "f16", "f16"}},  {f16, s32, {"f16", "f16", "f32", "f16"}},
      {bf16, s64, {"bf16", "bf16", "", "bf16"}}, {f16, bf16, {"", "f32", "", "f32"}},
      {f16, f32, {"f32", "f32", "f32", "f32"}},  {bf16, f64, {"f64", "f64", "", "f64"}},
      {tf32, s32, {"", "tf32", "", ""}},         {tf32, f16, {"", "f32", "", ""}},
      {s8, s8, {"s32", "s32", "s32", "s8"}},     {s8, u8, {"s32", "s32", "s32", "s16"}},
      {s32, u32, {"u32", "u32", "u32", ""}},     {s64, u32, {"s64", "s64", "s64", ""}},
      {u8, s16, {"s32", "s32", "s32", "s16"}},   {e4m3, e5m2, {"", "", "", ""}}};
  constexpr std::array rules{Promotion::cpp, Promotion::esimd, Promotion::cntk, Promotion::torch};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < rules.size(); ++i) {
      for (const auto& operands :
           {std::vector{of(row.a, 1), of(row.b, 1)}, std::vector{of(row.b, 1), of(row.a, 1)}}) {
        std::string_view name;
        (void)refusal([&] { name = op("add", operands, {.promote = rules[i]}).format().name; });
        EXPECT_EQ(name, row.wanted[i]) << row.a.name << ' ' << row.b.name << ' ' << to_string(rules[i]);
      }
    }
  }
  EXPECT_REFUSED(op("add", {of(f16, 1), of(f32, 1)}), "--promote");
  EXPECT_EQ(op("shl", {of(u8, 255), of(u64, 4)}, {.promote = Promotion::cpp}).format(), s32);
}

TEST(OpPromotion, ChangesValues) {
  EXPECT_EQ(op("add", {of(f16, 1), of(s32, 2049)}, {.promote = Promotion::esimd}).value(0), 2048);
  EXPECT_EQ(op("add", {of(f16, 1), of(s32, 2049)}, {.promote = Promotion::cntk}).value(0), 2050);
  EXPECT_EQ(op("lt", {of(s32, -1), of(u32, 1)}, {.promote = Promotion::cpp}).bits(0), 0);
  const OpOptions torch{.promote = Promotion::torch};
  EXPECT_EQ(op("mul", {of(f16, 0.5), of(s64, 70000)}, torch).value(0), INFINITY);
  EXPECT_EQ(op("mul", {of(f16, 0.5), Tensor::from_values(s64, {}, {70000})}, torch).value(0), 35008);
  EXPECT_EQ(op("add", {of(f16, 0.5), Tensor(f64, {})}, torch).format(), f16);

  const OpOptions hipblaslt{.promote = Promotion::hipblaslt};
  EXPECT_EQ(op("add", {of(e4m3, 16), of(e4m3, 1)}, hipblaslt).value(0), 16);
  EXPECT_EQ(op("add", {of(e4m3, 448), of(e4m3, 448)}, hipblaslt).value(0), 448);
  EXPECT_EQ(op("add", {of(e4m3, 16), of(e5m2, 1)}, hipblaslt).value(0), 17);
  EXPECT_EQ(op("add", {of(e4m3, 448), of(e5m2, 448)}, hipblaslt).value(0), 896);
  EXPECT_EQ(op("mul", {of(e4m3, 448), of(e4m3, 448)}, hipblaslt).value(0), 200704);
  EXPECT_EQ(op("mul", {of(f64, 1e39), of(e4m3, 0x1p-9)}, hipblaslt).value(0), INFINITY);
}

TEST(OpUndefined, HasAResultOrAClearError) {
  const Tensor divisors = Tensor::from_values(s32, {2, 2}, {1, 2, 0, 4});
  EXPECT_REFUSED(op("div", {of(s32, 1), divisors}), "div, element [1,0]: an integer division by zero");
  EXPECT_REFUSED(op("rem", {of(s32, 1), divisors}, {.like = cuda}), "division by zero");
  constexpr std::uint64_t least = std::uint64_t{1} << 63;
  EXPECT_EQ(on_codes("div", s64, {least, UINT64_MAX}), least);
  EXPECT_EQ(on_codes("div", s64, {least, UINT64_MAX}, {.sat = true}), least - 1);
  EXPECT_EQ(on_codes("rem", s64, {least, UINT64_MAX}), 0);
  EXPECT_REFUSED(on_codes("div", e2m1, {0, 0}), "e2m1 has no NaN");
  EXPECT_EQ(on_codes("div", e2m1, {1, 0}), 7);
  EXPECT_REFUSED(on_codes("addc", u8, {0, 0, 2}), "must be 0 or 1");
}

TEST(OpUndefined, RefusesWhatMakesNoSense) {
  EXPECT_REFUSED(on_codes("plus", f32, {0}), "choose from add, sub");
  EXPECT_REFUSED(on_codes("fma", f32, {0, 0}), "takes 3 operands, not 2");
  EXPECT_REFUSED(on_codes("add", f32, {}), "takes 2 operands, not 0");
  EXPECT_REFUSED(on_codes("exp", u16, {0}), "--format");
  EXPECT_REFUSED(on_codes("xor", f32, {0, 0}), "takes integers");
  EXPECT_REFUSED(op("shl", {of(s32, 1), of(f32, 1)}), "count must be an integer");
  EXPECT_REFUSED(on_codes("div", s8, {1, 1}, {.round = Rounding::down}), "truncates");
  EXPECT_REFUSED(on_codes("not", u8, {1}, {.sat = true}), "cannot saturate");
  EXPECT_REFUSED(on_codes("lt", f32, {0, 0}, {.relu = true}), "comparison");
  EXPECT_REFUSED(on_codes("neg", f32, {0}, {.overflow = Overflow::wrap}), "cannot wrap");
  EXPECT_REFUSED(on_codes("neg", f32, {0}, {.round = Rounding::stochastic}), "stochastic");
}

}  // namespace
}  // namespace lastbit::test::op_rules
