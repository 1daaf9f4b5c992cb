// What the kernels of well-known libraries do. docs/schedules.md gives the sources.
#pragma once

#include <string>

#include "lastbit/conv.hpp"

namespace lastbit::internal {

/// What a library chooses its kernel by.
struct PresetRequest {
  std::string arch{};  ///< Our name for it.
  Format input{};
  Format output{};
  std::int64_t k = 0;
  Schedule stated{};
  bool scales_by_line = false;  ///< One scale for each row or column, and none along k.
};

struct Preset {
  KernelInfo info{};
  Schedule schedule{};
  std::string instruction{};  ///< Empty for the architecture's default.
  bool saturates_fp8 = false;
  Convolution::Order k_order{};
};

/// Throws InputError for an unknown name, or a GPU or format for which no source describes the kernel.
[[nodiscard]] Preset find_preset(std::string_view name, const PresetRequest& request);

}  // namespace lastbit::internal
