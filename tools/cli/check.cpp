// `check gemm`, `check conv` and `compare`.
#include "lastbit/check.hpp"

#include <memory>

#include "check/reproducer.hpp"
#include "commands.hpp"
#include "product_arguments.hpp"
#include "support/fail.hpp"
#include "terminal.hpp"
#include "verdict.hpp"

namespace lastbit::cli {

namespace {

struct JudgeArguments {
  ProductArguments product;
  TensorArgument got;
  OptionArguments check;
  Text repro;
  VerdictArguments verdict;

  [[nodiscard]] Exit judge() const {
    if (repro && !repro->ends_with(".safetensors"))
      internal::fail("--repro writes several tensors; end its name with .safetensors");
    std::string note = "Nothing differs, so no reproducer was written.";
    const Exit status = verdict.judge([&] {
      const auto options = check.read<CheckOptions>();
      if (check.has("sample") && options.sample == 0)
        internal::fail("--sample 0 would judge nothing; leave it out to judge all");
      ProductArguments::Loaded loaded = product.load();
      const Tensor output = got.load(loaded.options.out_format, loaded.accumulator());
      ProgressLine progress;
      loaded.options.progress = progress.callback();
      const internal::Judgement judgement =
          internal::check_product(loaded.product, output, loaded.options, options);
      if (repro && judgement.report.mismatches > 0) {
        note = "To judge the reproducer:\n  " +
               internal::write_reproducer(*repro, loaded.product, loaded.options, output, judgement);
      }
      return judgement.report;
    });
    if (repro && verdict.prints_text()) print('\n' + note + '\n');
    return status;
  }
};

void add_product_check(const Command& command, ProductKind kind) {
  const auto arguments = std::make_shared<JudgeArguments>();
  command.required("--got", "PATH[:KEY]", "The output under test", arguments->got.source);
  arguments->product.declare(command, kind);
  arguments->got.declare_raw(command, "--got-shape", "--ldd");
  arguments->verdict.declare(command);
  arguments->check.declare_all<CheckOptions>(command);
  command.report("--repro", "Write a few of the worst elements with their inputs, as .safetensors",
                 arguments->repro);
  command.action([arguments] { return arguments->judge(); });
}

}  // namespace

void add_check_gemm(const Command& check) {
  add_product_check(check.subcommand("gemm", "Judge the result of A times B"), ProductKind::gemm);
}

void add_check_conv(const Command& check) {
  add_product_check(check.subcommand("conv", "Judge the result of a convolution"), ProductKind::conv);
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
