// Operations against the Boost.Multiprecision judge, and functions against the C library's long doubles.
#include <cfenv>
#include <cmath>
#include <cstdlib>
#include <map>

#include "ops/operation.hpp"
#include "support/op_judge.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"

namespace lastbit::test::op_judged {
namespace {

using Cases = std::vector<OperandCodes>;

constexpr std::array modes{Rounding::nearest_even, Rounding::nearest_away, Rounding::nearest_zero,
                           Rounding::toward_zero,  Rounding::up,           Rounding::down,
                           Rounding::to_odd};
constexpr std::array unary_names{"sqrt", "rcp", "floor", "ceil", "trunc", "roundeven"};
constexpr std::array binary_names{"add",       "sub", "mul", "div",     "rem",
                                  "remainder", "min", "max", "min_nan", "max_nan"};
constexpr std::array comparison_names{"eq",  "ne",  "lt",  "le",  "gt",  "ge",      "equ",
                                      "neu", "ltu", "leu", "gtu", "geu", "ordered", "unordered"};

// The target sweep_ops sets this. Without it, the larger spaces are sampled.
bool sweeping() {
  return std::getenv("LASTBIT_SWEEP") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

// Every combination of codes, or `sample` of them.
Cases combinations(const Format& format, int arity, std::uint64_t sample) {
  const int width = format.bits();
  const std::uint64_t all = std::uint64_t{1} << (width * arity);
  const std::uint64_t count =
      sweeping() && all <= 65536 ? all : std::min(all, sample * (sweeping() ? 64 : 1));
  Cases cases(count);
  internal::Random random(all + format.fraction_bits);
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t key = count == all ? i : random.next();
    for (int k = 0; k < arity; ++k) cases[i][k] = (key >> (k * width)) & detail::low_bits(width);
  }
  return cases;
}

std::vector<Tensor> as_operands(std::string_view name, const Format& format, const Cases& cases) {
  std::vector<Tensor> operands;
  for (int k = 0; k < internal::find_operation(name).arity; ++k) {
    std::vector<std::uint64_t> codes(cases.size());
    std::ranges::transform(cases, codes.begin(), [k](const OperandCodes& one) { return one[k]; });
    operands.push_back(Tensor::from_bits(format, {std::ssize(codes)}, codes));
  }
  return operands;
}

std::string describe(std::string_view name, const Format& format, const OperandCodes& codes,
                     std::uint64_t got) {
  std::ostringstream text;
  text << name << ' ' << format.name << std::hex << ' ' << codes[0] << ' ' << codes[1] << ' ' << codes[2]
       << " gave " << got << ' ';
  return text.str();
}

// Empty if the library agrees with the judge in every mode and under every overflow policy.
std::string float_disagreement(std::string_view name, const Format& format, const Cases& cases) {
  Cases defined;
  std::vector<Placed> placed;
  for (const OperandCodes& codes : cases) {
    const Placed one = judge_float_op(name, format, codes);
    if (one.kind == Placed::Kind::nan && !format.has_nan()) {
      if (refusal([&] { (void)op(name, as_operands(name, format, {codes})); }).empty())
        return "a NaN was not refused";
      continue;
    }
    defined.push_back(codes);
    placed.push_back(one);
  }
  const std::vector<Tensor> operands = as_operands(name, format, defined);
  for (const Rounding mode : modes) {
    for (const Overflow policy : {Overflow::nonfinite, Overflow::saturate, Overflow::propagate}) {
      const auto got = codes_of(op(name, operands, {.round = mode, .overflow = policy, .threads = 1}));
      for (std::size_t i = 0; i < got.size(); ++i) {
        if (got[i] == judge_rounding(placed[i], format, mode, policy)) continue;
        return describe(name, format, defined[i], got[i]) + std::string(to_string(mode)) + ' ' +
               std::string(to_string(policy));
      }
      if (!placed.empty() && placed[0].kind == Placed::Kind::truth) return "";
    }
  }
  return "";
}

std::vector<Format> small_floats(bool p3109) {
  std::vector<Format> list;
  if (!p3109)
    return {e4m3, e5m2, e4m3fnuz, e5m2fnuz, e4m3b11fnuz, e4m3ieee, e3m4, e3m2, e2m3, e2m1, e8m0, ue4m3};
  for (int width = 3; width <= 8; ++width) {
    for (int precision = 1; precision <= width; ++precision) {
      for (const std::string kind : {"se", "sf", "ue", "uf"}) {
        if (precision == width && kind[0] == 's') continue;
        list.push_back(
            parse_format("binary" + std::to_string(width) + 'p' + std::to_string(precision) + kind));
      }
    }
  }
  return list;
}

void expect_agreement(const Format& format, std::uint64_t sample) {
  for (const char* name : unary_names)
    EXPECT_EQ(float_disagreement(name, format, combinations(format, 1, sample)), "");
  const Cases pairs = combinations(format, 2, sample);
  for (const char* name : binary_names) EXPECT_EQ(float_disagreement(name, format, pairs), "");
  for (const char* name : comparison_names) EXPECT_EQ(float_disagreement(name, format, pairs), "");
  EXPECT_EQ(float_disagreement("fma", format, combinations(format, 3, sample)), "");
}

TEST(OpJudged, NamedFormatsOfEightBitsOrFewer) {
  for (const Format& format : small_floats(false)) expect_agreement(format, 1024);
}

TEST(OpJudged, P3109FormatsOfEightBitsOrFewer) {
  for (const Format& format : small_floats(true)) expect_agreement(format, 32);
}

TEST(OpJudged, OneOperandOfSixteenBits) {
  for (const Format& format : {f16, bf16}) {
    for (const char* name : unary_names)
      EXPECT_EQ(float_disagreement(name, format, combinations(format, 1, 512)), "");
  }
}

// Edge exponents crossed with edge fractions. Short fractions and close exponents make ties.
std::uint64_t edge_code(const Format& format, std::int64_t near_field, internal::Random& random) {
  const std::int64_t top = (1 << format.exponent_bits) - 1;
  const std::int64_t reach = format.fraction_bits + 3;
  const std::array<std::int64_t, 6> fields{random.below(2),   top - random.below(2),
                                           random.below(top), format.bias + random.below(reach),
                                           near_field,        near_field - random.below(reach)};
  const auto run = [&] { return detail::low_bits(static_cast<int>(random.below(format.fraction_bits + 1))); };
  const std::array<std::uint64_t, 6> fractions{
      0, run(), ~run(), run() + 1, random.next() & ~run(), random.next()};
  const auto field = static_cast<std::uint64_t>(std::clamp<std::int64_t>(fields[random.below(6)], 0, top));
  const std::uint64_t fraction = fractions[random.below(6)] & detail::low_bits(format.fraction_bits);
  return detail::pack(random.below(2) == 0, field << format.fraction_bits | fraction, format);
}

Cases edge_cases(const Format& format, std::uint64_t seed, int count) {
  internal::Random random(seed);
  Cases cases(count);
  for (OperandCodes& codes : cases) {
    const std::int64_t field = random.below(1 << format.exponent_bits);
    for (std::uint64_t& code : codes) code = edge_code(format, field, random);
    if (random.below(2) == 0) {
      // An addend that cancels all of the product but its rounding error.
      const Placed product = judge_float_op("mul", format, codes);
      codes[2] = detail::pack(!product.negative, product.magnitude, format);
    }
  }
  return cases;
}

RC_GTEST_PROP(OpJudged, WideFormatsAtTiesAndEdges, ()) {
  const Format format = draw_from(std::array{f16, bf16, tf32, f32, f64});
  const Cases cases = edge_cases(format, draw_seed(), sweeping() ? 2000 : 24);
  for (const char* name : {"add", "mul", "div", "fma", draw_from(unary_names), draw_from(binary_names),
                           draw_from(comparison_names)}) {
    RC_ASSERT(float_disagreement(name, format, cases) == std::string());
  }
}

std::string integer_disagreement(std::string_view name, const Format& format, Cases cases, bool saturate) {
  const int arity = internal::find_operation(name).arity;
  const bool multiplies = name == "fma" || name == "muladd";
  for (OperandCodes& codes : cases) {
    if (!multiplies) codes[2] = arity == 3 ? codes[2] & 1 : 0;
    if ((name == "div" || name == "rem") && codes[1] == 0) codes[1] = 1;
  }
  const auto got = codes_of(
      op(name, as_operands(name, format, cases), {.like = {Vendor::cuda}, .sat = saturate, .threads = 1}));
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] != judge_integer_op(name, format, cases[i], saturate))
      return describe(name, format, cases[i], got[i]);
  }
  return "";
}

std::string any_integer_disagreement(const Format& format, const Cases& cases) {
  std::string found;
  for (const char* name :
       {"add", "sub", "mul", "div", "rem", "fma", "muladd", "min", "max", "abs", "neg", "addc", "subb"}) {
    found +=
        integer_disagreement(name, format, cases, false) + integer_disagreement(name, format, cases, true);
  }
  for (const char* name : {"mulhi", "and", "or", "xor", "not", "shl", "shr", "carry", "borrow", "clz", "ctz",
                           "popc", "brev", "eq", "ne", "lt", "le", "gt", "ge"}) {
    found += integer_disagreement(name, format, cases, false);
  }
  return found;
}

TEST(OpJudged, IntegersOfEightBitsOrFewer) {
  for (const Format& format : {s8, u8, s4, u4}) {
    Cases cases = combinations(format, 2, 1024);
    for (const std::uint64_t third : {0, 1}) {
      for (OperandCodes& codes : cases) codes[2] = third;
      EXPECT_EQ(any_integer_disagreement(format, cases), "");
    }
  }
}

RC_GTEST_PROP(OpJudged, WideIntegersAtTheEdges, ()) {
  const Format format = draw_from(std::array{s16, u16, s32, u32, s64, u64});
  internal::Random random(draw_seed());
  Cases cases(12);
  for (OperandCodes& codes : cases) {
    for (std::uint64_t& code : codes) {
      const std::uint64_t half = std::uint64_t{1} << (format.bits() - 1);
      const std::array<std::uint64_t, 5> centres{0, half, half >> random.below(64), random.next() % 70,
                                                 random.next()};
      code = (centres[random.below(5)] + random.next() % 3 - 1) & detail::low_bits(format.bits());
    }
  }
  RC_ASSERT(any_integer_disagreement(format, cases) == std::string());
}

using Host = std::function<long double(long double, long double)>;

std::map<std::string, Host> host_functions() {
  std::map<std::string, Host> table{{"pow", powl}, {"hypot", hypotl}, {"atan2", atan2l}};
  table["rsqrt"] = [](long double x, long double) { return 1 / sqrtl(x); };
  const std::map<std::string, long double (*)(long double)> unary{
      {"cbrt", cbrtl},   {"exp", expl},   {"exp2", exp2l},   {"exp10", exp10l},  {"expm1", expm1l},
      {"log", logl},     {"log2", log2l}, {"log10", log10l}, {"log1p", log1pl},  {"sin", sinl},
      {"cos", cosl},     {"tan", tanl},   {"asin", asinl},   {"acos", acosl},    {"atan", atanl},
      {"sinh", sinhl},   {"cosh", coshl}, {"tanh", tanhl},   {"asinh", asinhl},  {"acosh", acoshl},
      {"atanh", atanhl}, {"erf", erfl},   {"erfc", erfcl},   {"tgamma", tgammal}};
  for (const auto& [name, function] : unary)
    table[name] = [f = function](long double x, long double) { return f(x); };
  return table;
}

// The C library's result, moved both ways by more than its error.
std::array<Number, 2> host_enclosure(const Host& host, const Format& format, const OperandCodes& codes) {
  std::feclearexcept(FE_ALL_EXCEPT);
  const volatile long double result = host(to_double(codes[0], format), to_double(codes[1], format));
  const bool negative = std::signbit(result);
  Number number = decode(std::bit_cast<std::uint64_t>(static_cast<double>(result)), f64);
  if (std::isinf(result) && std::fetestexcept(FE_OVERFLOW) != 0) number = {{}, negative, 20000, 1};
  if (result == 0 && std::fetestexcept(FE_UNDERFLOW) != 0) number = {{}, negative, -20000, 1};
  if (!std::isfinite(result) || result == 0) return {number, number};
  int exponent = 0;
  const auto significand =
      static_cast<std::uint64_t>(std::ldexp(std::frexp(std::abs(result), &exponent), 63));
  return {Number{{}, negative, exponent - 63, significand - 16},
          Number{{}, negative, exponent - 63, significand + 16}};
}

std::string function_disagreement(const std::string& name, const Host& host, const Format& format,
                                  const Cases& cases) {
  const std::vector<Tensor> operands = as_operands(name, format, cases);
  for (const Rounding mode : modes) {
    if (!sweeping() && mode != Rounding::nearest_even && mode != Rounding::up) continue;
    const auto got = codes_of(op(name, operands, {.round = mode, .threads = 1}));
    for (std::size_t i = 0; i < got.size(); ++i) {
      const auto [low, high] = host_enclosure(host, format, cases[i]);
      const std::uint64_t inner = encode(low, format, mode).code;
      const std::uint64_t outer = encode(high, format, mode).code;
      // Rounding to odd leaves room for an exact result between the two.
      if (got[i] == inner || got[i] == outer ||
          (got[i] > inner && got[i] < outer && mode == Rounding::to_odd))
        continue;
      return describe(name, format, cases[i], got[i]) + std::string(to_string(mode));
    }
  }
  return "";
}

TEST(OpJudged, FunctionsAgreeWithTheCLibrary) {
  const std::map<std::string, Host> hosts = host_functions();
  for (const internal::RealFunction& function : internal::real_functions()) {
    const std::string name(function.name);
    for (const Format& format : {e4m3, e5m2, e4m3fnuz, f16, bf16}) {
      EXPECT_EQ(
          function_disagreement(name, hosts.at(name), format, combinations(format, function.arity, 256)), "");
    }
    for (const Format& format : {f32, f64}) {
      EXPECT_EQ(
          function_disagreement(name, hosts.at(name), format, edge_cases(format, 1, sweeping() ? 5000 : 100)),
          "");
    }
  }
}

// An enclosure cannot tell an exact result from its neighbours, nor on which side of x the value sin(x) lies.
TEST(OpJudged, FunctionsKnowTheirExactCases) {
  const auto result = [](const char* name, Rounding mode, const std::vector<double>& values) {
    std::vector<Tensor> operands(values.size());
    std::ranges::transform(values, operands.begin(),
                           [](double x) { return Tensor::from_values(f32, {}, {x}); });
    return op(name, operands, {.round = mode}).value(0);
  };
  for (const Rounding mode : modes) {
    EXPECT_EQ(result("log2", mode, {0x1p-149}), -149);
    EXPECT_EQ(result("log10", mode, {1e10}), 10);
    EXPECT_EQ(result("exp2", mode, {127}), 0x1p127);
    EXPECT_EQ(result("pow", mode, {-2, 3}), -8);
    EXPECT_EQ(result("pow", mode, {6.25, 1.5}), 15.625);
    EXPECT_EQ(result("rsqrt", mode, {0.25}), 2);
    EXPECT_EQ(result("tgamma", mode, {8}), 5040);
    EXPECT_EQ(result("hypot", mode, {3, 4}), 5);
  }
  EXPECT_EQ(result("sin", Rounding::up, {0x1p-100}), 0x1p-100);
  EXPECT_EQ(result("sin", Rounding::down, {0x1p-100}), 0x1.fffffep-101);
  EXPECT_EQ(result("tanh", Rounding::toward_zero, {0x1p100}), 0x1.fffffep-1);
  EXPECT_EQ(result("exp2", Rounding::nearest_even, {-150}), 0);
  EXPECT_EQ(result("exp2", Rounding::nearest_away, {-150}), 0x1p-149);
}

}  // namespace
}  // namespace lastbit::test::op_judged
