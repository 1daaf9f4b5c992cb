// Part of lastbit/lanes.hpp: launching a kernel, and its memory.
#pragma once

#include <cstddef>
#include <functional>
#include <new>
#include <string>
#include <type_traits>
#include <vector>

#include "lastbit/kernel_error.hpp"

// One program may hold both builds of a kernel, so they must not share names.
#ifdef __CUDACC__
#define LASTBIT_MACHINE on_gpu
#else
#define LASTBIT_MACHINE on_cpu
#include "lastbit/lanes/runtime.hpp"
#endif

namespace lastbit::inline LASTBIT_MACHINE {

#ifndef __CUDACC__
using builtins::dim3;
#endif

/// A GPU takes `grid`, `block` and `shared_bytes`, and ignores the rest.
struct LaunchOptions {
  /// The NVIDIA GPU or architecture to emulate: `h100`, `sm90`. Required.
  std::string arch{};
  dim3 grid{};
  dim3 block{};
  std::size_t shared_bytes = 0;  ///< For `dynamic_shared`.
  /// Threads that have returned count as present at barriers, shuffles and votes, as they do on a GPU.
  bool allow_early_return = false;
  /// Runs blocks, warps and lanes from last to first. A result that changes shows a race.
  bool reverse = false;
  /// Blocks that run at once; 0 is one for each processor. Above 1, the order of atomics varies.
  int threads = 1;
};

#ifdef __CUDACC__

inline void require_cuda_success(cudaError_t status, const char* action) {
  if (status != cudaSuccess) throw InputError(std::string(action) + " failed: " + cudaGetErrorString(status));
}

template <typename... Parameters>
void launch(void (*kernel)(Parameters...), const LaunchOptions& options,
            std::type_identity_t<Parameters>... arguments) {
  if (options.shared_bytes > 0) {  // Without this, the limit is 48 KiB.
    require_cuda_success(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                              static_cast<int>(options.shared_bytes)),
                         "reserving shared memory");
  }
  kernel<<<options.grid, options.block, options.shared_bytes>>>(arguments...);
  require_cuda_success(cudaGetLastError(), "the launch");
  require_cuda_success(cudaDeviceSynchronize(), "the kernel");
}

template <typename T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(128) unsigned char lastbit_dynamic_shared[];
  return reinterpret_cast<T*>(lastbit_dynamic_shared);
}

#else

/// Runs `body` once for each thread of the grid.
void launch_lanes(const LaunchOptions& options, const std::function<void()>& body);

/// Runs the kernel to its end. Throws KernelError, naming the block and the lane, if it breaks a rule of
/// CUDA.
template <typename... Parameters>
void launch(void (*kernel)(Parameters...), const LaunchOptions& options,
            std::type_identity_t<Parameters>... arguments) {
  launch_lanes(options, [&] { kernel(arguments...); });
}

/// The block's `shared_bytes`, in place of an `extern __shared__` array.
template <typename T>
T* dynamic_shared() {
  return static_cast<T*>(detail::dynamic_shared_memory());
}

#endif

/// Memory that both the host and a kernel can use, aligned to 256 bytes as `cudaMalloc`'s is.
template <typename T>
struct ManagedAllocator {
  using value_type = T;

  ManagedAllocator() = default;
  template <typename Other>
  ManagedAllocator(const ManagedAllocator<Other>& /*other*/) {}
  friend bool operator==(ManagedAllocator /*a*/, ManagedAllocator /*b*/) { return true; }

#ifdef __CUDACC__
  T* allocate(std::size_t count) {
    T* memory = nullptr;
    require_cuda_success(cudaMallocManaged(&memory, count * sizeof(T)), "allocating managed memory");
    return memory;
  }
  void deallocate(T* memory, std::size_t /*count*/) { cudaFree(memory); }
#else
  T* allocate(std::size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t{256}));
  }
  void deallocate(T* memory, std::size_t /*count*/) { ::operator delete(memory, std::align_val_t{256}); }
#endif
};

template <typename T>
using ManagedVector = std::vector<T, ManagedAllocator<T>>;

}  // namespace lastbit::inline LASTBIT_MACHINE

#undef LASTBIT_MACHINE
