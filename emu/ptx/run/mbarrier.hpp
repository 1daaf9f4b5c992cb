// Barriers in shared memory. Each function takes a shared address, which may lie in another block, and faults
// if no mbarrier was initialised there.
#pragma once

#include <cstdint>

#include "ptx/run/machine.hpp"

namespace lastbit::ptx::mbarrier {

void init(Warp& warp, int lane, std::uint64_t address, std::uint32_t count);
void invalidate(Warp& warp, int lane, std::uint64_t address);

/// The end of the current phase: the `Access::until` of a copy that will report to this barrier.
[[nodiscard]] Epoch phase_end(Warp& warp, int lane, std::uint64_t address);
void expect_tx(Warp& warp, int lane, std::uint64_t address, std::uint32_t bytes);
/// Also releases what the warp has done, since the copy was ordered after that.
void complete_tx(Warp& warp, int lane, std::uint64_t address, std::uint32_t bytes);

struct Arrival {
  std::uint32_t count = 1;  ///< 0 only releases.
  bool drops = false;
  Epoch completes{};  ///< Asynchronous work that is complete for whoever sees this phase end.
};

/// Returns the state that `test_wait` and `pending_count` take.
std::uint64_t arrive(Warp& warp, int lane, std::uint64_t address, const Arrival& arrival = {});
/// Whether the phase of that parity has ended. If so, the warp acquires what was released to it.
[[nodiscard]] bool test(Warp& warp, int lane, std::uint64_t address, std::uint32_t parity);

}  // namespace lastbit::ptx::mbarrier
