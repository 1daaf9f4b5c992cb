// The commands that end in a verdict.
#include "lastbit/check.hpp"

#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

struct VerdictArguments {
  std::string accept = "exact";
  Text json{};

  void declare(const Command& command) {
    command.option("--accept", "exact|plausible", "The weakest verdict that exits with 0", accept);
    command.option("--json", "PATH", "Write the report as JSON too; - prints it in place of the text", json);
  }

  [[nodiscard]] Exit judge(const std::function<Report()>& make_report) const {
    if (accept != "exact" && accept != "plausible") {
      internal::fail("cannot --accept '{}'; choose exact or plausible", internal::printable(accept));
    }
    require_publishable(json);
    const Report report = make_report();
    publish(to_text(report), to_json(report), json);
    return report.verdict == Verdict::exact || to_string(report.verdict) == accept ? Exit::success
                                                                                   : Exit::rejected;
  }
};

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

}  // namespace

void add_check(const Command& program) {
  add_check_gemm(program.subcommand("check", "Judge a kernel's output: exact, plausible or wrong"));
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
