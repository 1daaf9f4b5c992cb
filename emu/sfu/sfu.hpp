// NVIDIA's special-function unit, and the f32 instructions and routines that are built on it. No result
// depends on the caller's floating-point state. Every NaN result is 0x7fffffff.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "lastbit/unit.hpp"

namespace lastbit::sfu {

enum class Function : std::uint8_t { ex2, lg2, rcp, rsqrt, sqrt, sin, cos, tanh };

/// `ex2.approx.ftz.f32` or its kin, on the plain path. Without `ftz` it is `ex2.approx.f32`, which keeps
/// subnormals. `sin`, `cos` and `tanh` give the same bits either way.
[[nodiscard]] std::uint32_t approx(Function function, std::uint32_t f32_bits, bool ftz);

/// The same bits, on the tuned path. The spans have one size, and `in` may be `out`.
void approx(Function function, std::span<const float> in, std::span<float> out, bool ftz);

/// `div.full.f32` or `div.approx.f32`, for a divisor that the compiler did not know.
[[nodiscard]] std::uint32_t divide(std::uint32_t a, std::uint32_t b, bool full, bool ftz);

/// CUDA's `expf`, as nvcc compiles it without `--use_fast_math`.
[[nodiscard]] std::uint32_t cuda_expf(std::uint32_t f32_bits);

/// How we know the f32 instruction on a GPU, which may have any of its names. Throws InputError for a GPU
/// that lacks the instruction, and for every GPU that is not NVIDIA's.
[[nodiscard]] Evidence evidence(Function function, bool ftz, std::string_view arch);
[[nodiscard]] Evidence division_evidence(bool full, bool ftz, std::string_view arch);

}  // namespace lastbit::sfu
