// The state of a running cluster: its blocks, and their warps.
#pragma once

#include <array>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "lastbit/kernel_error.hpp"
#include "ptx/program.hpp"
#include "ptx/run/clock.hpp"
#include "ptx/run/local_memory.hpp"
#include "ptx/run/shadow.hpp"

namespace lastbit::ptx {

struct Block;
struct Cluster;
class Grid;

using Fault = KernelError::Kind;

/// State that a family of instructions keeps in a warp, a block or a cluster. It is made on first use, and
/// later blocks reuse it, so it may hold scratch memory.
class Extension {
 public:
  virtual ~Extension() = default;
  /// Before the next block starts. Nothing that affects bits may survive it.
  virtual void reset() = 0;
  /// For `Warp::queue`: must write the register's value, and unmark it. It may settle others too.
  virtual void settle(Warp& /*warp*/, Reg /*reg*/) {}
};

class Extensions {
 public:
  template <typename State>
  State& get() {
    for (const auto& [key, state] : states_) {
      if (key == &key_of<State>) return static_cast<State&>(*state);
    }
    return static_cast<State&>(*states_.emplace_back(&key_of<State>, std::make_unique<State>()).second);
  }
  void reset() {
    for (const auto& entry : states_) entry.second->reset();
  }

 private:
  template <typename State>
  static inline char key_of = 0;

  std::vector<std::pair<const char*, std::unique_ptr<Extension>>> states_;
};

/// The lanes of a register whose value must not be used, and the load that gave it.
struct Tainted {
  Mask lanes = 0;
  std::uint32_t origin = 0;  ///< With the flags below.

  static constexpr std::uint32_t of_local = 1U << 30;
  /// It may be the padding of a struct, or an unused part of one, so storing it is no fault until it is
  /// computed with.
  static constexpr std::uint32_t only_copied = 1U << 29;
  static constexpr std::uint32_t of_absent_lane = 1U << 28;  ///< A shuffle gave it, and no load.
};

struct Warp {
  Block* block = nullptr;
  Cluster* cluster = nullptr;
  int index = 0;            ///< In its block.
  std::uint32_t agent = 0;  ///< Its index in the cluster.
  Mask live = 0;
  std::uint32_t at = 0;  ///< The instruction that is running.
  std::array<std::uint32_t, warp_size> pc{};
  std::shared_ptr<void> storage{};
  std::byte* rows = nullptr;
  LocalMemory local{};
  Clock clock{};

  std::array<std::uint32_t, warp_size> waits_at{};  ///< For the report of a deadlock.
  bool polled = false;
  std::uint32_t polled_at = 0;
  std::uint32_t long_turns = 0;
  Extensions extensions{};

  /// By row: which have a result that `queue` has yet to compute. Before any other instruction reads or
  /// writes one, `queue->settle` is called. Nothing is looked at while `queue` is null.
  std::vector<std::uint8_t> queued{};
  Extension* queue = nullptr;

  std::vector<Tainted> taints{};  ///< By row. Empty until the warp has a taint.

  /// 32 values. Of a register of 8 or 16 bits, the upper bits mean nothing.
  [[nodiscard]] std::uint32_t* u32(Reg reg) const { return reinterpret_cast<std::uint32_t*>(row(reg)); }
  [[nodiscard]] std::uint64_t* u64(Reg reg) const { return reinterpret_cast<std::uint64_t*>(row(reg)); }
  [[nodiscard]] std::byte* row(Reg reg) const { return rows + std::size_t{reg.row} * row_bytes; }
  [[nodiscard]] std::uint64_t get(Reg reg, int lane) const {
    return reg.is_wide() ? u64(reg)[lane] : u32(reg)[lane];
  }
  void set(Reg reg, int lane, std::uint64_t value) const {
    if (reg.is_wide()) {
      u64(reg)[lane] = value;
    } else {
      u32(reg)[lane] = static_cast<std::uint32_t>(value);
    }
  }
  [[nodiscard]] Mask test(Reg predicate) const {
    return predicate.negated ? ~*u32(predicate) : *u32(predicate);
  }
  void set_predicate(Reg predicate, Mask active, Mask values) const {
    *u32(predicate) = (*u32(predicate) & ~active) | (values & active);
  }
  /// Copies the active lanes from 32 values of the register's width.
  void write(Reg reg, Mask active, const void* values) const;
  [[nodiscard]] std::uint64_t address(const Address& address, int lane) const {
    const std::uint64_t sum = get(address.base, lane) + static_cast<std::uint64_t>(address.offset);
    return address.base.is_wide() ? sum : static_cast<std::uint32_t>(sum);
  }

  /// The instruction to name for this one: itself, or within a library's function the user's call.
  [[nodiscard]] std::uint32_t site_of(std::uint32_t instruction, Mask lanes) const;
  [[nodiscard]] inline std::uint32_t site() const;

  /// For an instruction that looks at what others may change: the next loop lets them run.
  void poll() {
    polled = true;
    polled_at = site();
  }

  [[nodiscard]] Epoch now() const { return {.agent = agent, .time = clock.times[agent]}; }
  /// Orders all that the warp has done before whoever later joins `into`.
  void release(Clock& into) {
    into.join(clock);
    ++clock.times[agent];
  }

  [[nodiscard]] Tainted taint_of(Reg reg) const { return taints.empty() ? Tainted{} : taints[reg.row]; }
  /// Replaces the taint of the active lanes.
  void set_taint(Reg reg, Mask active, Tainted taint);
  /// Faults if an active lane is tainted. `use` goes on from "its value", as in "reaches global memory".
  void require_untainted(Reg reg, Mask active, std::string_view use) const;

  /// Throws KernelError with the running instruction's place and the thread. `what` goes on from the thread,
  /// as in "reads 4 bytes at ...".
  [[noreturn]] void fault(Fault kind, int lane, std::string_view what) const;
  /// Notes that the run's bits depend on the running instruction.
  void depend(Dependence::Cause cause) const;

  [[nodiscard]] bool depends(Dependence::Cause cause) const;

  static constexpr std::size_t row_bytes = 4 * warp_size;
};

struct Block {
  Cluster* cluster = nullptr;
  std::uint32_t rank = 0;  ///< In its cluster.
  std::array<std::uint32_t, 3> id{};
  std::vector<Warp> warps{};
  int live_warps = 0;
  std::vector<std::byte> shared{};       ///< By the low 24 bits of a shared address. The others are the rank.
  std::vector<std::uint16_t> written{};  ///< A bit for each byte.
  std::unordered_map<std::uint32_t, std::uint32_t> origins{};  ///< Of bytes that hold a tainted value.
  std::unique_ptr<Shadow> shadow{};
  Extensions extensions{};
};

/// What tells a spinning cluster from a working one.
struct Watchdog {
  std::uint64_t idle_rounds = 0;   ///< Since memory last changed.
  std::uint64_t global_reads = 0;  ///< The cluster's count at that time.
  std::uint64_t digest = 0;        ///< Of all registers, in an earlier round.
  int repeats = 0;
  int still_rounds = 0;       ///< In which no instruction completed.
  bool stuck = false;         ///< Only a change by another cluster can help it.
  std::uint64_t version = 0;  ///< Of global memory, when it last looked.
};

struct Cluster {
  Grid* grid = nullptr;
  const Program* program = nullptr;
  const Launch* launch = nullptr;
  std::int64_t index = 0;
  std::vector<Block> blocks{};
  std::uint32_t warps = 0;
  std::uint32_t first_warp = 0;  ///< Counted through the grid.
  std::uint32_t agents = 0;
  std::uint32_t dynamic_start = 0;  ///< Of shared memory. The static arrays lie before it.
  std::uint32_t dynamic_end = 0;
  Extensions extensions{};

  /// Count up on changing anything that another warp may wait for. Spinning without that is a deadlock.
  std::uint64_t changes = 0;
  std::uint64_t global_changes = 0;
  std::uint64_t global_reads = 0;
  std::uint64_t global_polls = 0;  ///< The reads that were atomic or volatile.
  std::int64_t steps = 0;
  bool has_turn = false;  ///< It alone may make accesses whose order matters to other clusters.
  Clock atomics{};        ///< What its warps have released through atomics and volatile stores.
  Clock fenced{};         ///< What lies before a fence that other blocks can observe.
  std::map<std::uint32_t, std::string> suspect_reads{};  ///< By load: a race, should the value be used.
  std::vector<std::uint8_t> notes{};  ///< By instruction: a bit for each Dependence::Cause, and `ran`.
  std::set<std::string> evidence{};   ///< For what `Instruction::evidence` cannot know in advance.
  std::string output{};
  Watchdog watchdog{};

  /// For an AsyncGroups, or anything else that completes on its own.
  [[nodiscard]] std::uint32_t new_agent() { return agents++; }
  [[nodiscard]] bool checks() const { return launch->check; }

  static constexpr std::uint8_t ran = 0x80;
};

std::uint32_t Warp::site() const { return at >= cluster->program->start ? at : site_of(at, live); }

}  // namespace lastbit::ptx
