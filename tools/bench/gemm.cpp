
#include <hwy/targets.h>

#include <limits>
#include <vector>

#include "floor.hpp"
#include "inputs/generate.hpp"
#include "lastbit/lastbit.hpp"
#include "products.hpp"
#include "support/random.hpp"

namespace lastbit::bench {
namespace {

using namespace formats;
using internal::normal_tensor;

constexpr int gemm_side = 2048;

struct GemmCase {
  Format format = bf16;
  GemmOptions options{.arch = "sm90", .threads = 1};
  int m = gemm_side;
  int n = gemm_side;
  int k = gemm_side;
  std::int64_t replaced = 0;  // This many random draws of an element of each operand
  double replacement = 0;     // are set to this.

  [[nodiscard]] Tensor operand(const Shape& shape, std::uint64_t seed) const {
    Tensor tensor = normal_tensor(format, shape, seed);
    internal::Random random(seed);
    for (std::int64_t i = 0; i < replaced; ++i) {
      tensor.set_bits(random.below(tensor.size()), from_double(replacement, format).code);
    }
    return tensor;
  }

  [[nodiscard]] Tensor a() const { return operand({m, k}, 1); }
  [[nodiscard]] Tensor b() const { return operand(options.transpose_b ? Shape{n, k} : Shape{k, n}, 2); }
};

Setup emulated(const GemmCase& one) {
  return [one]() -> Work { return [a = one.a(), b = one.b(), one] { (void)gemm(a, b, one.options); }; };
}

Setup sgemm_like(const GemmCase& one) {
  return
      [one] { return sgemm({.m = one.m, .n = one.n, .k = one.k, .transpose_b = one.options.transpose_b}); };
}

Setup floor_of(void (*loop)(std::int64_t products)) {
  return [loop]() -> Work { return [loop] { loop(std::int64_t{gemm_side} * gemm_side * gemm_side); }; };
}

Setup without_avx512(const Setup& setup) {
  return [setup]() -> Work {
    return [work = setup()] {
      hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
      work();
      hwy::DisableTargets(0);
    };
  };
}

// `kernel` is the instruction that makes the output under test.
Setup checked(const GemmCase& one, const std::string& kernel) {
  return [one, kernel]() -> Work {
    const Tensor a = one.a();
    const Tensor b = one.b();
    const Tensor got = gemm(a, b, {.arch = one.options.arch, .instruction = kernel});
    return [=] {
      (void)check_gemm(a, b, got, one.options, {.search = kernel.empty(), .diagnose = kernel.empty()});
    };
  };
}

}  // namespace

void add_gemm_benchmarks() {
  const auto add = [](const std::string& name, const GemmCase& one) {
    add_ratio("gemm/sgemm: " + name, emulated(one), sgemm_like(one));
  };
  for (const Format& format : {bf16, f16, e4m3, tf32})
    add("sm90 " + std::string(format.name), {.format = format});
  for (const Format& format : {bf16, tf32}) {
    add("sm80 " + std::string(format.name), {.format = format, .options = {.arch = "sm80", .threads = 1}});
  }
  add("sm90 f16, f16 accumulator",
      {.format = f16, .options = {.arch = "sm90", .acc_format = f16, .threads = 1}});
  add("sm90 e4m3, mma", {.format = e4m3, .options = {.arch = "sm90", .instruction = "mma", .threads = 1}});
  add("sm120 e4m3", {.format = e4m3, .options = {.arch = "sm120", .threads = 1}});
  add("sm90 bf16, B transposed", {.options = {.arch = "sm90", .transpose_b = true, .threads = 1}});
  add("sm90 bf16, 1024-cube", {.m = 1024, .n = 1024, .k = 1024});  // peers.py holds Python against this.
  add("sm90 bf16, M = 1", {.m = 1});
  add("sm90 bf16, M = 1, B transposed",
      {.options = {.arch = "sm90", .transpose_b = true, .threads = 1}, .m = 1});
  add("sm90 bf16, N = 1", {.n = 1});
  add("sm90 bf16, half zeros",
      {.replaced = gemm_side * gemm_side * 69 / 100});  // ln 2 draws for each element hit half.
  add("sm90 bf16, 16 NaNs in each",
      {.replaced = 16, .replacement = std::numeric_limits<double>::quiet_NaN()});
  add("sm90 bf16, 1% near 1e-30", {.replaced = gemm_side * gemm_side / 100, .replacement = 1e-30});
  add("sm90 bf16, 1% near 1e+30", {.replaced = gemm_side * gemm_side / 100, .replacement = 1e30});
  for (const Format& format : {bf16, e4m3}) {
    add_ratio("gemm/sgemm: sm90 " + std::string(format.name) + ", ours without AVX-512",
              without_avx512(emulated({.format = format})), sgemm_like({}));
  }
  add_ratio("floor/sgemm", floor_of(run_biased_floor), sgemm_like({}));
  add_ratio("floor/sgemm: by scaling", floor_of(run_scaling_floor), sgemm_like({}));
  for (const Format& format : {bf16, f16}) {
    const std::string name = "gemm/floor: sm90 " + std::string(format.name);
    add_ratio(name, emulated({.format = format}), floor_of(run_biased_floor));
    add_ratio(name + ", by scaling", emulated({.format = format}), floor_of(run_scaling_floor));
  }

  add_ratio("one thread/two threads", emulated({}), emulated({.options = {.arch = "sm90", .threads = 2}}));
  add_ratio(
      "plain/tuned: 256-cube",
      emulated(
          {.options = {.arch = "sm90", .threads = 1, .path = Path::plain}, .m = 256, .n = 256, .k = 256}),
      emulated({.m = 256, .n = 256, .k = 256}));
  const GemmCase large{.options = {.arch = "sm90"}, .m = 4096, .n = 4096, .k = 4096};
  add_ratio("check/gemm: 4096-cube, exact", checked(large, ""), emulated(large));
  add_ratio("check/gemm: 4096-cube, plausible, by the bounds alone", checked(large, "mma.m16n8k8"),
            emulated(large));
}

}  // namespace lastbit::bench
