// Runs CUTLASS's GEMMs on the PTX executor. Include this before CUTLASS, and compile with nvcc.
// See docs/cutlass.md.
#pragma once

#ifdef CUTLASS_CUDA_DRIVER_WRAPPER_CALL
#error "include lastbit/cutlass.hpp before any header of CUTLASS"
#endif
#undef CUTLASS_ENABLE_CUDA_HOST_ADAPTER
#define CUTLASS_ENABLE_CUDA_HOST_ADAPTER true

#include <cutlass/cuda_host_adapter.hpp>

#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "lastbit/ptx.hpp"
#include "lastbit/tensor_map.hpp"

// CuTe asks the driver for tensor maps, and not the adapter.
#undef CUTLASS_CUDA_DRIVER_WRAPPER_CALL
#define CUTLASS_CUDA_DRIVER_WRAPPER_CALL(function) ::lastbit::ptx::detail::function

namespace lastbit::ptx::detail {

inline CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                       void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                       const cuuint32_t* box, const cuuint32_t* element_strides,
                                       CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                       CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  const auto bytes = encode_tensor_map({.data_type = type,
                                        .address = reinterpret_cast<std::uintptr_t>(address),
                                        .sizes = {sizes, sizes + rank},
                                        .strides = {strides, strides + (rank == 0 ? 0 : rank - 1)},
                                        .box = {box, box + rank},
                                        .element_strides = {element_strides, element_strides + rank},
                                        .interleave = interleave,
                                        .swizzle = swizzle,
                                        .fill = fill});
  std::memcpy(map, bytes.data(), bytes.size());
  return CUDA_SUCCESS;
}

inline CUresult cuTensorMapEncodeIm2col(...) {
  throw InputError("the im2col mode of tensor maps is not modelled; use a kernel with tiled maps");
}

}  // namespace lastbit::ptx::detail

#include <cutlass/device_kernel.h>
#include <cutlass/gemm/gemm.h>

namespace lastbit::ptx {

/// Hands CUTLASS's launches to an entry of a module. Device pointers are host pointers.
class CutlassAdapter final : public cutlass::CudaHostAdapter {
 public:
  /// `buffers` must list all memory that the arguments point to. CUTLASS sets the sizes of the launch.
  Launch options{};
  /// What CUTLASS 2 is told of the GPU. CUTLASS 3 takes `hw_info.sm_count` from the arguments.
  int multiprocessors = 108;

  /// An empty name stands for the only entry.
  explicit CutlassAdapter(Module module, std::string entry = {})
      : module_(std::move(module)), entry_(std::move(entry)) {}

  /// Runs a `GemmUniversal` or a `GemmUniversalAdapter`, with a workspace of its own, and makes nvcc compile
  /// its kernel. Throws KernelError for a faulty kernel, and InputError for what CUTLASS refuses.
  template <typename Gemm>
  Run run(const typename Gemm::Arguments& arguments) {
    using Kernel = typename Gemm::GemmKernel;
    std::size_t size = 0;
    constexpr bool is_version_3 = cutlass::gemm::detail::IsCutlass3GemmKernel<Kernel>::value;
    if constexpr (is_version_3) {
      kernel_handles[0] = reinterpret_cast<void*>(cutlass::device_kernel<Kernel>);
      require(Gemm::can_implement(arguments));
      size = Gemm::get_workspace_size(arguments);
    } else {
      kernel_handles[0] = reinterpret_cast<void*>(cutlass::Kernel2<Kernel>);
      require(Gemm::can_implement(arguments, this));
      size = Gemm::get_workspace_size(arguments, this);
    }
    workspace_.assign(size / sizeof(Chunk) + 1, {});
    workspace_size_ = size;
    parameter_size_ = sizeof(typename Kernel::Params);
    runs_.clear();
    Gemm gemm;
    // CUTLASS asks the CUDA runtime to zero the workspace (version 2) and for its last error (version 3).
    // Both fail without a driver, and neither is needed.
    cutlass::Status status =
        gemm.initialize(arguments, size == 0 ? nullptr : workspace_.data(), nullptr, this);
    if (is_version_3 || size == 0 || status != cutlass::Status::kErrorInternal) require(status);
    status = gemm.run(nullptr, this);
    if (runs_.empty())
      require(status == cutlass::Status::kSuccess ? cutlass::Status::kErrorInternal : status);
    return runs_.back();
  }

  cutlass::Status query_occupancy(std::int32_t* sms, std::int32_t* blocks_per_sm, std::int32_t, std::int32_t,
                                  std::int32_t) const override {
    *sms = multiprocessors;
    *blocks_per_sm = 1;
    return cutlass::Status::kSuccess;
  }

  cutlass::Status launch(dim3 grid, dim3 block, std::size_t shared, cudaStream_t stream, void** parameters,
                         std::int32_t kernel) const override {
    return launch(grid, dim3(), block, shared, stream, parameters, kernel);
  }

  cutlass::Status launch(dim3 grid, dim3 cluster, dim3 /*fallback*/, dim3 block, std::size_t shared,
                         cudaStream_t stream, void** parameters, std::int32_t kernel) const override {
    return launch(grid, cluster, block, shared, stream, parameters, kernel);
  }

  cutlass::Status launch(dim3 grid, dim3 cluster, dim3 block, std::size_t shared, cudaStream_t,
                         void** parameters, std::int32_t) const override {
    Launch chosen = options;
    chosen.grid = {grid.x, grid.y, grid.z};
    chosen.cluster = {cluster.x, cluster.y, cluster.z};
    chosen.block = {block.x, block.y, block.z};
    chosen.shared = static_cast<std::int64_t>(shared);
    if (chosen.grid.count() == 0)
      throw InputError(
          "CUTLASS chose an empty grid; a persistent kernel needs hw_info.sm_count in its arguments");
    if (workspace_size_ != 0)
      chosen.buffers.push_back({.data = workspace_.data(), .size = workspace_size_, .name = "the workspace"});
    std::vector<Argument> arguments;
    for (const Entry::Parameter& parameter : module_.entry(entry_).parameters) {
      const auto* bytes = static_cast<const std::byte*>(*parameters++);
      // The PTX of another kernel would make us read past the struct.
      if (parameter_size_ != 0 && parameter.size != parameter_size_)
        throw InputError(
            "the PTX is not of this GEMM's kernel, whose parameter has another size; name its entry");
      arguments.push_back({.bytes = {bytes, bytes + parameter.size}});
    }
    runs_.push_back(module_.launch(entry_, arguments, chosen));
    return cutlass::Status::kSuccess;
  }

  CUresult tensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) const override {
    return detail::cuTensorMapEncodeTiled(map, type, rank, address, sizes, strides, box, element_strides,
                                          interleave, swizzle, promotion, fill);
  }

  CUresult tensorMapEncodeIm2col(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                 const cuuint64_t*, const int*, const int*, cuuint32_t, cuuint32_t,
                                 const cuuint32_t*, CUtensorMapInterleave, CUtensorMapSwizzle,
                                 CUtensorMapL2promotion, CUtensorMapFloatOOBfill) const override {
    return detail::cuTensorMapEncodeIm2col();
  }

  CUresult tensorMapReplaceAddress(CUtensorMap*, void*) const override {
    throw InputError("the host cannot change a tensor map's address here; encode a new map");
  }

 private:
  // Aligned as CUDA's allocations are.
  struct alignas(256) Chunk {
    std::byte bytes[256];
  };

  static void require(cutlass::Status status) {
    if (status != cutlass::Status::kSuccess)
      throw InputError(std::string("CUTLASS refuses these arguments: ") + cutlassGetStatusString(status));
  }

  cutlass::Status memsetDeviceImpl(void* to, const void* value, std::size_t size, std::size_t count,
                                   cudaStream_t) const override {
    for (std::size_t i = 0; i < count; ++i) std::memcpy(static_cast<std::byte*>(to) + i * size, value, size);
    return cutlass::Status::kSuccess;
  }

  Module module_;
  std::string entry_;
  std::vector<Chunk> workspace_;
  std::size_t workspace_size_ = 0;
  std::size_t parameter_size_ = 0;
  mutable std::vector<Run> runs_;
};

}  // namespace lastbit::ptx
