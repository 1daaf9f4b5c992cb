#include "recording/library_attention.hpp"

#include "recording/fields.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {

LibraryAttention library_attention(const Recording& recording, const std::map<std::string, Tensor>& inputs) {
  const Case& description = recording.description();
  if (description.runner != "torch") fail("only PyTorch's attention is replayed");
  require_understood(recording, "backend causal softmax_scale", "q k v mask");
  const auto backend = setting_or<std::string>(description, "backend", "");
  if (!is_listed(backend, "flash efficient"))
    fail("the order of the back end '{}' is not known", printable(backend));
  const auto input = [&](const std::string& name) {
    if (!inputs.contains(name)) fail("attention needs the input '{}'", name);
    return interpret(inputs.at(name), input_format(description, name));
  };
  AttentionOptions options{.arch = description.arch,
                           .kernel = "torch-" + backend,
                           .causal = setting_or(description, "causal", false),
                           .align = AttentionOptions::Align::top_left,
                           .out_format = parse_format(description.output.format)};
  if (description.settings.contains("softmax_scale"))
    options.softmax_scale = factor_setting(description, "softmax_scale", 1);
  if (inputs.contains("mask")) options.mask = input("mask");
  return {input("q"), input("k"), input("v"), options};
}

}  // namespace lastbit::internal
