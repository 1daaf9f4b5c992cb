// Barriers, votes and shuffles: each lane's operands, and what completes the collective.
#pragma once

#include "simt/collective.hpp"

namespace lastbit::internal::simt {

struct Ballot {
  bool predicate = false;
  std::uint32_t result = 0;
};

/// A barrier counts the true predicates, and a warp's vote gives a bit for each lane.
void complete_ballot(const Collective& collective, const LaneOperands& given);

enum class Shuffle : std::uint8_t { index, up, down, butterfly };

struct ShuffleOperands {
  Shuffle kind{};
  std::uint64_t value = 0;
  unsigned argument = 0;
  int width = 0;
  std::uint64_t result = 0;
};

void complete_shuffle(const Collective& collective, const LaneOperands& given);

}  // namespace lastbit::internal::simt
