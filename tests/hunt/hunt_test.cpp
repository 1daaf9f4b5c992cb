#include <cmath>

#include "lastbit/gtest.hpp"
#include "lastbit/rapidcheck.hpp"
#include "support/testing.hpp"

namespace lastbit::test::hunting {
namespace {

using namespace matchers;

Tensor flushed(const Tensor& x) {
  Tensor result = x.copy();
  for (std::int64_t i = 0; i < x.size(); ++i) {
    if (is_subnormal(x.bits(i), x.format()))
      result.set_bits(i, x.bits(i) & (1ULL << (x.format().bits() - 1)));
  }
  return result;
}

Tensor of_terms(const Tensor& a, const Tensor& b, const GemmOptions& options, std::int64_t first,
                std::int64_t count) {
  count = std::min(count, b.shape()[0] - first);
  return gemm(a.slice(1, first, count), b.slice(0, first, count), options);
}

using Faulty = std::function<Tensor(const Tensor&, const Tensor&, GemmOptions)>;

// Each is given options for an f32 result.
std::vector<std::pair<std::string, Faulty>> faulty_kernels() {
  using T = const Tensor&;
  using O = const GemmOptions&;
  return {
      {"truncated output",
       [](T a, T b, O o) { return cast(gemm(a, b, o), bf16, {.round = Rounding::toward_zero}); }},
      {"output tie rounded away",
       [](T a, T b, O o) { return cast(gemm(a, b, o), f16, {.round = Rounding::nearest_away}); }},
      {"output rounded twice", [](T a, T b, O o) { return cast(cast(gemm(a, b, o), f16), bf16); }},
      {"ragged tail dropped",
       [](T a, T b, O o) { return of_terms(a, b, o, 0, b.shape()[0] < 64 ? 64 : b.shape()[0] / 64 * 64); }},
      {"narrow accumulator",
       [](T a, T b, GemmOptions o) {
         for (std::int64_t k = 0; k < b.shape()[0]; k += 32) {
           o.acc_init = cast(cast(of_terms(a, b, o, k, 32), bf16), f32);
         }
         return *o.acc_init;
       }},
      {"narrow partial sums",
       [](T a, T b, O o) {
         if (b.shape()[0] <= 128) return gemm(a, b, o);
         const auto part = [&](auto k, auto n) { return cast(cast(of_terms(a, b, o, k, n), f16), f32); };
         return op("add", {part(0, 128), part(128, 1024)}, {.like = {.vendor = Vendor::cuda}});
       }},
      {"A flushed", [](T a, T b, O o) { return gemm(flushed(a), b, o); }},
      {"B flushed", [](T a, T b, O o) { return gemm(a, flushed(b), o); }},
      {"output flushed", [](T a, T b, O o) { return flushed(cast(gemm(a, b, o), f16)); }},
      {"wrong format",
       [](T a, T b, O o) {
         const Format other = a.format() == e4m3 ? e5m2 : a.format() == f16 ? bf16 : f16;
         return gemm(a.reinterpreted(other), b.reinterpreted(other), o);
       }},
      {"B transposed",
       [](T a, T b, O o) {
         return gemm(a, Tensor::view(b.data(), b.format(), b.shape(), {1, b.shape()[0]}), o);
       }},
      {"last ragged column unwritten",
       [](T a, T b, O o) {
         Tensor d = gemm(a, b, o);
         if (const std::int64_t n = d.shape()[1]; n > 16 && n % 16 != 0) d.set_bits(d.size() - 1, 0);
         return d;
       }},
      {"constant factor",
       [](T a, T b, O o) {
         const Tensor factor = Tensor::from_values(f32, {}, {1 + 0x1p-20});
         return op("mul", {gemm(a, b, o), factor}, {.like = {.vendor = Vendor::cuda}});
       }},
      {"other architecture",
       [](T a, T b, GemmOptions o) {
         o.arch = o.arch == "sm90" ? "sm89" : "sm90";
         return gemm(a, b, o);
       }},
  };
}

void expect_small_and_real(const HuntResult& result, const TensorFunction& function) {
  ASSERT_THAT(result, ::testing::Not(finds_nothing()));
  const Counterexample& found = *result.counterexample;
  EXPECT_LE(found.terms, 8) << to_text(result);
  for (const Tensor& input : std::span(found.inputs).first(std::min<std::size_t>(found.inputs.size(), 2))) {
    EXPECT_LE(input.size() - std::ranges::count(codes_of(input), 0), found.terms);
  }
  EXPECT_THAT(function(found.inputs), has_bits_of(found.got));
}

TEST(Hunt, FindsEachPlantedFaultAndShrinksItToAFewTerms) {
  static std::uint64_t seed = 0;  // --gtest_repeat goes on to other seeds.
  for (const auto& [arch, format] : {std::pair("sm80", f16), {"sm90", bf16}, {"sm90", e4m3}}) {
    for (const auto& [name, kernel] : faulty_kernels()) {
      SCOPED_TRACE(name + " on " + arch + " in " + std::string(format.name));
      const GemmOptions options{.arch = arch, .threads = 1};
      const BinaryFunction function = [&, faulty = kernel](const Tensor& a, const Tensor& b) {
        return faulty(a, b, options);
      };
      const HuntResult result = hunt_gemm(function, format, format, options, {.seed = ++seed});
      expect_small_and_real(result, [&](const auto& in) { return function(in[0], in[1]); });
      if (!result.counterexample) continue;
      const auto& [inputs, got, report, terms, pattern] = *result.counterexample;
      GemmOptions stated = options;
      stated.out_format = got.format();
      EXPECT_NE(codes_of(got), codes_of(gemm(inputs[0], inputs[1], stated)));
    }
  }
}

TEST(Hunt, FindsSwappedScales) {
  const auto on = [](const GemmOptions& stated, std::size_t of_a, std::size_t of_b) -> TensorFunction {
    return [=](const std::vector<Tensor>& in) {
      GemmOptions options = stated;
      options.scale_a = in[of_a];
      options.scale_b = in[of_b];
      return gemm(in[0], in[1], options);
    };
  };
  const HuntOptions square{.trials = 11, .largest = {4, 4, 256}, .multiple = {4, 4, 1}};
  for (const auto& [arch, scale, block] : {std::tuple("sm120", e8m0, 32), {"sm90", f32, 128}}) {
    const GemmOptions options{.arch = arch, .transpose_b = true, .threads = 1};
    EXPECT_THAT(hunt_scaled_gemm(on(options, 2, 3), e4m3, e4m3, scale, block, options, square),
                finds_nothing());
    const TensorFunction swapped = on(options, 3, 2);
    expect_small_and_real(hunt_scaled_gemm(swapped, e4m3, e4m3, scale, block, options, square), swapped);
  }
}

TEST(Hunt, KeepsTheInputsOfASparseUnitSparse) {
  const GemmOptions options{.arch = "sm80", .instruction = "mma.sp", .threads = 1};
  const auto kernel = [&](const Tensor& a, const Tensor& b) { return gemm(a, flushed(b), options); };
  expect_small_and_real(hunt_gemm(kernel, f16, f16, options),
                        [&](const auto& in) { return kernel(in[0], in[1]); });
}

TEST(Hunt, FindsFaultsOfConvolutionsInEveryDirection) {
  using enum Convolution::Direction;
  const GemmOptions options{.arch = "sm80", .threads = 1};
  for (const Convolution& stated :
       {Convolution{.pad = {1}},
        Convolution{.layout = Convolution::Layout::nhwc, .stride = {2, 1}, .groups = 2},
        Convolution{.direction = dgrad, .stride = {2}, .pad = {1}},
        Convolution{.direction = wgrad, .pad = {1, 0}}}) {
    using T = const Tensor&;
    const auto correct = [&](T x, T w) { return conv(x, w, stated, options); };
    EXPECT_THAT(hunt_conv(correct, f16, f16, stated, options, {.trials = 22}), finds_nothing());
    const std::vector<BinaryFunction> faults{
        [&](T x, T w) { return correct(flushed(x), w); },
        [&](T x, T w) { return cast(correct(x, w), f16, {.round = Rounding::toward_zero}); },
        [&](T x, T w) { return conv(x, w, stated, {.arch = "sm90", .threads = 1}); },
        [&](T x, T w) {  // The last of several positions is never read.
          Tensor cut = x.copy();
          if (x.shape().back() > 4) cut.set_bits(x.size() - 1, 0);
          return correct(cut, w);
        }};
    for (const BinaryFunction& fault : faults) {
      expect_small_and_real(hunt_conv(fault, f16, f16, stated, options),
                            [&](const auto& in) { return fault(in[0], in[1]); });
    }
  }
  const auto line = [&](const Tensor& x, const Tensor& w) {
    EXPECT_EQ(x.rank(), 3);
    return conv(x, w, {.dilation = {2}}, options);
  };
  EXPECT_THAT(
      hunt_conv(line, f16, f16, {.dilation = {2}}, options, {.trials = 11, .largest = {2, 8, 8, 9, 4}}),
      finds_nothing());
}

TEST(Hunt, PassesACorrectKernelAndRespectsItsTiles) {
  const GemmOptions options{.arch = "h100", .transpose_b = true, .threads = 1};
  const auto kernel = [&](const Tensor& a, const Tensor& b) {
    EXPECT_EQ(a.shape()[0], 16);
    EXPECT_EQ(b.shape()[0] % 8, 0);
    EXPECT_EQ(b.shape()[1] % 32, 0);
    return gemm(a, b, options);
  };
  const HuntOptions tiles{.trials = 30, .largest = {16, 24, 100}, .multiple = {16, 8, 32}};
  const HuntResult result = hunt_gemm(kernel, bf16, bf16, options, tiles);
  EXPECT_THAT(result, finds_nothing());
  EXPECT_EQ(result.calls, 30);

  const auto faulty = [&](const Tensor& a, const Tensor& b) { return kernel(flushed(a), b); };
  const HuntResult found = hunt_gemm(faulty, bf16, bf16, options, tiles);
  ASSERT_TRUE(found.counterexample);
  EXPECT_EQ(found.counterexample->inputs[1].shape(), (Shape{8, 32}));
}

TEST(Hunt, AcceptsAnotherOrderOnlyIfAskedTo) {
  const GemmOptions options{.arch = "a100", .threads = 1};
  const auto halves = [&](const Tensor& a, const Tensor& b) {
    const std::int64_t half = b.shape()[0] / 32 * 16;
    return op("add", {of_terms(a, b, options, half, 1024), of_terms(a, b, options, 0, half)});
  };
  HuntOptions hunt{.trials = 11, .largest = {4, 4, 100}};
  EXPECT_TRUE(hunt_gemm(halves, f16, f16, options, hunt).counterexample);
  hunt.accept = Verdict::plausible;
  EXPECT_THAT(hunt_gemm(halves, f16, f16, options, hunt), finds_nothing());
}

TEST(Hunt, ShrinksElementwiseFaultsToOneElement) {
  using In = const std::vector<Tensor>&;
  const std::vector<std::pair<std::string, TensorFunction>> faults{
      {"add", [](In x) { return op("add", x, {.round = Rounding::nearest_away}); }},
      {"mul", [](In x) { return flushed(op("mul", x)); }},
      {"mul", [](In x) { return op("mul", x, {.overflow = Overflow::saturate}); }},
      {"fma", [](In x) { return op("muladd", x); }},
      {"div", [](In x) { return op("mul", {x[0], op("rcp", {x[1]})}); }}};
  for (const auto& [name, function] : faults) {
    for (const Format& format : {f32, bf16}) {
      SCOPED_TRACE(name);
      const HuntResult result = hunt_op(function, name, format);
      expect_small_and_real(result, function);
      if (result.counterexample) {
        EXPECT_EQ(result.counterexample->got.size(), 1);
      }
    }
  }
  const auto twice = [](const Tensor& x) { return cast(cast(x, f16), e4m3); };
  expect_small_and_real(hunt_cast(twice, f32, e4m3), [&](In x) { return twice(x[0]); });
}

TEST(Hunt, AvoidsInputsThatHaveNoResult) {
  const HuntOptions hunt{.trials = 11, .largest = {64}};
  EXPECT_THAT(hunt_op([](const auto& x) { return op("div", x); }, "div", s8, {}, hunt), finds_nothing());
  EXPECT_THAT(hunt_cast([](const Tensor& x) { return cast(x, e2m1); }, f16, e2m1, {}, hunt), finds_nothing());
}

TEST(Hunt, RefusesWhatItCannotRun) {
  const auto first = [](const Tensor& a, const Tensor&) { return cast(a, f32); };
  const GemmOptions options{.arch = "sm80"};
  EXPECT_REFUSED(hunt_gemm(first, f16, f16, options, {.largest = {2, 3, 4}, .multiple = {2, 3, 4}}),
                 "mismatched shapes");
  EXPECT_REFUSED(hunt_gemm(first, f16, f16, options, {.largest = {2, 3}}), "M, N and K");
  EXPECT_REFUSED(hunt_gemm(first, f16, f16, options, {.largest = {2, 3, 4}, .multiple = {4, 1, 1}}),
                 "no multiple");
  EXPECT_REFUSED(hunt_gemm(first, f16, f16, options, {.trials = 0}), "at least one trial");
}

TEST(Adapters, RapidcheckShrinksAFlushToOneProduct) {
  const GemmOptions options{.arch = "sm80", .threads = 1};
  const auto fails = [&](const GemmInputs& in) {
    return codes_of(gemm(flushed(in.a), in.b, options)) != codes_of(gemm(in.a, in.b, options));
  };
  const auto inputs = gen::gemm_inputs(f16, f16, {9, 9, 70}, Pattern::subnormals)(rc::Random(3));
  ASSERT_TRUE(fails(inputs.value()));
  ASSERT_GT(inputs.value().a.size(), 8);
  const GemmInputs least = rc::shrinkable::findLocalMin(inputs, fails).first;
  EXPECT_EQ(least.a.shape(), (Shape{1, 1}));
  EXPECT_TRUE(is_subnormal(least.a.bits(0), f16));
  EXPECT_EQ(least.b.value(0), 1);
}

RC_GTEST_PROP(Adapters, CodesFitTheirFormat, ()) {
  const Format format = draw_from(all_formats());
  RC_ASSERT(std::bit_width(*gen::code(format)) <= static_cast<unsigned>(format.bits()));
}

TEST(Adapters, MatchersExplainWithTheReport) {
  const auto [a, b] = generate_gemm(f16, f16, {4, 4, 64}, {.pattern = Pattern::normal});
  const auto product = is_gemm_of(a, b, {.arch = "a100"});
  EXPECT_THAT(gemm(a, b, {.arch = "a100"}), product);
  ::testing::StringMatchResultListener listener;
  EXPECT_FALSE(product.MatchAndExplain(Tensor(f32, {4, 4}), &listener));
  EXPECT_THAT(listener.str(), ::testing::StartsWith("which is wrong"));
  EXPECT_THAT(cast(a, e4m3), is_cast_of(a, e4m3));
  EXPECT_THAT(op("abs", {a}), ::testing::Not(is_op_of("neg", {a})));
}

}  // namespace
}  // namespace lastbit::test::hunting
