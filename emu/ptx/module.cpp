#include <algorithm>
#include <cstring>

#include "lastbit/ptx.hpp"
#include "ptx/linker.hpp"
#include "ptx/run/grid.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {

using internal::fail;
using internal::printable;

namespace {

int number_in(std::string_view name) {
  int number = 0;
  for (const char c : name.substr(0, 6)) number = c >= '0' && c <= '9' ? number * 10 + (c - '0') : number;
  return number;
}

// sm_80 runs on every later GPU, sm_100f on later ones of its family, and sm_90a on that one alone.
void require_target(const std::string& target, const internal::Gpu& gpu) {
  if (!gpu.is_nvidia()) fail("PTX runs on NVIDIA's GPUs, and {} is not one", gpu.name);
  const int wanted = number_in(target);
  const int own = number_in(gpu.name);
  if (!target.starts_with("sm_") || wanted == 0)
    fail("the PTX has the unknown target '{}'", printable(target));
  if (own < wanted || (target.ends_with('a') && own != wanted) ||
      (target.ends_with('f') && own / 10 != wanted / 10))
    fail("PTX for {} does not run on {}; compile it for that GPU, or name another", printable(target),
         gpu.name);
}

std::string text_of(const Extent& sizes) { return fmt::format("({},{},{})", sizes.x, sizes.y, sizes.z); }

void require_within(std::string_view what, const Extent& sizes, std::int64_t least, const Extent& most) {
  if (std::min({sizes.x, sizes.y, sizes.z}) < least || sizes.x > most.x || sizes.y > most.y ||
      sizes.z > most.z)
    fail("a {} of {} is not allowed; its sizes go from {} to {}", what, text_of(sizes), least, text_of(most));
}

void require_block(const Function& entry, const Extent& block) {
  constexpr std::int64_t most_threads = 1024;
  require_within("block", block, 1, {most_threads, most_threads, 64});
  const std::int64_t most = std::min(most_threads, entry.largest_block.value_or(block).count());
  if (block.count() > most)
    fail("a block of {} has more than the {} threads that this kernel may have", text_of(block), most);
  if (entry.required_block.value_or(block) != block)
    fail("the kernel requires a block of {}, not {}", text_of(*entry.required_block), text_of(block));
}

Extent cluster_of(const Program& program, const Launch& launch) {
  constexpr std::int64_t most_blocks = 16;
  const std::optional<Extent>& required = program.entry->required_cluster;
  const Extent cluster = launch.cluster.value_or(required.value_or(Extent{}));
  if (required.value_or(cluster) != cluster)
    fail("the kernel requires a cluster of {}, not {}", text_of(*required), text_of(cluster));
  require_within("cluster", cluster, 1, {most_blocks, most_blocks, most_blocks});
  if (cluster.count() > most_blocks)
    fail("a cluster has at most {} blocks, not {}", most_blocks, cluster.count());
  if (cluster.count() > 1 && program.gpu->sm() < 90)
    fail("{} has no clusters; they need sm90 or later", program.gpu->name);
  if (launch.grid.x % cluster.x != 0 || launch.grid.y % cluster.y != 0 || launch.grid.z % cluster.z != 0)
    fail("a grid of {} is not made of whole clusters of {}", text_of(launch.grid), text_of(cluster));
  return cluster;
}

Launch checked(const Program& program, Launch launch) {
  constexpr std::int64_t most_warps = (std::int64_t{1} << 32) - 1;
  constexpr std::int64_t most_state = std::int64_t{2} << 30;
  require_within("grid", launch.grid, 0, {(std::int64_t{1} << 31) - 1, 65535, 65535});
  require_block(*program.entry, launch.block);
  launch.cluster = cluster_of(program, launch);
  const std::int64_t warps = internal::ceil_div(launch.block.count(), warp_size);
  if (launch.grid.count() > most_warps / warps)
    fail("a grid has at most {} warps here", internal::grouped(most_warps));
  if (warps * launch.cluster->count() * warp_size *
          (std::int64_t{program.rows} * 4 + 2 * std::ssize(program.local_map)) >
      most_state)
    fail("the registers and local memory of one cluster would take more than {} GiB", most_state >> 30);
  const std::int64_t room = program.gpu->shared_kib * 1024 - std::int64_t{program.static_shared_bytes};
  if (launch.shared < 0 || launch.shared > room)
    fail("{} bytes of dynamic shared memory do not fit; on {}, this kernel has room for {}", launch.shared,
         program.gpu->name, room);
  if (launch.max_steps < 1) fail("max_steps must be at least 1");
  return launch;
}

// Whether a name that C++ has mangled has this one among its parts.
bool is_mangled_from(std::string_view mangled, std::string_view name) {
  return mangled.starts_with("_Z") &&
         mangled.find(fmt::format("{}{}", name.size(), name)) != std::string_view::npos;
}

}  // namespace

struct Module::Loaded {
  explicit Loaded(std::string_view text) : syntax(parse(text)), variables(syntax) {}

  Syntax syntax;
  Variables variables;
  std::vector<Entry> entries;
  std::vector<Program> programs;
  std::vector<Survey> surveys;
};

std::string_view to_string(Dependence::Cause cause) {
  return std::array{"fusion", "approximate", "atomic-order"}[static_cast<std::size_t>(cause)];
}

std::string Run::grade() const {
  using enum Dependence::Cause;
  std::vector<std::string> causes;
  for (const Dependence::Cause cause : {fusion, approximation, atomic_order}) {
    if (std::ranges::count(dependences, cause, &Dependence::cause) != 0)
      causes.emplace_back(to_string(cause));
  }
  return causes.empty() ? "certain" : internal::join(causes);
}

Module::Module(std::string_view text, std::string_view arch) {
  const internal::Gpu& gpu = internal::find_gpu(arch);
  const auto loaded = std::make_shared<Loaded>(text);
  require_target(loaded->syntax.target, gpu);
  std::size_t budget = limits::instructions;
  for (const auto& [name, function] : loaded->syntax.functions) {
    if (!function.is_entry || !function.is_defined) continue;
    loaded->programs.push_back(Linker(loaded->syntax, loaded->variables, gpu, budget).link(function));
    loaded->surveys.push_back(survey_of(loaded->programs.back()));
    Entry& entry = loaded->entries.emplace_back(Entry{.name = name});
    for (const std::string& parameter : function.parameters) {
      const Variable& declared = function.scopes[0].variables.at(parameter);
      entry.parameters.push_back(
          {.name = parameter, .type = std::string(declared.type.name), .size = declared.size});
    }
  }
  if (loaded->entries.empty()) fail("the PTX has no entry; a kernel in CUDA must be __global__");
  loaded_ = loaded;
}

const std::vector<Entry>& Module::entries() const { return loaded_->entries; }

const Entry& Module::entry(std::string_view name) const {
  constexpr std::size_t most_listed = 20;
  std::vector<const Entry*> matches;
  std::vector<std::string> names;
  for (const Entry& entry : entries()) {
    if (entry.name == name) return entry;
    if (name.empty() || is_mangled_from(entry.name, name)) matches.push_back(&entry);
    if (names.size() < most_listed) names.push_back(printable(entry.name, 200));
  }
  if (matches.size() == 1) return *matches[0];
  if (name.empty()) fail("the PTX has several entries; choose from {}", internal::join(names));
  fail("the PTX has {} '{}'; choose from {}", matches.empty() ? "no entry" : "several entries for",
       printable(name), internal::join(names));
}

Run Module::launch(std::string_view name, const std::vector<Argument>& arguments,
                   const Launch& launch) const {
  const Entry& chosen = entry(name);
  const Program& program = loaded_->programs[&chosen - entries().data()];
  const Survey& survey = loaded_->surveys[&chosen - entries().data()];
  const Launch valid = checked(program, launch);
  if (arguments.size() != chosen.parameters.size())
    fail("{} takes {}, not {}", printable(chosen.name),
         internal::counted(std::ssize(chosen.parameters), "argument"), arguments.size());

  std::vector<std::byte> parameters(program.parameter_bytes);
  std::vector<Reachable> buffers;
  const auto add_buffer = [&](Buffer buffer, std::string_view kind, std::size_t index, bool is_only_read) {
    buffer.name = buffer.name.empty() ? fmt::format("{} {}", kind, index) : printable(buffer.name);
    buffers.push_back({std::move(buffer), is_only_read});
  };
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    const std::size_t size = argument.buffer ? sizeof(std::uint64_t) : argument.bytes.size();
    if (size != chosen.parameters[i].size) {
      fail("argument {} is {} of {} bytes, but {} is a .{} of {}", i,
           argument.buffer ? "a pointer" : "a value", size, printable(chosen.parameters[i].name),
           chosen.parameters[i].type, chosen.parameters[i].size);
    }
    if (argument.buffer) add_buffer(*argument.buffer, "argument", i, survey.is_only_read[i]);
  }
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) add_buffer(launch.buffers[i], "buffer", i, false);
  for (const Buffer& variable : loaded_->variables.buffers()) buffers.push_back({variable, false});
  if (const Heap* heap = loaded_->variables.heap()) buffers.push_back({heap->buffer(), false, heap});
  alignas(16) std::array<std::uint32_t, 4> counts{};
  const Buffer workspace{.data = counts.data(), .size = sizeof counts, .name = "the grid's barrier"};
  if (program.has_grid_barrier) buffers.push_back({workspace, false});

  const std::int64_t clusters = valid.grid.count() / valid.cluster->count();
  const auto threads =
      static_cast<int>(std::min<std::int64_t>(internal::thread_count(launch.threads), clusters));
  if (clusters == 0) return {};
  const GlobalMemory memory(std::move(buffers), parameters, launch.check, threads > 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    std::byte* to = parameters.data() + program.parameters[i].offset;
    if (argument.buffer) {
      const std::uint64_t address =
          memory.address_of(*argument.buffer) + static_cast<std::uint64_t>(argument.offset);
      std::memcpy(to, &address, sizeof address);
    } else {
      std::ranges::copy(argument.bytes, to);
    }
  }
  Grid grid(program, survey, valid, memory, threads);
  if (program.has_grid_barrier) grid.workspace = memory.address_of(workspace);
  return grid.run();
}

}  // namespace lastbit::ptx
