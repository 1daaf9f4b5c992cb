// `check gemm` and `compare`.
#include "lastbit/check.hpp"

#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "terminal.hpp"
#include "verdict.hpp"

namespace lastbit::cli {

void add_check_gemm(const Command& check) {
  struct Arguments {
    GemmArguments gemm;
    TensorArgument got;
    CheckOptions check;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = check.subcommand("gemm", "Judge the result of A times B");
  command.required("--got", "PATH[:KEY]", "The output under test", arguments->got.source);
  arguments->got.declare_raw(command, "--got-shape", "--ldd");
  arguments->gemm.declare(command);
  command.flag("--proven-only", "Say wrong only where the proven bound is broken",
               arguments->check.proven_only);
  arguments->verdict.declare(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      auto [a, b, options] = arguments->gemm.load();
      const Tensor got = arguments->got.load(options.out_format, options.acc_format);
      ProgressLine progress;
      options.progress = progress.callback();
      return check_gemm(a, b, got, options, arguments->check);
    });
  });
}

void add_compare(const Command& program) {
  struct Arguments {
    TensorArgument got;
    TensorArgument want;
    Text format;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand("compare", "Report how two tensors differ");
  command.required("GOT", "PATH[:KEY]", "The output under test", arguments->got.source);
  command.required("WANT", "PATH[:KEY]", "The golden output", arguments->want.source);
  command.option("--format", "FORMAT", "Of both. Default: the files' own", arguments->format);
  arguments->got.declare_raw(command, "--got-shape");
  arguments->want.declare_raw(command, "--want-shape");
  arguments->verdict.declare(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      const std::optional<Format> format = optional_format(arguments->format);
      const Tensor got = arguments->got.load(format);
      return compare(got, arguments->want.load(format));
    });
  });
}

}  // namespace lastbit::cli
