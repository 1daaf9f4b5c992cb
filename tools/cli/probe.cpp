#include <fmt/core.h>

#include <memory>

#include "commands.hpp"
#include "hunt/probe/probe_set.hpp"
#include "ops/operation.hpp"
#include "option_arguments.hpp"
#include "tensor_argument.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

struct ProbeArguments {
  std::string op;
  std::string folder;
  OptionArguments flags;
  bool raw = false;
  Text json;
};

Exit write_probe_folder(const ProbeArguments& arguments) {
  ProbeOptions options{.op = arguments.op};
  arguments.flags.apply(internal::probing::probe_options(options));
  const std::int64_t calls = write_probes(arguments.folder, options, arguments.raw);
  print(fmt::format(
      "Wrote the inputs of {0} calls, which {1}/probes.json lists.\nRun the kernel on each, in order and in "
      "one "
      "process, and save its output there as 0000.got.{2} and so on.\nThen: lastbit probe read {1}\n",
      calls, arguments.folder, arguments.raw ? "bin" : "npy"));
  return Exit::success;
}

void add_probe_writer(const Command& probe, const std::string& name, const std::string& help) {
  const auto arguments = std::make_shared<ProbeArguments>();
  const Command command = probe.subcommand(name, help);
  arguments->op = name;
  if (name == "op") command.required("NAME", "NAME", "The operation: add, mul, fma", arguments->op);
  command.required("-o,--output", "FOLDER", "A new or empty folder", arguments->folder);
  ProbeOptions unset{.op = name};
  arguments->flags.declare(command, internal::probing::probe_options(unset));
  command.flag("--raw", "Write bare elements to .bin files, and not .npy", arguments->raw);
  command.action([arguments, name] {
    if (name == "op") (void)internal::find_operation(arguments->op);
    return write_probe_folder(*arguments);
  });
}

}  // namespace

void add_probe(const Command& program) {
  const Command probe = program.subcommand("probe", "Find out which elements a kernel reads for each output");
  add_probe_writer(probe, "gemm", "Write the inputs that probe a GEMM");
  add_probe_writer(probe, "conv", "Write the inputs that probe a convolution");
  add_probe_writer(probe, "cast", "Write the inputs that probe a cast");
  add_probe_writer(probe, "op", "Write the inputs that probe an elementwise operation");

  const auto arguments = std::make_shared<ProbeArguments>();
  const Command read = probe.subcommand("read", "Read the kernel's outputs, and say how it differs");
  read.required("FOLDER", "FOLDER", "The probes, with the kernel's outputs beside them", arguments->folder);
  read.report("--json", "Write the report as JSON too; - prints it in place of the text", arguments->json);
  read.reads([arguments] { return std::vector{arguments->folder + "/probes.json"}; });
  read.action([arguments] {
    const ProbeResult result = read_probes(arguments->folder);
    publish(to_text(result), to_json(result), arguments->json);
    return result.causes.empty() ? Exit::success : Exit::rejected;
  });
}

}  // namespace lastbit::cli
