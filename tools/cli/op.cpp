// `op` and `check op`.
#include "lastbit/op.hpp"

#include <array>
#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "io/save.hpp"
#include "lastbit/io.hpp"
#include "ops/operation.hpp"
#include "ops/promote.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "verdict.hpp"

namespace lastbit::cli {
namespace {

struct OpArguments {
  struct Operand {
    Text source{};
    Text format{};
    TensorArgument raw{};
  };

  std::string name{};
  std::array<Operand, 3> operands{};
  Text format{};
  std::string round = "rne";
  Text overflow{};
  Text like{};
  std::string promote = "none";
  bool ftz = false;
  bool sat = false;
  bool relu = false;
  RunArguments run{};

  void declare(const Command& command) {
    command.required("NAME", "OPERATION", internal::join(internal::operation_names()), name);
    command.option("A", "PATH[:KEY]", "The first operand", operands[0].source);
    command.option("B", "PATH[:KEY]", "The second; shapes broadcast as in NumPy", operands[1].source);
    command.option("C", "PATH[:KEY]", "The third", operands[2].source);
    command.option("--format", "FORMAT", "Of every operand. Default: the files' own", format);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const char letter = "abc"[i];
      command.option(fmt::format("--{}-format", letter), "FORMAT", fmt::format("Of {} alone", "ABC"[i]),
                     operands[i].format);
      operands[i].raw.declare_raw(command, fmt::format("--{}-shape", letter));
    }
    command.option("--round", "MODE", "rne, rna, rnz, rz, ru, rd or odd", round);
    command.option("--overflow", "POLICY", "nonfinite, saturate or propagate; for integers, wrap or saturate",
                   overflow);
    command.option("--like", "VENDOR", "cuda, hip, intel, torch, ml_dtypes or onnx; VENDOR@VERSION", like);
    command.option("--promote", "RULE", "For unlike formats: c++, esimd, cntk, hipblaslt or torch", promote);
    command.flag("--ftz", "Flush subnormal operands and results to zero", ftz);
    command.flag("--sat", "Clamp a float to [0, 1], an integer to its range", sat);
    command.flag("--relu", "Turn negative results into 0", relu);
    run.declare(command);
  }

  [[nodiscard]] OpOptions options() const {
    (void)internal::find_operation(name);  // A mistake in a name should not wait for a large file.
    return {.round = parse_rounding(round),
            .overflow = overflow ? std::optional(parse_overflow(*overflow)) : std::nullopt,
            .like = like ? parse_profile(*like) : Profile{},
            .promote = parse_promotion(promote),
            .ftz = ftz,
            .sat = sat,
            .relu = relu,
            .threads = run.thread_count(),
            .path = run.chosen_path()};
  }

  [[nodiscard]] std::vector<Tensor> load() const {
    const internal::Operation operation = internal::find_operation(name);
    std::vector<Tensor> tensors;
    for (const Operand& operand : operands) {
      if (operand.source) {
        TensorArgument file = operand.raw;
        file.source = *operand.source;
        tensors.push_back(file.load(optional_format(operand.format ? operand.format : format)));
      } else if (operand.format || operand.raw.is_described()) {
        internal::fail("a format or shape is given for operand {}, which is not",
                       "ABC"[&operand - operands.data()]);
      }
    }
    internal::require_arity(operation, tensors.size());
    return tensors;
  }
};

}  // namespace

void add_op(const Command& program) {
  struct Arguments {
    OpArguments op;
    std::string output;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand("op", "Compute an elementwise operation, correctly rounded");
  command.output(".npy, .safetensors or .bin", arguments->output);
  arguments->op.declare(command);
  command.action([arguments] {
    const OpOptions options = arguments->op.options();
    internal::require_savable(arguments->output);
    save(arguments->output, op(arguments->op.name, arguments->op.load(), options));
    return Exit::success;
  });
}

void add_check_op(const Command& check) {
  struct Arguments {
    OpArguments op;
    TensorArgument got;
    CheckOpOptions check;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = check.subcommand("op", "Judge the result of an elementwise operation");
  command.required("--got", "PATH[:KEY]", "The output under test", arguments->got.source);
  arguments->got.declare_raw(command, "--got-shape");
  arguments->op.declare(command);
  command.option("--bound", "NAME",
                 "Allow an approximation its vendor's error: cuda, cuda-fast, ptx, ptx-full, opencl, "
                 "opencl-fast or opencl-half",
                 arguments->check.bound);
  arguments->verdict.declare(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      const OpOptions options = arguments->op.options();
      const std::vector<Tensor> operands = arguments->op.load();
      const internal::Operation operation = internal::find_operation(arguments->op.name);
      const Format format =
          operation.result_format(internal::promote(options.promote, operation, operands).format);
      return check_op(arguments->op.name, operands, arguments->got.load(format), options, arguments->check);
    });
  });
}

}  // namespace lastbit::cli
