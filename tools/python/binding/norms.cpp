// Softmax and the norms.
#include "binding.hpp"
#include "keywords.hpp"
#include "norms/check.hpp"

namespace lastbit::python {
namespace {

// `arrays` has X, the weight and the bias, of which the last two may be None.
norms::Call read_norm_call(std::string_view op, const nb::tuple& arrays, Keywords& keywords) {
  norms::Call call{.kind = norms::find_kind(op).value()};
  const auto operand = [&](std::size_t i, std::string_view name, const char* keyword) {
    const std::optional<Format> format = keywords.operand_format(keyword);
    return arrays[i].is_none() ? std::nullopt : std::optional(tensor_of(arrays[i], name, format));
  };
  call.x = tensor_of(arrays[0], "X", keywords.get<Format>("format"));
  if (call.kind == norms::Kind::softmax) return call;
  call.weight = operand(1, "the weight", "w_format");
  if (call.kind == norms::Kind::layer_norm) call.bias = operand(2, "the bias", "b_format");
  const std::optional<double> eps = keywords.get<double>("eps");
  if (!eps) throw nb::type_error("give the kernel's eps, for example eps=1e-5");
  call.eps = *eps;
  return call;
}

Tensor read_norm_output(nb::handle got, Keywords& keywords, std::optional<Format>& out_format) {
  Tensor output = tensor_of(got, "got", out_format);
  if (!out_format) out_format = norms::carried_format(output, keywords.get<Format>("format"));
  return output;
}

Report check_norm(std::string_view op, const nb::tuple& arrays, nb::handle got, const nb::dict& given) {
  Keywords keywords(given);
  CheckNormOptions options;
  keywords.read(norms::options_of(options));
  const norms::Call call = read_norm_call(op, arrays, keywords);
  const Tensor output = read_norm_output(got, keywords, options.out_format);
  keywords.finish();
  return unlocked([&] { return norms::check(call, output, options); });
}

nb::tuple explain_norm(std::string_view op, const nb::tuple& arrays, const nb::dict& given) {
  Keywords keywords(given);
  const std::optional<Shape> at = keywords.get<Shape>("at");
  std::optional<Format> out_format = keywords.get<Format>("out_format");
  const norms::Call call = read_norm_call(op, arrays, keywords);
  const nb::handle got = keywords.find("got");
  const std::optional<Tensor> output =
      got ? std::optional(read_norm_output(got, keywords, out_format)) : std::nullopt;
  keywords.finish();
  if (!at) throw nb::type_error("name the element or the row, for example at=(3, 5)");
  const norms::Explanation found = unlocked([&] { return norms::explain(call, *at, output, out_format); });
  return nb::make_tuple(found.at, found.format.name, found.bits, to_double(found.bits, found.format),
                        found.true_value, found.text);
}

}  // namespace

void bind_norms(nb::module_& module) {
  module.def("check_norm", &check_norm);
  module.def("explain_norm", &explain_norm);
}

}  // namespace lastbit::python
