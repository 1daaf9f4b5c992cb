#include "ptx/run/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/run/access.hpp"
#include "ptx/run/grid.hpp"
#include "ptx/run/interpreter.hpp"
#include "ptx/run/wording.hpp"
#include "ptx/special.hpp"
#include "support/integer.hpp"
#include "support/memory.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

void fill_preset(Warp& warp, const Preset& preset) {
  const Cluster& cluster = *warp.cluster;
  std::uint64_t value = preset.value;
  switch (preset.kind) {
    case Preset::Kind::constant: break;
    case Preset::Kind::shared: value = in_block(value, warp.block->rank); break;
    case Preset::Kind::dynamic_shared: value = in_block(cluster.dynamic_start, warp.block->rank); break;

    case Preset::Kind::special:
      if (!varies_by_lane(static_cast<std::uint32_t>(value))) {
        value = special_value(static_cast<std::uint32_t>(value), warp, 0);
        break;
      }
      for (int lane = 0; lane < warp_size; ++lane)
        warp.set(preset.reg, lane, special_value(static_cast<std::uint32_t>(value), warp, lane));
      return;
  }
  if (preset.reg.is_wide()) {
    std::fill_n(warp.u64(preset.reg), warp_size, value);
  } else {
    std::fill_n(warp.u32(preset.reg), warp_size, static_cast<std::uint32_t>(value));
  }
}

// Registers and memory start from zero, so that no bit depends on which block ran here before.
void start_warp(Warp& warp) {
  const Program& program = *warp.cluster->program;
  const std::int64_t threads = warp.cluster->launch->block.count() - warp.index * warp_size;
  warp.live = threads >= warp_size ? all_lanes : bit_of(static_cast<int>(threads)) - 1;
  warp.pc.fill(program.start);
  warp.waits_at.fill(program.start);
  std::memset(warp.rows, 0, program.rows * Warp::row_bytes);
  for (const Preset& preset : program.presets) fill_preset(warp, preset);
  warp.local.reset(program.local_map, warp.cluster->checks());
  warp.clock.clear();
  warp.clock.times.resize(warp.cluster->warps);
  warp.clock.times[warp.agent] = 1;
  warp.long_turns = 0;
  warp.extensions.reset();
  warp.queued.assign(program.rows, 0);
  warp.queue = nullptr;
  warp.taints.clear();
}

std::uint64_t digest_of(const Cluster& cluster) {
  std::uint64_t digest = 0;
  const auto add = [&](const void* data, std::size_t size) {
    digest = digest * 31 + std::hash<std::string_view>{}({static_cast<const char*>(data), size});
  };
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if (warp.live == 0) continue;
      add(warp.rows, cluster.program->rows * Warp::row_bytes);
      add(warp.pc.data(), sizeof warp.pc);
      add(&warp.live, sizeof warp.live);
    }
  }
  return digest;
}

// After a round in which memory did not change. A barrier may take a round or two to let its warps go, so one
// repeat proves nothing. Digests are taken in ever rarer windows, and so cost a long computation little.
bool is_stuck(Cluster& cluster, bool stepped) {
  constexpr std::uint64_t window = 64;
  constexpr int enough = 4;
  Watchdog& watchdog = cluster.watchdog;
  watchdog.still_rounds = stepped ? 0 : watchdog.still_rounds + 1;
  if (watchdog.still_rounds >= enough) return true;
  const std::uint64_t into = watchdog.idle_rounds - std::bit_floor(watchdog.idle_rounds);
  if (watchdog.idle_rounds < window || into >= window || std::bit_width(watchdog.idle_rounds) % 3 != 1)
    return false;
  const std::uint64_t digest = digest_of(cluster);
  if (into == 0) {
    watchdog.digest = digest;
    watchdog.repeats = 0;
    return false;
  }
  return digest == watchdog.digest && ++watchdog.repeats >= enough;
}

// A word is also unwritten if its writer is merely late, for want of a barrier. So the other warps go on for
// a while without this one, and if they run into a race, that is the fault.
void look_for_race(Cluster& cluster, const Warp& stopped) {
  constexpr int most_rounds = 256;
  std::vector<bool> has_failed(cluster.warps);
  has_failed[stopped.agent] = true;
  for (int round = 0; round < most_rounds; ++round) {
    for (Block& block : cluster.blocks) {
      for (Warp& warp : block.warps) {
        try {
          if (warp.live != 0 && !has_failed[warp.agent]) run_warp(warp);
        } catch (const KernelError& error) {
          if (error.kind() == Fault::race) throw;
          has_failed[warp.agent] = true;
        }
      }
    }
    cluster.grid->poll(cluster.index);
  }
}

// Returns whether a warp is left.
bool run_round(Cluster& cluster) {
  bool any_live = false;
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      try {
        if (warp.live != 0) run_warp(warp);
      } catch (const KernelError& error) {
        if (error.kind() == Fault::uninitialized) look_for_race(cluster, warp);
        throw;
      }
    }
    any_live |= block.live_warps > 0;
  }
  return any_live;
}

}  // namespace

std::unique_ptr<Cluster> make_cluster(Grid& grid) {
  const Program& program = grid.program();
  const Launch& launch = grid.launch();
  auto cluster = std::make_unique<Cluster>();
  cluster->grid = &grid;
  cluster->program = &program;
  cluster->launch = &launch;
  cluster->dynamic_start = program.next_shared_start();
  cluster->dynamic_end = cluster->dynamic_start + static_cast<std::uint32_t>(launch.shared);
  cluster->notes.resize(program.code.size());
  cluster->blocks.resize(launch.cluster->count());
  for (Block& block : cluster->blocks) {
    block.cluster = cluster.get();
    block.rank = static_cast<std::uint32_t>(&block - cluster->blocks.data());
    block.shared.resize(cluster->dynamic_end);
    if (launch.check) block.shadow = std::make_unique<Shadow>(cluster->dynamic_end, false);
    block.warps.resize(internal::ceil_div(launch.block.count(), warp_size));
    for (Warp& warp : block.warps) {
      constexpr std::size_t cache_line = 64;
      warp.block = &block;
      warp.cluster = cluster.get();
      warp.index = static_cast<int>(&warp - block.warps.data());
      warp.agent = cluster->warps++;
      warp.storage = internal::allocate(program.rows * Warp::row_bytes + cache_line, "a warp's registers");
      warp.rows = static_cast<std::byte*>(warp.storage.get()) +
                  (0 - reinterpret_cast<std::uintptr_t>(warp.storage.get())) % cache_line;
    }
  }
  return cluster;
}

void start_cluster(Cluster& cluster, std::int64_t index) {
  cluster.index = index;
  cluster.first_warp = static_cast<std::uint32_t>(index * cluster.warps);
  cluster.agents = cluster.warps;
  cluster.extensions.reset();
  cluster.steps = 0;
  cluster.has_turn = false;
  cluster.atomics.clear();
  cluster.fenced.clear();
  cluster.suspect_reads.clear();
  cluster.output.clear();
  cluster.watchdog = {.global_reads = cluster.global_reads};
  for (Block& block : cluster.blocks) {
    block.id = block_id(*cluster.launch, index, block.rank);
    block.live_warps = static_cast<int>(block.warps.size());
    std::ranges::fill(block.shared, std::byte{});
    block.written.assign(block.shared.size() / 16 + 1, 0);
    block.origins.clear();
    if (block.shadow) block.shadow->clear();
    block.extensions.reset();
    for (Warp& warp : block.warps) start_warp(warp);
  }
}

bool run_cluster(Cluster& cluster) {
  constexpr std::uint64_t rounds_before_yielding = 8;
  constexpr std::int64_t steps_between_polls = 1 << 14;
  constexpr std::uint64_t polls_before_yielding = 1 << 20;
  Watchdog& watchdog = cluster.watchdog;
  std::uint64_t polls = cluster.global_polls;
  for (;;) {
    const std::uint64_t changes = cluster.changes;
    const std::int64_t steps = cluster.steps;
    if (!run_round(cluster)) return true;
    if (cluster.steps / steps_between_polls != steps / steps_between_polls) cluster.grid->poll(cluster.index);
    if (cluster.steps / std::ssize(cluster.blocks) > cluster.launch->max_steps) fault_step_limit(cluster);
    if (cluster.changes != changes) {
      watchdog = {.global_reads = cluster.global_reads};
      // It may spin and count in memory, so even a busy cluster lets the others run at times.
      if (cluster.global_polls - polls > polls_before_yielding) return false;
      continue;
    }
    ++watchdog.idle_rounds;
    watchdog.stuck = is_stuck(cluster, cluster.steps != steps);
    if (watchdog.stuck && (watchdog.still_rounds > 0 || watchdog.global_reads == cluster.global_reads))
      fault_deadlock(cluster);
    if (watchdog.stuck) return false;
    if (watchdog.idle_rounds % rounds_before_yielding != 0) continue;
    if (cluster.global_polls != polls && watchdog.global_reads != cluster.global_reads) return false;
    polls = cluster.global_polls;
  }
}

void fault_deadlock(const Cluster& cluster) {
  throw KernelError(
      Fault::deadlock,
      "deadlock: every thread that is left waits, or spins while nothing changes" + waiting_text(cluster));
}

void fault_step_limit(const Cluster& cluster) {
  throw KernelError(
      Fault::step_limit,
      fmt::format(
          "step-limit: a block has run {} warp instructions; if it is in no endless loop, raise max_steps{}",
          internal::grouped(cluster.launch->max_steps), waiting_text(cluster)));
}

}  // namespace lastbit::ptx
