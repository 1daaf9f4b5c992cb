// Functions on the tuned path, against MPFR. The target sweep_functions takes every operand, and not a
// sample.
#include "exact/estimate.hpp"

#include <cmath>
#include <cstdlib>

#include "ops/operation.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"

namespace lastbit::test::estimates {
namespace {

using Codes = std::vector<std::uint64_t>;

bool is_sweep() {
  return std::getenv("LASTBIT_SWEEP") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

void expect_correctly_rounded(const std::string& name, const Format& format, const Codes& x,
                              const Codes& y = {}) {
  std::vector operands{Tensor::from_bits(format, {std::ssize(x)}, x)};
  if (!y.empty()) operands.push_back(Tensor::from_bits(format, {std::ssize(y)}, y));
  const internal::RealFunction& function = *internal::find_operation(name).function;
  std::vector<Number> truth(x.size());
  for (std::size_t i = 0; i < x.size(); ++i)
    truth[i] = function.value(decode(x[i], format), decode(y.empty() ? 0 : y[i], format));
  for (const char* mode : {"rne", "rna", "rnz", "rz", "ru", "rd", "odd"}) {
    const Rounding round = parse_rounding(mode);
    const Codes got = codes_of(op(name, operands, {.round = round, .threads = 1}));
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_EQ(got[i], encode(truth[i], format, round).code)
          << name << ' ' << format.name << ' ' << mode << std::hex << ' ' << x[i] << ' '
          << (y.empty() ? 0 : y[i]);
    }
  }
}

// The sign, the exponent and the 25 leading bits, which no rounding of f32 looks beyond.
std::uint64_t interval_of(double value) { return std::bit_cast<std::uint64_t>(value) >> 28; }

// 16 times as far as an estimate needs to be.
bool is_near_boundary(double value) {
  return ((std::bit_cast<std::uint64_t>(value) + (1 << 17)) & 0xfffffff) <= 1 << 18;
}

struct HostFunction {
  const char* name;
  double (*value)(double);
};

class EstimatedFunction : public testing::TestWithParam<HostFunction> {};

TEST_P(EstimatedFunction, RoundsEvery16BitOperandCorrectly) {
  Codes codes;
  for (std::uint64_t code = 0; code < 65536; code += is_sweep() ? 1 : 64) codes.push_back(code);
  for (const Format& format : {f16, bf16}) expect_correctly_rounded(GetParam().name, format, codes);
}

TEST_P(EstimatedFunction, RoundsUsualF32OperandsCorrectly) {
  internal::Random random(1);
  Codes codes(is_sweep() ? 1'000'000 : 1000);
  for (std::uint64_t& code : codes) code = 0x39000000 + random.below(0x0a000000) + (random.below(2) << 31);
  expect_correctly_rounded(GetParam().name, f32, codes);
}

// Far from a boundary the C library's f64 is the judge, and near one MPFR is. Where a function is flat,
// billions of operands in a row get one estimate. It is monotonic, so MPFR need only judge the ends of such a
// run.
TEST_P(EstimatedFunction, RoundsEveryF32OperandCorrectly) {
  const auto [name, host] = GetParam();
  const internal::Estimator estimator = internal::find_estimator(name);
  const std::uint64_t stride = is_sweep() ? 1 : 1 << 14;
  const bool is_tanh = std::string_view(name) == "tanh";
  std::int64_t judged = 0;
  for (std::uint64_t first = 0; first < std::uint64_t{1} << 32; first += 1 << 23) {
    Codes near;
    std::uint64_t before = 1;  // The estimate of the run that is open.
    for (std::uint64_t code = first; code < first + (1 << 23); code += stride) {
      const double x = std::bit_cast<float>(static_cast<std::uint32_t>(code));
      const double estimate = estimator(x, 0).value;
      const std::uint64_t bits = std::isnan(estimate) ? 2 : std::bit_cast<std::uint64_t>(estimate);
      if (bits == before) {
        near.back() = code;
        continue;
      }
      before = 1;
      // There x - x^3/3 < tanh x < x, so it lies in the interval just inside x.
      const bool is_inside = is_tanh && std::abs(x) < 0x1p-14 && code % (256 * stride) != 0;
      const double truth = is_inside ? x * (1 - 0x1p-30) : host(x);
      if (std::abs(truth) > 0x1p-160 && std::abs(truth) < 0x1p130 && !is_near_boundary(truth)) {
        if (interval_of(estimate) != interval_of(truth)) FAIL() << std::hex << code;
      } else {
        near.insert(near.end(), 2, code);
        before = bits;
      }
    }
    near.erase(std::ranges::unique(near).begin(), near.end());
    judged += std::ssize(near);
    expect_correctly_rounded(name, f32, near);
  }
  EXPECT_GT(judged, 500);
  if (is_sweep()) std::cout << name << ": MPFR judged " << judged << " operands in every mode\n";
}

INSTANTIATE_TEST_SUITE_P(Each, EstimatedFunction,
                         testing::Values(HostFunction{"exp", std::exp}, HostFunction{"exp2", std::exp2},
                                         HostFunction{"log", std::log}, HostFunction{"log2", std::log2},
                                         HostFunction{"tanh", std::tanh}, HostFunction{"erf", std::erf}),
                         [](const auto& one) { return one.param.name; });

TEST(EstimatedPower, IsCorrectlyRoundedForSpecialAndExactCases) {
  Codes values;
  for (const double size :
       {0.0, 0x1p-149, 0x1p-40, 0.25,  0.5,    1 - 0x1p-24, 1.0,    1 + 0x1p-23, 1.5,      2.0,         3.0,
        9.0, 15.0,     81.0,    149.0, 4097.0, 0x1p24 - 1,  0x1p24, 0x1p127,     HUGE_VAL, std::nan("")}) {
    for (const double value : {size, -size}) values.push_back(from_double(value, f32).code);
  }
  Codes x;
  Codes y;
  for (const std::uint64_t base : values) {
    x.insert(x.end(), values.size(), base);
    y.insert(y.end(), values.begin(), values.end());
  }
  expect_correctly_rounded("pow", f32, x, y);
}

// The exponents spread the results over the whole range, at whose ends the error is largest.
TEST(EstimatedPower, KeepsItsBoundAndIsCorrectlyRoundedNearBoundaries) {
  const internal::Estimator estimator = internal::find_estimator("pow");
  internal::Random random(1);
  Codes near_x;
  Codes near_y;
  double worst = 0;
  for (std::int64_t i = 0; i < (is_sweep() ? 300'000'000 : 200'000); ++i) {
    const std::int64_t reach = std::int64_t{2} << random.below(29);
    const auto x =
        std::bit_cast<float>(static_cast<std::uint32_t>(0x3f800000 + random.below(2 * reach) - reach));
    const auto y =
        static_cast<float>((static_cast<double>(random.below(1 << 30)) / 0x1p30 * 200 - 110) / std::log(x));
    const double truth = std::pow(double{x}, double{y});
    if (std::abs(truth - 1) > 0x1p-29) worst = std::max(worst, std::abs(estimator(x, y).value / truth - 1));
    if (!is_near_boundary(truth) || x == 1) continue;
    near_x.push_back(std::bit_cast<std::uint32_t>(x));
    near_y.push_back(std::bit_cast<std::uint32_t>(y));
  }
  EXPECT_LT(worst, 0x1p-41);
  EXPECT_GT(near_x.size(), 100U);
  expect_correctly_rounded("pow", f32, near_x, near_y);
  if (is_sweep()) std::cout << "pow: the largest error was 2^" << std::log2(worst) << '\n';
}

}  // namespace
}  // namespace lastbit::test::estimates
