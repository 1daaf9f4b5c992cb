// The barriers of a block and of a cluster. A warp arrives when all its live lanes have.
#include <algorithm>

#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"

namespace lastbit::ptx {
namespace barrier {
namespace {

constexpr u32 barriers = 16;
constexpr std::size_t most_warps = 32;

struct Tally {
  u32 threads = 0;
  u32 ayes = 0;
};

struct Barrier {
  std::array<Mask, most_warps> lanes{};  // That are here, by warp.
  u32 waiting = 0;                       // A bit for each warp that has arrived and waits.
  u32 arrivals = 0;
  Tally tally{};
  Clock clock{};
};

struct BlockBarriers : Extension {
  std::array<Barrier, barriers> all{};
  std::array<Mask, most_warps> released{};
  std::array<Tally, most_warps> results{};

  void reset() override {
    all.fill({});
    released.fill(0);
  }

  void open(Block& block, Barrier& barrier, bool is_for_all) {
    for (const Warp& warp : block.warps) {
      if (is_for_all && warp.live == 0) barrier.clock.join(warp.clock);
    }
    for (const int index : Lanes{barrier.waiting}) {
      block.warps[index].clock.join(barrier.clock);
      released[index] |= std::exchange(barrier.lanes[index], 0);
      results[index] = barrier.tally;
    }
    barrier.waiting = barrier.arrivals = 0;
    barrier.tally = {};
    barrier.clock.clear();
  }
};

struct Use {
  Reg name{};
  std::optional<Reg> count{};
  bool waits = true;
  char reduction = 0;
  Reg vote{};
  Reg result{};

  void give_result(const Warp& warp, Mask lanes, Tally tally) const {
    if (reduction == 'p') {
      for (const int lane : Lanes{lanes}) warp.set(result, lane, tally.ayes);
    } else if (reduction != 0) {
      warp.set_predicate(result, lanes,
                         (reduction == 'a' ? tally.ayes == tally.threads : tally.ayes != 0) ? all_lanes : 0);
    }
  }

  [[nodiscard]] u32 warps_wanted(const Warp& warp, int lane) const {
    if (!count) return warp.block->live_warps;
    const u32 threads = warp.u32(*count)[lane];
    if (threads == 0 || threads % warp_size != 0)
      warp.fault(Fault::illegal_instruction, lane,
                 fmt::format("gives a barrier {} threads, which is no multiple of 32", threads));
    return threads / warp_size;
  }

  void arrive(Warp& warp, BlockBarriers& state, Mask lanes) const {
    const int first = first_lane(lanes);
    const u32 number = warp.u32(name)[first];
    if (number >= barriers)
      warp.fault(Fault::illegal_instruction, first, fmt::format("names barrier {}, of {}", number, barriers));
    Barrier& barrier = state.all[number];
    Mask& here = barrier.lanes[warp.index];
    barrier.tally.threads += std::popcount(lanes & ~here);
    barrier.tally.ayes += std::popcount(lanes & ~here & warp.test(vote));
    here |= lanes;
    if ((here & warp.live) == warp.live && !has_lane(barrier.waiting, warp.index)) {
      warp.release(barrier.clock);
      ++barrier.arrivals;
      if (waits) barrier.waiting |= bit_of(warp.index);
      if (!waits) here = 0;
    }
    if (barrier.arrivals >= warps_wanted(warp, first)) state.open(*warp.block, barrier, !count);
  }

  // Even the last warp to arrive ends its turn, so that the warps go on in the order of their numbers.
  Mask operator()(Warp& warp, Mask active) const {
    auto& state = warp.block->extensions.get<BlockBarriers>();
    const Mask released = active & state.released[warp.index];
    state.released[warp.index] &= ~released;
    give_result(warp, released, state.results[warp.index]);
    if (active != released) arrive(warp, state, active & ~released);
    return waits ? active & ~released : 0;
  }
};

void decode_block_barrier(Decoder& d) {
  d.take("cta");
  d.take("aligned");
  const std::string action = d.need("sync arrive red");
  Use use{.waits = action != "arrive"};
  std::size_t first = 0;
  std::size_t end = d.count();
  if (action == "red") {
    use.reduction = d.need("popc and or").front();
    use.result = d.target(first++, d.type(use.reduction == 'p' ? "u32" : "pred"));
    use.vote = d.source(--end, pred);
  }
  use.name = d.source(first, b32);
  if (end > first + 2 || end <= first) fail("it takes a barrier, and perhaps a count of threads");
  if (end == first + 2 || !use.waits) use.count = d.source(first + 1, b32);
  d.instruction().taint = Taint::cleared;
  d.emit(use);
}

struct ClusterBarrier : Extension {
  struct Member {
    Mask lanes = 0;
    u64 arrivals = 0;
  };

  std::vector<Member> members;  // By agent.
  u64 phase = 0;
  Clock gathered;
  Clock released;

  void reset() override {
    members.clear();
    phase = 0;
    gathered.clear();
    released.clear();
  }

  // Lanes and warps that exit count as arrived, so whoever waits looks again.
  void update(Warp& warp, Mask arriving) {
    members.resize(warp.cluster->warps);
    Member& own = members[warp.agent];
    own.lanes |= arriving;
    if ((own.lanes & warp.live) == warp.live) {
      own = {.arrivals = phase + 1};
      warp.release(gathered);
    }
    for (const Block& block : warp.cluster->blocks) {
      if (std::ranges::any_of(block.warps, [&](const Warp& other) {
            return other.live != 0 && members[other.agent].arrivals <= phase;
          }))
        return;
    }
    for (const Block& block : warp.cluster->blocks) {
      for (const Warp& other : block.warps) {
        if (other.live == 0) gathered.join(other.clock);
      }
    }
    ++phase;
    released = gathered;
  }
};

void decode_cluster_barrier(Decoder& d) {
  d.require_sm(90);
  const bool waits = d.need("arrive wait") == "wait";
  d.take(waits ? "acquire" : "release relaxed");
  d.take("aligned");
  d.emit([waits](Warp& warp, Mask active) -> Mask {
    auto& state = warp.cluster->extensions.get<ClusterBarrier>();
    state.update(warp, waits ? 0 : active);
    if (!waits) return 0;
    const ClusterBarrier::Member& own = state.members[warp.agent];
    if ((own.lanes & active) != 0 || own.arrivals > state.phase) return active;
    warp.clock.join(state.released);
    return 0;
  });
}

// All that a fence changes here is what a later relaxed write releases to other clusters.
void decode_fence(Decoder& d) {
  if (d.flag("proxy")) {
    constexpr std::string_view known =
        "alias async global shared::cta shared::cluster tensormap::generic async::generic acquire release "
        "cta cluster gpu sys "
        "sync_restrict::shared::cta sync_restrict::shared::cluster";
    while (d.flag(known)) {
    }
    for (std::size_t i = 0; i < std::min<std::size_t>(d.count(), 2); ++i) d.operand(i);
    return;
  }
  d.take("mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster");
  const bool releases = d.take("sc acq_rel acquire release") != "acquire";
  const std::string scope = d.need("cta cluster gpu gl sys");
  if (!releases || scope == "cta" || scope == "cluster") return;
  d.emit([](Warp& warp, Mask) -> Mask {
    warp.release(warp.cluster->fenced);
    return 0;
  });
}

}  // namespace
}  // namespace barrier

bool decode_barrier(Decoder& d) {
  if (d.opcode() == "barrier" && d.flag("cluster")) {
    barrier::decode_cluster_barrier(d);
  } else if (d.opcode() == "barrier" || d.opcode() == "bar") {
    barrier::decode_block_barrier(d);
  } else if (d.opcode() == "fence" || d.opcode() == "membar") {
    barrier::decode_fence(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace lastbit::ptx
