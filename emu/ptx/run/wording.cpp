#include "ptx/run/wording.hpp"

#include <fmt/core.h>

#include "ptx/run/grid.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {

std::string thread_name(const Cluster& cluster, std::uint32_t warp, int lane) {
  const Launch& launch = *cluster.launch;
  const auto block_warps = static_cast<std::uint32_t>(cluster.blocks[0].warps.size());
  const auto block = block_id(launch, warp / cluster.warps, warp % cluster.warps / block_warps);
  const auto thread = coordinates_of(warp % block_warps * warp_size + lane, launch.block);
  return fmt::format("thread ({},{},{}) of block ({},{},{})", thread[0], thread[1], thread[2], block[0],
                     block[1], block[2]);
}

std::string instruction_name(const Cluster& cluster, std::uint32_t pc) {
  const Program& program = *cluster.program;
  return fmt::format("{} ({})", program.place_of(pc),
                     internal::printable(program.code[pc].statement->spelling));
}

std::string race_text(const Cluster& cluster, std::string_view later, const Stamp& earlier) {
  const bool is_async = earlier.epoch.agent >= cluster.warps;
  const bool is_far = earlier.warp - cluster.first_warp >= cluster.warps;
  std::string_view verb = earlier.writes != 0 ? "wrote" : "read";
  std::string_view reason =
      is_far ? "no release and acquire order the two blocks" : "no barrier lies between the two";
  if (is_async) {
    verb = earlier.writes != 0 ? "began to write" : "began to read";
    reason = "that is asynchronous, and no wait for it is ordered before this access";
  }
  return fmt::format("{}, which {} {} at {}; {}", later,
                     thread_name(cluster, earlier.warp, static_cast<int>(earlier.lane)), verb,
                     instruction_name(cluster, earlier.pc), reason);
}

std::string waiting_text(const Cluster& cluster) {
  constexpr std::size_t most_places = 12;
  struct Waiters {
    std::string first;
    int count = 0;
  };
  std::map<std::uint32_t, Waiters> places;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      for (const int lane : Lanes{warp.live}) {
        Waiters& waiters = places[warp.site_of(warp.waits_at[lane], bit_of(lane))];
        if (waiters.count++ == 0) waiters.first = thread_name(cluster, cluster.first_warp + warp.agent, lane);
      }
    }
  }
  std::string text;
  std::size_t listed = 0;
  for (const auto& [pc, waiters] : places) {
    if (listed++ == most_places) return text + "\n  and others";
    text += fmt::format("\n  {}: {}{}", instruction_name(cluster, pc), waiters.first,
                        waiters.count == 1 ? "" : fmt::format(" and {} more", waiters.count - 1));
  }
  return text;
}

}  // namespace lastbit::ptx
