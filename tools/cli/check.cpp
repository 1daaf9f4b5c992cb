// `check gemm`, `check conv` and `compare`.
#include "lastbit/check.hpp"

#include <limits>
#include <memory>

#include "check/reproducer.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "support/fail.hpp"
#include "terminal.hpp"
#include "verdict.hpp"

namespace lastbit::cli {

namespace {

// What `check gemm` and `check conv` add to the arguments of the product.
struct JudgeArguments {
  TensorArgument got;
  Text sample;
  std::string seed = "1";
  Text repro;
  bool proven_only = false;
  bool no_search = false;
  bool no_diagnosis = false;
  VerdictArguments verdict;

  void declare(const Command& command) {
    command.required("--got", "PATH[:KEY]", "The output under test", got.source);
    got.declare_raw(command, "--got-shape", "--ldd");
    command.option("--sample", "N",
                   "Judge a seeded sample of at least N elements, with the edges and every tile", sample);
    command.option("--seed", "N", "Of that sample", seed);
    command.flag("--proven-only", "Say wrong only where the proven bound is broken", proven_only);
    command.flag("--no-search", "Do not look for a schedule that gives the output", no_search);
    command.flag("--no-diagnosis", "Do not look for the cause of a difference", no_diagnosis);
    verdict.declare(command);
    command.report("--repro", "Write a few of the worst elements with their inputs, as .safetensors", repro);
  }

  /// `check` takes the loaded arguments, the output under test and the options of the check. `make` takes
  /// the operands and any options, and gives the problem.
  template <typename Check, typename Make>
  [[nodiscard]] Exit judge(const ProductArguments& product, const Check& check, const Make& make) const {
    if (repro && !repro->ends_with(".safetensors"))
      internal::fail("--repro writes several tensors; end its name with .safetensors");
    std::string note = "Nothing differs, so no reproducer was written.";
    const Exit status = verdict.judge([&] {
      constexpr std::int64_t any = std::numeric_limits<std::int64_t>::max();
      const CheckOptions options{.proven_only = proven_only,
                                 .sample = sample ? parse_count(*sample, "--sample", any) : 0,
                                 .seed = static_cast<std::uint64_t>(parse_count(seed, "--seed", any)),
                                 .search = !no_search,
                                 .diagnose = !no_diagnosis};
      if (sample && options.sample == 0)
        internal::fail("--sample 0 would judge nothing; leave it out to judge all");
      ProductArguments::Loaded loaded = product.load();
      const Tensor output = got.load(loaded.options.out_format, loaded.accumulator());
      ProgressLine progress;
      loaded.options.progress = progress.callback();
      Report report = check(loaded, output, options);
      if (repro && report.mismatches > 0) {
        const auto problem = [&](const GemmOptions& chosen) { return make(loaded.a, loaded.b, chosen); };
        note = "To judge the reproducer:\n  " +
               internal::write_reproducer(*repro, problem, loaded.options, output, report);
      }
      return report;
    });
    if (repro && verdict.prints_text()) print('\n' + note + '\n');
    return status;
  }
};

}  // namespace

void add_check_gemm(const Command& check) {
  const auto product = std::make_shared<GemmArguments>();
  const auto arguments = std::make_shared<JudgeArguments>();
  const Command command = check.subcommand("gemm", "Judge the result of A times B");
  arguments->declare(command);
  product->declare(command);
  command.action([=] {
    return arguments->judge(
        *product,
        [](const auto& in, const Tensor& got, const CheckOptions& options) {
          return check_gemm(in.a, in.b, got, in.options, options);
        },
        [](const Tensor& a, const Tensor& b, const GemmOptions& options) {
          return internal::make_problem(a, b, options);
        });
  });
}

void add_check_conv(const Command& check) {
  const auto product = std::make_shared<ConvArguments>();
  const auto arguments = std::make_shared<JudgeArguments>();
  const Command command = check.subcommand("conv", "Judge the result of a convolution");
  arguments->declare(command);
  product->declare(command);
  command.action([=] {
    const Convolution convolution = product->convolution();
    return arguments->judge(
        *product,
        [&](const auto& in, const Tensor& got, const CheckOptions& options) {
          return check_conv(in.a, in.b, got, convolution, in.options, options);
        },
        [&](const Tensor& x, const Tensor& w, const GemmOptions& options) {
          return internal::make_problem(x, w, convolution, options);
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
