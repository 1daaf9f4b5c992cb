// Compiles the vector kernels once for each instruction set, and picks one at run time.
#include "kernel/tuned/kernels.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>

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
#include "kernel/tuned/pack.inc"
#include "kernel/tuned/align.inc"
#include "kernel/tuned/scaled.inc"
#include "kernel/tuned/biased.inc"
#include "kernel/tuned/narrow.inc"
#include "kernel/tuned/wide.inc"
#include "kernel/tuned/ieee.inc"
#include "kernel/tuned/products.inc"
#include "kernel/tuned/cdna.inc"
#include "kernel/tuned/rdna.inc"
// clang-format on

const Kernels* target_kernels() {
  static constexpr Kernels kernels{.width = width,
                                   .pack_rows = pack_rows,
                                   .pack_panel = pack_panel,
                                   .fused_narrow = fused_narrow,
                                   .fused_wide = fused_wide,
                                   .add_to = add_to,
                                   .scalar_rule = scalar_rule,
                                   .promote = promote,
                                   .fma_floats = fma_chain<float>,
                                   .fma_doubles = fma_chain<double>,
                                   .integer_sum = integer_sum,
                                   .fp4_runs = fp4_runs,
                                   .adder_tree = adder_tree,
                                   .exact_sum = exact_sum,
                                   .late_c = late_c,
                                   .ones_complement = ones_complement,
                                   .floored_groups = floored_groups,
                                   .has_nan = has_nan};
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
