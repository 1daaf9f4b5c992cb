// Part of lastbit/lanes.hpp: CUDA's keywords, indices, barriers, shuffles and votes, for the emulator.
#pragma once

#include "lastbit/lanes/runtime.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block runs from start to end on one thread. Kernels lean on the alignment that a GPU happens to give an
// array, so this one is generous.
#define __shared__ thread_local __attribute__((aligned(128)))

#define threadIdx (::lastbit::detail::position().thread)
#define blockIdx (::lastbit::detail::position().block)
#define blockDim (::lastbit::detail::position().block_size)
#define gridDim (::lastbit::detail::position().grid_size)

namespace lastbit::detail {

inline const Position& position() { return lane_position; }

template <typename T>
T shuffled(Shuffle kind, unsigned mask, T value, unsigned argument, int width, Site site) {
  return from_bits<T>(shuffle(kind, mask, bits_of(value), argument, width, site));
}

}  // namespace lastbit::detail

namespace lastbit::builtins {

inline constexpr int warpSize = 32;

inline void __syncthreads(detail::Site site = detail::Site::current()) {
  detail::meet_block("__syncthreads", false, site);
}
inline int __syncthreads_count(int predicate, detail::Site site = detail::Site::current()) {
  return detail::meet_block("__syncthreads_count", predicate != 0, site);
}
inline int __syncthreads_and(int predicate, detail::Site site = detail::Site::current()) {
  return detail::meet_block("__syncthreads_and", predicate == 0, site) == 0;
}
inline int __syncthreads_or(int predicate, detail::Site site = detail::Site::current()) {
  return detail::meet_block("__syncthreads_or", predicate != 0, site) != 0;
}

inline void __syncwarp(unsigned mask = ~0U, detail::Site site = detail::Site::current()) {
  detail::vote("__syncwarp", mask, false, site);
}
inline unsigned __ballot_sync(unsigned mask, int predicate, detail::Site site = detail::Site::current()) {
  return detail::vote("__ballot_sync", mask, predicate != 0, site);
}
inline int __all_sync(unsigned mask, int predicate, detail::Site site = detail::Site::current()) {
  return detail::vote("__all_sync", mask, predicate == 0, site) == 0;
}
inline int __any_sync(unsigned mask, int predicate, detail::Site site = detail::Site::current()) {
  return detail::vote("__any_sync", mask, predicate != 0, site) != 0;
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize,
              detail::Site site = detail::Site::current()) {
  return detail::shuffled(detail::Shuffle::index, mask, value, lane, width, site);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize,
                 detail::Site site = detail::Site::current()) {
  return detail::shuffled(detail::Shuffle::up, mask, value, delta, width, site);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize,
                   detail::Site site = detail::Site::current()) {
  return detail::shuffled(detail::Shuffle::down, mask, value, delta, width, site);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize,
                  detail::Site site = detail::Site::current()) {
  return detail::shuffled(detail::Shuffle::butterfly, mask, value, bits, width, site);
}

inline void __threadfence_block() {}
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
[[noreturn]] inline void __trap() { detail::stop_lane("it called __trap"); }

}  // namespace lastbit::builtins

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
