#include "product_inputs.hpp"

#include <cstdlib>

#include "ops/quantized_file.hpp"
#include "ops/scheme.hpp"
#include "support/fail.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::cli {
namespace {

// The quantized file that `source` names, followed by `suffix`.
std::optional<Quantized> quantized_at(const std::string& source, std::string_view suffix) {
  if (!source.ends_with(suffix)) return std::nullopt;
  const std::string path = source.substr(0, source.size() - suffix.size());
  return internal::is_quantized_file(path) ? std::optional(internal::load_quantized(path)) : std::nullopt;
}

std::optional<double> as_number(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return text.empty() || *end != 0 ? std::nullopt : std::optional(value);
}

}  // namespace

ScaledOperand load_operand(const TensorArgument& operand, const std::optional<Format>& format,
                           const TensorArgument& scale, const std::optional<Format>& scale_format,
                           std::string_view name) {
  std::optional<Quantized> whole = quantized_at(operand.source, "");
  ScaledOperand loaded;
  if (const std::optional<Quantized> file = whole ? whole : quantized_at(operand.source, ":elements")) {
    const Format own = internal::parse_scheme(file->scheme).element;
    if (format && *format != own)
      internal::fail("{} is quantized to {}, not {}; leave out its format", name, own.name, format->name);
    loaded.elements = internal::interpret(file->elements, own);
  } else {
    loaded.elements = operand.load(format);
    // Unsigned bytes are most often the bits of an fp8 format, so u8 must be named too.
    if (!format && loaded.elements.format() == formats::u8) internal::require_float(formats::u8, name);
  }

  if (!scale.source.empty()) whole = quantized_at(scale.source, ":scales");
  if (whole) {
    const internal::Scheme scheme = internal::parse_scheme(whole->scheme);
    if (scheme.element_exponent != 0)
      internal::fail("no unit multiplies {}; dequantize {} first", whole->scheme, name);
    loaded.scales = internal::interpret(whole->scales, scheme.scale);
    loaded.tensor_scale = whole->tensor_scale.value_or(1);
    loaded.scales_lie_as_elements = true;
  } else if (const std::optional<double> number = as_number(scale.source)) {
    loaded.scales = Tensor::from_values(formats::f64, {1}, {*number});
  } else {
    loaded.scales = scale.load_if_given(scale_format);
  }
  return loaded;
}

}  // namespace lastbit::cli
