// Lower bounds on the time of the H100's unit for f16 and bf16, by two methods. docs/performance.md has both.
#pragma once

#include <cstdint>

namespace lastbit::bench {

/// The method of the tuned path.
void run_biased_floor(std::int64_t products);
/// The direct method, without its work for each step.
void run_scaling_floor(std::int64_t products);

}  // namespace lastbit::bench
