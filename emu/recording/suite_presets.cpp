// What the presets and the quantiser assume of libraries: Triton's variants, biases, scales, fp8 outputs,
// large products and the recipes for fp8.
#include <fmt/core.h>

#include "recording/suite.hpp"
#include "recording/suite_products.hpp"

namespace lastbit::internal {
namespace {

using namespace std::string_literals;

constexpr std::int64_t fp8_block = 128;

// How many rows or columns, and how many terms, share a scale. 0 is all of them.
struct ScaleSharing {
  std::string_view label;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t terms = fp8_block;
};

constexpr ScaleSharing scales_by_tensor{.label = ".tensor-scales", .rows = 0, .columns = 0, .terms = 0};
constexpr ScaleSharing scales_by_row{.label = ".row-scales", .terms = 0};
constexpr ScaleSharing scales_by_vectors{.label = ".1x128-1x128"};
constexpr ScaleSharing scales_by_b_blocks{.label = ".1x128-128x128", .columns = fp8_block};
constexpr ScaleSharing scales_by_a_blocks{.label = ".128x128-1x128", .rows = fp8_block};

Case scaled_case(const Runs& runs, const ScaleSharing& scaling, const std::string& label,
                 std::array<std::int64_t, 3> sizes, const Settings& settings = {}) {
  Case one = gemm_case(runs, std::string(scaling.label) + label, sizes, settings);
  const auto count = [](std::int64_t extent, std::int64_t shared) {
    return shared == 0 ? 1 : extent / shared;
  };
  const auto [m, n, k] = sizes;
  // No product of these is exact, so their order shows. An fp8 output needs to know their size.
  const auto fill = [&](const std::string& code) { return scaling.rows == 0 ? "choose " + code : "normal"s; };
  one.inputs["scale_a"] = {"f32", {count(m, scaling.rows), count(k, scaling.terms)}, fill("3f333333")};
  one.inputs["scale_b"] = {"f32", {count(k, scaling.terms), count(n, scaling.columns)}, fill("3fa66666")};
  return one;
}

// As large as the sums, so that it matters where it is added.
Case with_bias(Case one, const std::string& format) {
  one.name += ".bias";
  one.inputs["bias"] = {format, {one.output.shape[1]}, "binades 0 5"};
  return one;
}

Case on_hopper(Case one) {
  one.min_sm = one.max_sm = 90;
  return one;
}

// Enough tiles for several waves, of which the four rows cross two whole bands. Few codes fill it quickly.
Case large_case(const Runs& runs, const std::string& codes) {
  Case one = gemm_case(runs, ".window", {4096, 4096, 4096}, {{"window", Shape{3838, 3842, 0, 4096}}},
                       "choose " + codes);
  one.output.shape = {4, 4096};
  return one;
}

void add_cublaslt_epilogues(std::vector<Case>& suite) {
  const Settings both{{"alpha", double{0.7F}}, {"beta", double{-1.3F}}};
  for (const Runs& runs : {Runs{"cublaslt", "f16", "f16", "f32"}, Runs{"cublaslt", "bf16", "bf16", "f32"},
                           Runs{"cublaslt", "bf16", "bf16", "bf16"}}) {
    suite.push_back(with_bias(gemm_case(runs, "", {64, 64, 256}), runs.out));
    suite.push_back(with_bias(gemm_case(runs, ".epilogue", {64, 64, 256}, both), runs.out));
    suite.back().inputs["c"] = {runs.out, {64, 64}, "binades -2 6"};
  }
  for (const std::string out : {"f32", "bf16"}) {
    const Runs runs{"cublaslt", "e4m3", "e4m3", out};
    suite.push_back(scaled_case(runs, scales_by_tensor, "", {64, 64, 1024}));
    suite.push_back(with_bias(suite.back(), "bf16"));
    suite.push_back(on_hopper(scaled_case(runs, scales_by_row, "", {64, 64, 1024})));
    suite.push_back(with_bias(suite.back(), "bf16"));
    suite.push_back(on_hopper(scaled_case(runs, scales_by_vectors, "", {64, 64, 1024})));
    suite.push_back(on_hopper(scaled_case(runs, scales_by_b_blocks, "", {32, 256, 1024})));
    suite.push_back(on_hopper(scaled_case(runs, scales_by_a_blocks, "", {256, 32, 1024})));
  }
  suite.push_back(on_hopper(scaled_case({"cublaslt", "e4m3", "e4m3", "f32"}, scales_by_row, ".fast",
                                        {64, 64, 1024}, {{"fast_accumulation", true}})));
  // Some sums in a hundred lie beyond the output's range.
  for (const auto& [out, scale] : {std::pair("e4m3", 7.3F), std::pair("e5m2", 937.3F)}) {
    suite.push_back(scaled_case({"cublaslt", out, "e4m3", out}, scales_by_tensor, "", {128, 128, 1024},
                                {{"out_scale", double{scale}}}));
    suite.push_back(with_bias(suite.back(), "bf16"));
  }
  suite.push_back(large_case({"cublaslt", "bf16", "bf16", "f32"},
                             "3f9d bfb3 3f47 bf0b 3ee9 bea5 4013 bfff 3e39 be71 3d8f bdd7 3f6b bf55"));
  suite.push_back(
      large_case({"cublaslt", "e4m3", "e4m3", "f32"}, "39 bb 35 b1 2f aa 41 bf 23 a7 19 9d 37 b3"));
}

void add_torch_epilogues(std::vector<Case>& suite) {
  for (const std::string format : {"f16", "bf16", "tf32"}) {
    const Runs runs{"torch", format, format, format == "tf32" ? "f32" : format};
    suite.push_back(with_bias(gemm_case(runs, "", {64, 64, 256}, {{"function", "addmm"s}}), runs.out));
  }
  const auto scaled_mm = [](const std::string& out, const ScaleSharing& scaling,
                            std::array<std::int64_t, 3> sizes, bool fast = false) {
    return scaled_case({"torch", "e4m3", "e4m3", out}, scaling, fast ? ".fast" : "", sizes,
                       {{"function", "_scaled_mm"s}, {"fast_accumulation", fast}});
  };
  // PyTorch's own kernel swaps its operands for the first shape, and on Ada takes another tile for the last.
  for (const auto& [m, n] : {std::pair(128, 256), std::pair(256, 128), std::pair(512, 32)}) {
    suite.push_back(scaled_mm("f32", scales_by_row, {m, n, 1024}));
    suite.push_back(with_bias(scaled_mm("bf16", scales_by_row, {m, n, 1024}), "bf16"));
  }
  suite.push_back(scaled_mm("f32", scales_by_row, {128, 256, 1024}, true));
  suite.push_back(with_bias(scaled_mm("bf16", scales_by_tensor, {64, 64, 1024}), "bf16"));
  suite.push_back(on_hopper(scaled_mm("f32", scales_by_vectors, {64, 64, 1024})));
  suite.push_back(on_hopper(scaled_mm("f32", scales_by_b_blocks, {32, 256, 1024})));
  suite.push_back(scaled_mm("e4m3", scales_by_tensor, {128, 128, 1024}));
  suite.back().inputs["scale_a"].fill = "choose 40a33333";  // 5.1, so that some sums are too large.
}

void add_triton(std::vector<Case>& suite) {
  const auto add = [&](const std::string& format, const std::string& label, const Settings& settings = {}) {
    suite.push_back(gemm_case({"triton", format, format, "f32"}, label, {64, 64, 1024}, settings));
  };
  for (const std::string format : {"f16", "bf16", "e4m3"}) {
    add(format, "");
    add(format, ".add", {{"accumulate", "add"s}});
  }
  add("e4m3", ".add.block-k128", {{"accumulate", "add"s}, {"block", Shape{64, 64, 128}}});
  add("e4m3", ".block-m32", {{"block", Shape{32, 64, 64}}});
  add("e4m3", ".warps2", {{"warps", std::int64_t{2}}});
  add("e4m3", ".imprecise32", {{"max_num_imprecise_acc", std::int64_t{32}}});
  for (const std::string precision : {"tf32", "tf32x3", "ieee"}) {
    add("f32", '.' + precision, {{"input_precision", precision}, {"block", Shape{64, 64, 32}}});
    suite.back().min_sm = precision == "ieee" ? 75 : 80;
  }
  // An infinity's small part is a NaN, which tf32x3 drops.
  suite.push_back(gemm_case({"triton", "f32", "f32", "f32"}, ".tf32x3.spiked", {64, 64, 32},
                            {{"input_precision", "tf32x3"s}, {"block", Shape{64, 64, 32}}}, "spiked"));
  suite.back().min_sm = 80;
  suite.push_back(with_bias(gemm_case({"triton", "bf16", "bf16", "f32"}, "", {64, 64, 256}), "f32"));
  const Runs scaled{"triton", "e4m3", "e4m3", "f32"};
  suite.push_back(with_bias(scaled_case(scaled, scales_by_row, "", {64, 64, 1024}), "f32"));
  suite.push_back(scaled_case(scaled, scales_by_b_blocks, "", {64, 256, 1024},
                              {{"accumulate", "add"s}, {"block", Shape{64, 64, fp8_block}}}));
  suite.push_back(
      gemm_case({"triton", "e4m3", "e4m3", "e4m3"}, "", {128, 128, 1024}, {{"out_scale", double{7.3F}}}));
}

// A recording has one output, so the scales and the elements are a case each.
void add_quantizers(std::vector<Case>& suite) {
  constexpr std::int64_t rows = 512;
  for (const std::string& recipe : expand_braces("deepgemm vllm torchao-{primitives,float8}")) {
    for (const bool scales : {true, false}) {
      suite.push_back({.name = fmt::format("torch.quantize.{}.{}", recipe, scales ? "scales" : "elements"),
                       .op = "quantize",
                       .runner = "torch",
                       .settings = {{"recipe", recipe}},
                       .inputs = {{"a", {"bf16", {rows, fp8_block}, "normal"}}},
                       .output = {scales ? "f32" : "e4m3", {rows, scales ? 1 : fp8_block}}});
    }
  }
}

}  // namespace

void add_preset_cases(std::vector<Case>& suite) {
  add_cublaslt_epilogues(suite);
  add_torch_epilogues(suite);
  add_triton(suite);
  add_quantizers(suite);
}

}  // namespace lastbit::internal
