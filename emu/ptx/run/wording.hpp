// The words of faults.
#pragma once

#include <string>

#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// `thread (5,0,0) of block (1,0,0)`, for a warp that is counted through the grid.
[[nodiscard]] std::string thread_name(const Cluster& cluster, std::uint32_t warp, int lane);
/// `k.cu:12 (ld.shared.f32)`.
[[nodiscard]] std::string instruction_name(const Cluster& cluster, std::uint32_t pc);
/// Goes on from the thread that makes the later access, which `later` describes.
[[nodiscard]] std::string race_text(const Cluster& cluster, std::string_view later, const Stamp& earlier);
/// Lists who waits where.
[[nodiscard]] std::string waiting_text(const Cluster& cluster);

}  // namespace lastbit::ptx
