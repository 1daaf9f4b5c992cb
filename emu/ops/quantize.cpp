// The recipes are defined by their order of f32 operations, so these are the processor's, in its default
// state.
#include "lastbit/quantize.hpp"

#include <cmath>

#include "format/names.hpp"
#include "format/spelled.hpp"
#include "lastbit/cast.hpp"
#include "ops/scheme.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;
using Recipe = Scheme::Recipe;

// Below it, the nvfp4 recipe's reciprocal could overflow.
constexpr float least_tensor_scale = 0x1p-120F;

// A view whose blocks run along the last axis; and back again.
Tensor oriented(const Tensor& tensor, BlockAxis axis) {
  return axis == BlockAxis::last ? tensor : tensor.transposed();
}

Tensor contiguous(const Tensor& tensor) { return tensor.is_contiguous() ? tensor : tensor.copy(); }

// Calls visit(block, first, end) for each run of consecutive elements that share a scale.
template <typename Visit>
void for_each_block_row(const Scheme& scheme, const Shape& shape, const Visit& visit) {
  const std::int64_t size = element_count(shape);
  if (size == 0) return;
  const std::int64_t columns = shape.back();
  const std::int64_t rows = shape.size() > 1 ? shape.end()[-2] : 1;
  const std::int64_t length = scheme.block_columns == Scheme::whole ? columns : scheme.block_columns;
  for (std::int64_t row = 0; row < size / columns; ++row) {
    const std::int64_t height = scheme.block_rows;
    const std::int64_t band =
        height == Scheme::whole ? 0 : row / rows * ceil_div(rows, height) + row % rows / height;
    std::int64_t block = band * ceil_div(columns, length);
    for (std::int64_t column = 0; column < columns; column += length) {
      visit(block++, row * columns + column, row * columns + std::min(columns, column + length));
    }
  }
}

// Magnitudes are compared as bits, which puts the NaNs on top.
Tensor block_maxima(const Scheme& scheme, const Tensor& values) {
  Tensor maxima(formats::f32, scheme.scale_shape(values.shape()));
  std::byte* target = maxima.mutable_data();
  for_each_block_row(scheme, values.shape(), [&](std::int64_t block, std::int64_t first, std::int64_t end) {
    auto largest = load_word<std::uint32_t>(target, block);
    for (std::int64_t i = first; i < end; ++i) {
      largest = std::max(largest, load_word<std::uint32_t>(values.data(), i) & 0x7fffffff);
    }
    store_word(target, block, largest);
  });
  return maxima;
}

float largest_element(const Scheme& scheme) {
  const double largest = to_double(detail::max_finite_magnitude(scheme.element), scheme.element);
  return static_cast<float>(std::ldexp(largest, scheme.element_exponent));
}

std::uint64_t mx_scale(float largest, const Scheme& scheme, ScaleRule rule) {
  if (!std::isfinite(largest)) return nan_code(formats::e8m0);
  const float top = largest_element(scheme);
  double ratio =
      rule == ScaleRule::rceil ? largest * (1 / top) : std::ldexp(double{largest}, -std::ilogb(top));
  if (rule == ScaleRule::even) {
    const int fraction_bits =
        scheme.element.is_float() ? scheme.element.fraction_bits : -scheme.element_exponent;
    const Format unbounded{.exponent_bits = 10, .fraction_bits = fraction_bits, .bias = 511};
    ratio = to_double(from_double(ratio, unbounded, Rounding::nearest_away).code, unbounded);
  }
  const bool up = rule == ScaleRule::ceil || rule == ScaleRule::rceil;
  return from_double(ratio, formats::e8m0, up ? Rounding::up : Rounding::down, Overflow::saturate).code;
}

std::uint64_t scale_code(float largest, const Scheme& scheme, const QuantizeOptions& options,
                         float tensor_scale) {
  if (scheme.recipe == Recipe::mx)
    return mx_scale(largest, scheme, options.scale_rule.value_or(ScaleRule::floor));
  if (scheme.recipe == Recipe::nvfp4) {
    return from_double(std::clamp(largest / 6 / tensor_scale, 0x1p-6F, 448.0F), formats::ue4m3).code;
  }
  double scale = std::max(largest, 1e-4F) / largest_element(scheme);
  if (options.power_of_two)
    scale = to_double(from_double(scale, formats::e8m0, Rounding::up).code, formats::e8m0);
  return from_double(scale, formats::f32).code;
}

// A double, since MX's powers of two reach beyond f32.
double multiplier_for(std::uint64_t code, const Scheme& scheme, float tensor_scale) {
  const double scale = to_double(code, scheme.scale);
  if (scheme.recipe == Recipe::mx) return std::ldexp(1 / scale, -scheme.element_exponent);
  return (scheme.recipe == Recipe::nvfp4 ? 1 / tensor_scale : 1) / static_cast<float>(scale);
}

void require_suitable(const Scheme& scheme, const QuantizeOptions& options) {
  const auto require = [&](bool given, Recipe recipe, std::string_view flag, std::string_view schemes) {
    if (given && scheme.recipe != recipe)
      fail("{} is for {}, not for {}; leave it out", flag, schemes, scheme.family);
  };
  require(options.scale_rule.has_value(), Recipe::mx, "--scale-rule", "MX schemes");
  require(options.tensor_scale.has_value(), Recipe::nvfp4, "--tensor-scale", "nvfp4");
  require(options.power_of_two, Recipe::fp8, "--power-of-two", "fp8 schemes");
  if (options.tensor_scale &&
      (!std::isfinite(*options.tensor_scale) || *options.tensor_scale < least_tensor_scale)) {
    fail("cannot use the tensor scale {}; give a finite one of 2^-120 or more", *options.tensor_scale);
  }
}

// Throws for an infinity or a NaN.
float largest_magnitude(const Tensor& values, const Scheme& scheme) {
  float largest = 0;
  for_each_chunk(values, [&](std::int64_t index, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes) {
      const auto value = std::bit_cast<float>(static_cast<std::uint32_t>(code));
      if (!std::isfinite(value)) {
        fail("element {} is {}, for which {} defines no scale; replace it first",
             bracketed(unflatten(index, values.shape())), value, scheme.family);
      }
      largest = std::max(largest, std::abs(value));
      ++index;
    }
  });
  return largest;
}

}  // namespace

ScaleRule parse_scale_rule(std::string_view name) {
  return parse_choice<ScaleRule>(name, "floor even rceil ceil", "scale rule");
}

Quantized quantize(const Tensor& input, std::string_view scheme_name, const QuantizeOptions& options) {
  const DefaultFloatEnvironment environment;
  const Scheme scheme = parse_scheme(scheme_name);
  require_suitable(scheme, options);
  require_float(input.format(), "the input");
  const Tensor exact = holds(formats::f32, input.format()) ? input : interpret(input, formats::f32);
  Tensor values = cast(oriented(exact, options.axis), formats::f32);

  Quantized result{.scheme = scheme.name(), .axis = options.axis};
  if (scheme.recipe != Recipe::mx) {
    const float largest = largest_magnitude(oriented(values, options.axis), scheme);
    if (scheme.recipe == Recipe::nvfp4) {
      result.tensor_scale = options.tensor_scale.value_or(std::max(largest / (448 * 6), least_tensor_scale));
    }
  }
  const float tensor_scale = result.tensor_scale.value_or(1);
  const Tensor scales =
      map_codes(block_maxima(scheme, values), scheme.scale, [&](std::int64_t, std::uint64_t code) {
        return scale_code(std::bit_cast<float>(static_cast<std::uint32_t>(code)), scheme, options,
                          tensor_scale);
      });

  std::byte* data = values.mutable_data();
  for_each_block_row(scheme, values.shape(), [&](std::int64_t block, std::int64_t first, std::int64_t end) {
    const double multiplier = multiplier_for(scales.bits(block), scheme, tensor_scale);
    // The product is exact in a double, so this rounds as f32's own multiplication does.
    for (std::int64_t i = first; i < end; ++i) {
      store_word(data, i,
                 std::isnan(multiplier) ? 0.0F : static_cast<float>(load_word<float>(data, i) * multiplier));
    }
  });
  result.elements = cast(oriented(values, options.axis), scheme.element, {.overflow = Overflow::saturate});
  result.scales = contiguous(oriented(scales, options.axis));
  return result;
}

Tensor dequantize(const Quantized& quantized, const Format& to) {
  const DefaultFloatEnvironment environment;
  const Scheme scheme = parse_scheme(quantized.scheme);
  require_valid(to);
  if (!to.has_nan())
    fail("cannot dequantize to {}; choose a float format that has a NaN, such as f32", to.name);
  if (quantized.tensor_scale && scheme.recipe != Recipe::nvfp4)
    fail("{} has no tensor scale; leave it out", scheme.family);
  const auto part = [&](std::string_view name, const Tensor& tensor, const Format& format) {
    return about(name, [&] { return contiguous(oriented(interpret(tensor, format), quantized.axis)); });
  };
  const Tensor elements = part("the elements", quantized.elements, scheme.element);
  const Tensor scales = part("the scales", quantized.scales, scheme.scale);
  Shape needed = scheme.scale_shape(elements.shape());
  if (scales.shape() != needed && (scales.size() != 1 || element_count(needed) != 1)) {
    if (quantized.axis == BlockAxis::second_last) std::swap(needed.back(), needed.end()[-2]);
    fail(
        "mismatched shapes: {} elements {} need scales {}, not {}; check the axis, the packing and the "
        "layout",
        scheme.family, bracketed(quantized.elements.shape()), bracketed(needed),
        bracketed(quantized.scales.shape()));
  }

  std::array<double, 256> element_values{};
  for (std::uint64_t code = 0; code < element_values.size(); ++code) {
    element_values[code] = std::ldexp(to_double(code, scheme.element), scheme.element_exponent);
  }
  Tensor output(to, elements.shape());
  std::byte* target = output.mutable_data();
  const int width = to.bytes();
  for_each_block_row(scheme, elements.shape(), [&](std::int64_t block, std::int64_t first, std::int64_t end) {
    // Both products are exact in a double.
    const double scale = scales.value(block) * quantized.tensor_scale.value_or(1);
    for (std::int64_t i = first; i < end; ++i) {
      const std::uint64_t code =
          from_double(element_values[load_word<std::uint8_t>(elements.data(), i)] * scale, to).code;
      std::memcpy(target + i * width, &code, width);
    }
  });
  return contiguous(oriented(output, quantized.axis));
}

}  // namespace lastbit
