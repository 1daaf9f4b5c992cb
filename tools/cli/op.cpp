// `op` and `check op`.
#include "lastbit/op.hpp"

#include <array>
#include <memory>

#include "commands.hpp"
#include "io/save.hpp"
#include "lastbit/io.hpp"
#include "ops/op_plan.hpp"
#include "option_arguments.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor_argument.hpp"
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
  OptionArguments flags{};

  void declare(const Command& command) {
    command.required(
        "NAME", "OPERATION",
        fmt::format("{}; or {}", internal::join(internal::operation_names()), internal::approximation_names),
        name);
    command.option("A", "PATH[:KEY]", "The first operand", operands[0].source);
    command.option("B", "PATH[:KEY]", "The second; shapes broadcast as in NumPy", operands[1].source);
    command.option("C", "PATH[:KEY]", "The third", operands[2].source);
    command.in(Group::formats)
        .option("--format", "FORMAT", "Of every operand. Default: the files' own", format);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const char letter = "abc"[i];
      command.in(Group::formats)
          .option(fmt::format("--{}-format", letter), "FORMAT", fmt::format("Of {} alone", "ABC"[i]),
                  operands[i].format);
      operands[i].raw.declare_raw(command, fmt::format("--{}-shape", letter));
    }
    flags.declare_all<OpOptions>(command);
  }

  [[nodiscard]] OpOptions options() const {
    (void)internal::find_operation(name);  // A mistake in a name should not wait for a large file.
    return flags.read<OpOptions>();
  }

  [[nodiscard]] std::vector<Tensor> load() const {
    const internal::Operation operation = internal::find_operation(name);
    std::vector<Tensor> tensors;
    for (const Operand& operand : operands) {
      if (operand.source) {
        TensorArgument file = operand.raw;
        file.source = *operand.source;
        const std::optional<Format> stated = optional_format(operand.format ? operand.format : format);
        tensors.push_back(file.load(stated ? stated : operation.named_format()));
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
  const Command command =
      program.subcommand("op", "Compute an elementwise operation, or an approximate instruction");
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
  command.in(Group::check)
      .option("--bound", "NAME",
              "Allow an approximation its vendor's error: cuda, cuda-fast, ptx, ptx-full, opencl, "
              "opencl-fast or opencl-half",
              arguments->check.bound);
  arguments->verdict.declare(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      const OpOptions options = arguments->op.options();
      const std::vector<Tensor> operands = arguments->op.load();
      const Format format = internal::op_result_format(arguments->op.name, operands, options);
      return check_op(arguments->op.name, operands, arguments->got.load(format), options, arguments->check);
    });
  });
}

}  // namespace lastbit::cli
