#include "recording/launch_model.hpp"

#include <charconv>

#include "lastbit/ptx.hpp"
#include "recording/fields.hpp"

namespace lastbit::internal {
namespace {

using LaunchMemory = std::map<std::string, Tensor>;

ptx::Argument recorded_argument(const std::string& word, const ptx::Entry::Parameter& parameter,
                                LaunchMemory& memory) {
  if (const auto found = memory.find(word); found != memory.end()) {
    Tensor& tensor = found->second;
    const auto size = static_cast<std::size_t>(tensor.size() * tensor.format().bytes());
    return ptx::Argument::pointer({.data = tensor.mutable_data(), .size = size, .name = word});
  }
  std::int64_t bits = 0;
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data(), end, bits);
  if (error != std::errc{} || stop != end || parameter.size > sizeof bits)
    fail("has the parameter '{}', which is neither a tensor nor an integer", printable(word));
  ptx::Argument argument = ptx::Argument::value(bits);
  argument.bytes.resize(parameter.size);
  return argument;
}

}  // namespace

CaseModel launch_model(const Recording& recording, int threads) {
  const Case& description = recording.description();
  if (!description.inputs.contains("ptx")) fail("it holds no PTX, so there is nothing to run");
  require_understood(recording, "kernel arguments warps grid fuse entry threads shared scratch parameters",
                     "ptx a b c");
  const Tensor text = recording.input("ptx").copy();
  const ptx::Module module(
      {reinterpret_cast<const char*>(text.data()), static_cast<std::size_t>(text.size())}, description.arch);
  const Shape grid = setting_or(description, "grid", Shape{});
  if (grid.size() != 3) fail("its grid must have three sizes");
  const auto count = [&](const char* key) { return setting_or<std::int64_t>(description, key, 0); };
  const ptx::Launch launch{.grid = {grid[0], grid[1], grid[2]},
                           .block = {count("threads")},
                           .shared = count("shared"),
                           .fuse = setting_or(description, "fuse", true),
                           .threads = threads};
  const ptx::Entry entry = module.entry(setting_or<std::string>(description, "entry", ""));
  const std::vector<std::string> words = split(setting_or<std::string>(description, "parameters", ""), ' ');
  if (words.size() != entry.parameters.size()) fail("its parameters are not those of its PTX");
  return {.compute = [&recording, module, launch, entry, words, scratch = count("scratch")] {
    LaunchMemory memory{
        {"d", Tensor(parse_format(recording.description().output.format), recording.output_shape())},
        {"scratch", Tensor(formats::u8, {scratch})}};
    for (const std::string& name : recording.input_names()) memory[name] = recording.input(name).copy();
    std::vector<ptx::Argument> arguments;
    arguments.reserve(words.size());
    for (std::size_t i = 0; i < words.size(); ++i)
      arguments.push_back(recorded_argument(words[i], entry.parameters[i], memory));
    module.launch(entry.name, arguments, launch);
    return memory["d"];
  }};
}

}  // namespace lastbit::internal
