// The lanes at the lowest address run first, so that those which branched apart meet again.
#include "ptx/run/interpreter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ptx/run/taint.hpp"

namespace lastbit::ptx {
namespace {

using Control = Instruction::Control;

void settle_operands(Warp& warp, const Instruction& instruction) {
  for (const auto* registers : {&instruction.reads, &instruction.writes}) {
    for (const Reg reg : *registers) {
      if (warp.queued[reg.row] != 0 && warp.queue != nullptr) warp.queue->settle(warp, reg);
    }
  }
}

class Turn {
 public:
  explicit Turn(Warp& warp) : warp_(warp), cluster_(*warp.cluster), code_(cluster_.program->code.data()) {}

  void run() {
    // Lanes that spin may be waiting for others of their own warp. Otherwise they keep the rest waiting, as
    // on a GPU, so that all go on together.
    constexpr std::uint32_t patience = 64;
    const std::uint64_t idle = cluster_.watchdog.idle_rounds;
    while ((warp_.live & ~resting_) != 0) {
      warp_.polled = false;
      if (run_lowest()) continue;
      const bool yields =
          (warp_.polled && idle > 0) || idle >= patience / 4 || ++warp_.long_turns % patience == 0;
      if (!yields) return;
    }
  }

 private:
  static constexpr std::int64_t longest = 4096;

  static void fill(std::array<std::uint32_t, warp_size>& places, Mask lanes, std::uint32_t pc) {
    if (lanes == all_lanes) return places.fill(pc);
    for (const int lane : Lanes{lanes}) places[lane] = pc;
  }

  void move(Mask lanes, std::uint32_t pc) { fill(warp_.pc, lanes, pc); }

  void rest(Mask lanes, std::uint32_t pc) {
    resting_ |= lanes;
    move(lanes, pc);
    fill(warp_.waits_at, lanes, pc);
  }

  struct Group {
    Mask lanes = 0;
    std::uint32_t pc = std::numeric_limits<std::uint32_t>::max();
    std::uint32_t stop = std::numeric_limits<std::uint32_t>::max();  // Where the next lanes stand.
  };

  [[nodiscard]] Group lowest() const {
    Group group;
    std::uint32_t differences = 0;
    for (const std::uint32_t pc : warp_.pc) differences |= pc ^ warp_.pc[0];
    if (differences == 0) return {.lanes = warp_.live, .pc = warp_.pc[0]};
    for (const int lane : Lanes{warp_.live & ~resting_}) group.pc = std::min(group.pc, warp_.pc[lane]);
    for (const int lane : Lanes{warp_.live}) {
      if (warp_.pc[lane] == group.pc) group.lanes |= bit_of(lane);
      if (warp_.pc[lane] > group.pc) group.stop = std::min(group.stop, warp_.pc[lane]);
    }
    return group;
  }

  Mask execute(const Instruction& instruction, Mask active) {
    if (instruction.settles && warp_.queue != nullptr) settle_operands(warp_, instruction);
    return warp_.taints.empty() ? instruction.run(warp_, active) : run_tainted(warp_, instruction, active);
  }

  Mask guarded_lanes(const Instruction& instruction, Mask lanes) {
    if (!warp_.taints.empty()) check_guard(warp_, instruction, lanes);
    return lanes & warp_.test(instruction.guard);
  }

  // Returns false if they went round a loop, and have polled or run for long.
  bool run_lowest() {
    auto [lanes, pc, stop] = lowest();
    resting_ &= ~lanes;
    while (pc < stop) {
      const Instruction& instruction = code_[pc];
      warp_.at = pc;
      if (instruction.aligned && lanes != warp_.live) {
        rest(lanes, pc);
        return true;
      }
      const Mask active = instruction.guarded ? guarded_lanes(instruction, lanes) : lanes;
      if (active != 0 && instruction.run) {
        cluster_.notes[pc] |= Cluster::ran;
        if (const Mask waiting = execute(instruction, active); waiting != 0) {
          rest(waiting, pc);
          lanes &= ~waiting;
          if (lanes == 0) return true;
        }
      }
      ++cluster_.steps;
      if (instruction.control == Control::none || active == 0) {
        ++pc;
        continue;
      }
      const bool loops = instruction.control == Control::computed || instruction.target <= pc;
      const bool tires =
          loops && instruction.control != Control::exit && (warp_.polled || cluster_.steps >= deadline_);
      if (instruction.control == Control::branch && active == warp_.live && !tires) {
        pc = instruction.target;
        continue;
      }
      return branch(instruction, lanes, active, tires);
    }
    move(lanes, pc);
    return true;
  }

  bool branch(const Instruction& instruction, Mask lanes, Mask active, bool tires) {
    move(lanes & ~active, warp_.at + 1);
    if (instruction.control == Control::branch) move(active, instruction.target);
    if (instruction.control == Control::exit) warp_.live &= ~active;
    if (warp_.live == 0) --warp_.block->live_warps;
    if (!tires) return true;
    resting_ |= active;
    fill(warp_.waits_at, active, warp_.polled ? warp_.polled_at : warp_.at);
    deadline_ = cluster_.steps + longest;
    return false;
  }

  Warp& warp_;
  Cluster& cluster_;
  const Instruction* code_;
  Mask resting_ = 0;
  std::int64_t deadline_ = cluster_.steps + longest;
};

}  // namespace

void run_warp(Warp& warp) {
  try {
    Turn(warp).run();
  } catch (const KernelError&) {
    throw;
  } catch (const InputError& error) {
    warp.fault(Fault::illegal_instruction, first_lane(warp.live),
               fmt::format("cannot run it: {}", error.what()));
  }
}

}  // namespace lastbit::ptx
