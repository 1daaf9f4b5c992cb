#include "simt/exchange.hpp"

#include <bit>

namespace lastbit::internal::simt {
namespace {

// The PTX ISA's rule for shfl.sync: a lane whose source is out of range keeps its own value.
int source_lane(const ShuffleOperands& own, int lane) {
  const int argument = static_cast<int>(own.argument % warp_lanes);
  const int first = lane / own.width * own.width;
  const int last = first + own.width - 1;
  switch (own.kind) {
    case Shuffle::index: return first + argument % own.width;
    case Shuffle::up: return lane - argument >= first ? lane - argument : lane;
    case Shuffle::down: return lane + argument <= last ? lane + argument : lane;
    case Shuffle::butterfly: break;
  }
  return (lane ^ argument) <= last ? lane ^ argument : lane;
}

}  // namespace

void complete_ballot(const Collective& collective, const LaneOperands& given) {
  std::uint32_t result = 0;
  for (int lane = 0; lane < given.size(); ++lane) {
    if (!given.has(lane) || !given.at<Ballot>(lane).predicate) continue;
    result += collective.scope == Collective::Scope::block ? 1 : std::uint32_t{1} << lane;
  }
  for (int lane = 0; lane < given.size(); ++lane) {
    if (given.has(lane)) given.at<Ballot>(lane).result = result;
  }
}

void complete_shuffle(const Collective& /*collective*/, const LaneOperands& given) {
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if (!given.has(lane)) continue;
    auto& own = given.at<ShuffleOperands>(lane);
    if (own.width > warp_lanes || own.width < 1 || !std::has_single_bit(static_cast<unsigned>(own.width))) {
      blame(lane, "its width is {}, and must be 1, 2, 4, 8, 16 or 32", own.width);
    }
    // What an absent lane gives is undefined, and sound reductions read it and drop it. All ones is a NaN.
    const int source = source_lane(own, lane);
    own.result = given.has(source) ? given.at<ShuffleOperands>(source).value : ~std::uint64_t{0};
  }
}

}  // namespace lastbit::internal::simt
