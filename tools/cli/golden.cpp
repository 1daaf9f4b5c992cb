#include <fmt/core.h>

#include <limits>
#include <memory>

#include "commands.hpp"
#include "golden/corpus.hpp"
#include "option_arguments.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor_argument.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

using internal::VectorSet;

struct GoldenArguments {
  std::string folder = "golden/model";
  std::string name;
  std::string output;
  std::string seed = "0";
  RunArguments run;
};

Exit verify_golden(const GoldenArguments& arguments) {
  constexpr std::size_t shown = 20;
  const internal::CorpusDifferences found =
      internal::verify_corpus(arguments.folder, arguments.run.read().path, arguments.run.read().threads);
  print(fmt::format("{} sets of vectors have their frozen bits\n", internal::grouped(found.same)));
  for (const auto& [names, what] : {std::pair(found.outputs_changed, "give OTHER OUTPUTS"),
                                    {found.inputs_changed, "have OTHER INPUTS, so their outputs say nothing"},
                                    {found.gone, "are UNKNOWN to this program"},
                                    {found.unlisted, "are newer than the corpus, and were not verified"}}) {
    if (names.empty()) continue;
    print(fmt::format("{} {}:\n", names.size(), what));
    for (std::size_t i = 0; i < std::min(names.size(), shown); ++i) print("  " + names[i] + '\n');
    if (names.size() > shown) print("  ...\n");
  }
  const bool intact = found.outputs_changed.empty() && found.inputs_changed.empty() && found.gone.empty();
  return intact && found.same > 0 ? Exit::success : Exit::rejected;
}

Exit list_golden(const GoldenArguments& arguments) {
  std::string text;
  for (const VectorSet& set : internal::vector_sets()) {
    if (set.name.find(arguments.name) != std::string::npos) text += set.name + '\n';
  }
  if (text.empty()) {
    internal::fail("no set has '{}' in its name; leave it out to list them all",
                   internal::printable(arguments.name));
  }
  print(text);
  return Exit::success;
}

Exit export_golden(const GoldenArguments& arguments) {
  const std::int64_t seed = parse_count(arguments.seed, "--seed", std::numeric_limits<std::int64_t>::max());
  const std::vector<VectorSet> sets = internal::vector_sets();
  const auto found = std::ranges::find(sets, arguments.name, &VectorSet::name);
  if (found == sets.end()) {
    internal::fail("no set is named '{}'; `lastbit golden list` gives the names",
                   internal::printable(arguments.name));
  }
  internal::export_vectors(*found, seed, arguments.output);
  return Exit::success;
}

}  // namespace

void add_golden(const Command& program) {
  const auto arguments = std::make_shared<GoldenArguments>();
  const Command golden = program.subcommand("golden", "The model's frozen test vectors");

  const Command verify = golden.subcommand("verify", "Hold this program against the frozen digests");
  verify.action([arguments] { return verify_golden(*arguments); });
  const Command regenerate = golden.subcommand("regenerate", "Freeze the bits that this program gives");
  regenerate.action([arguments] {
    const std::size_t count = internal::regenerate_corpus(arguments->folder, arguments->run.read().path,
                                                          arguments->run.read().threads);
    print(fmt::format("Wrote the digests of {} sets of vectors\n",
                      internal::grouped(static_cast<std::int64_t>(count))));
    return Exit::success;
  });
  for (const Command& command : {verify, regenerate}) {
    command.option("FOLDER", "PATH", "The corpus", arguments->folder);
    arguments->run.declare(command);
  }

  const Command list = golden.subcommand("list", "Name the sets of vectors");
  list.option("PART", "TEXT", "Only those with this in their name", arguments->name);
  list.action([arguments] { return list_golden(*arguments); });

  const Command write = golden.subcommand("export", "Write one set as .npy and as hex for $readmemh");
  write.required("NAME", "SET", "From `lastbit golden list`", arguments->name);
  write.required("-o,--output", "FOLDER", "It is made if it is missing", arguments->output);
  write.option("--seed", "N", "0 gives the frozen vectors, and any other gives new ones", arguments->seed);
  write.action([arguments] { return export_golden(*arguments); });
}

}  // namespace lastbit::cli
