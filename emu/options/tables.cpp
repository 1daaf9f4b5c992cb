#include "options/tables.hpp"

#include <array>

namespace lastbit::internal {
namespace {

Options joined(Options rows, const Options& more) {
  rows.insert(rows.end(), more.begin(), more.end());
  return rows;
}

// Its default is a policy too, so a second field says whether it was stated.
Option out_overflow_option(GemmOptions& options) {
  Option row = option(
      options.out_overflow,
      {.name = "out-overflow",
       .group = Group::formats,
       .help =
           "For the output cast: nonfinite (the default) or saturate. Unless it is given, a check tries both",
       .values = "POLICY"});
  row.parse = [&options](std::string_view text) {
    options.out_overflow = parse_overflow(text);
    options.out_overflow_stated = true;
  };
  row.print = [&options] {
    const bool is_open = !options.out_overflow_stated && options.out_overflow == Overflow::nonfinite;
    return std::string(is_open ? "" : to_string(options.out_overflow));
  };
  return row;
}

Option scale_layout_option(GemmOptions& options) {
  constexpr std::string_view names = "plain swizzled";
  Option row{{.name = "scale-layout",
              .group = Group::layout,
              .help = "Scales of one byte may be swizzled, as cuBLAS and CUTLASS take them",
              .values = names}};
  row.parse = [&options, names](std::string_view text) {
    options.swizzled_scales = position_of_name(text, names, "layout") == 1;
  };
  row.print = [&options] { return std::string(options.swizzled_scales ? "swizzled" : "plain"); };
  return row;
}

using Role = TensorOption::Role;

constexpr std::array tensor_table{
    TensorOption{"c", &GemmOptions::c, Role::addend, "c_format", "Added to the result, times beta"},
    TensorOption{"bias", &GemmOptions::bias, Role::addend, "bias_format",
                 "Added to each row, or to each channel of a convolution"},
    TensorOption{"scale_a", &GemmOptions::scale_a, Role::scale, "scale_format",
                 "A number, or a file: one scale, one for each row, or [M,K/block]"},
    TensorOption{"scale_b", &GemmOptions::scale_b, Role::scale, "scale_format",
                 "A number, or a file: one scale, one for each column or channel, or [K/block,N]"},
    TensorOption{"acc_init", &GemmOptions::acc_init, Role::accumulator, "",
                 "The accumulator's first value: the instruction's own C"},
    TensorOption{"zero_b", &GemmOptions::zero_b, Role::zero_point, "",
                 "B's zero points: a number, or a file in the shape of --scale-b"},
    TensorOption{"group_offsets", &GemmOptions::group_offsets, Role::offsets, "",
                 "For a B of [G,K,N]: where each group's rows of A end"},
};

}  // namespace

std::span<const TensorOption> tensor_options() { return tensor_table; }

Options run_options(int& threads, Path& path) {
  using enum Group;
  return {
      option(threads,
             {.name = "threads", .group = run, .help = "Default: 0, which is one for each processor"}),
      option(path, {.name = "path",
                    .group = run,
                    .help = "Both give the same bits. plain is the slow specification",
                    .values = "tuned plain"}),
  };
}

Options options_of(GemmOptions& options) {
  using enum Group;
  const Options own{
      option(options.arch, {.name = "arch",
                            .group = main,
                            .help = "A name such as h100 or mi300x, or an architecture such as sm90",
                            .values = "GPU",
                            .required = true}),
      option(options.kernel, {.name = "kernel",
                              .group = main,
                              .help = "Sum as this library's kernel does; `lastbit kernels` lists them",
                              .values = "NAME"}),
      option(options.instruction,
             {.name = "instruction",
              .group = main,
              .help = "mma, wgmma, mfma, fma, or the vendor's spelling. Default: what libraries use",
              .values = "NAME"}),
      option(options.acc_format,
             {.name = "acc-format",
              .group = formats,
              .help = "The accumulator's format. Default: f32, or f64 or s32 as the inputs need"}),
      option(options.out_format,
             {.name = "out-format",
              .group = formats,
              .help = "The result's format. Default: the accumulator's, or in a check that of --got"}),
      option(options.out_round,
             {.name = "out-round",
              .group = formats,
              .help = "For the output cast: rne (the default), rna, rnz, rz, ru, rd or odd",
              .values = "MODE"}),
      out_overflow_option(options),
      option(options.window, {.name = "window",
                              .group = layout,
                              .help = "Only this part of the result, with a range for each axis: 0:64,128:"}),
      option(options.alpha, {.name = "alpha", .group = epilogue, .help = "Multiplies the sum"}),
      option(options.beta, {.name = "beta", .group = epilogue, .help = "Multiplies --c. Default: 1"}),
      option(options.relu, {.name = "relu", .group = epilogue, .help = "A negative result becomes zero"}),
      option(options.activation, {.name = "activation",
                                  .group = epilogue,
                                  .help = "Applied after the bias, before the output cast",
                                  .values = activation_names}),
      option(options.activation_input,
             {.name = "activation-input",
              .group = epilogue,
              .help = "It reads the sum (the default), or that cast to the output format or to 16 bits",
              .values = activation_input_names}),
      option(options.out_scale, {.name = "out-scale",
                                 .group = epilogue,
                                 .help = "Multiplies the result just before the output cast"}),
  };
  return joined(joined(own, options_of(options.schedule)), run_options(options.threads, options.path));
}

Options transpose_options(GemmOptions& options) {
  using enum Group;
  return {
      option(options.transpose_a, {.name = "transpose-a", .group = layout, .help = "A is stored as [K,M]"}),
      option(options.transpose_b, {.name = "transpose-b",
                                   .group = layout,
                                   .help = "B is stored as [N,K], as a linear layer's weight is"}),
      option(options.transpose_scales,
             {.name = "transpose-scales",
              .group = layout,
              .help = "Whether their scales are transposed too. Default: as the shapes show"}),
      scale_layout_option(options),
      option(options.scale_block,
             {.name = "scale-block",
              .group = layout,
              .help = "The terms that share a scale. Default: inferred from the number of scales"}),
      option(options.widen_b,
             {.name = "widen-b",
              .group = formats,
              .help = "Weight-only: (B - zero) * scale becomes this format before the unit. Default: A's"}),
      option(options.widen_via, {.name = "widen-via",
                                 .group = formats,
                                 .help = "The weights are computed in this format, and then cast"}),
      option(options.widen_form, {.name = "widen-form",
                                  .group = order,
                                  .help = "Where that is rounded. Default: once",
                                  .values = widen_form_names}),
  };
}

Options options_of(Convolution& convolution) {
  using enum Group;
  return {
      option(convolution.layout, {.name = "layout",
                                  .group = layout,
                                  .help = "The order of the axes. W is KCRS or KRSC to match. Default: nchw",
                                  .values = "nchw nhwc"}),
      option(convolution.direction,
             {.name = "direction",
              .group = layout,
              .help = "Forward (the default), the data gradient or the weight gradient",
              .values = "fprop dgrad wgrad"}),
      option(convolution.stride, {.name = "stride",
                                  .group = layout,
                                  .help = "One for each spatial axis, or one for all. Default: 1"}),
      option(convolution.pad,
             {.name = "pad",
              .group = layout,
              .help = "Likewise, or all that go before and then all that go after. Default: 0"}),
      option(convolution.dilation, {.name = "dilation",
                                    .group = layout,
                                    .help = "One for each spatial axis, or one for all. Default: 1"}),
      option(convolution.groups,
             {.name = "groups",
              .group = layout,
              .help = "For a depthwise convolution, as many as X has channels. Default: 1"}),
      option(convolution.size, {.name = "size",
                                .group = layout,
                                .help = "The spatial extents of a gradient, where strides leave them open"}),
      option(convolution.k_order, {.name = "k-order",
                                   .group = order,
                                   .help = "The order of the terms. Default: the channel changes fastest",
                                   .values = "rsc crs tiled"}),
  };
}

Options options_of(CheckOptions& options) {
  using enum Group;
  return {
      option(options.sample,
             {.name = "sample",
              .group = check,
              .help = "Judge a seeded sample of at least N elements, with the edges and every tile"}),
      option(options.seed, {.name = "seed", .group = check, .help = "The seed of that sample. Default: 1"}),
      option(
          options.proven_only,
          {.name = "proven-only", .group = check, .help = "Say wrong only where the proven bound is broken"}),
      option(options.search, {.name = "search",
                              .group = check,
                              .help = "Do not look for a schedule that gives the output",
                              .off_flag = "no-search"}),
      option(options.diagnose, {.name = "diagnose",
                                .group = check,
                                .help = "Do not look for the cause of a difference",
                                .off_flag = "no-diagnosis"}),
      option(options.effort,
             {.name = "effort", .group = check, .help = "Give the diagnosis N times its usual budget"}),
  };
}

Options options_of(CastOptions& options) {
  using enum Group;
  const Options own{
      option(options.like,
             {.name = "like",
              .group = main,
              .help = "Take the defaults and edge cases of cuda, hip, torch, ml_dtypes, onnx or intel",
              .values = "VENDOR[@VERSION]"}),
      option(options.round, {.name = "round",
                             .group = rounding,
                             .help = "rne (the default), rna, rnz, rz, ru, rd, odd or stochastic",
                             .values = "MODE"}),
      option(options.overflow, {.name = "overflow",
                                .group = rounding,
                                .help = "nonfinite (the default), saturate, propagate or wrap",
                                .values = "POLICY"}),
      option(options.nan, {.name = "nan",
                           .group = rounding,
                           .help = "What a NaN becomes. Default: canonical",
                           .values = "canonical keep zero max error"}),
      option(options.flush, {.name = "flush",
                             .group = rounding,
                             .help = "Which subnormals become zero. Default: none",
                             .values = "none inputs outputs both"}),
      option(options.clamp, {.name = "clamp",
                             .group = rounding,
                             .help = "relu clamps at 0, and sat to [0, 1]. Default: none",
                             .values = "none relu sat"}),
      option(options.stochastic.variant, {.name = "stochastic",
                                          .group = rounding,
                                          .help = "Whose stochastic rounding",
                                          .values = "p3109a p3109b p3109c nvidia amd hip intel"}),
      option(options.stochastic.bits,
             {.name = "random-bits",
              .group = rounding,
              .help = "How many low bits of each random word count, in the P3109 variants"}),
      option(options.stochastic.seed,
             {.name = "seed", .group = rounding, .help = "Make the random words from this seed"}),
  };
  return joined(own, run_options(options.threads, options.path));
}

Options options_of(OpOptions& options) {
  using enum Group;
  const Options own{
      option(options.arch, {.name = "arch",
                            .group = main,
                            .help = "The NVIDIA GPU of an approximate instruction, such as h100 or sm89",
                            .values = "GPU"}),
      option(options.like,
             {.name = "like",
              .group = main,
              .help = "Take the defaults and edge cases of cuda, hip, torch, ml_dtypes, onnx or intel",
              .values = "VENDOR[@VERSION]"}),
      option(options.promote,
             {.name = "promote",
              .group = formats,
              .help = "Whose rule joins unlike formats: c++, esimd, cntk, hipblaslt or torch",
              .values = "RULE"}),
      option(options.round, {.name = "round",
                             .group = rounding,
                             .help = "rne (the default), rna, rnz, rz, ru, rd or odd",
                             .values = "MODE"}),
      option(options.overflow, {.name = "overflow",
                                .group = rounding,
                                .help = "nonfinite, saturate or propagate; for integers, wrap or saturate",
                                .values = "POLICY"}),
      option(options.ftz,
             {.name = "ftz", .group = rounding, .help = "Flush subnormal operands and results to zero"}),
      option(
          options.sat,
          {.name = "sat", .group = rounding, .help = "Clamp a float to [0, 1], and an integer to its range"}),
      option(options.relu, {.name = "relu", .group = rounding, .help = "Turn negative results into 0"}),
  };
  return joined(own, run_options(options.threads, options.path));
}

}  // namespace lastbit::internal
