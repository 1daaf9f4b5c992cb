// Attention against its two products, and its check against itself.
#include "lastbit/attention.hpp"

#include "bench.hpp"
#include "inputs/generate.hpp"

namespace lastbit::bench {
namespace {

constexpr std::int64_t sequence_length = 2048;
constexpr std::int64_t head_size = 128;

std::array<Tensor, 3> attention_operands(const Format& format) {
  const Shape shape{sequence_length, head_size};
  return {internal::normal_tensor(format, shape, 1), internal::normal_tensor(format, shape, 2),
          internal::normal_tensor(format, shape, 3)};
}

void add_against_products(const std::string& name, const Format& format, AttentionOptions options,
                          bool checks = false) {
  options.threads = 1;
  const Setup subject = [=]() -> Work {
    const std::array<Tensor, 3> in = attention_operands(format);
    if (!checks) return [=] { (void)attention(in[0], in[1], in[2], options); };
    // No search tries this order, so the check goes through every step.
    AttentionOptions unknown = options;
    unknown.block_n = 48;
    return [=, got = attention(in[0], in[1], in[2], unknown).output] {
      (void)check_attention(in[0], in[1], in[2], got, options);
    };
  };
  const Setup products = [=]() -> Work {
    return [=, in = attention_operands(format),
            p = internal::normal_tensor(format, {sequence_length, sequence_length}, 4)] {
      (void)gemm(in[0], in[1], {.arch = options.arch, .transpose_b = true, .threads = 1});
      (void)gemm(p, in[2], {.arch = options.arch, .threads = 1});
    };
  };
  add_ratio("attention/its two products: " + name, subject, products);
}

}  // namespace

void add_attention_benchmarks() {
  for (const std::string kernel : {"flash2", "torch-flash", "torch-efficient"})
    add_against_products(kernel + ", A100, bf16", formats::bf16, {.arch = "a100", .kernel = kernel});
  for (const std::string kernel : {"flash2", "flash3", "triton"})
    add_against_products(kernel + ", H100, f16", formats::f16, {.arch = "h100", .kernel = kernel});
  add_against_products("flash3, H100, e4m3", formats::e4m3, {.arch = "h100"});
  add_against_products("flash2, A100, bf16, causal", formats::bf16, {.arch = "a100", .causal = true});
  add_against_products("flash2, A100, bf16, 4 splits", formats::bf16, {.arch = "a100", .split_kv = 4});
  add_against_products("the check of a plausible output", formats::bf16, {.arch = "a100"}, true);
}

}  // namespace lastbit::bench
