// Every name of the headers that lastbit.hpp leaves out, but for lanes.hpp.
#include "lastbit/values.hpp"

#include <sstream>

#include "lastbit/eigen.hpp"
#include "lastbit/gtest.hpp"
#include "lastbit/rapidcheck.hpp"
#include "require.hpp"

namespace {

using namespace lastbit;

void use_value_types() {
  static_assert(std::is_same_v<f16, Float<formats::f16, Overflow::nonfinite>> &&
                std::is_same_v<f16::Bits, std::uint16_t>);
  static_assert(f16::format == formats::f16 && e4m3::Saturating::overflow == Overflow::saturate);
  static_assert(bf16(1) + tf32(1) + e4m3(1) + e5m2(1) + e4m3fnuz(1) + e5m2fnuz(1) + e3m2(1) + e2m3(1) +
                    e2m1(1) + e8m0(1) ==
                10);
  static_assert(e4m3(1e9, Rounding::up, Overflow::saturate) == std::numeric_limits<e4m3>::max());
  static_assert(f16::stochastic(1.0, 0).bits() == 0x3c00 && static_cast<int>(f16::from_bits(0x4000)) == 2);
  f16 x{};
  std::stringstream text;
  text << f16(2);
  text >> x;
  x += 2, x -= 1, x *= 4, x /= 6;
  ++x, --x, x++, x--;
  require(+x * x / x - x + x == -f16(-2) && x < f16(3) && std::hash<f16>{}(x) == std::hash<f16>{}(f16(2)));
}

void use_functions() {
  const f16 one(1);
  require(!lastbit::isnan(one) && !lastbit::isinf(one) && lastbit::isfinite(one) && !lastbit::iszero(one));
  require(!lastbit::signbit(one) && !lastbit::isunordered(one, one) && lastbit::isnormal(one));
  require(lastbit::fpclassify(one) == FP_NORMAL && lastbit::ldexp(one, 1) == lastbit::fma(one, one, one));
  for (f16 (*function)(f16) : std::initializer_list<f16 (*)(f16)>{
           lastbit::sqrt,  lastbit::abs,   lastbit::fabs,      lastbit::floor, lastbit::ceil,  lastbit::trunc,
           lastbit::round, lastbit::rint,  lastbit::nearbyint, lastbit::rsqrt, lastbit::cbrt,  lastbit::exp,
           lastbit::exp2,  lastbit::exp10, lastbit::expm1,     lastbit::log,   lastbit::log2,  lastbit::log10,
           lastbit::log1p, lastbit::sin,   lastbit::cos,       lastbit::tan,   lastbit::asin,  lastbit::acos,
           lastbit::atan,  lastbit::sinh,  lastbit::cosh,      lastbit::tanh,  lastbit::asinh, lastbit::acosh,
           lastbit::atanh, lastbit::erf,   lastbit::erfc,      lastbit::tgamma}) {
    require(function(one) >= f16(0));
  }
  for (f16 (*function)(f16, f16) : std::initializer_list<f16 (*)(f16, f16)>{
           lastbit::copysign, lastbit::nextafter, lastbit::fmod, lastbit::remainder, lastbit::fmin,
           lastbit::fmax, lastbit::pow, lastbit::hypot, lastbit::atan2}) {
    require(function(one, one) >= f16(0));
  }
}

void use_adapters() {
  const Eigen::Matrix<f16, Eigen::Dynamic, Eigen::Dynamic> matrix =
      to_eigen<f16>(generate(formats::f16, {2, 2}, {.pattern = Pattern::counting}));
  const GemmOptions gpu{.arch = "h100"};
  const Tensor a = to_tensor(matrix);
  require(compare(matrix, a).mismatches == 0 && compare(matrix, matrix).mismatches == 0);
  static_assert(Eigen::NumTraits<f16>::digits10() == 5);

  const Tensor x = generate(formats::f16, {1, 1, 2}, {.pattern = Pattern::counting});
  using ::testing::Value;
  require(Value(a, matchers::has_bits_of(a)) &&
          Value(gemm(matrix, matrix, gpu), matchers::is_gemm_of(a, a, gpu)));
  require(Value(conv(x, x, {}, gpu), matchers::is_conv_of(x, x, {}, gpu)));
  require(Value(a, matchers::is_op_of("abs", {a})) && Value(a, matchers::is_cast_of(a, formats::f16)));
  require(Value(HuntResult{}, matchers::finds_nothing()));
  constexpr Verdict accept = Verdict::plausible;
  use(matchers::is_gemm_of(a, a, gpu, accept), matchers::is_conv_of(x, x, {}, gpu, accept),
      matchers::is_op_of("abs", {a}, {}, accept, {}), matchers::is_cast_of(a, formats::f16, {}, accept));

  std::ostringstream out;
  PrintTo(a, &out), PrintTo(compare(a, a), &out), PrintTo(HuntResult{}, &out), PrintTo(accept, &out);
  showValue(a, out), showValue(GemmInputs{a, a}, out);
  // Making a generator would compile much of rapidcheck.
  static_assert(std::is_same_v<decltype(gen::tensor(formats::f16, {2})), rc::Gen<Tensor>>);
  static_assert(std::is_same_v<decltype(gen::code(formats::f16, Pattern::ties)), rc::Gen<std::uint64_t>>);
  static_assert(
      std::is_same_v<decltype(gen::gemm_inputs(formats::f16, formats::f16, {2, 2, 2})), rc::Gen<GemmInputs>>);
}

}  // namespace

int main() {
  use_value_types();
  use_functions();
  use_adapters();
}
