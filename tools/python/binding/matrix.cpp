// GEMM and convolution, their checks, and the lists of units and kernels.
#include "binding.hpp"
#include "keywords.hpp"
#include "lastbit/check.hpp"
#include "lastbit/gemm.hpp"
#include "unit/select.hpp"

namespace lastbit::python {
namespace {

GemmOptions read_gemm_options(Keywords& keywords) {
  GemmOptions options;
  keywords.read("arch", options.arch);
  keywords.read("instruction", options.instruction);
  keywords.read("acc_format", options.acc_format);
  keywords.read("out_format", options.out_format);
  keywords.read("out_round", options.out_round, parse_rounding);
  keywords.read("out_overflow", options.out_overflow, parse_overflow);
  keywords.read("transpose_a", options.transpose_a);
  keywords.read("transpose_b", options.transpose_b);
  keywords.read("acc_init", options.acc_init);
  keywords.read("threads", options.threads);
  keywords.read("path", options.path);
  keywords.read("progress", options.progress);
  return options;
}

CheckOptions read_check_options(Keywords& keywords) {
  CheckOptions check;
  keywords.read("proven_only", check.proven_only);
  return check;
}

struct ProductCall {
  GemmOptions options;
  Tensor a;
  Tensor b;

  ProductCall(nb::handle first, nb::handle second, Keywords& keywords)
      : options(read_gemm_options(keywords)) {
    const std::optional<Format> of_a = keywords.operand_format("a_format");
    const std::optional<Format> of_b = keywords.operand_format("b_format");
    keywords.finish();
    if (options.arch.empty()) throw nb::type_error("name the GPU, for example arch=\"h100\"");
    a = tensor_of(first, "A", of_a);
    b = tensor_of(second, "B", of_b);
    if (options.acc_init) {
      options.acc_init = interpreted(*options.acc_init, "acc_init",
                                     internal::accumulator_format(options.instruction, options.acc_format));
    }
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
  return fields;
}

void bind_matrix(nb::module_& module) {
  module.def("gemm", [](nb::handle a, nb::handle b, const nb::dict& given) {
    Keywords keywords(given);
    const ProductCall call(a, b, keywords);
    return unlocked([&] { return gemm(call.a, call.b, call.options); });
  });
  module.def("check_gemm", [](nb::handle a, nb::handle b, nb::handle got, const nb::dict& given) {
    Keywords keywords(given);
    const CheckOptions check = read_check_options(keywords);
    const ProductCall call(a, b, keywords);
    const Tensor output = tensor_of(got, "got", call.options.out_format);
    return unlocked([&] { return check_gemm(call.a, call.b, output, call.options, check); });
  });
  module.def("units", [](std::string_view arch) {
    nb::list rows;
    for (const UnitInfo& unit : units(arch)) rows.append(unit_fields(unit));
    return rows;
  });
}

}  // namespace lastbit::python
