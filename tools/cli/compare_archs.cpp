#include "lastbit/compare_archs.hpp"

#include <memory>

#include "commands.hpp"
#include "product_arguments.hpp"
#include "terminal.hpp"
#include "verdict.hpp"

namespace lastbit::cli {

void add_compare_archs(const Command& program) {
  struct Arguments {
    ProductArguments gemm;
    std::string against;
    std::string instruction;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command =
      program.subcommand("compare-archs", "Report how A times B differs between two GPUs");
  command.required("--against", "GPU", "The GPU to compare --arch with", arguments->against);
  command.option("--against-instruction", "NAME", "Its instruction. Default: what libraries use there",
                 arguments->instruction);
  arguments->gemm.declare(command, ProductKind::gemm);
  arguments->verdict.declare(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      const std::string arch = parse_arch(arguments->against);
      auto [product, first] = arguments->gemm.load();
      ProgressLine progress;
      first.progress = progress.callback();
      GemmOptions second = first;
      second.arch = arch;
      second.instruction = arguments->instruction;
      return compare_archs(product.a, product.b, first, second);
    });
  });
}

}  // namespace lastbit::cli
