#include "products.hpp"

#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "inputs/generate.hpp"
#include "lastbit/lastbit.hpp"
#include "support/fail.hpp"
#include "support/random.hpp"

namespace lastbit::bench {
namespace {

double twisted(double value, Twist twist, const Format& format, internal::Random& random) {
  const int reach = std::clamp(format.bias - 3, 0, 55);
  switch (twist) {
    case Twist::nans:
      return format.has_nan() && random.below(100) == 0 ? std::numeric_limits<double>::quiet_NaN() : value;
    case Twist::infinities:
      return random.below(100) == 0 ? std::copysign(std::numeric_limits<double>::infinity(), value) : value;
    case Twist::tiny: return value * std::max(1e-20, std::ldexp(1.0, format.min_exponent()));
    case Twist::spread: return std::ldexp(value, static_cast<int>(random.below(2 * reach + 1)) - reach);
    default: return value;
  }
}

void twist_values(Tensor& tensor, Twist twist, std::uint64_t seed) {
  internal::Random random(seed);
  const Format& format = tensor.format();
  for (std::int64_t i = 0; twist != Twist::none && i < tensor.size(); ++i)
    tensor.set_bits(i, from_double(twisted(tensor.value(i), twist, format, random), format).code);
}

// Over a few binades around 1.
Tensor block_scales(const Format& format, const Shape& shape, std::uint64_t seed) {
  Tensor tensor(format, shape);
  internal::Random random(seed);
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set_bits(i, format == formats::e8m0 ? 124 + random.below(6) : 40 + random.below(32));
  return tensor;
}

}  // namespace

UnitInfo unit_named(std::string_view name) {
  const std::vector<UnitInfo> all = units();
  const auto found = std::ranges::find(all, name, &UnitInfo::name);
  if (found == all.end()) internal::fail("no unit is called {}", name);
  return *found;
}

Work unit_product(const UnitInfo& unit, const Extents& extents, const Data& data) {
  const auto [m, n, k, batch, transpose_b] = extents;
  GemmInputs inputs =
      data.pattern != Pattern::normal
          ? generate_gemm(unit.a, unit.b, {m, n, k}, {.pattern = data.pattern, .target = unit.accumulator})
          : GemmInputs{generate(unit.a, {batch, m, k}, {.pattern = Pattern::normal, .seed = 1}),
                       generate(unit.b, transpose_b ? Shape{batch, n, k} : Shape{batch, k, n},
                                {.pattern = Pattern::normal, .seed = 2})};
  twist_values(inputs.a, data.twist, 1);
  twist_values(inputs.b, data.twist, 2);
  for (std::int64_t i = 0; unit.sparse_group != 0 && i < inputs.a.size(); ++i) {
    if (i % unit.sparse_group >= unit.sparse_group / 2) inputs.a.set_bits(i, 0);
  }
  const std::string kind = unit.instruction == "mma.m8n8k4" ? "mma" : unit.instruction;
  GemmOptions options{.arch = unit.arch,
                      .instruction = kind + "." + unit.shapes.back(),
                      .acc_format = unit.accumulator,
                      .transpose_b = transpose_b,
                      .threads = 1};
  if (unit.scale_block != 0) {
    const int blocks = (k + unit.scale_block - 1) / unit.scale_block;
    options.scale_a = block_scales(unit.scale, {m, blocks}, 3);
    options.scale_b = block_scales(unit.scale, transpose_b ? Shape{n, blocks} : Shape{blocks, n}, 4);
  }
  return [inputs, options] { (void)gemm(inputs.a, inputs.b, options); };
}

Work sgemm(const Extents& extents) {
  const std::int64_t m = extents.m;
  const std::int64_t n = extents.n;
  const std::int64_t k = extents.k;
  return [a = internal::normal_tensor(formats::f32, {extents.batch, m, k}, 1),
          b = internal::normal_tensor(formats::f32, {extents.batch, k, n}, 2),
          d = std::vector<float>(extents.batch * m * n), extents, m, n, k]() mutable {
    const bool turned = extents.transpose_b;
    for (int i = 0; i < extents.batch; ++i) {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, turned ? CblasTrans : CblasNoTrans, extents.m, extents.n,
                  extents.k, 1, reinterpret_cast<const float*>(a.data()) + i * m * k, extents.k,
                  reinterpret_cast<const float*>(b.data()) + i * k * n, turned ? extents.k : extents.n, 0,
                  d.data() + i * m * n, extents.n);
    }
  };
}

}  // namespace lastbit::bench
