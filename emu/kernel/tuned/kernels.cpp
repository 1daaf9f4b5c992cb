// Compiles the vector kernels once for each instruction set, and picks one at run time.

// On x86, g++ otherwise leaves long chains of vector instructions one after another, where they wait.
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure", "fp-contract=off")
#endif

#include "kernel/tuned/kernels.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "unit/sparse.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernel/tuned/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::internal::tuned::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

const Kernels* target_kernels() { return nullptr; }

#else

// clang-format off
#include "kernel/tuned/lanes.inc"
#include "kernel/tuned/factors.inc"
#include "kernel/tuned/gather.inc"
#include "kernel/tuned/pack.inc"
#include "kernel/tuned/ieee.inc"
#include "kernel/tuned/wide_lanes.inc"
#include "kernel/tuned/steps.inc"
#include "kernel/tuned/products.inc"
#include "kernel/tuned/sparse.inc"
#include "kernel/tuned/wide.inc"
#include "kernel/tuned/fp4.inc"
#include "kernel/tuned/narrow.inc"
#include "kernel/tuned/biased.inc"
#include "kernel/tuned/cdna1.inc"
#include "kernel/tuned/cdna2.inc"
#include "kernel/tuned/cdna3.inc"
#include "kernel/tuned/rdna_specials.inc"
#include "kernel/tuned/rdna3.inc"
#include "kernel/tuned/rdna4.inc"
// clang-format on

const Kernels* target_kernels() {
  static constexpr Kernels kernels{.width = width,
                                   .pack_rows = pack_rows,
                                   .pack_panel = pack_panel,
                                   .fused_narrow = fused_narrow,
                                   .fused_wide = fused_wide,
                                   .exact_sum_narrow = exact_sum_narrow,
                                   .exact_sum_wide = exact_sum_wide,
                                   .late_c_narrow = late_c_narrow,
                                   .late_c_wide = late_c_wide,
                                   .ones_complement_narrow = ones_complement_narrow,
                                   .ones_complement_wide = ones_complement_wide,
                                   .floored_groups_narrow = floored_groups_narrow,
                                   .floored_groups_wide = floored_groups_wide,
                                   .add_to = add_to,
                                   .scalar_rule = scalar_rule,
                                   .promote = promote,
                                   .fma_floats = fma_chain<float>,
                                   .fma_doubles = fma_chain<double>,
                                   .integer_sum = integer_sum,
                                   .fp4_runs = fp4_runs,
                                   .adder_tree = adder_tree};
  return &kernels;
}

#endif

}  // namespace lastbit::internal::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::internal::tuned {

HWY_EXPORT(target_kernels);

const Kernels* best_kernels() { return HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace lastbit::internal::tuned
#endif
