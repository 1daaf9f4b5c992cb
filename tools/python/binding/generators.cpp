#include "binding.hpp"
#include "keywords.hpp"
#include "lastbit/attention.hpp"
#include "lastbit/generate.hpp"
#include "lastbit/norms.hpp"

namespace lastbit::python {
namespace {

struct GenerateCall {
  Format format;
  Shape shape;
  GenerateOptions options;

  explicit GenerateCall(Keywords& keywords) {
    keywords.read("format", format);
    keywords.read("shape", shape);
    keywords.read("pattern", options.pattern, parse_pattern);
    keywords.read("seed", options.seed);
    keywords.read("target", options.target);
    keywords.finish();
    if (format.name.empty()) throw nb::type_error("name the format, for example \"bf16\"");
  }
};

}  // namespace

void bind_generators(nb::module_& module) {
  module.def("generate", [](const nb::dict& given) {
    Keywords keywords(given);
    const GenerateCall call(keywords);
    return unlocked([&] { return generate(call.format, call.shape, call.options); });
  });
  module.def("generate_rows", [](bool of_scores, const nb::dict& given) {
    Keywords keywords(given);
    const GenerateCall call(keywords);
    return unlocked([&] {
      return (of_scores ? generate_softmax : generate_norm)(call.format, call.shape, call.options);
    });
  });
  module.def("generate_gemm", [](const nb::dict& given) {
    Keywords keywords(given);
    const std::optional<Format> of_b = keywords.get<Format>("b_format");
    const GenerateCall call(keywords);
    const GemmInputs inputs = unlocked(
        [&] { return generate_gemm(call.format, of_b.value_or(call.format), call.shape, call.options); });
    return nb::make_tuple(inputs.a, inputs.b);
  });
  module.def("generate_attention", [](const nb::dict& given) {
    Keywords keywords(given);
    const GenerateCall call(keywords);
    const AttentionInputs inputs =
        unlocked([&] { return generate_attention(call.format, call.shape, call.options); });
    return nb::make_tuple(inputs.q, inputs.k, inputs.v, inputs.mask);
  });
  module.def("patterns", [] {
    nb::list names;
    for (const Pattern pattern : all_patterns()) names.append(to_string(pattern));
    return names;
  });
}

}  // namespace lastbit::python
