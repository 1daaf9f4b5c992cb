#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "io/save.hpp"
#include "lastbit/io.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void add_conv(const Command& program) {
  struct Arguments {
    ConvArguments conv;
    std::string output;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command =
      program.subcommand("conv", "Compute a convolution or its gradients, with the bits that a GPU gives");
  command.output(".npy, .safetensors or .bin", arguments->output);
  arguments->conv.declare(command);
  command.action([arguments] {
    const Convolution convolution = arguments->conv.convolution();
    auto [x, w, options] = arguments->conv.load();
    internal::require_savable(arguments->output);
    {
      ProgressLine progress;
      options.progress = progress.callback();
      save(arguments->output, conv(x, w, convolution, options));
    }
    options.window.clear();
    if (!options.kernel.empty()) announce_kernel(internal::make_problem(x, w, convolution, options));
    return Exit::success;
  });
}

}  // namespace lastbit::cli
