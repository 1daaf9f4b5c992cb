// What a whole check costs, with the search and the diagnosis, for each way in which it can end.
#include <algorithm>
#include <stdexcept>

#include "bench.hpp"
#include "inputs/generate.hpp"
#include "lastbit/lastbit.hpp"

namespace lastbit::bench {
namespace {

constexpr std::int64_t cube_side = 4096;

Tensor cube_operand(std::uint64_t seed) {
  return internal::normal_tensor(formats::bf16, {cube_side, cube_side}, seed);
}

// `finding` is the id of the first cause, or else the verdict.
void require_finding(const std::string& name, const std::string& finding, const Report& report) {
  if ((report.causes.empty() ? std::string(to_string(report.verdict)) : report.causes[0].id) != finding)
    throw std::logic_error(name + " was misjudged:\n" + to_text(report));
}

void add_diagnosed(const std::string& name, const std::string& finding,
                   Tensor (*kernel)(const Tensor&, const Tensor&)) {
  const Setup check = [=]() -> Work {
    const Tensor a = cube_operand(1);
    const Tensor b = cube_operand(2);
    return
        [=, got = kernel(a, b)] { require_finding(name, finding, check_gemm(a, b, got, {.arch = "sm90"})); };
  };
  const Setup product = []() -> Work {
    return [a = cube_operand(1), b = cube_operand(2)] { (void)gemm(a, b, {.arch = "sm90"}); };
  };
  add_ratio("diagnosis/gemm: 4096-cube, " + name, check, product);
}

// A 32 by 64 fp8 product with scales and a bias, against a 2048-cube. Both have one thread.
void add_long_sum(const std::string& name, const std::string& finding,
                  Tensor (*kernel)(const Tensor&, const Tensor&, GemmOptions)) {
  constexpr std::int64_t terms = 14336;
  const Setup check = [=]() -> Work {
    const Tensor a = internal::normal_tensor(formats::e4m3, {32, terms}, 1);
    const Tensor b = internal::normal_tensor(formats::e4m3, {terms, 64}, 2);
    const auto scales = [](const Shape& shape) {
      std::vector<double> values(shape[0] * shape[1]);
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<float>(0.1 + 0.00137 * static_cast<double>(i));
      return Tensor::from_values(formats::f32, shape, values);
    };
    const GemmOptions options{.arch = "sm90",
                              .out_format = formats::bf16,
                              .scale_a = scales({32, 1}),
                              .scale_b = scales({1, 64}),
                              .bias = internal::normal_tensor(formats::bf16, {64}, 3),
                              .threads = 1};
    return
        [=, got = kernel(a, b, options)] { require_finding(name, finding, check_gemm(a, b, got, options)); };
  };
  const Setup product = []() -> Work {
    return [a = internal::normal_tensor(formats::bf16, {2048, 2048}, 1)] {
      (void)gemm(a, a, {.arch = "sm90", .threads = 1});
    };
  };
  add_ratio("diagnosis/2048-cube: fp8 with K = 14336, " + name, check, product);
}

// Its rows, as the kernel read them.
Tensor with_rows(const Tensor& b, std::int64_t (*source)(std::int64_t)) {
  Tensor read = b.copy();
  const std::int64_t width = b.shape()[1] * b.format().bytes();
  for (std::int64_t k = 0; k < b.shape()[0]; ++k)
    std::copy_n(b.data() + source(k) * width, width, read.mutable_data() + k * width);
  return read;
}

std::int64_t with_stale_stage(std::int64_t k) { return k / 64 == 20 ? k - 192 : k; }

void add_long_sums() {
  add_long_sum("scales rounded", "rounded-scales", [](const Tensor& a, const Tensor& b, GemmOptions options) {
    for (std::optional<Tensor>* scale : {&options.scale_a, &options.scale_b})
      *scale = cast(cast(**scale, formats::bf16), formats::f32);
    return gemm(a, b, options);
  });
  add_long_sum("a stale stage", "stale-terms", [](const Tensor& a, const Tensor& b, GemmOptions options) {
    options.schedule.promote_every = 128;
    return gemm(a, with_rows(b, with_stale_stage), options);
  });
  // Everything is tried in vain.
  add_long_sum("unrelated data", "wrong", [](const Tensor& a, const Tensor& b, GemmOptions options) {
    options.schedule.promote_every = 128;
    return gemm(a, internal::normal_tensor(b.format(), b.shape(), 4), options);
  });
}

}  // namespace

void add_diagnosis_benchmarks() {
  add_long_sums();
  add_diagnosed("a stale stage", "stale-terms", [](const Tensor& a, const Tensor& b) {
    return gemm(a, with_rows(b, with_stale_stage), {.arch = "sm90"});
  });
  add_diagnosed("unrelated data", "wrong",
                [](const Tensor& a, const Tensor&) { return gemm(a, cube_operand(3), {.arch = "sm90"}); });
  add_diagnosed("hidden split-K", "exact", [](const Tensor& a, const Tensor& b) {
    return gemm(a, b, {.arch = "sm90", .schedule = {.split_k = 4}});
  });
  add_diagnosed("hidden split-K in bf16", "exact", [](const Tensor& a, const Tensor& b) {
    return gemm(a, b, {.arch = "sm90", .out_format = formats::bf16, .schedule = {.split_k = 4}});
  });
  add_diagnosed("last term dropped", "missing-terms", [](const Tensor& a, const Tensor& b) {
    return gemm(a.slice(1, 0, cube_side - 1), b.slice(0, 0, cube_side - 1), {.arch = "sm90"});
  });
  add_diagnosed("truncated after split-K", "output-rounding", [](const Tensor& a, const Tensor& b) {
    return gemm(a, b,
                {.arch = "sm90",
                 .out_format = formats::bf16,
                 .out_round = Rounding::toward_zero,
                 .schedule = {.split_k = 4}});
  });
  add_diagnosed("one tile unwritten", "bad-region", [](const Tensor& a, const Tensor& b) {
    Tensor got = gemm(a, b, {.arch = "sm90"});
    Tensor tile = got.slice(0, 1024, 128).slice(1, 512, 128);
    for (std::int64_t i = 0; i < tile.size(); ++i) tile.set_bits(i, 0);
    return got;
  });
  // Everything is tried in vain, and then every element is held against the bound.
  add_diagnosed("descending k", "plausible", [](const Tensor& a, const Tensor& b) {
    const std::int64_t size = a.format().bytes();
    return gemm(
        Tensor::view(a.data() + (cube_side - 1) * size, a.format(), a.shape(), {cube_side, -1}).copy(),
        Tensor::view(b.data() + (cube_side - 1) * cube_side * size, b.format(), b.shape(), {-cube_side, 1})
            .copy(),
        {.arch = "sm90"});
  });
}

}  // namespace lastbit::bench
