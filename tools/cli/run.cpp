// `run`: a PTX kernel on files.
#include <limits>
#include <memory>

#include "commands.hpp"
#include "file_arguments.hpp"
#include "io/file_identity.hpp"
#include "io/input_file.hpp"
#include "io/json.hpp"
#include "io/save.hpp"
#include "kernel_argument.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor_argument.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

constexpr std::string_view run_schema = "lastbit.run/1";

ptx::Extent parse_extent(const std::string& text, const std::string& flag) {
  std::vector<std::string> sizes = internal::split(text, ',');
  if (sizes.empty() || sizes.size() > 3) internal::fail("{} takes one to three sizes, as in 4,2,1", flag);
  sizes.resize(3, "1");
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  return {parse_count(sizes[0], flag, most), parse_count(sizes[1], flag, most),
          parse_count(sizes[2], flag, most)};
}

struct LaunchArguments {
  std::string path{};
  std::string arch{};
  std::string entry{};
  std::string grid = "1";
  std::string block{};
  std::string shared = "0";
  Text cluster{};
  std::vector<std::string> arguments{};
  std::string max_steps = std::to_string(ptx::Launch{}.max_steps);
  std::string threads = "0";
  bool no_fusion = false;
  bool no_check = false;
  Text json{};

  void declare(const Command& command) {
    command.required("PTX", "PATH", "The text that nvcc -ptx or Triton wrote", path);
    command.required("--arch", "GPU", "Such as h100 or sm90", arch);
    command.option("--entry", "NAME", "The kernel, if there are several", entry);
    command.option("--grid", "X,Y,Z", "The blocks", grid);
    command.required("--block", "X,Y,Z", "The threads of a block", block);
    command.option("--cluster", "X,Y,Z", "The blocks of a cluster. Default: what the kernel requires",
                   cluster);
    command.option("--shared", "BYTES", "Of dynamic shared memory", shared);
    command.option("--arg", "ARGUMENT",
                   "One for each parameter: in:FILE, out:FILE:FORMAT:SHAPE, inout:FILE:OUTFILE, FORMAT:VALUE "
                   "or bytes:FILE",
                   arguments);
    command.flag("--no-fusion", "Fuse no mul and add, as under --fmad=false", no_fusion);
    const Command running = command.in(Group::run);
    running.flag("--no-check", "Look for no races or uninitialised reads", no_check);
    running.option("--max-steps", "N", "The most warp instructions of one block", max_steps);
    running.option("--threads", "N", "0 is one for each processor. It changes no bit", threads);
    command.report("--json", "The grade or the fault; - is standard output", json);
  }

  [[nodiscard]] ptx::Launch launch() const {
    constexpr std::int64_t any = std::numeric_limits<std::int64_t>::max();
    return {.grid = parse_extent(grid, "--grid"),
            .block = parse_extent(block, "--block"),
            .shared = parse_count(shared, "--shared", any),
            .cluster = cluster ? std::optional(parse_extent(*cluster, "--cluster")) : std::nullopt,
            .fuse = !no_fusion,
            .check = !no_check,
            .max_steps = parse_count(max_steps, "--max-steps", any),
            .threads = static_cast<int>(parse_count(threads, "--threads", std::numeric_limits<int>::max()))};
  }

  // Before the kernel runs, which may take long.
  void require_no_loss(const std::vector<KernelArgument>& given) const {
    std::vector<std::string> sources{path};
    std::vector<std::string> taken{path};
    if (json && *json != "-") taken.push_back(*json);
    for (const KernelArgument& argument : given) {
      if (!argument.source().empty()) sources.push_back(argument.source());
    }
    FileArguments files{.inputs = {[&] { return sources; }}, .reports = {{"--json", &json}}};
    files.require_no_loss();
    for (const KernelArgument& argument : given) {
      if (argument.destination().empty()) continue;
      const std::string file = internal::destination_path(argument.destination());
      for (const std::string& other : taken) {
        if (internal::is_same_file(file, other))
          internal::fail("{} is named twice; give each output a file of its own",
                         internal::printable(file, 4096));
      }
      taken.push_back(file);
      internal::require_savable(argument.destination());
      files.output = &argument.destination();
      files.require_no_loss();
    }
  }
};

void publish_run(const ptx::Run& run, const Text& json_path) {
  std::string text = run.output;
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  text += fmt::format("grade: {}\n", run.grade());
  internal::OrderedJson dependences = internal::OrderedJson::array();
  for (const auto& [cause, place, instruction] : run.dependences) {
    text += fmt::format("  {}: {} ({})\n", to_string(cause), place, instruction);
    dependences.push_back({{"cause", to_string(cause)}, {"place", place}, {"instruction", instruction}});
  }
  for (const std::string& evidence : run.evidence) text += fmt::format("unit {}\n", evidence);
  publish(text,
          internal::json_text({{"schema", run_schema},
                               {"kind", nullptr},
                               {"grade", run.grade()},
                               {"dependences", dependences},
                               {"evidence", run.evidence},
                               {"output", run.output},
                               {"steps", run.steps}}),
          json_path);
}

void publish_fault(const KernelError& fault, const Text& json_path) {
  publish(fmt::format("{}\n", fault.what()),
          internal::json_text({{"schema", run_schema},
                               {"kind", to_string(fault.kind())},
                               {"grade", nullptr},
                               {"message", fault.what()}}),
          json_path);
}

Exit run_kernel(const LaunchArguments& given) {
  const ptx::Launch launch = given.launch();
  std::vector<KernelArgument> arguments(given.arguments.begin(), given.arguments.end());
  given.require_no_loss(arguments);
  const ptx::Module module = internal::about(
      given.path, [&] { return ptx::Module(internal::InputFile::map(given.path).bytes, given.arch); });
  std::vector<ptx::Argument> values;
  values.reserve(arguments.size());
  for (KernelArgument& argument : arguments) values.push_back(argument.load());
  ptx::Run run;
  try {
    run = module.launch(given.entry, values, launch);
  } catch (const KernelError& fault) {
    publish_fault(fault, given.json);
    return Exit::rejected;
  }
  std::vector<std::pair<std::string, Tensor>> outputs;
  for (const KernelArgument& argument : arguments) {
    if (!argument.destination().empty()) outputs.emplace_back(argument.destination(), argument.memory());
  }
  internal::save_together(outputs);
  publish_run(run, given.json);
  return Exit::success;
}

}  // namespace

void add_run(const Command& program) {
  const auto arguments = std::make_shared<LaunchArguments>();
  const Command command =
      program.subcommand("run", "Run a PTX kernel with a GPU's bits, and find its faults");
  arguments->declare(command);
  command.action([arguments] { return run_kernel(*arguments); });
}

}  // namespace lastbit::cli
