// `cast` and `check cast`.
#include "lastbit/cast.hpp"

#include <limits>
#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "io/save.hpp"
#include "lastbit/check.hpp"
#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "verdict.hpp"

namespace lastbit::cli {
namespace {

struct CastArguments {
  TensorArgument input;
  std::string to;
  Text format;
  Text round;
  Text overflow;
  Text nan;
  Text flush;
  std::string clamp = "none";
  Text like;
  Text variant;
  Text random;
  Text random_bits;
  Text seed;
  RunArguments run;

  void declare(const Command& command) {
    command.required("X", "PATH[:KEY]", "The input", input.source);
    command.required("--to", "FORMAT", "The format to round to; see `lastbit formats`", to);
    command.option("--format", "FORMAT", "Of the input. Default: the file's own", format);
    command.option("--round", "MODE", "rne (the default), rna, rnz, rz, ru, rd, odd or stochastic", round);
    command.option("--overflow", "POLICY", "nonfinite (the default), saturate, propagate or wrap", overflow);
    command.option("--nan", "POLICY", "canonical (the default), keep, zero, max or error", nan);
    command.option("--flush", "WHICH", "Subnormals to zero: none (the default), inputs, outputs or both",
                   flush);
    command.option("--clamp", "RANGE", "none, relu, or sat for [0, 1]", clamp);
    command.option("--like", "VENDOR[@VERSION]",
                   "Take the defaults and edge cases of cuda, hip, torch, ml_dtypes, onnx or intel", like);
    command.option("--stochastic", "VARIANT", "p3109a, p3109b, p3109c, nvidia, amd, hip or intel", variant);
    command.option("--random", "PATH[:KEY]", "Random words for stochastic rounding", random);
    command.option("--random-bits", "N", "How many low bits of each count, in the P3109 variants",
                   random_bits);
    command.option("--seed", "N", "Make the random words from this", seed);
    input.declare_raw(command, "--shape");
    run.declare(command);
  }

  [[nodiscard]] CastOptions options() const {
    CastOptions chosen{.clamp = parse_clamp(clamp), .threads = run.thread_count(), .path = run.chosen_path()};
    if (round) chosen.round = parse_rounding(*round);
    if (overflow) chosen.overflow = parse_overflow(*overflow);
    if (nan) chosen.nan = parse_nan_policy(*nan);
    if (flush) chosen.flush = parse_flush(*flush);
    if (like) chosen.like = parse_profile(*like);
    if (variant) chosen.stochastic.variant = parse_stochastic_variant(*variant);
    if (random_bits)
      chosen.stochastic.bits = static_cast<int>(parse_count(*random_bits, "--random-bits", 32));
    if (seed) chosen.stochastic.seed = parse_count(*seed, "--seed", std::numeric_limits<std::int64_t>::max());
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
