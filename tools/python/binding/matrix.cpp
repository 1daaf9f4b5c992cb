// GEMM and convolution, their checks, and the lists of units and kernels.
#include <algorithm>

#include "binding.hpp"
#include "keywords.hpp"
#include "lastbit/check.hpp"
#include "lastbit/gemm.hpp"
#include "options/schedule.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::python {
namespace {

Schedule read_schedule(Keywords& keywords) {
  Schedule schedule;
  for (const internal::ScheduleField& field : internal::schedule_fields()) {
    std::string name(field.name);
    std::ranges::replace(name, '-', '_');
    if (field.values == "N") {
      if (const auto count = keywords.get<std::int64_t>(name.c_str()))
        schedule.set(name, std::to_string(*count));
    } else if (field.values == "FORMAT") {
      if (const auto format = keywords.get<Format>(name.c_str())) schedule.set(name, format->name);
    } else if (const auto choice = keywords.get<std::string>(name.c_str())) {
      schedule.set(name, *choice);
    }
  }
  return schedule;
}

std::optional<Tensor> read_scale(Keywords& keywords, const char* name) {
  const std::optional<Format> format = keywords.get<Format>("scale_format");
  const nb::handle scale = keywords.find(name);
  if (!scale.is_valid()) return std::nullopt;
  if (!nb::isinstance<nb::float_>(scale) && !nb::isinstance<nb::int_>(scale))
    return tensor_of(scale, name, format);
  return Tensor::from_values(formats::f64, {1}, {*keywords.get<double>(name)});
}

std::optional<Tensor> read_addend(Keywords& keywords, const char* name, const char* format_name) {
  const std::optional<Format> format = keywords.get<Format>(format_name);
  const nb::handle addend = keywords.find(name);
  return addend.is_valid() ? std::optional(tensor_of(addend, name, format)) : std::nullopt;
}

// Unsigned bytes are most often the bits of an fp8 format, so u8 must be named too.
Tensor product_operand(nb::handle array, std::string_view name, const std::optional<Format>& format) {
  Tensor tensor = tensor_of(array, name, format);
  if (!format && tensor.format() == formats::u8) internal::require_float(tensor.format(), name);
  return tensor;
}

GemmOptions read_gemm_options(Keywords& keywords) {
  GemmOptions options{.schedule = read_schedule(keywords)};
  keywords.read("arch", options.arch);
  keywords.read("instruction", options.instruction);
  keywords.read("acc_format", options.acc_format);
  keywords.read("out_format", options.out_format);
  keywords.read("out_round", options.out_round, parse_rounding);
  keywords.read("out_overflow", options.out_overflow, parse_overflow);
  options.out_overflow_stated = keywords.find("out_overflow").is_valid();
  keywords.read("acc_init", options.acc_init);
  keywords.read("kernel", options.kernel);
  options.scale_a = read_scale(keywords, "scale_a");
  options.scale_b = read_scale(keywords, "scale_b");
  keywords.read("alpha", options.alpha);
  keywords.read("beta", options.beta);
  options.c = read_addend(keywords, "c", "c_format");
  options.bias = read_addend(keywords, "bias", "bias_format");
  keywords.read("relu", options.relu);
  keywords.read("out_scale", options.out_scale);
  keywords.read("window", options.window);
  keywords.read("threads", options.threads);
  keywords.read("path", options.path);
  keywords.read("progress", options.progress);
  return options;
}

CheckOptions read_check_options(Keywords& keywords) {
  CheckOptions check;
  keywords.read("proven_only", check.proven_only);
  keywords.read("sample", check.sample);
  keywords.read("seed", check.seed);
  keywords.read("search", check.search);
  keywords.read("diagnose", check.diagnose);
  return check;
}

Convolution read_convolution(Keywords& keywords) {
  Convolution convolution;
  keywords.choose<Convolution::Layout>("layout", convolution.layout, "nchw nhwc");
  keywords.choose<Convolution::Direction>("direction", convolution.direction, "fprop dgrad wgrad");
  keywords.read("stride", convolution.stride);
  keywords.read("pad", convolution.pad);
  keywords.read("dilation", convolution.dilation);
  keywords.read("groups", convolution.groups);
  keywords.read("size", convolution.size);
  keywords.choose<Convolution::Order>("k_order", convolution.k_order, "rsc crs tiled");
  return convolution;
}

enum class Operands : std::uint8_t { matrices, images };

struct ProductCall {
  GemmOptions options;
  Tensor a;
  Tensor b;

  ProductCall(nb::handle first, nb::handle second, Keywords& keywords, Operands operands)
      : options(read_gemm_options(keywords)) {
    if (operands == Operands::matrices) {
      keywords.read("transpose_a", options.transpose_a);
      keywords.read("transpose_b", options.transpose_b);
      keywords.read("transpose_scales", options.transpose_scales);
    }
    const std::optional<Format> of_a = keywords.operand_format("a_format");
    const std::optional<Format> of_b = keywords.operand_format("b_format");
    keywords.finish();
    if (options.arch.empty()) throw nb::type_error("name the GPU, for example arch=\"h100\"");
    a = product_operand(first, "A", of_a);
    b = product_operand(second, "B", of_b);
  }
};

}  // namespace

nb::dict unit_fields(const UnitInfo& unit) {
  nb::dict fields;
  fields["name"] = unit.name;
  fields["arch"] = unit.arch;
  fields["instruction"] = unit.instruction;
  fields["a_format"] = unit.a.name;
  fields["b_format"] = unit.b.name;
  fields["acc_format"] = unit.accumulator.name;
  fields["shapes"] = nb::tuple(nb::cast(unit.shapes));
  fields["arithmetic"] = unit.arithmetic;
  fields["evidence"] = to_string(unit.evidence.level);
  fields["source"] = unit.evidence.source;
  fields["scale_block"] = unit.scale_block;
  fields["scale_format"] = unit.scale_block > 0 ? std::optional(unit.scale.name) : std::nullopt;
  fields["sparse_group"] = unit.sparse_group;
  return fields;
}

void bind_matrix(nb::module_& module) {
  module.def("gemm", [](nb::handle a, nb::handle b, const nb::dict& given) {
    Keywords keywords(given);
    const ProductCall call(a, b, keywords, Operands::matrices);
    return unlocked([&] { return gemm(call.a, call.b, call.options); });
  });
  module.def("check_gemm", [](nb::handle a, nb::handle b, nb::handle got, const nb::dict& given) {
    Keywords keywords(given);
    const CheckOptions check = read_check_options(keywords);
    const ProductCall call(a, b, keywords, Operands::matrices);
    const Tensor output = tensor_of(got, "got", call.options.out_format);
    return unlocked([&] { return check_gemm(call.a, call.b, output, call.options, check); });
  });
  module.def("conv", [](nb::handle x, nb::handle w, const nb::dict& given) {
    Keywords keywords(given);
    const Convolution convolution = read_convolution(keywords);
    const ProductCall call(x, w, keywords, Operands::images);
    return unlocked([&] { return conv(call.a, call.b, convolution, call.options); });
  });
  module.def("check_conv", [](nb::handle x, nb::handle w, nb::handle got, const nb::dict& given) {
    Keywords keywords(given);
    const Convolution convolution = read_convolution(keywords);
    const CheckOptions check = read_check_options(keywords);
    const ProductCall call(x, w, keywords, Operands::images);
    const Tensor output = tensor_of(got, "got", call.options.out_format);
    return unlocked([&] { return check_conv(call.a, call.b, output, convolution, call.options, check); });
  });
  module.def("kernels", [] {
    nb::list rows;
    for (const KernelInfo& kernel : kernels()) {
      rows.append(nb::make_tuple(kernel.name, kernel.summary, to_string(kernel.evidence.level),
                                 kernel.evidence.source));
    }
    return rows;
  });
  module.def("units", [](std::string_view arch) {
    nb::list rows;
    for (const UnitInfo& unit : units(arch)) rows.append(unit_fields(unit));
    return rows;
  });
}

}  // namespace lastbit::python
