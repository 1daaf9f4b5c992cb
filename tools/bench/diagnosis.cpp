// What a whole check costs, with the search and the diagnosis, for each way in which it can end.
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
void add_diagnosed(const std::string& name, const std::string& finding,
                   Tensor (*kernel)(const Tensor&, const Tensor&)) {
  const Setup check = [=]() -> Work {
    const Tensor a = cube_operand(1);
    const Tensor b = cube_operand(2);
    return [=, got = kernel(a, b)] {
      const Report report = check_gemm(a, b, got, {.arch = "sm90"});
      if ((report.causes.empty() ? std::string(to_string(report.verdict)) : report.causes[0].id) != finding) {
        throw std::logic_error(name + " was misjudged:\n" + to_text(report));
      }
    };
  };
  const Setup product = []() -> Work {
    return [a = cube_operand(1), b = cube_operand(2)] { (void)gemm(a, b, {.arch = "sm90"}); };
  };
  add_ratio("diagnosis/gemm: 4096-cube, " + name, check, product);
}

}  // namespace

void add_diagnosis_benchmarks() {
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
