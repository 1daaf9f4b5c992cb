#include "support/cuda_casts.hpp"

#if __has_include(<cuda_fp4.h>)

#include <cuda_fp4.h>

#include <cstring>

namespace lastbit::test {
namespace {

using namespace formats;

class CudaCastList {
 public:
  // `more` are the converter's arguments after the value.
  template <typename In, typename Out, typename... Parameters>
  void add(const Format& from, const Format& to, const CastOptions& options,
           Out (*function)(In, Parameters...), Parameters... more) {
    casts.push_back({from, to, options, [=](std::uint64_t code) {
                       In input{};
                       std::memcpy(static_cast<void*>(&input), &code, sizeof input);
                       const Out output = function(input, more...);
                       std::uint64_t result = 0;
                       std::memcpy(&result, &output, sizeof output);
                       return result;
                     }});
  }

  template <typename In, typename Out>
  void add_directions(const Format& from, const Format& to, Out (*rn)(In), Out (*rz)(In), Out (*ru)(In),
                      Out (*rd)(In)) {
    add(from, to, {}, rn);
    add(from, to, {.round = Rounding::toward_zero}, rz);
    add(from, to, {.round = Rounding::up}, ru);
    add(from, to, {.round = Rounding::down}, rd);
  }

  std::vector<CudaCast> casts;
};

void add_16_bit_casts(CudaCastList& list) {
  list.add_directions(f32, f16, __float2half_rn, __float2half_rz, __float2half_ru, __float2half_rd);
  list.add_directions(f32, bf16, __float2bfloat16_rn, __float2bfloat16_rz, __float2bfloat16_ru,
                      __float2bfloat16_rd);
  list.add_directions(s16, f16, __short2half_rn, __short2half_rz, __short2half_ru, __short2half_rd);
  list.add_directions(u16, f16, __ushort2half_rn, __ushort2half_rz, __ushort2half_ru, __ushort2half_rd);
  list.add_directions(s32, f16, __int2half_rn, __int2half_rz, __int2half_ru, __int2half_rd);
  list.add_directions(u32, f16, __uint2half_rn, __uint2half_rz, __uint2half_ru, __uint2half_rd);
  list.add_directions(s64, f16, __ll2half_rn, __ll2half_rz, __ll2half_ru, __ll2half_rd);
  list.add_directions(u64, f16, __ull2half_rn, __ull2half_rz, __ull2half_ru, __ull2half_rd);
  list.add(f64, f16, {}, __double2half);
  list.add(f64, bf16, {}, __double2bfloat16);
  list.add(s16, bf16, {}, __short2bfloat16_rn);
  list.add(u16, bf16, {}, __ushort2bfloat16_rn);
  list.add(s32, bf16, {}, __int2bfloat16_rn);
  list.add(u32, bf16, {}, __uint2bfloat16_rn);
  list.add(s64, bf16, {}, __ll2bfloat16_rn);
  list.add(u64, bf16, {}, __ull2bfloat16_rn);
  list.add(f16, f32, {}, __half2float);
  list.add(f16, s8, {}, __half2char_rz);
  list.add(f16, u8, {}, __half2uchar_rz);
  list.add(f16, s16, {}, __half2short_rz);
  list.add(f16, u16, {}, __half2ushort_rz);
  list.add(f16, s32, {}, __half2int_rz);
  list.add(f16, u32, {}, __half2uint_rz);
  list.add(f16, s64, {}, __half2ll_rz);
  list.add(f16, u64, {}, __half2ull_rz);
  list.add(bf16, f32, {}, __bfloat162float);
  list.add(bf16, s8, {}, __bfloat162char_rz);
  list.add(bf16, u8, {}, __bfloat162uchar_rz);
  list.add(bf16, s16, {}, __bfloat162short_rz);
  list.add(bf16, u16, {}, __bfloat162ushort_rz);
  list.add(bf16, s32, {}, __bfloat162int_rz);
  list.add(bf16, u32, {}, __bfloat162uint_rz);
  list.add(bf16, s64, {}, __bfloat162ll_rz);
  list.add(bf16, u64, {}, __bfloat162ull_rz);
}

void add_8_bit_casts(CudaCastList& list) {
  for (const auto saturation : {__NV_SATFINITE, __NV_NOSAT}) {
    CastOptions options;
    if (saturation == __NV_NOSAT) options.overflow = Overflow::nonfinite;
    for (const auto& [to, kind] : {std::pair(e4m3, __NV_E4M3), std::pair(e5m2, __NV_E5M2)}) {
      list.add(f64, to, options, __nv_cvt_double_to_fp8, saturation, kind);
      list.add(f32, to, options, __nv_cvt_float_to_fp8, saturation, kind);
      list.add(f16, to, options, __nv_cvt_halfraw_to_fp8, saturation, kind);
      list.add(bf16, to, options, __nv_cvt_bfloat16raw_to_fp8, saturation, kind);
    }
    for (const auto mode : {cudaRoundPosInf, cudaRoundZero}) {
      if (mode == cudaRoundZero) options.round = Rounding::toward_zero;
      list.add(f64, e8m0, options, __nv_cvt_double_to_e8m0, saturation, mode);
      list.add(f32, e8m0, options, __nv_cvt_float_to_e8m0, saturation, mode);
      list.add(bf16, e8m0, options, __nv_cvt_bfloat16raw_to_e8m0, saturation, mode);
    }
  }
  list.add(e4m3, f16, {}, __nv_cvt_fp8_to_halfraw, __NV_E4M3);
  list.add(e5m2, f16, {}, __nv_cvt_fp8_to_halfraw, __NV_E5M2);
  list.add(e8m0, bf16, {}, __nv_cvt_e8m0_to_bf16raw);
}

void add_fp6_and_fp4_casts(CudaCastList& list) {
  for (const auto mode : {cudaRoundNearest, cudaRoundZero}) {
    CastOptions options;
    if (mode == cudaRoundZero) options.round = Rounding::toward_zero;
    for (const auto& [to, kind] : {std::pair(e3m2, __NV_E3M2), std::pair(e2m3, __NV_E2M3)}) {
      list.add(f64, to, options, __nv_cvt_double_to_fp6, kind, mode);
      list.add(f32, to, options, __nv_cvt_float_to_fp6, kind, mode);
      list.add(f16, to, options, __nv_cvt_halfraw_to_fp6, kind, mode);
      list.add(bf16, to, options, __nv_cvt_bfloat16raw_to_fp6, kind, mode);
    }
    list.add(f64, e2m1, options, __nv_cvt_double_to_fp4, __NV_E2M1, mode);
    list.add(f32, e2m1, options, __nv_cvt_float_to_fp4, __NV_E2M1, mode);
    list.add(f16, e2m1, options, __nv_cvt_halfraw_to_fp4, __NV_E2M1, mode);
    list.add(bf16, e2m1, options, __nv_cvt_bfloat16raw_to_fp4, __NV_E2M1, mode);
  }
  list.add(e3m2, f16, {}, __nv_cvt_fp6_to_halfraw, __NV_E3M2);
  list.add(e2m3, f16, {}, __nv_cvt_fp6_to_halfraw, __NV_E2M3);
  list.add(e2m1, f16, {}, __nv_cvt_fp4_to_halfraw, __NV_E2M1);
}

}  // namespace

std::vector<CudaCast> cuda_casts() {
  CudaCastList list;
  add_16_bit_casts(list);
  add_8_bit_casts(list);
  add_fp6_and_fp4_casts(list);
  return list.casts;
}

}  // namespace lastbit::test

#else

std::vector<lastbit::test::CudaCast> lastbit::test::cuda_casts() { return {}; }

#endif
