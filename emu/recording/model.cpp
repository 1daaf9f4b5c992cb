#include "recording/model.hpp"

#include <algorithm>

#include "isa/spelling.hpp"
#include "kernel/setup.hpp"
#include "lastbit/cast.hpp"
#include "lastbit/conv.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/op.hpp"
#include "ops/ptx_scalar.hpp"
#include "options/tables.hpp"
#include "recording/cublaslt_model.hpp"
#include "recording/fields.hpp"
#include "recording/launch_model.hpp"
#include "recording/quantizer_model.hpp"
#include "recording/register_model.hpp"
#include "recording/sparse_model.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"
#include "unit/select.hpp"

namespace lastbit::internal {
namespace {

std::optional<Tensor> optional_input(const Recording& recording, const std::string& name) {
  if (std::ranges::count(recording.input_names(), name) == 0) return std::nullopt;
  if (!recording.description().inputs.contains(name)) return recording.input(name);
  return interpret(recording.input(name), input_format(recording.description(), name));
}

// At K = 32 an e2m1 element has a byte to itself, which the card reads as e2m3. A recording that has such
// bytes gives them as e2m3, and that unit computes them; the unit that ran is still the spelled one.
Format spelled_format(const std::vector<Format>& spelled, const Format& given) {
  return given == formats::e2m3 && spelled == std::vector{formats::e2m1} ? formats::e2m1 : given;
}

// The split that a case asks for is left aside for the one that the library says it took.
CaseModel cublaslt_model(const Recording& recording, int threads, Path path) {
  const Case& description = recording.description();
  require_understood(recording, "transpose_b alpha beta fast_accumulation split_k split_k_format", "a b c");
  GemmOptions options{.arch = description.arch,
                      .out_format = parse_format(description.output.format),
                      .transpose_b = setting_or(description, "transpose_b", false),
                      .alpha = factor_setting(description, "alpha", 1),
                      .beta = factor_setting(description, "beta", 0),
                      .threads = threads,
                      .path = path};
  follow_cublaslt(recording, setting_or(description, "fast_accumulation", false), options);
  const Format a = input_format(description, "a");
  const Format b = input_format(description, "b");
  if (a == formats::tf32) fail("how cuBLASLt rounds f32 to tf32 is not known");
  return {.unit = select_instruction(options.arch, options.instruction, a, b, {}).unit->info,
          .compute = [&recording, options, a, b]() mutable {
            options.c = optional_input(recording, "c");
            return gemm(interpret(recording.input("a"), a), interpret(recording.input("b"), b), options);
          }};
}

Schedule schedule_of_flags(const std::string& flags) {
  Schedule schedule;
  std::vector<std::string> words = split(flags, ' ');
  std::erase(words, "");
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (!words[i].starts_with("--") || i + 1 == words.size())
      fail("the schedule '{}' is not flags with values, such as --split-k 4", printable(flags));
    schedule.set(words[i].substr(2), words[i + 1]);
  }
  return schedule;
}

// A case states its options under Python's keywords. Its schedule may also be one text of flags.
GemmOptions stated_options(const Case& description) {
  GemmOptions options{.arch = description.arch,
                      .instruction = description.instruction,
                      .out_format = parse_format(description.output.format),
                      .schedule = schedule_of_flags(setting_or<std::string>(description, "schedule", "")),
                      .transpose_scales = false};
  Options rows = options_of(options);
  std::ranges::copy(transpose_options(options), std::back_inserter(rows));
  apply_settings(description, rows, "schedule");
  return options;
}

CaseModel product_model(const Recording& recording, int threads, Path path) {
  const Case& description = recording.description();
  const bool states_order =
      description.settings.contains("kernel") || description.settings.contains("schedule");
  if (!states_order && description.runner == "cublaslt") return cublaslt_model(recording, threads, path);
  if (!states_order && !description.runner.empty() && !is_listed(description.runner, "ptx kernel")) {
    fail("the order in which {} sums is not known", printable(description.runner));
  }
  if (description.inputs.contains("metadata") && setting_or(description, "transpose_b", false)) {
    require_understood(recording, "transpose_b", "a b acc_init metadata");
    return sparse_model(recording);
  }
  std::string inputs = "a b";
  for (const TensorOption& tensor : tensor_options()) inputs += fmt::format(" {}", tensor.keyword);
  GemmOptions options = stated_options(description);
  require_inputs_among(recording, inputs);
  options.threads = threads;
  options.path = path;
  const Format a = input_format(description, "a");
  const Format b = input_format(description, "b");
  const Spelling spelling = parse_lenient_spelling(options.instruction);
  const Format spelled_a = spelled_format(spelling.a, a);
  const Format spelled_b = spelled_format(spelling.b, b);
  // The shape and the scales decide a kernel's split and epilogue, but not its unit.
  const UnitInfo& unit =
      start_problem(options, resolve_kernel(options, {.input = spelled_a}), spelled_a, spelled_b)
          .instruction.unit->info;
  if (spelled_a != a || spelled_b != b) {
    options.instruction = fmt::format("{}.{}", unit.instruction, unit.shapes.back());
    options.acc_format = unit.accumulator;
  }
  return {.unit = unit, .compute = [&recording, options, a, b]() mutable {
            for (const TensorOption& tensor : tensor_options())
              options.*tensor.field = optional_input(recording, std::string(tensor.keyword));
            return gemm(interpret(recording.input("a"), a), interpret(recording.input("b"), b), options);
          }};
}

// Only our own kernel's order is known.
CaseModel conv_model(const Recording& recording, int threads, Path path) {
  const Case& description = recording.description();
  if (description.runner != "kernel") fail("the order in which this convolution sums is not known");
  require_inputs_among(recording, "x w");
  Convolution convolution{.layout = Convolution::Layout::nhwc};
  apply_settings(description, options_of(convolution));
  const GemmOptions options{.arch = description.arch,
                            .instruction = description.instruction,
                            .out_format = parse_format(description.output.format),
                            .threads = threads,
                            .path = path};
  const Format x = input_format(description, "x");
  const Format w = input_format(description, "w");
  return {.unit = select_instruction(options.arch, options.instruction, x, w, {}).unit->info,
          .compute = [&recording, convolution, options, x, w] {
            return conv(interpret(recording.input("x"), x), interpret(recording.input("w"), w), convolution,
                        options);
          }};
}

CaseModel cast_model(const Recording& recording, int threads, Path path) {
  require_understood(recording, "", "a");
  PtxCast form = cast_of(parse_scalar_form(recording.description().instruction));
  form.options.threads = threads;
  form.options.path = path;
  return {.compute = [&recording, form] {
    return cast(interpret(recording.input("a"), form.from), form.to, form.options);
  }};
}

// PyTorch works in f32 and rounds once more, which for these operators gives what PTX does.
std::string instruction_of(const Case& description) {
  if (description.runner != "torch") return description.instruction;
  const auto function = setting_or<std::string>(description, "function", "");
  if (!is_listed(function, "add sub mul div")) fail("PyTorch's '{}' is not modelled", printable(function));
  return fmt::format("{}.rn.{}", function, description.output.format);
}

CaseModel op_model(const Recording& recording, int threads, Path path) {
  require_understood(recording, recording.description().runner == "torch" ? "function" : "", "a b c");
  PtxOp form = op_of(parse_scalar_form(instruction_of(recording.description())));
  form.options.threads = threads;
  form.options.path = path;
  return {.compute = [&recording, form] {
    std::vector<Tensor> operands;
    for (const std::string& key : recording.input_names())
      operands.push_back(interpret(recording.input(key), form.format));
    return op(form.name, operands, form.options);
  }};
}

}  // namespace

CaseModel model_of(const Recording& recording, int threads, Path path) {
  const std::string& kind = recording.description().op;
  if (kind == "mma" && recording.description().settings.contains("registers"))
    return register_model(recording);
  if (kind == "mma" || kind == "gemm") return product_model(recording, threads, path);
  if (kind == "conv") return conv_model(recording, threads, path);
  if (kind == "cast") return cast_model(recording, threads, path);
  if (kind == "op") return op_model(recording, threads, path);
  if (kind == "launch") return launch_model(recording, threads);
  if (kind == "quantize") return quantizer_model(recording);
  fail("the operation '{}' is not modelled", printable(kind));
}

}  // namespace lastbit::internal
