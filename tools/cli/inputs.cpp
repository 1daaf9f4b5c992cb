#include "inputs.hpp"

#include <charconv>
#include <limits>

#include "format/names.hpp"
#include "options/schedule.hpp"
#include "product_inputs.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "terminal.hpp"
#include "unit/select.hpp"

namespace lastbit::cli {
namespace {

using internal::fail;

constexpr std::int64_t any_position = std::numeric_limits<std::int64_t>::max();

std::optional<double> parse_factor(const Text& text, std::string_view flag) {
  if (!text) return std::nullopt;
  char* end = nullptr;
  const double value = std::strtod(text->c_str(), &end);
  if (text->empty() || end != text->c_str() + text->size()) {
    fail("{}: '{}' is not a number; write it like 0.125 or 0x1p-3", flag, internal::printable(*text));
  }
  return value;
}

Shape parse_list(std::string text, const std::string& flag) {
  std::ranges::replace(text, 'x', ',');
  Shape numbers;
  for (const std::string& part : internal::split(text, ','))
    numbers.push_back(parse_count(part, flag, any_position));
  return numbers;
}

std::vector<Range> parse_window(const std::string& text) {
  std::vector<Range> window;
  for (const std::string& part : internal::split(text, ',')) {
    const auto position = [](const std::string& digits) {
      return parse_count(digits, "--window (written like 0:64,:)", any_position - 1);
    };
    const std::size_t colon = part.find(':');
    Range& range = window.emplace_back();
    if (colon != 0) range.first = position(part.substr(0, colon));
    if (colon == std::string::npos) {
      range.end = range.first + 1;
    } else if (colon + 1 < part.size()) {
      range.end = position(part.substr(colon + 1));
    }
  }
  return window;
}

}  // namespace

void RunArguments::declare(const Command& command) {
  command.option("--threads", "N", "0 is one for each processor", threads);
  command.option("--path", "plain|tuned", "Both give the same bits; plain is the slow specification", path);
}

int RunArguments::thread_count() const {
  return static_cast<int>(parse_count(threads, "--threads", internal::max_threads));
}

Path RunArguments::chosen_path() const {
  if (path != "plain" && path != "tuned")
    fail("unknown path '{}'; choose plain or tuned", internal::printable(path));
  return path == "plain" ? Path::plain : Path::tuned;
}

void ProductArguments::declare_options(const Command& command) {
  command.required("--arch", "GPU", "sm70 to sm120, gfx908 to gfx1201, or a name such as h100", arch);
  command.option(
      "--instruction", "NAME",
      "A kind such as mma, wgmma, mfma or fma, or the vendor's spelling. Default: what libraries use",
      instruction);
  command.option("--format", "FORMAT", "Of both operands: bf16, e4m3, s8. Default: the files' own", format);
  command.option("--a-format", "FORMAT", "Of the first alone", a_format);
  command.option("--b-format", "FORMAT", "Of the second alone", b_format);
  command.option("--acc-format", "FORMAT", "Default: f32, or f64 or s32 as the inputs need", acc_format);
  command.option("--out-format", "FORMAT", "Default: the accumulator's", out_format);
  command.option("--out-round", "MODE", "Of the output cast: rne, rna, rnz, rz, ru, rd, odd", out_round);
  command.option("--out-overflow", "POLICY",
                 "Of the output cast: nonfinite (the default) or saturate. Unstated, a check tries both",
                 out_overflow);
  command.option("--window", "RANGES",
                 "Only this part of the result, a range for each axis: 0:64,128:", window);
  run.declare(command);

  command.option("--kernel", "NAME", "A library's schedule and epilogue; `lastbit kernels` lists them",
                 kernel);
  for (const internal::ScheduleField& field : internal::schedule_fields()) {
    command.option(fmt::format("--{}", field.name), internal::join(internal::split(field.values, ' '), "|"),
                   std::string(field.help), schedule[std::string(field.name)]);
  }

  command.option("--alpha", "X", "Multiplies the sum", alpha);
  command.option("--beta", "X", "Multiplies --c. Default: 1", beta);
  command.flag("--relu", "A negative result becomes zero", relu);
  command.option("--out-scale", "X", "Multiplies the result just before the output cast", out_scale);
  c.declare_optional(command, "--c", "Added in the epilogue, times beta");
  command.option("--c-format", "FORMAT", "Of --c. Default: the file's own", c_format);
  bias.declare_optional(command, "--bias", "Added in the epilogue, to each row or channel");
  command.option("--bias-format", "FORMAT", "Of --bias. Default: the file's own", bias_format);
  scale_a.declare_optional(command, "--scale-a",
                           "A number, or a file: one scale, one for each row, or [M,K/block]");
  scale_b.declare_optional(command, "--scale-b", "Likewise for each column or channel, or [K/block,N]");
  command.option("--scale-format", "FORMAT", "Of both. Default: the files' own, or the instruction's",
                 scale_format);
  acc_init.declare_optional(command, "--acc-init", "The accumulator's first value: the instruction's own C",
                            "--ldc");
  a.declare_raw(command, "--a-shape", "--lda");
  b.declare_raw(command, "--b-shape", "--ldb");
}

ProductArguments::Loaded ProductArguments::load() const {
  // Names first: a mistake in one should not wait for a large file.
  GemmOptions options{
      .arch = internal::lowercase(arch) == "auto" ? "auto" : parse_arch(arch),
      .instruction = instruction,
      .acc_format = internal::stated_accumulator(instruction, optional_format(acc_format)),
      .out_format = optional_format(out_format),
      .out_round = parse_rounding(out_round),
      .out_overflow = out_overflow.empty() ? Overflow::nonfinite : parse_overflow(out_overflow),
      .transpose_a = transpose_a,
      .transpose_b = transpose_b,
      .kernel = kernel,
      .alpha = parse_factor(alpha, "--alpha"),
      .beta = parse_factor(beta, "--beta"),
      .relu = relu,
      .out_scale = parse_factor(out_scale, "--out-scale"),
      .threads = run.thread_count(),
      .path = run.chosen_path(),
      .out_overflow_stated = !out_overflow.empty()};
  for (const auto& [name, value] : schedule) {
    if (value) options.schedule.set(name, *value);
  }
  if (transpose_scales)
    options.transpose_scales =
        internal::position_of_name(*transpose_scales, "no yes", "--transpose-scales") == 1;
  if (window) options.window = parse_window(*window);

  const std::optional<Format> of_a = optional_format(a_format ? a_format : format);
  const std::optional<Format> of_b = optional_format(b_format ? b_format : format);
  if (of_a && of_b && options.arch != "auto" && kernel.empty() && !options.schedule.tf32 &&
      scale_a.source.empty()) {
    (void)internal::select_instruction(arch, instruction, *of_a, *of_b, options.acc_format);
  }

  const ScaledOperand first = load_operand(a, of_a, scale_a, optional_format(scale_format), "A");
  const ScaledOperand second = load_operand(b, of_b, scale_b, optional_format(scale_format), "B");
  options.scale_a = first.scales;
  options.scale_b = second.scales;
  if ((first.scales_lie_as_elements && transpose_a) || (second.scales_lie_as_elements && transpose_b)) {
    options.transpose_scales = options.transpose_scales.value_or(true);
  }
  if (const float both = first.tensor_scale * second.tensor_scale; both != 1)
    options.alpha = options.alpha.value_or(1) * both;

  Loaded loaded{.a = first.elements, .b = second.elements, .options = options};
  const Format output = options.out_format.value_or(loaded.accumulator());
  loaded.options.acc_init = acc_init.load_if_given(loaded.accumulator());
  loaded.options.c = c.load_if_given(optional_format(c_format), output);
  loaded.options.bias = bias.load_if_given(optional_format(bias_format), output);
  return loaded;
}

Format ProductArguments::Loaded::accumulator() const {
  if (options.acc_format) return *options.acc_format;
  if (!a.format().is_float()) return formats::s32;
  return a.format() == formats::f64 ? formats::f64 : formats::f32;
}

void GemmArguments::declare(const Command& command) {
  command.required("A", "PATH[:KEY]", "[M,K], or [batch,M,K]", a.source);
  command.required("B", "PATH[:KEY]", "[K,N], or [batch,K,N]", b.source);
  command.flag("--transpose-a", "A is stored as [K,M]", transpose_a);
  command.flag("--transpose-b", "B is stored as [N,K]", transpose_b);
  command.option("--transpose-scales", "yes|no",
                 "Whether their scales are transposed too. Default: as the shapes show", transpose_scales);
  declare_options(command);
}

void ConvArguments::declare(const Command& command) {
  command.required("X", "PATH[:KEY]", "The input; for dgrad, dY", a.source);
  command.required("W", "PATH[:KEY]", "The filters; for wgrad, dY", b.source);
  command.option("--layout", "nchw|nhwc", "W is KCRS or KRSC to match", layout);
  command.option("--direction", "fprop|dgrad|wgrad", "Forward, the data gradient or the weight gradient",
                 direction);
  command.option("--stride", "LIST", "One for each spatial axis, or one for all", stride);
  command.option("--pad", "LIST", "Likewise; or all that go before, then all that go after", pad);
  command.option("--dilation", "LIST", "One for each spatial axis, or one for all", dilation);
  command.option("--groups", "G", "As many as X has channels for a depthwise one", groups);
  command.option("--size", "LIST", "The spatial extents of a gradient, where strides leave them open", size);
  command.option("--k-order", "rsc|crs|tiled", "The order of the terms. Default: the channel fastest",
                 k_order);
  declare_options(command);
}

Convolution ConvArguments::convolution() const {
  using internal::parse_choice;
  Convolution chosen{
      .layout = parse_choice<Convolution::Layout>(layout, "nchw nhwc", "layout"),
      .direction = parse_choice<Convolution::Direction>(direction, "fprop dgrad wgrad", "direction"),
      .stride = parse_list(stride, "--stride"),
      .pad = parse_list(pad, "--pad"),
      .dilation = parse_list(dilation, "--dilation"),
      .groups = parse_count(groups, "--groups", any_position)};
  if (size) chosen.size = parse_list(*size, "--size");
  if (k_order) chosen.k_order = parse_choice<Convolution::Order>(*k_order, "rsc crs tiled", "order of k");
  return chosen;
}

void announce_kernel(const internal::Problem& problem) {
  const std::string flags = to_flags(problem.schedule);
  const Evidence& evidence = problem.kernel->evidence;
  print(fmt::format("{} is {} on {}\nevidence: {} ({})\n", problem.kernel->name,
                    flags.empty() ? "one chain" : flags, problem.instruction.unit->info.name,
                    to_string(evidence.level), evidence.source));
}

}  // namespace lastbit::cli
