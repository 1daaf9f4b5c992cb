// Whole Triton kernels, whose PTX is recorded too. They hold the executor against a GPU.
#include "recording/suite.hpp"

namespace lastbit::internal {
namespace {

CaseTensor normal_operand(const std::string& format, const Shape& shape) { return {format, shape, "normal"}; }

}  // namespace

void add_launch_cases(std::vector<Case>& suite) {
  const auto add = [&](const std::string& name, const std::string& kernel, const Shape& grid,
                       const std::string& arguments, const std::map<std::string, CaseTensor>& inputs,
                       const CaseTensor& output) -> Case& {
    return suite.emplace_back(
        Case{.name = "triton.launch." + name,
             .op = "launch",
             .runner = "triton",
             .min_sm = 80,
             .settings = {{"kernel", kernel + "_kernel"}, {"grid", grid}, {"arguments", arguments}},
             .inputs = inputs,
             .output = output});
  };
  // The pair tells a wrong guess of what ptxas fuses from a wrong instruction.
  const auto also_unfused = [&](Case twin) {
    twin.name += ".unfused";
    twin.settings["fuse"] = false;
    suite.push_back(std::move(twin));
  };
  const auto factors = [](const std::string& format, const Shape& a, const Shape& b) {
    return std::map<std::string, CaseTensor>{{"a", normal_operand(format, a)},
                                             {"b", normal_operand(format, b)}};
  };

  const CaseTensor hard{"f32", {1000}, "hard"};
  add("add", "add", {4, 1, 1}, "a b d 1000 256", {{"a", hard}, {"b", hard}}, {"f32", {1000}});
  add("product.f16", "product", {1, 1, 1}, "a b d 64 64 192 192 64 1 64 64 32 0",
      factors("f16", {64, 192}, {192, 64}), {"f32", {64, 64}});
  add("product.bf16.ragged", "product", {2, 1, 1}, "a b d 70 50 75 75 50 1 64 64 32 0",
      factors("bf16", {70, 75}, {75, 50}), {"f32", {70, 50}});
  add("product.e4m3", "product", {1, 1, 1}, "a b d 64 64 256 256 1 256 64 64 64 0",
      factors("e4m3", {64, 256}, {64, 256}), {"f32", {64, 64}})
      .min_sm = 89;
  add("product.descriptors", "device_descriptor", {2, 1, 1}, "a b d 72 56 136 64 64 32",
      factors("f16", {72, 136}, {136, 56}), {"f32", {72, 56}})
      .min_sm = 90;
  also_unfused(add("softmax", "softmax", {8, 1, 1}, "a d 300 512", {{"a", normal_operand("f32", {8, 300})}},
                   {"f32", {8, 300}}));
  const CaseTensor row = normal_operand("f32", {300});
  also_unfused(add("layer-norm", "layer_norm", {8, 1, 1}, "a b c d 300 1e-5 512",
                   {{"a", normal_operand("f32", {8, 300})}, {"b", row}, {"c", row}}, {"f32", {8, 300}}));
  const CaseTensor head = normal_operand("f16", {128, 32});
  also_unfused(add("attention", "attention", {2, 1, 1}, "a b c d 128 0.255 32 64 32",
                   {{"a", head}, {"b", head}, {"c", head}}, {"f32", {128, 32}}));
}

}  // namespace lastbit::internal
