#include "lastbit/cast.hpp"

#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "lastbit/io.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::cli {

void add_cast(const Command& program) {
  struct Arguments {
    TensorArgument input;
    std::string output;
    std::string to;
    Text format;
    std::string round = "rne";
    std::string overflow = "nonfinite";
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand("cast", "Round a tensor to another float format");
  command.required("X", "PATH[:KEY]", "The input", arguments->input.source);
  command.required("-o,--output", "PATH", ".npy, .safetensors or .bin", arguments->output);
  command.required("--to", "FORMAT", "The format to round to", arguments->to);
  command.option("--format", "FORMAT", "Of the input. Default: the file's own", arguments->format);
  command.option("--round", "MODE", "rne, rna, rnz, rz, ru, rd or odd", arguments->round);
  command.option("--overflow", "POLICY", "nonfinite or saturate", arguments->overflow);
  arguments->input.declare_raw(command, "--shape");
  command.action([arguments] {
    const Format to = parse_format(arguments->to);
    const CastOptions options{.round = parse_rounding(arguments->round),
                              .overflow = parse_overflow(arguments->overflow)};
    const Tensor input = arguments->input.load(optional_format(arguments->format));
    if (!arguments->format) internal::require_float(input.format(), "the input");
    save(arguments->output, cast(input, to, options));
    return Exit::success;
  });
}

}  // namespace lastbit::cli
