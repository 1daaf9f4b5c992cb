// Attention and its check.
#include "lastbit/attention.hpp"

#include "attention/options.hpp"
#include "binding.hpp"
#include "keywords.hpp"
#include "report/explain_attention.hpp"

namespace lastbit::python {
namespace {

struct AttentionCall {
  AttentionOptions options;
  Tensor q;
  Tensor k;
  Tensor v;

  AttentionCall(nb::handle queries, nb::handle keys, nb::handle values, Keywords& keywords) {
    keywords.read(internal::sdpa::options_of(options));
    keywords.read("progress", options.progress);
    const std::optional<Format> format = keywords.get<Format>("format");
    const std::optional<Format> of_mask = keywords.get<Format>("mask_format");
    if (const nb::handle mask = keywords.find("mask")) options.mask = tensor_of(mask, "mask", of_mask);
    keywords.finish();
    if (options.arch.empty()) throw nb::type_error("name the GPU, for example arch=\"h100\"");
    q = tensor_of(queries, "Q", format);
    k = tensor_of(keys, "K", format);
    v = tensor_of(values, "V", format);
  }
};

nb::tuple compute_attention(nb::handle q, nb::handle k, nb::handle v, const nb::dict& given) {
  Keywords keywords(given);
  const AttentionCall call(q, k, v, keywords);
  const AttentionResult result = unlocked([&] { return attention(call.q, call.k, call.v, call.options); });
  return nb::make_tuple(result.output, result.lse);
}

Report judge_attention(nb::handle q, nb::handle k, nb::handle v, nb::handle got, const nb::dict& given) {
  Keywords keywords(given);
  CheckOptions check;
  keywords.read(internal::options_of(check));
  const std::optional<Tensor> lse = keywords.get<Tensor>("lse");
  const AttentionCall call(q, k, v, keywords);
  const Tensor output = tensor_of(got, "got", call.options.out_format);
  return unlocked([&] { return check_attention(call.q, call.k, call.v, output, call.options, check, lse); });
}

nb::tuple explain_attention(nb::handle q, nb::handle k, nb::handle v, const nb::dict& given) {
  Keywords keywords(given);
  const std::optional<Shape> at = keywords.get<Shape>("at");
  const AttentionCall call(q, k, v, keywords);
  if (!at) throw nb::type_error("name the element, for example at=(0, 1, 5, 3)");
  const auto [text, element, truth] =
      unlocked([&] { return internal::sdpa::explain(call.q, call.k, call.v, call.options, *at); });
  return nb::make_tuple(*at, element.format().name, element.bits(0), element.value(0), truth, text);
}

}  // namespace

void bind_attention(nb::module_& module) {
  module.def("explain_attention", &explain_attention);
  module.def("attention", &compute_attention);
  module.def("check_attention", &judge_attention);
}

}  // namespace lastbit::python
