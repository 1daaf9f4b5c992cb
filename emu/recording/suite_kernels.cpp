// Whole kernels: those of examples/kernels, cuBLASLt, cuDNN and PyTorch.
#include <fmt/core.h>

#include <array>

#include "recording/suite.hpp"
#include "recording/suite_products.hpp"

namespace lastbit::internal {
namespace {

struct ConvProblem {
  std::string_view label;
  std::array<std::int64_t, 4> x;       // N, H, W, C.
  std::array<std::int64_t, 3> filter;  // K, R, S.
  std::array<std::int64_t, 2> stride{1, 1};
  std::array<std::int64_t, 2> pad{0, 0};
  std::array<std::int64_t, 2> dilation{1, 1};
  std::int64_t groups = 1;
};

// With more channels than a k tile holds, the order of taps and channels shows in the bits.
constexpr std::array conv_problems{
    ConvProblem{.label = "3x3", .x = {1, 8, 8, 128}, .filter = {64, 3, 3}, .pad = {1, 1}},
    ConvProblem{.label = "stem", .x = {1, 23, 21, 3}, .filter = {16, 7, 7}, .stride = {2, 2}, .pad = {3, 3}},
    ConvProblem{.label = "uneven",
                .x = {2, 11, 9, 24},
                .filter = {24, 3, 2},
                .stride = {2, 1},
                .pad = {1, 2},
                .dilation = {1, 3}}};

constexpr std::array grouped_conv_problems{
    ConvProblem{.label = "grouped", .x = {1, 8, 8, 64}, .filter = {32, 3, 3}, .pad = {1, 1}, .groups = 4},
    ConvProblem{.label = "depthwise", .x = {1, 9, 9, 32}, .filter = {32, 3, 3}, .pad = {1, 1}, .groups = 32}};

// A weight's gradient sums over pixels, so it needs many of them, and few weights keep it small.
// Each has two images, whose terms can then cancel.
constexpr std::array gradient_problems{
    ConvProblem{.label = "3x3", .x = {2, 12, 12, 16}, .filter = {72, 3, 3}, .pad = {1, 1}}, conv_problems[2],
    ConvProblem{.label = "grouped", .x = {2, 6, 6, 64}, .filter = {48, 3, 3}, .pad = {1, 1}, .groups = 4}};

// Where an operand's terms lie, along one of the axes that are summed.
struct SummedAxis {
  std::string input;
  std::int64_t stride = 1;
};

// A 16-bit output rounds away what an order does to ordinary terms. Large terms that cancel raise it to a
// few units in the last place.
void reveal_order(Case& one, const SummedAxis& plain, const SummedAxis& large, std::int64_t extent) {
  if (one.output.format != "f16" && one.output.format != "bf16") return;
  one.inputs.at(plain.input).fill = fmt::format("mirrored {} {}", plain.stride, extent);
  one.inputs.at(large.input).fill =
      fmt::format("cancelling {} {} {}", large.stride, extent, one.output.format == "f16" ? 14 : 18);
}

// One channel has only its taps to cancel, so most of its pixels must be alike.
void reveal_depthwise_order(Case& one, std::int64_t taps) {
  reveal_order(one, {"x"}, {"w"}, taps);
  if (one.output.format == "f16") one.inputs.at("x").fill = "choose 3973 3973 3973 3973 3973 3973 3973 362d";
  if (one.output.format == "bf16") one.inputs.at("x").fill = "choose 3f2f 3f2f 3f2f 3f2f 3f2f 3f2f 3f2f 3ec5";
}

Case conv_case(const Runs& runs, const std::string& label, const ConvProblem& problem,
               Settings settings = {}) {
  const auto list = [](const auto& sizes) { return Shape(sizes.begin(), sizes.end()); };
  const auto extent = [&](int axis) {
    const std::int64_t reach = problem.dilation[axis] * (problem.filter[1 + axis] - 1) + 1;
    return (problem.x[1 + axis] + 2 * problem.pad[axis] - reach) / problem.stride[axis] + 1;
  };
  settings.insert({{"layout", std::string("nhwc")},
                   {"stride", list(problem.stride)},
                   {"pad", list(problem.pad)},
                   {"dilation", list(problem.dilation)}});
  if (problem.groups > 1) settings["groups"] = problem.groups;
  Case one = kernel_case("conv", runs, std::string(problem.label) + label, settings);
  const auto [filters, r, s] = problem.filter;
  one.inputs = {{"x", {runs.a, list(problem.x), "normal"}},
                {"w", {runs.b, {filters, r, s, problem.x[3] / problem.groups}, "normal"}}};
  one.output = {runs.out, {problem.x[0], extent(0), extent(1), filters}};
  if (const std::int64_t channels = problem.x[3] / problem.groups; channels > 1) {
    reveal_order(one, {"x"}, {"w"}, channels);
  } else {
    reveal_depthwise_order(one, r * s);
  }
  return one;
}

// dY takes the place of the input whose gradient is wanted.
Case gradient_case(const Runs& runs, const std::string& direction, const std::string& algorithm,
                   const ConvProblem& problem) {
  Case one = conv_case(runs, fmt::format(".{}.{}", direction, algorithm), problem,
                       {{"direction", direction}, {"algorithm", algorithm}});
  const auto replaced = one.inputs.extract(direction == "dgrad" ? "x" : "w");
  one.inputs["dy"] = {runs.a, one.output.shape, "normal"};
  one.output.shape = replaced.mapped().shape;
  const auto leading_axis = [&](const std::string& input) {
    const Shape& shape = one.inputs.at(input).shape;
    return SummedAxis{input, shape[1] * shape[2] * shape[3]};
  };
  if (direction == "dgrad") {
    reveal_order(one, {"dy"}, leading_axis("w"), problem.filter[0] / problem.groups);
  } else {
    reveal_order(one, leading_axis("x"), leading_axis("dy"), problem.x[0]);
  }
  return one;
}

void add_own_kernels(std::vector<Case>& suite) {
  for (const auto& [format, k] :
       {std::pair("f16", 8), std::pair("bf16", 16), std::pair("tf32", 8), std::pair("e4m3", 32)}) {
    const Runs runs{"kernel", format, format, "f32"};
    std::vector<Case> cases{gemm_case(runs, "", {64, 64, 2048}),
                            gemm_case(runs, ".wide", {45, 37, 203}, {}, "binades -7 7")};
    cases.back().inputs["acc_init"] = {"f32", {45, 37}, "spiked"};
    for (const ConvProblem& problem : conv_problems) cases.push_back(conv_case(runs, "", problem));
    for (Case& one : cases) {
      one.instruction = fmt::format("mma.m16n8k{}", k);
      suite.push_back(one);
    }
  }
  for (const std::string& operation : expand_braces("add sub mul div")) {
    for (const std::string format : {"f32", "f16", "bf16"}) {
      const CaseTensor input{format, {2000}, "hard; hard; bits; binades -3 3"};
      suite.push_back({.name = fmt::format("kernel.{}.{}", operation, format),
                       .op = "op",
                       .runner = "kernel",
                       .instruction = fmt::format("{}.rn.{}", operation, format),
                       .inputs = {{"a", input}, {"b", input}},
                       .output = {format, input.shape}});
    }
  }
}

// An f32 output shows an order that a narrower one hides, so most have one.
void add_cublaslt(std::vector<Case>& suite) {
  for (const std::string format : {"f16", "bf16", "tf32"}) {
    const Runs runs{"cublaslt", format, format, "f32"};
    for (const std::int64_t k : {2048, 1000, 1001}) suite.push_back(gemm_case(runs, "", {64, 64, k}));
    suite.push_back(gemm_case(runs, "", {16, 16, 16384}));
    suite.push_back(gemm_case(runs, "", {1, 64, 4096}));
    suite.push_back(gemm_case(runs, ".nn", {64, 64, 1024}, {{"transpose_b", false}}));
    suite.push_back(gemm_case(runs, ".spiked", {64, 64, 32}, {}, "spiked"));
    for (const std::int64_t split : {1, 3, 4}) {
      suite.push_back(gemm_case(runs, fmt::format(".split{}", split), {32, 64, 2056}, {{"split_k", split}}));
    }
    suite.push_back(
        gemm_case(runs, ".epilogue", {64, 64, 256}, {{"alpha", double{0.7F}}, {"beta", double{-1.3F}}}));
    suite.back().inputs["c"] = {"f32", {64, 64}, "binades -2 6"};
    if (format == "tf32") continue;
    const Runs narrow{"cublaslt", format, format, format};
    suite.push_back(gemm_case(narrow, "", {256, 256, 512}));
    suite.push_back(gemm_case(narrow, ".narrow-partials", {32, 64, 2048},
                              {{"split_k", std::int64_t{4}}, {"split_k_format", format}}));
  }
  // Words with their low bits set show how the library narrows them to tf32.
  suite.push_back(gemm_case({"cublaslt", "tf32", "tf32", "f32"}, ".whole-words", {64, 64, 64}, {},
                            "choose 3f801000 3f803000 bf801fff 40000fff 3f800000"));
  suite.push_back(gemm_case({"cublaslt", "f32", "f32", "f32"}, "", {64, 64, 256}));
  for (const bool fast : {false, true}) {
    const std::string label = fast ? ".fast" : "";
    const Settings settings{{"fast_accumulation", fast}};
    const Runs runs{"cublaslt", "e4m3", "e4m3", "f32"};
    for (const std::int64_t k : {2048, 1008}) suite.push_back(gemm_case(runs, label, {64, 64, k}, settings));
    suite.push_back(gemm_case(runs, label, {16, 16, 16384}, settings));
    suite.push_back(gemm_case({"cublaslt", "e5m2", "e4m3", "f32"}, label, {64, 64, 1024}, settings));
    suite.push_back(gemm_case({"cublaslt", "e4m3", "e4m3", "bf16"}, label, {128, 128, 1024}, settings));
    suite.push_back(gemm_case(runs, label + ".split4", {32, 64, 2048}, settings));
    suite.back().settings["split_k"] = std::int64_t{4};
  }
  // Every element should be 11528. Some versions are reported to leave out the last 8 terms on an H100.
  for (const bool transposed : {false, true}) {
    for (const auto& [m, n] : {std::pair(1, 8), std::pair(8, 1)}) {
      suite.push_back(gemm_case({"cublaslt", "f16", "f16", "f32"}, transposed ? ".ones" : ".ones.nn",
                                {m, n, 11528}, {{"transpose_b", transposed}}, "choose 3c00"));
    }
  }
}

void add_cudnn(std::vector<Case>& suite) {
  for (const std::string format : {"f16", "bf16", "tf32", "f32"}) {
    const Runs runs{"cudnn", format, format, format == "tf32" ? "f32" : format};
    for (const ConvProblem& problem : conv_problems) suite.push_back(conv_case(runs, "", problem));
    for (const std::string algorithm : {"implicit_gemm", "implicit_precomp_gemm"}) {
      suite.push_back(conv_case(runs, '.' + algorithm, conv_problems[0], {{"algorithm", algorithm}}));
    }
    if (format == "f32") continue;
    for (const ConvProblem& problem : grouped_conv_problems) suite.push_back(conv_case(runs, "", problem));
    for (const std::string direction : {"dgrad", "wgrad"}) {
      for (const ConvProblem& problem : gradient_problems) {
        suite.push_back(gradient_case(runs, direction, "heuristic", problem));
      }
      suite.push_back(gradient_case(runs, direction, "deterministic", gradient_problems[0]));
    }
  }
}

void add_torch(std::vector<Case>& suite) {
  const auto calling = [](const std::string& function) { return Settings{{"function", function}}; };
  for (const std::string format : {"f16", "bf16", "tf32", "f32"}) {
    const Runs runs{"torch", format, format, format == "tf32" ? "f32" : format};
    for (const std::int64_t k : {2048, 1001})
      suite.push_back(gemm_case(runs, "", {64, 64, k}, calling("matmul")));
    for (const ConvProblem& problem : conv_problems)
      suite.push_back(conv_case(runs, "", problem, calling("conv2d")));
    if (runs.out == "f32") continue;
    suite.push_back(gemm_case(runs, ".cancelling", {64, 64, 2048}, calling("matmul")));
    reveal_order(suite.back(), {"a"}, {"b"}, 128);
  }
  suite.push_back(gemm_case({"torch", "f16", "f16", "f16"}, ".ones.nn", {1, 8, 11528},
                            {{"function", std::string("matmul")}, {"transpose_b", false}}, "choose 3c00"));
  for (const bool fast : {false, true}) {
    for (const std::string out : {"f32", "bf16"}) {
      Settings settings = calling("_scaled_mm");
      settings.insert(
          {{"fast_accumulation", fast}, {"tensor_scale_a", double{0.7F}}, {"tensor_scale_b", double{1.3F}}});
      suite.push_back(
          gemm_case({"torch", "e4m3", "e4m3", out}, fast ? ".fast" : "", {64, 64, 2048}, settings));
    }
  }
  for (const std::string& function : expand_braces("add sub mul div minimum maximum fmod pow")) {
    for (const std::string format : {"f32", "f16", "bf16"}) {
      const CaseTensor input{format, {4096}, "hard; hard; bits; binades -3 3"};
      suite.push_back({.name = fmt::format("torch.{}.{}", function, format),
                       .op = "op",
                       .runner = "torch",
                       .settings = calling(function),
                       .inputs = {{"a", input}, {"b", input}},
                       .output = {format, input.shape}});
    }
  }
}

}  // namespace

void add_kernel_cases(std::vector<Case>& suite) {
  add_own_kernels(suite);
  add_cublaslt(suite);
  add_cudnn(suite);
  add_torch(suite);
}

}  // namespace lastbit::internal
