// Part of lastbit/lanes.hpp: PTX instructions by their spelling, in place of inline assembly.
// Registers are arrays of any type that fills them: `float d[4]`, `std::uint32_t a[4]`, `__half2 b[2]`.
#pragma once

#include <cstdint>
#include <type_traits>

#include "lastbit/lanes/text.hpp"

#ifdef __CUDACC__
#include "lastbit/lanes/ptx_gpu.cuh"
#else
#include "lastbit/lanes/runtime.hpp"

namespace lastbit::ptx {

/// D = A B + C, by `mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32` or its kin. `d` may be `c`.
template <detail::Text Spelling, typename D, typename A, typename B, typename C>
void mma(D& d, const A& a, const B& b, const C& c, detail::Site site = detail::Site::current()) {
  using detail::bytes_of;
  detail::lane_mma(Spelling.view(), {bytes_of(d), bytes_of(a), bytes_of(b), bytes_of(c)}, site);
}

/// The same for `mma.sp`, whose A is the stored half.
template <detail::Text Spelling, int Selector = 0, typename D, typename A, typename B, typename C>
void mma_sparse(D& d, const A& a, const B& b, const C& c, std::uint32_t metadata,
                detail::Site site = detail::Site::current()) {
  using detail::bytes_of;
  detail::lane_mma(
      Spelling.view(),
      {bytes_of(d), bytes_of(a), bytes_of(b), bytes_of(c), detail::LaneMma::Form::sparse, metadata, Selector},
      site);
}

/// The same for a dense `.block_scale` form.
template <detail::Text Spelling, int ByteA = 0, int ThreadA = 0, int ByteB = 0, int ThreadB = 0, typename D,
          typename A, typename B, typename C>
void mma_scaled(D& d, const A& a, const B& b, const C& c, std::uint32_t scale_a, std::uint32_t scale_b,
                detail::Site site = detail::Site::current()) {
  using detail::bytes_of;
  detail::lane_mma(Spelling.view(),
                   {.d = bytes_of(d),
                    .a = bytes_of(a),
                    .b = bytes_of(b),
                    .c = bytes_of(c),
                    .form = detail::LaneMma::Form::scaled,
                    .scale_a = {scale_a, ByteA, ThreadA},
                    .scale_b = {scale_b, ByteB, ThreadB}},
                   site);
}

/// `row` is an ordinary pointer to 16 bytes of shared memory, and the spelling says `.shared`.
template <detail::Text Spelling, typename D>
void ldmatrix(D& d, const void* row, detail::Site site = detail::Site::current()) {
  detail::lane_ldmatrix(Spelling.view(), detail::bytes_of(d), row, site);
}

template <detail::Text Spelling, typename A>
void stmatrix(void* row, const A& a, detail::Site site = detail::Site::current()) {
  detail::lane_stmatrix(Spelling.view(), row, detail::bytes_of(a), site);
}

template <detail::Text Spelling>
std::uint32_t movmatrix(std::uint32_t a, detail::Site site = detail::Site::current()) {
  return detail::lane_movmatrix(Spelling.view(), a, site);
}

/// A conversion such as `cvt.rn.satfinite.e4m3x2.f32`. The types need only have the registers' sizes.
template <detail::Text Spelling, typename Result, typename... Operands>
Result cvt(Operands... operands) {
  return detail::scalar<Spelling, Result, true>(operands...);
}

/// Float arithmetic such as `fma.rz.ftz.f32` or `add.rn.bf16x2`.
template <detail::Text Spelling, typename T, typename... Others>
T op(T first, Others... others) {
  return detail::scalar<Spelling, T, true>(first, others...);
}

}  // namespace lastbit::ptx
#endif
