// Attention and its check.
#include "lastbit/attention.hpp"

#include "attention.hpp"
#include "attention/options.hpp"
#include "binding.hpp"
#include "keywords.hpp"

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

}  // namespace

void bind_attention(nb::module_& module) {
  module.def("attention", &compute_attention);
  module.def("check_attention", &judge_attention);
}

}  // namespace lastbit::python
