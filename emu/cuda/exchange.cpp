// Barriers, votes and shuffles.
#include <bit>

#include "cuda/thread_block.hpp"

namespace lastbit::internal::lanes {
namespace {

struct Ballot {
  bool predicate = false;
  std::uint32_t result = 0;
};

// A barrier counts, and a warp's vote gives a bit for each lane.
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

std::uint32_t cast_ballot(std::string_view name, Site site, Collective::Scope scope, std::uint32_t mask,
                          bool predicate) {
  Ballot ballot{.predicate = predicate};
  ThreadBlock::current(name).wait({name, site, scope, mask, &ballot, complete_ballot});
  return ballot.result;
}

struct Offer {
  detail::Shuffle kind{};
  std::uint64_t value = 0;
  unsigned argument = 0;
  int width = 0;
  std::uint64_t result = 0;
};

// The PTX ISA's rule for shfl.sync: a lane whose source is out of range keeps its own value.
int source_lane(const Offer& offer, int lane) {
  const int argument = static_cast<int>(offer.argument % warp_lanes);
  const int first = lane / offer.width * offer.width;
  const int last = first + offer.width - 1;
  switch (offer.kind) {
    case detail::Shuffle::index: return first + argument % offer.width;
    case detail::Shuffle::up: return lane - argument >= first ? lane - argument : lane;
    case detail::Shuffle::down: return lane + argument <= last ? lane + argument : lane;
    case detail::Shuffle::butterfly: break;
  }
  return (lane ^ argument) <= last ? lane ^ argument : lane;
}

void complete_shuffle(const Collective& /*collective*/, const LaneOperands& given) {
  for (int lane = 0; lane < warp_lanes; ++lane) {
    if (!given.has(lane)) continue;
    auto& offer = given.at<Offer>(lane);
    if (offer.width > warp_lanes || offer.width < 1 ||
        !std::has_single_bit(static_cast<unsigned>(offer.width))) {
      blame(lane, "its width is {}, and must be 1, 2, 4, 8, 16 or 32", offer.width);
    }
    // What an absent lane gives is undefined, and sound reductions read it and drop it. All ones is a NaN.
    const int source = source_lane(offer, lane);
    offer.result = given.has(source) ? given.at<Offer>(source).value : ~std::uint64_t{0};
  }
}

}  // namespace
}  // namespace lastbit::internal::lanes

namespace lastbit::detail {

namespace lanes = internal::lanes;

int meet_block(std::string_view name, bool predicate, Site site) {
  return static_cast<int>(
      lanes::cast_ballot(name, site, lanes::Collective::Scope::block, lanes::all_lanes, predicate));
}

std::uint32_t vote(std::string_view name, std::uint32_t mask, bool predicate, Site site) {
  return lanes::cast_ballot(name, site, lanes::Collective::Scope::masked, mask, predicate);
}

std::uint64_t shuffle(Shuffle kind, std::uint32_t mask, std::uint64_t value, unsigned argument, int width,
                      Site site) {
  constexpr std::array<std::string_view, 4> names{"__shfl_sync", "__shfl_up_sync", "__shfl_down_sync",
                                                  "__shfl_xor_sync"};
  const std::string_view name = names.at(static_cast<std::size_t>(kind));
  lanes::Offer offer{.kind = kind, .value = value, .argument = argument, .width = width};
  lanes::ThreadBlock::current(name).wait(
      {name, site, lanes::Collective::Scope::masked, mask, &offer, lanes::complete_shuffle});
  return offer.result;
}

}  // namespace lastbit::detail
