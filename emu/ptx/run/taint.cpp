#include "ptx/run/taint.hpp"

#include <algorithm>
#include <optional>

#include "support/text.hpp"

namespace lastbit::ptx {
namespace tainting {
namespace {

using Control = Instruction::Control;

// The instructions between a branch and the place where its arms meet.
using Arms = std::set<std::uint32_t>;

bool only_computes(const Instruction& instruction) {
  if (instruction.control != Control::none) return instruction.control == Control::branch;
  const std::string_view spelling = instruction.statement->spelling;
  if (instruction.writes.empty()) return spelling.starts_with("st.local");
  return !instruction.aligned &&
         !internal::is_listed(spelling.substr(0, spelling.find('.')), "atom bar barrier mbarrier call");
}

// What can run after the branch and before `join`, nearest first. It ends at one that does more than compute.
std::vector<std::uint32_t> reachable(const Program& program, std::uint32_t branch,
                                     std::optional<std::uint32_t> join) {
  std::vector<std::uint32_t> found{branch};
  Arms seen{branch};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::uint32_t pc = found[i];
    const Instruction& instruction = program.code[pc];
    if (!only_computes(instruction)) {
      if (join) return {pc};
      continue;
    }
    const auto reach = [&](std::uint32_t next) {
      if (next != join && seen.insert(next).second) found.push_back(next);
    };
    if (instruction.control == Control::branch) reach(instruction.target);
    if (instruction.control == Control::none || instruction.guarded) reach(pc + 1);
  }
  return found;
}

// Empty unless the arms only compute, as those within `tanhf` do.
Arms arms_of(const Program& program, std::uint32_t branch) {
  constexpr int most_tries = 64;
  int tries = 0;
  for (const std::uint32_t pc : reachable(program, branch, std::nullopt)) {
    if (program.code[pc].control != Control::branch) continue;
    const std::vector<std::uint32_t> between = reachable(program, branch, program.code[pc].target);
    if (between[0] == branch) return {between.begin(), between.end()};
    if (++tries == most_tries) break;
  }
  return {};
}

// They follow from the program alone, so they serve every block.
struct KnownArms : Extension {
  std::map<std::uint32_t, Arms> by_branch;

  void reset() override {}
};

// The lanes that took a branch by a tainted value. All that they compute in its arms is tainted.
struct Doubts : Extension {
  std::vector<std::pair<const Arms*, Tainted>> all;

  void reset() override { all.clear(); }

  Tainted at(std::uint32_t pc, Mask active) {
    Tainted found;
    for (auto& [arms, taint] : all) {
      if (!arms->contains(pc)) taint.lanes &= ~active;
      if ((taint.lanes & active) != 0) found = {.lanes = found.lanes | taint.lanes, .origin = taint.origin};
    }
    std::erase_if(all, [](const auto& doubt) { return doubt.second.lanes == 0; });
    return found;
  }
};

Mask sound_zeros(const Warp& warp, Reg reg) {
  Mask zeros = 0;
  for (const int lane : Lanes{~warp.taints[reg.row].lanes})
    zeros |= warp.get(reg, lane) << (64 - reg.bits) == 0 ? bit_of(lane) : 0;
  return zeros;
}

Tainted taint_of_operands(const Warp& warp, const Instruction& instruction) {
  if (instruction.taint == Taint::cleared || instruction.reads.empty()) return {};
  const bool needs_all = instruction.taint == Taint::all;
  Tainted result{.lanes = needs_all ? all_lanes : 0};
  for (std::size_t i = 0; i < instruction.reads.size(); ++i) {
    Tainted taint = warp.taints[instruction.reads[i].row];
    if (instruction.taint == Taint::product && i < 2 && taint.lanes != 0)
      taint.lanes &= ~sound_zeros(warp, instruction.reads[1 - i]);
    if (taint.lanes != 0) result.origin = taint.origin;
    result.lanes = needs_all ? result.lanes & taint.lanes : result.lanes | taint.lanes;
  }
  if (instruction.computes) result.origin &= ~Tainted::only_copied;
  return result;
}

}  // namespace
}  // namespace tainting

Mask run_tainted(Warp& warp, const Instruction& instruction, Mask active) {
  using namespace tainting;
  for (const Reg reg : instruction.addresses) warp.require_untainted(reg, active, "is used as an address");
  const Tainted doubt = warp.extensions.get<Doubts>().at(warp.at, active);
  const bool is_custom = instruction.taint == Taint::custom;
  const Tainted taint = is_custom ? Tainted{} : taint_of_operands(warp, instruction);
  const Mask waiting = instruction.run(warp, active);
  for (const Reg reg : instruction.writes) {
    if (!is_custom) warp.set_taint(reg, active & ~waiting, taint);
    if (doubt.lanes != 0) warp.set_taint(reg, active & doubt.lanes, doubt);
  }
  return waiting;
}

void check_guard(Warp& warp, const Instruction& instruction, Mask lanes) {
  using namespace tainting;
  Tainted taint = warp.taint_of(instruction.guard);
  taint.lanes &= lanes;
  if (taint.lanes == 0 || (instruction.control == Control::none && instruction.addresses.empty())) return;
  const Program& program = *warp.cluster->program;
  const auto [known, is_new] = warp.cluster->extensions.get<KnownArms>().by_branch.try_emplace(warp.at);
  if (is_new && instruction.control == Control::branch) known->second = arms_of(program, warp.at);
  if (known->second.empty()) warp.require_untainted(instruction.guard, lanes, "decides a branch");
  taint.origin &= ~Tainted::only_copied;
  // An arm that is not taken decides what its registers hold, too.
  for (const std::uint32_t pc : known->second) {
    for (const Reg reg : program.code[pc].writes) warp.set_taint(reg, taint.lanes, taint);
  }
  auto& doubts = warp.extensions.get<Doubts>().all;
  const auto same = std::ranges::find(doubts, &known->second, [](const auto& doubt) { return doubt.first; });
  if (same == doubts.end()) {
    doubts.emplace_back(&known->second, taint);
  } else {
    same->second.lanes |= taint.lanes;
  }
}

}  // namespace lastbit::ptx
