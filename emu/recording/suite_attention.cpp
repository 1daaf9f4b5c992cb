// PyTorch's attention back ends.  A 16-bit result hides most differences of order, so a case has thousands.
#include <fmt/core.h>

#include "recording/suite.hpp"

namespace lastbit::internal {
namespace {

struct AttentionSizes {
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t depth = 0;
  std::int64_t heads = 2;
  std::int64_t kv_heads = heads;
};

Case attention_case(const std::string& backend, const std::string& format, const AttentionSizes& sizes,
                    std::string_view suffix = "", std::map<std::string, Setting> settings = {}) {
  const Shape queries{1, sizes.heads, sizes.queries, sizes.depth};
  const CaseTensor keys{format, {1, sizes.kv_heads, sizes.keys, sizes.depth}, "normal"};
  settings["backend"] = backend;
  return {.name = fmt::format("torch.attention.{}.{}.{}x{}x{}{}", backend, format, sizes.queries, sizes.keys,
                              sizes.depth, suffix),
          .op = "attention",
          .runner = "torch",
          .min_sm = 80,
          .settings = settings,
          .inputs = {{"q", {format, queries, "normal"}}, {"k", keys}, {"v", keys}},
          .output = {format, queries}};
}

}  // namespace

void add_attention_cases(std::vector<Case>& suite) {
  for (const std::string backend : {"flash", "efficient"}) {
    // The flash kernel splits none of these, since their keys fill only one of a split's longer blocks.
    suite.push_back(attention_case(backend, "f16", {128, 256, 64}));
    suite.push_back(attention_case(backend, "bf16", {256, 256, 64}, ".causal", {{"causal", true}}));
    suite.push_back(attention_case(backend, "f16", {64, 128, 128}));
    suite.push_back(attention_case(backend, "f16", {128, 128, 128}, ".causal", {{"causal", true}}));
    suite.push_back(attention_case(backend, "f16", {77, 115, 96}));

    suite.push_back(attention_case(backend, "f16", {32, 300, 256}));
    suite.push_back(attention_case(backend, "f16", {64, 1000, 128}));
    suite.push_back(attention_case(backend, "f16", {128, 256, 64}, ".peaked", {{"softmax_scale", 1.5}}));

    // 133120 in every place, which gives NaN if the scale is fused into the exponent.
    suite.push_back(attention_case(backend, "bf16", {1, 1, 64, 1}, ".large"));
    for (auto& [key, operand] : suite.back().inputs) operand.fill = "choose 4802";
  }
  // So many heads fill the GPU, and the keys stay in one piece.
  suite.push_back(attention_case("flash", "f16", {2, 1000, 64, 256, 2}, ".grouped"));
  suite.push_back(attention_case("flash", "f16", {1, 2048, 128, 64, 2}, ".grouped"));
  suite.push_back(attention_case("efficient", "f16", {96, 200, 64}, ".causal", {{"causal", true}}));
  suite.push_back(attention_case("efficient", "f16", {128, 256, 64}, ".mask"));
  suite.back().inputs["mask"] = {"f16", {1, 2, 128, 256}, "normal"};
}

}  // namespace lastbit::internal
