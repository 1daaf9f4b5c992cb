// Casts and elementwise operations.
#include <array>

#include "binding.hpp"
#include "keywords.hpp"
#include "lastbit/cast.hpp"
#include "lastbit/check.hpp"
#include "lastbit/op.hpp"
#include "ops/op_plan.hpp"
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

  const Tensor output = tensor_of(got, "got", internal::op_result_format(name, call.operands, call.options));
  return unlocked([&] { return check_op(name, call.operands, output, call.options, check); });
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
  module.def("named_format",
             [](std::string_view name) { return internal::find_operation(name).named_format(); });
  module.def("arity", [](std::string_view name) { return internal::find_operation(name).arity; });
}

}  // namespace lastbit::python
