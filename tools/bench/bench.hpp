// Speed is shown as ratios within one run, since seconds say more about the machine than about the code.
#pragma once

#include <functional>
#include <string>

namespace lastbit::bench {

using Work = std::function<void()>;
/// Makes the inputs, outside the timing, and returns what is timed.
using Setup = std::function<Work()>;

/// Times the two in turns, so that a busy moment slows both, and reports the best time of the subject as
/// `ratio` times the best time of the baseline.
void add_ratio(const std::string& name, const Setup& subject, const Setup& baseline);

void add_attention_benchmarks();
void add_cast_benchmarks();
void add_diagnosis_benchmarks();
void add_gemm_benchmarks();
void add_lanes_benchmarks();
void add_unit_benchmarks();
void add_kernel_benchmarks();
void add_op_benchmarks();
void add_search_benchmarks();

}  // namespace lastbit::bench
