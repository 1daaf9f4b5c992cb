// The units beyond NVIDIA's dense floats, each against an SGEMM of the same size.
#include <cblas.h>

#include <limits>
#include <vector>

#include "bench.hpp"
#include "inputs/generate.hpp"
#include "lastbit/lastbit.hpp"
#include "support/random.hpp"

namespace lastbit::bench {
namespace {

constexpr int unit_side = 1024;

struct UnitCase {
  std::string arch;
  std::string instruction;
  Format format;
  std::string remark{};
  std::int64_t replaced = 0;  // This many random draws of an element of each operand
  double replacement = 0;     // are set to this.

  [[nodiscard]] Tensor operand(std::uint64_t seed) const {
    const Shape shape{unit_side, unit_side};
    Tensor tensor = format.is_float() ? internal::normal_tensor(format, shape, seed) : Tensor(format, shape);
    internal::Random random(seed);
    for (std::int64_t i = 0; !format.is_float() && i < tensor.size(); ++i)
      tensor.set_bits(i, random.below(std::uint64_t{1} << format.bits()));
    for (std::int64_t i = 0; i < replaced; ++i)
      tensor.set_bits(random.below(tensor.size()), from_double(replacement, format).code);
    return tensor;
  }

  // Spread over a few binades around 1.
  [[nodiscard]] Tensor scales(bool of_b) const {
    const bool nvfp4 = instruction == "mma.nvf4";
    const std::int64_t blocks = unit_side / (nvfp4 ? 16 : 32);
    Tensor tensor(nvfp4 ? formats::ue4m3 : formats::e8m0,
                  of_b ? Shape{blocks, unit_side} : Shape{unit_side, blocks});
    internal::Random random(of_b ? 3 : 4);
    for (std::int64_t i = 0; i < tensor.size(); ++i)
      tensor.set_bits(i, nvfp4 ? 40 + random.below(32) : 124 + random.below(6));
    return tensor;
  }

  [[nodiscard]] Work work() const {
    GemmOptions options{.arch = arch, .instruction = instruction, .threads = 1};
    if (instruction.ends_with("f4")) {
      options.scale_a = scales(false);
      options.scale_b = scales(true);
    }
    Tensor a = operand(1);
    for (std::int64_t i = 0; instruction == "mma.sp" && i < a.size(); i += 2) a.set_bits(i, 0);
    return [a, b = operand(2), options] { (void)gemm(a, b, options); };
  }
};

Work square_sgemm() {
  constexpr int n = unit_side;
  return [a = internal::normal_tensor(formats::f32, {n, n}, 1),
          b = internal::normal_tensor(formats::f32, {n, n}, 2),
          d = std::vector<float>(std::size_t{n} * n)]() mutable {
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, n, n, 1,
                reinterpret_cast<const float*>(a.data()), n, reinterpret_cast<const float*>(b.data()), n, 0,
                d.data(), n);
  };
}

}  // namespace

void add_unit_benchmarks() {
  using namespace formats;
  constexpr int one_percent = unit_side * unit_side / 100;
  const std::vector<UnitCase> cases{
      {"sm120", "mma.mxf8f6f4", e4m3},
      {"sm120", "mma.mxf4", e2m1},
      {"sm120", "mma.nvf4", e2m1},
      {"sm80", "mma", s8},
      {"sm80", "mma.satfinite", s8},
      {"sm80", "mma.xor", b1},
      {"sm80", "mma.sp", bf16},
      {"sm80", "mma", f64},
      {"gfx908", "mfma", f16},
      {"gfx908", "mfma", bf16},
      {"gfx90a", "mfma", f16},
      {"gfx90a", "mfma", bf16},
      {"gfx942", "mfma", bf16},
      {"gfx942", "mfma", tf32},
      {"gfx942", "mfma", e4m3fnuz},
      {"gfx942", "mfma", f32},
      {"gfx942", "mfma", bf16, ", 4 NaNs in each", 4, std::numeric_limits<double>::quiet_NaN()},
      {"gfx942", "mfma", bf16, ", 1% near 1e-30", one_percent, 1e-30},
      {"gfx1100", "wmma", f16},
      {"gfx1201", "wmma", f16},
      {"gfx1201", "wmma", e4m3}};
  for (const UnitCase& one : cases) {
    add_ratio(
        "units/sgemm: " + one.arch + " " + one.instruction + " " + std::string(one.format.name) + one.remark,
        [one] { return one.work(); }, square_sgemm);
  }
}

}  // namespace lastbit::bench
