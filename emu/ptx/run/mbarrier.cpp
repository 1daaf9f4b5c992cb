#include "ptx/run/mbarrier.hpp"

#include <fmt/core.h>

#include "ptx/run/access.hpp"

namespace lastbit::ptx::mbarrier {
namespace {

constexpr std::uint32_t object_bytes = 8;
constexpr std::int64_t largest_count = (1 << 20) - 1;

struct State {
  bool is_valid = false;
  std::uint32_t agent = 0;
  std::uint32_t time = 0;  // How many phases have ended at this address, through every initialisation.
  std::uint32_t parity = 0;
  std::int64_t expected = 0;
  std::int64_t pending = 0;
  std::int64_t bytes = 0;
  Clock gathered{};
  Clock released{};
};

struct States : Extension {
  std::unordered_map<std::uint32_t, State> by_offset;

  void reset() override { by_offset.clear(); }
};

State& state_at(Warp& warp, int lane, std::uint64_t address) {
  Block& block = shared_block(warp, address, object_bytes, {.lane = lane, .align = object_bytes});
  const auto [at, is_new] =
      block.extensions.get<States>().by_offset.try_emplace(address & shared_offset_mask);
  if (is_new) at->second.agent = warp.cluster->new_agent();
  return at->second;
}

State& valid_state(Warp& warp, int lane, std::uint64_t address) {
  State& state = state_at(warp, lane, address);
  if (!state.is_valid)
    warp.fault(Fault::uninitialized, lane, "uses an mbarrier that has not been initialised");
  require_ordered(warp, address, object_bytes, lane);
  return state;
}

void settle_phase(Warp& warp, int lane, State& state) {
  ++warp.cluster->changes;
  if (state.pending < 0)
    warp.fault(Fault::illegal_instruction, lane,
               "arrives at an mbarrier that expects no more arrivals in this phase");
  if (state.pending > largest_count || std::abs(state.bytes) > largest_count)
    warp.fault(Fault::illegal_instruction, lane,
               fmt::format("takes a count of an mbarrier beyond {}", largest_count));
  if (state.pending != 0 || state.bytes != 0) return;
  state.parity ^= 1;
  state.pending = state.expected;
  state.gathered.raise({.agent = state.agent, .time = ++state.time});
  state.released = state.gathered;
}

}  // namespace

void init(Warp& warp, int lane, std::uint64_t address, std::uint32_t count) {
  if (count == 0 || count > largest_count)
    warp.fault(Fault::illegal_instruction, lane,
               fmt::format("gives an mbarrier the count {}, outside 1 to {}", count, largest_count));
  State& state = state_at(warp, lane, address);
  const std::uint64_t opaque = count;
  write_shared(warp, address, &opaque, object_bytes, {.lane = lane});
  state = {.is_valid = true, .agent = state.agent, .time = state.time, .expected = count, .pending = count};
  ++warp.cluster->changes;
}

void invalidate(Warp& warp, int lane, std::uint64_t address) {
  state_at(warp, lane, address).is_valid = false;
}

Epoch phase_end(Warp& warp, int lane, std::uint64_t address) {
  const State& state = valid_state(warp, lane, address);
  return {.agent = state.agent, .time = state.time + 1};
}

void expect_tx(Warp& warp, int lane, std::uint64_t address, std::uint32_t bytes) {
  State& state = valid_state(warp, lane, address);
  state.bytes += bytes;
  settle_phase(warp, lane, state);
}

void complete_tx(Warp& warp, int lane, std::uint64_t address, std::uint32_t bytes) {
  State& state = valid_state(warp, lane, address);
  warp.release(state.gathered);
  state.bytes -= bytes;
  settle_phase(warp, lane, state);
}

std::uint64_t arrive(Warp& warp, int lane, std::uint64_t address, const Arrival& arrival) {
  State& state = valid_state(warp, lane, address);
  const std::uint64_t before = static_cast<std::uint64_t>(state.pending) << 1 | state.parity;
  warp.release(state.gathered);
  state.gathered.raise(arrival.completes);
  state.pending -= arrival.count;
  if (arrival.drops) state.expected -= arrival.count;
  settle_phase(warp, lane, state);
  return before;
}

bool test(Warp& warp, int lane, std::uint64_t address, std::uint32_t parity) {
  const State& state = valid_state(warp, lane, address);
  if (state.parity == (parity & 1)) {
    warp.poll();
    return false;
  }
  warp.clock.join(state.released);
  return true;
}

}  // namespace lastbit::ptx::mbarrier
