#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "io/save.hpp"
#include "lastbit/io.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void add_gemm(const Command& program) {
  struct Arguments {
    GemmArguments gemm;
    std::string output;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand("gemm", "Compute A times B, with the bits that a GPU gives");
  command.output(".npy, .safetensors or .bin", arguments->output);
  arguments->gemm.declare(command);
  command.action([arguments] {
    auto [a, b, options] = arguments->gemm.load();
    internal::require_savable(arguments->output);
    {
      ProgressLine progress;
      options.progress = progress.callback();
      save(arguments->output, gemm(a, b, options));
    }
    if (!options.kernel.empty()) announce_kernel(internal::make_problem(a, b, options));
    return Exit::success;
  });
}

}  // namespace lastbit::cli
