// Hunts, with a Python function as the kernel.
#include "lastbit/hunt.hpp"

#include "attention/options.hpp"
#include "binding.hpp"
#include "format/names.hpp"
#include "norms/check.hpp"
#include "probe.hpp"
#include "products.hpp"
#include "support/fail.hpp"

namespace lastbit::python {
namespace {

// KeyboardInterrupt or SystemExit. It is no std::exception, so probing does not take it for a refusal.
struct HuntStopped {
  std::exception_ptr error;
};

// What else Python raises crosses the library as an nb::python_error.
TensorFunction hunted_function(nb::handle function) {
  return [function](const std::vector<Tensor>& inputs) {
    const nb::gil_scoped_acquire lock;
    try {
      return tensor_of(function(inputs), "the function's result");
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_Exception)) throw;
      throw HuntStopped{std::current_exception()};
    }
  };
}

HuntOptions read_hunt_options(Keywords& keywords, HuntOptions hunt = {}) {
  keywords.read("seed", hunt.seed);
  keywords.read("trials", hunt.trials);
  keywords.read("largest", hunt.largest);
  keywords.read("multiple", hunt.multiple);
  keywords.read("shrink_calls", hunt.shrink_calls);
  if (const std::optional accept = keywords.get<std::string>("accept"))
    hunt.accept = internal::parse_choice<Verdict>(*accept, "exact plausible", "accept");
  if (const nb::handle given = keywords.find("patterns")) {
    std::vector<std::string> names;
    if (!nb::try_cast(nb::isinstance<nb::str>(given) ? nb::make_tuple(given) : given, names) || names.empty())
      throw nb::type_error("patterns must be a list of names from lastbit.patterns()");
    std::ranges::transform(names, std::back_inserter(hunt.patterns), parse_pattern);
  }
  return hunt;
}

Format required_format(const std::optional<Format>& format) {
  if (!format) throw nb::type_error("name the format of the inputs, for example format=\"bf16\"");
  return *format;
}

HuntResult hunt_product(const TensorFunction& function, bool is_convolution, Keywords& keywords) {
  HuntOptions hunt = read_hunt_options(keywords);
  keywords.read("probe", hunt.probe);
  GemmOptions options;
  Convolution convolution;
  keywords.read(internal::options_of(options));
  keywords.read(is_convolution ? internal::options_of(convolution) : internal::transpose_options(options));
  keywords.read("progress", options.progress);
  read_product_tensors(keywords, options, is_convolution);
  const std::optional<Format> of_a = keywords.operand_format("a_format");
  const std::optional<Format> of_b = keywords.operand_format("b_format");
  const std::optional<Format> of_scales = keywords.get<Format>("scale_format");
  const std::optional<std::int64_t> block =
      is_convolution ? std::nullopt : keywords.get<std::int64_t>("scale_block");
  keywords.finish();
  if (options.arch.empty()) throw nb::type_error("name the GPU, for example arch=\"h100\"");
  const Format a = required_format(of_a);
  const Format b = required_format(of_b);
  if (block.has_value() != (of_scales && !options.scale_a && !options.scale_b)) {
    throw nb::type_error(
        "for drawn scales, give both scale_block and scale_format, and neither scale_a nor scale_b");
  }
  const BinaryFunction binary = [&](const Tensor& first, const Tensor& second) {
    return function({first, second});
  };
  return unlocked([&] {
    if (is_convolution) return hunt_conv(binary, a, b, convolution, options, hunt);
    return block ? hunt_scaled_gemm(function, a, b, *of_scales, *block, options, hunt)
                 : hunt_gemm(binary, a, b, options, hunt);
  });
}

HuntResult hunt_conversion(const TensorFunction& function, Keywords& keywords) {
  const HuntOptions hunt = read_hunt_options(keywords);
  CastOptions options;
  keywords.read(internal::options_of(options));
  keywords.read("random", options.stochastic.random);
  const std::optional<Format> named = keywords.get<Format>("format");
  const std::optional<Format> to = keywords.get<Format>("to");
  keywords.finish();
  const Format from = required_format(named);
  if (!to) throw nb::type_error("name the format of the result, for example to=\"e4m3\"");
  return unlocked(
      [&] { return hunt_cast([&](const Tensor& x) { return function({x}); }, from, *to, options, hunt); });
}

HuntResult hunt_operation(const TensorFunction& function, std::string_view name, Keywords& keywords) {
  const HuntOptions hunt = read_hunt_options(keywords);
  OpOptions options;
  CheckOpOptions check;
  keywords.read(internal::options_of(options));
  keywords.read("bound", check.bound);
  const std::optional<Format> named = keywords.get<Format>("format");
  keywords.finish();
  const Format format = required_format(named);
  return unlocked([&] { return hunt_op(function, name, format, options, hunt, check); });
}

HuntResult hunt_norm(const TensorFunction& function, norms::Kind kind, Keywords& keywords) {
  const HuntOptions hunt = read_hunt_options(keywords, {.accept = Verdict::plausible});
  const std::optional<Format> named = keywords.get<Format>("format");
  const std::optional<double> eps = kind == norms::Kind::softmax ? 0.0 : keywords.get<double>("eps");
  keywords.finish();
  const Format format = required_format(named);
  if (!eps) throw nb::type_error("give the kernel's eps, for example eps=1e-5");
  return unlocked([&] {
    if (kind == norms::Kind::softmax)
      return hunt_softmax([&](const Tensor& x) { return function({x}); }, format, hunt);
    if (kind == norms::Kind::layer_norm) return hunt_layer_norm(function, format, *eps, hunt);
    return hunt_rms_norm([&](const Tensor& x, const Tensor& w) { return function({x, w}); }, format, *eps,
                         hunt);
  });
}

HuntResult hunt_qkv(const TensorFunction& function, Keywords& keywords) {
  const HuntOptions hunt = read_hunt_options(keywords, usual_attention_hunt());
  AttentionOptions options;
  keywords.read(internal::sdpa::options_of(options));
  const bool masked = keywords.get<bool>("masked").value_or(false);
  const std::optional<Format> named = keywords.get<Format>("format");
  keywords.finish();
  if (options.arch.empty()) throw nb::type_error("name the GPU, for example arch=\"h100\"");
  const Format format = required_format(named);
  return unlocked([&] { return hunt_attention(function, format, options, hunt, masked); });
}

nb::tuple hunt_with(nb::handle kernel, std::string_view kind, const nb::dict& given) {
  Keywords keywords(given);
  (void)keywords.find("device");  // The package reads it.
  const TensorFunction function = hunted_function(kernel);
  HuntResult result;
  try {
    if (kind == "attention") {
      result = hunt_qkv(function, keywords);
    } else if (kind == "gemm" || kind == "conv") {
      result = hunt_product(function, kind == "conv", keywords);
    } else if (const std::optional<norms::Kind> norm = norms::find_kind(kind)) {
      result = hunt_norm(function, *norm, keywords);
    } else {
      result =
          kind == "cast" ? hunt_conversion(function, keywords) : hunt_operation(function, kind, keywords);
    }
  } catch (const HuntStopped& stopped) {
    std::rethrow_exception(stopped.error);
  }
  nb::object fields = nb::none();
  if (const std::optional<Counterexample>& found = result.counterexample)
    fields =
        nb::make_tuple(found->inputs, found->got, found->report, found->terms, to_string(found->pattern));
  const nb::object probed = result.probe ? nb::object(probe_fields(*result.probe)) : nb::none();
  return nb::make_tuple(result.trials, result.calls, to_text(result), fields, probed, result.not_probed);
}

}  // namespace

void bind_hunt(nb::module_& module) { module.def("hunt", &hunt_with); }

}  // namespace lastbit::python
