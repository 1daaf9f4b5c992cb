// The recipes of tools/capture/torch_quantizers.py. On CUDA, PyTorch divides by a Python number by
// multiplying with its reciprocal, and divides a number by a tensor by multiplying with the tensor's.
#include "recording/quantizer_model.hpp"

#include <cmath>

#include "format/names.hpp"
#include "lastbit/rounding.hpp"
#include "recording/fields.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {
namespace {

enum class Quantizer : std::uint8_t { deepgemm, vllm, torchao_primitives, torchao_float8 };

constexpr float largest_e4m3 = 448;

struct RowScale {
  float scale = 1;
  std::optional<float> multiplier{};  // Without one, elements are divided by the scale.
};

RowScale row_scale(Quantizer quantizer, float largest, const Format& input) {
  if (quantizer == Quantizer::deepgemm) {
    const float scale = std::max(largest, 1e-4F) * (1 / largest_e4m3);
    return {.scale = scale, .multiplier = 1 / scale};
  }
  if (quantizer == Quantizer::vllm) return {.scale = std::max(largest, 1e-10F) / largest_e4m3};
  if (quantizer == Quantizer::torchao_primitives) {
    const float wide = largest * (1 / largest_e4m3);
    return {.scale = static_cast<float>(to_double(from_double(wide, input).code, input))};
  }
  const auto multiplier = static_cast<float>(1 / std::max(double{largest}, 1e-12) * largest_e4m3);
  return {.scale = 1 / multiplier, .multiplier = multiplier};
}

Tensor quantized_part(const Tensor& x, Quantizer quantizer, bool wants_scales) {
  const DefaultFloatEnvironment environment;
  if (x.rank() != 2) fail("a quantiser's input must be a matrix");
  const std::int64_t columns = x.shape()[1];
  Tensor scales(formats::f32, {x.shape()[0], 1});
  Tensor elements(formats::e4m3, x.shape());
  for (std::int64_t row = 0; row < scales.size(); ++row) {
    const auto value = [&](std::int64_t column) {
      return static_cast<float>(x.value(row * columns + column));
    };
    float largest = 0;
    for (std::int64_t column = 0; column < columns; ++column)
      largest = std::max(largest, std::abs(value(column)));
    const auto [scale, multiplier] = row_scale(quantizer, largest, x.format());
    scales.set_bits(row, from_double(scale, formats::f32).code);
    for (std::int64_t column = 0; column < columns; ++column) {
      const float scaled = multiplier ? value(column) * *multiplier : value(column) / scale;
      elements.set_bits(row * columns + column,
                        from_double(scaled, formats::e4m3, Rounding::nearest_even, Overflow::saturate).code);
    }
  }
  return wants_scales ? scales : elements;
}

}  // namespace

CaseModel quantizer_model(const Recording& recording) {
  const Case& description = recording.description();
  require_understood(recording, "recipe", "a");
  const auto quantizer = parse_choice<Quantizer>(setting_or<std::string>(description, "recipe", ""),
                                                 "deepgemm vllm torchao-primitives torchao-float8", "recipe");
  const Format format = input_format(description, "a");
  const std::string& output = description.output.format;
  if (!is_listed(format.name, "f32 f16 bf16") || !is_listed(output, "f32 e4m3"))
    fail("a quantiser of these formats is not modelled");
  return {.compute = [&recording, quantizer, format, wants_scales = output == "f32"] {
    return quantized_part(interpret(recording.input("a"), format), quantizer, wants_scales);
  }};
}

}  // namespace lastbit::internal
