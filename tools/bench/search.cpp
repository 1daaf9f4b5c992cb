// The search for a schedule on a small output, at its slowest: no order fits, so all are tried.
#include <numeric>
#include <stdexcept>

#include "bench.hpp"
#include "inputs/generate.hpp"
#include "lastbit/lastbit.hpp"
#include "support/random.hpp"

namespace lastbit::bench {
namespace {

constexpr std::int64_t search_k = 4096;

struct SearchCase {
  std::string name;
  Format format;
  GemmOptions options;
  std::int64_t m = 64;
  std::int64_t n = 64;
};

// Within each block of 128, so that block scales still apply.
Tensor with_shuffled_columns(const Tensor& matrix) {
  std::vector<std::int64_t> order(128);
  std::iota(order.begin(), order.end(), 0);
  internal::Random(1).shuffle(std::span(order));
  Tensor shuffled(matrix.format(), matrix.shape());
  for (std::int64_t i = 0; i < matrix.size(); ++i)
    shuffled.set_bits(i, matrix.bits(i - i % 128 + order[i % 128]));
  return shuffled;
}

void add_search(SearchCase one) {
  one.options.threads = 1;
  one.options.transpose_b = true;
  const Tensor a = internal::normal_tensor(one.format, {one.m, search_k}, 1);
  const Tensor b = internal::normal_tensor(one.format, {one.n, search_k}, 2);
  const Setup check = [=]() -> Work {
    return [=, got = gemm(with_shuffled_columns(a), with_shuffled_columns(b), one.options)] {
      const Report report = check_gemm(a, b, got, one.options, {.diagnose = false});
      if (report.verdict == Verdict::wrong)
        throw std::logic_error(one.name + " was misjudged:\n" + to_text(report));
    };
  };
  const Setup product = [=]() -> Work { return [=] { (void)gemm(a, b, one.options); }; };
  add_ratio("search/gemm: K = 4096, " + one.name, check, product);
}

}  // namespace

void add_search_benchmarks() {
  using namespace formats;
  const auto factors = [](const Shape& shape) { return internal::normal_tensor(f32, shape, 3); };
  for (const char* arch : {"h100", "a100", "b200", "gfx942", "gfx1100"})
    add_search({std::string(arch) + " bf16", bf16, {.arch = arch}});
  add_search({"h100 bf16, 4 by 8", bf16, {.arch = "h100"}, 4, 8});
  add_search({"h100 tf32", tf32, {.arch = "h100"}});
  add_search({"h100 bf16 with C and a bias, into bf16",
              bf16,
              {.arch = "h100", .out_format = bf16, .c = factors({64, 64}), .bias = factors({64})}});
  for (const std::string arch : {"h100", "sm89"}) {
    add_search({arch + " e4m3 with row scales and a bias, into bf16",
                e4m3,
                {.arch = arch,
                 .out_format = bf16,
                 .scale_a = factors({64, 1}),
                 .scale_b = factors({64, 1}),
                 .bias = factors({64})}});
    add_search({arch + " e4m3, 4 by 8", e4m3, {.arch = arch}, 4, 8});
  }
  add_search({"h100 e4m3 with block scales",
              e4m3,
              {.arch = "h100", .scale_a = factors({64, 32}), .scale_b = factors({64, 32})}});
}

}  // namespace lastbit::bench
