// Casts, elementwise operations and quantisers.
#include <array>

#include "binding.hpp"
#include "keywords.hpp"
#include "lastbit/cast.hpp"
#include "lastbit/check.hpp"
#include "lastbit/op.hpp"
#include "lastbit/quantize.hpp"
#include "ops/operation.hpp"
#include "ops/promote.hpp"
#include "support/fail.hpp"

namespace lastbit::python {
namespace {

struct CastCall {
  Tensor input;
  Format to;
  CastOptions options;

  CastCall(nb::handle x, nb::handle format, Keywords keywords) : to(format_of(format)) {
    keywords.read(internal::options_of(options));
    keywords.read("random", options.stochastic.random);
    const std::optional<Format> from = keywords.get<Format>("format");
    keywords.finish();
    input = tensor_of(x, "the input", from);
    // Formats without a dtype travel as unsigned integers too, and a guess would be a silent misread.
    const Format& own = input.format();
    if (!from && (own == formats::u8 || own == formats::u16 || own == formats::u32)) {
      internal::fail(
          "the input holds integers or bit patterns but does not say which; name its format, as "
          "format=\"{}\" does for integers",
          own.name);
    }
  }
};

struct OpCall {
  std::vector<Tensor> operands;
  OpOptions options;

  OpCall(std::string_view name, const nb::tuple& arrays, Keywords& keywords) {
    internal::require_arity(internal::find_operation(name), arrays.size());
    keywords.read(internal::options_of(options));
    constexpr std::array format_names{"a_format", "b_format", "c_format"};
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      operands.push_back(tensor_of(arrays[i], fmt::format("operand {}", "ABC"[i]),
                                   keywords.operand_format(format_names.at(i))));
    }
    keywords.finish();
  }
};

Report check_operation(std::string_view name, nb::handle got, const nb::tuple& arrays,
                       const nb::dict& given) {
  Keywords keywords(given);
  CheckOpOptions check;
  keywords.read("bound", check.bound);
  const OpCall call(name, arrays, keywords);
  const internal::Operation operation = internal::find_operation(name);
  const Format common = internal::promote(call.options.promote, operation, call.operands).format;
  const Tensor output = tensor_of(got, "got", operation.result_format(common));
  return unlocked([&] { return check_op(name, call.operands, output, call.options, check); });
}

BlockAxis read_block_axis(Keywords& keywords) {
  const int axis = keywords.get<int>("axis").value_or(-1);
  if (axis != -1 && axis != -2) internal::fail("cannot run blocks along axis {}; choose -1 or -2", axis);
  return axis == -1 ? BlockAxis::last : BlockAxis::second_last;
}

nb::tuple quantize_array(nb::handle x, std::string_view scheme, const nb::dict& given) {
  Keywords keywords(given);
  QuantizeOptions options{.axis = read_block_axis(keywords)};
  keywords.read("scale_rule", options.scale_rule, parse_scale_rule);
  keywords.read("tensor_scale", options.tensor_scale);
  keywords.read("power_of_two", options.power_of_two);
  const Tensor input = tensor_of(x, "the input", keywords.get<Format>("format"));
  keywords.finish();
  const Quantized result = unlocked([&] { return quantize(input, scheme, options); });
  return nb::make_tuple(result.scheme, result.elements, result.scales, result.tensor_scale);
}

Tensor dequantize_arrays(nb::handle to, const nb::dict& given) {
  Keywords keywords(given);
  Quantized quantized{.axis = read_block_axis(keywords)};
  keywords.read("scheme", quantized.scheme);
  keywords.read("elements", quantized.elements);
  keywords.read("scales", quantized.scales);
  keywords.read("tensor_scale", quantized.tensor_scale);
  keywords.finish();
  const Format format = format_of(to);
  return unlocked([&] { return dequantize(quantized, format); });
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  module.def("cast", [](nb::handle x, nb::handle to, const nb::dict& given) {
    const CastCall call(x, to, Keywords(given));
    return unlocked([&] { return cast(call.input, call.to, call.options); });
  });
  module.def("check_cast", [](nb::handle x, nb::handle got, nb::handle to, const nb::dict& given) {
    const CastCall call(x, to, Keywords(given));
    const Tensor output = tensor_of(got, "got", call.to);
    return unlocked([&] { return check_cast(call.input, output, call.to, call.options); });
  });
  module.def("op", [](std::string_view name, const nb::tuple& arrays, const nb::dict& given) {
    Keywords keywords(given);
    const OpCall call(name, arrays, keywords);
    return unlocked([&] { return op(name, call.operands, call.options); });
  });
  module.def("check_op", &check_operation);
  module.def("arity", [](std::string_view name) { return internal::find_operation(name).arity; });
  module.def("quantize", &quantize_array);
  module.def("dequantize", &dequantize_arrays);
  module.def("swizzle_scales", [](nb::handle scales) { return swizzle_scales(tensor_of(scales, "scales")); });
  module.def("unswizzle_scales", [](nb::handle scales, const Shape& shape) {
    return unswizzle_scales(tensor_of(scales, "scales"), shape);
  });
}

}  // namespace lastbit::python
