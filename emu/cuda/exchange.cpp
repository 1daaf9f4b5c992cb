// Barriers, votes and shuffles.
#include "simt/exchange.hpp"

#include "cuda/fiber_block.hpp"

namespace lastbit::detail {
namespace {

using internal::cuda::FiberBlock;
using internal::cuda::place_of;
namespace simt = internal::simt;
using Scope = simt::Collective::Scope;

std::uint32_t cast_ballot(std::string_view name, Site site, Scope scope, std::uint32_t mask, bool predicate) {
  simt::Ballot ballot{.predicate = predicate};
  FiberBlock::current(name).wait({name, place_of(site), scope, mask, &ballot, simt::complete_ballot});
  return ballot.result;
}

}  // namespace

int meet_block(std::string_view name, bool predicate, Site site) {
  return static_cast<int>(cast_ballot(name, site, Scope::block, simt::all_lanes, predicate));
}

std::uint32_t vote(std::string_view name, std::uint32_t mask, bool predicate, Site site) {
  return cast_ballot(name, site, Scope::masked, mask, predicate);
}

std::uint64_t shuffle(Shuffle kind, std::uint32_t mask, std::uint64_t value, unsigned argument, int width,
                      Site site) {
  constexpr std::array<std::pair<std::string_view, simt::Shuffle>, 4> forms{
      {{"__shfl_sync", simt::Shuffle::index},
       {"__shfl_up_sync", simt::Shuffle::up},
       {"__shfl_down_sync", simt::Shuffle::down},
       {"__shfl_xor_sync", simt::Shuffle::butterfly}}};
  const auto [name, form] = forms.at(static_cast<std::size_t>(kind));
  simt::ShuffleOperands own{.kind = form, .value = value, .argument = argument, .width = width};
  FiberBlock::current(name).wait({name, place_of(site), Scope::masked, mask, &own, simt::complete_shuffle});
  return own.result;
}

}  // namespace lastbit::detail
