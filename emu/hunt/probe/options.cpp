// The options of probing, by name.
#include "hunt/probe/probe_set.hpp"
#include "options/tables.hpp"

namespace lastbit::internal::probing {

Options probe_options(ProbeOptions& options) {
  using enum Group;
  const bool is_gemm = options.op == "gemm";
  const bool is_conv = options.op == "conv";
  const std::string_view of_result = "The output's format. Needed for bit patterns, and below 16 bits";
  Options rows{option(options.shape, {.name = "shape",
                                      .help = is_gemm ? "MxNxK" : "That of the first operand, as 2x16x9x9",
                                      .required = true}),
               option(options.format, {.name = "format", .help = "The operands' format", .required = true})};
  if (options.op == "cast")
    rows.push_back(
        option(options.out_format, {.name = "to", .help = "The output's format", .required = true}));
  if (!is_gemm && !is_conv) return rows;

  rows.push_back(option(options.b_format,
                        {.name = "b-format", .group = formats, .help = "That of the second operand alone"}));
  rows.push_back(option(options.out_format, {.name = "out-format", .group = formats, .help = of_result}));
  if (is_conv) {
    rows.push_back(
        option(options.w_shape, {.name = "w-shape", .help = "That of the second operand", .required = true}));
    std::ranges::copy_if(options_of(options.convolution), std::back_inserter(rows),
                         [](const Option& row) { return row.group != order; });
    return rows;
  }
  rows.push_back(
      option(options.transpose_a, {.name = "transpose-a", .group = layout, .help = "A is stored as [K,M]"}));
  rows.push_back(
      option(options.transpose_b, {.name = "transpose-b", .group = layout, .help = "B is stored as [N,K]"}));
  rows.push_back(
      option(options.scale_format, {.name = "scale-format",
                                    .group = formats,
                                    .help = "The kernel also takes block scales, in this format"}));
  rows.push_back(option(options.scale_block,
                        {.name = "scale-block", .group = layout, .help = "The terms that share a scale"}));
  return rows;
}

}  // namespace lastbit::internal::probing
