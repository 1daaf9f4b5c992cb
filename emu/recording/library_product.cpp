#include "recording/library_product.hpp"

#include "options/tables.hpp"
#include "recording/cublaslt_model.hpp"
#include "recording/fields.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {
namespace {

using RecordedInputs = std::map<std::string, Tensor>;

std::optional<Tensor> typed_if_given(const Case& description, const RecordedInputs& inputs,
                                     const std::string& name) {
  if (!inputs.contains(name)) return std::nullopt;
  if (!description.inputs.contains(name)) return inputs.at(name);
  return interpret(inputs.at(name), input_format(description, name));
}

Tensor typed_input(const Case& description, const RecordedInputs& inputs, const std::string& name) {
  if (!inputs.contains(name)) fail("it lacks the input '{}'", name);
  return interpret(inputs.at(name), input_format(description, name));
}

std::optional<double> factor_if_given(const Case& description, const std::string& key) {
  if (!description.settings.contains(key)) return std::nullopt;
  return factor_setting(description, key, 1);
}

std::optional<Tensor> scales_of(const Case& description, const RecordedInputs& inputs,
                                const std::string& name) {
  const std::optional<double> one = factor_if_given(description, "tensor_" + name);
  if (!one) return typed_if_given(description, inputs, name);
  if (inputs.contains(name)) fail("it has both '{0}' and 'tensor_{0}'", name);
  return Tensor::from_bits(formats::f32, {1}, {from_double(*one, formats::f32).code});
}

std::vector<Range> window_ranges(const Case& description) {
  const Shape ends = setting_or(description, "window", Shape{});
  if (ends.empty()) return {};
  if (ends.size() != 4) fail("its window must have a first and an end for the rows, then for the columns");
  return {{.first = ends[0], .end = ends[1]}, {.first = ends[2], .end = ends[3]}};
}

// Triton takes f32 words, and is told what to make of them.
void follow_input_precision(const Case& description, ProductReading& reading) {
  if (description.runner != "triton" || reading.first.format() != formats::f32) return;
  const auto precision = setting_or<std::string>(description, "input_precision", "tf32");
  if (!is_listed(precision, "ieee tf32 tf32x3")) fail("'{}' is not modelled", printable(precision));
  if (precision == "ieee") return;
  if (precision == "tf32x3") {
    const Shape block = setting_or(description, "block", Shape{64, 64, 64});
    if (block.size() != 3) fail("its block must have an M, an N and a K");
    reading.options.schedule = {.tf32 = Schedule::Tf32::split_triton, .k_tile = block[2]};
  }
  reading.first = reading.first.reinterpreted(formats::tf32);
  reading.second = interpret(reading.second, formats::f32).reinterpreted(formats::tf32);
}

// The settings that only steer the library toward an order are left for the check to find.
ProductReading gemm_reading(const Recording& recording, const RecordedInputs& inputs) {
  const Case& description = recording.description();
  require_understood(recording,
                     "transpose_b alpha beta tensor_scale_a tensor_scale_b out_scale window input_precision "
                     "function fast_accumulation split_k split_k_format accumulate block warps "
                     "max_num_imprecise_acc",
                     "a b c bias scale_a scale_b");
  ProductReading reading{.first = typed_input(description, inputs, "a"),
                         .second = typed_input(description, inputs, "b"),
                         .options = {.arch = description.arch,
                                     .out_format = parse_format(description.output.format),
                                     .transpose_b = setting_or(description, "transpose_b", false),
                                     .scale_a = scales_of(description, inputs, "scale_a"),
                                     .scale_b = scales_of(description, inputs, "scale_b"),
                                     .transpose_scales = false,
                                     .alpha = factor_if_given(description, "alpha"),
                                     .beta = factor_setting(description, "beta", 0),
                                     .c = typed_if_given(description, inputs, "c"),
                                     .bias = typed_if_given(description, inputs, "bias"),
                                     .out_scale = factor_if_given(description, "out_scale"),
                                     .window = window_ranges(description)}};
  GemmOptions& options = reading.options;
  if (options.out_format->bits() <= 8) options.out_overflow = Overflow::saturate;
  follow_input_precision(description, reading);
  if (description.runner == "cublaslt" && recording.provenance().algorithm.contains("reduction_scheme")) {
    // Narrow partial sums are a fault unless they are stated.
    GemmOptions with_split = options;
    follow_cublaslt_split(recording, with_split);
    if (with_split.schedule.split_k_format.value_or(formats::f32) != formats::f32) options = with_split;
  }
  return reading;
}

// By the values of cudnnConvolutionFwdAlgo_t and its two kin.
void require_direct_sum(const Recording& recording, Convolution::Direction direction) {
  const auto& algorithm = recording.provenance().algorithm;
  if (recording.description().runner != "cudnn" || !algorithm.contains("id")) return;
  constexpr std::array<std::string_view, 3> transforms{"4 5 6 7", "2 3 4 5", "2 4 5 6"};
  const std::int64_t id = algorithm.at("id");
  if (is_listed(std::to_string(id), transforms.at(static_cast<std::size_t>(direction)))) {
    fail("cuDNN's algorithm {} is a Winograd or Fourier transform, which is no order of the direct sum", id);
  }
}

Convolution convolution_of(const Recording& recording) {
  const Case& description = recording.description();
  Convolution convolution{.layout = Convolution::Layout::nhwc};
  apply_settings(description, options_of(convolution), "algorithm function");
  if (convolution.layout != Convolution::Layout::nhwc) fail("this layout is not modelled");
  const Shape result = recording.output_shape();
  if (convolution.direction != Convolution::Direction::fprop && result.size() > 2)
    convolution.size.assign(result.begin() + 1, result.end() - 1);
  require_direct_sum(recording, convolution.direction);
  return convolution;
}

ProductReading conv_reading(const Recording& recording, const RecordedInputs& inputs,
                            Convolution::Direction direction) {
  const Case& description = recording.description();
  const std::string first = direction == Convolution::Direction::dgrad ? "dy" : "x";
  const std::string second = direction == Convolution::Direction::wgrad ? "dy" : "w";
  require_inputs_among(recording, first + ' ' + second);
  return {.first = typed_input(description, inputs, first),
          .second = typed_input(description, inputs, second),
          .options = {.arch = description.arch, .out_format = parse_format(description.output.format)}};
}

// Leave to use tf32 is no duty, and the scalar kernel reads the whole words.
ProductReading without_matrix_unit(ProductReading reading) {
  for (Tensor* operand : {&reading.first, &reading.second}) {
    if (operand->format() == formats::tf32) *operand = operand->reinterpreted(formats::f32);
  }
  reading.options.instruction = "fma";
  return reading;
}

}  // namespace

bool is_library_product(const Case& description) {
  return is_listed(description.op, "gemm conv") &&
         is_listed(description.runner, "cublaslt cudnn torch triton");
}

LibraryProduct library_product(const Recording& recording, const RecordedInputs& inputs) {
  const Case& description = recording.description();
  const auto function = setting_or<std::string>(description, "function", "matmul");
  if (!is_listed(function, "matmul addmm _scaled_mm conv2d"))
    fail("PyTorch's '{}' is not modelled", printable(function));
  LibraryProduct product;
  if (description.op == "conv") product.convolution = convolution_of(recording);
  const ProductReading reading = product.convolution
                                     ? conv_reading(recording, inputs, product.convolution->direction)
                                     : gemm_reading(recording, inputs);
  const Format& format = reading.first.format();
  if (format != formats::f32) product.readings.push_back(reading);
  if (format.is_float() && format.bytes() > 1 && !reading.options.schedule.tf32)
    product.readings.push_back(without_matrix_unit(reading));
  if (format.is_float() && format.bytes() == 1 && description.runner == "triton") {
    product.readings.push_back(reading);
    product.readings.back().options.schedule.widen = formats::f16;
  }
  return product;
}

}  // namespace lastbit::internal
