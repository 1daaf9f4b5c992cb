// `cast` and `check cast`.
#include "lastbit/cast.hpp"

#include <memory>

#include "commands.hpp"
#include "io/save.hpp"
#include "lastbit/check.hpp"
#include "lastbit/io.hpp"
#include "option_arguments.hpp"
#include "support/fail.hpp"
#include "tensor_argument.hpp"
#include "verdict.hpp"

namespace lastbit::cli {
namespace {

struct CastArguments {
  TensorArgument input;
  std::string to;
  Text format;
  Text random;
  OptionArguments flags;

  void declare(const Command& command) {
    command.required("X", "PATH[:KEY]", "The input", input.source);
    command.required("--to", "FORMAT", "The format to round to; see `lastbit formats`", to);
    command.option("--format", "FORMAT", "Of the input. Default: the file's own", format);
    flags.declare_all<CastOptions>(command);
    command.in(Group::rounding)
        .option("--random", "PATH[:KEY]", "Random words for stochastic rounding", random);
    input.declare_raw(command, "--shape");
  }

  [[nodiscard]] CastOptions options() const {
    auto chosen = flags.read<CastOptions>();
    if (random) chosen.stochastic.random = lastbit::load(*random);
    return chosen;
  }

  [[nodiscard]] Tensor load_input() const {
    Tensor tensor = input.load(optional_format(format));
    const Format& own = tensor.format();
    // Narrow floats are stored as unsigned integers too, and a guess would be a silent misread.
    if (!format && own.kind == Format::Kind::unsigned_integer && own.bytes() <= 4) {
      internal::fail(
          "the input holds {}-byte integers or bit patterns but does not say which; name the format, for "
          "example --format {} or --format {}",
          own.bytes(),
          own.bytes() == 1   ? "e4m3"
          : own.bytes() == 2 ? "bf16"
                             : "tf32",
          own.name);
    }
    return tensor;
  }
};

}  // namespace

void add_cast(const Command& program) {
  const auto arguments = std::make_shared<CastArguments>();
  const auto output = std::make_shared<std::string>();
  const Command command = program.subcommand("cast", "Round a tensor to another format");
  command.output(".npy, .safetensors or .bin", *output);
  arguments->declare(command);
  command.action([arguments, output] {
    const Format to = parse_format(arguments->to);
    const CastOptions options = arguments->options();
    internal::require_savable(*output);
    save(*output, cast(arguments->load_input(), to, options));
    return Exit::success;
  });
}

void add_check_cast(const Command& check) {
  struct Arguments {
    CastArguments cast;
    TensorArgument got;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = check.subcommand("cast", "Judge the result of a conversion");
  command.required("--got", "PATH[:KEY]", "The output under test", arguments->got.source);
  arguments->got.declare_raw(command, "--got-shape");
  arguments->cast.declare(command);
  arguments->verdict.declare(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      const Format to = parse_format(arguments->cast.to);
      const CastOptions options = arguments->cast.options();
      const Tensor input = arguments->cast.load_input();
      return check_cast(input, arguments->got.load(to), to, options);
    });
  });
}

}  // namespace lastbit::cli
