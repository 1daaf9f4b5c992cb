// Tensor maps for kernels that the PTX executor runs. See docs/ptx-matrix.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace lastbit::ptx {

/// The arguments of `cuTensorMapEncodeTiled`. Axes are listed innermost first, and each choice is the number
/// that it has in CUDA's enumeration.
struct TiledTensor {
  int data_type = 0;           ///< `CUtensorMapDataType`
  std::uintptr_t address = 0;  ///< In host memory that the launch may touch.
  std::vector<std::uint64_t> sizes{};
  std::vector<std::uint64_t> strides{};  ///< In bytes, for each axis but the first.
  std::vector<std::uint32_t> box{};
  std::vector<std::uint32_t> element_strides{};  ///< Empty for ones.
  int interleave = 0;                            ///< `CUtensorMapInterleave`
  int swizzle = 0;                               ///< `CUtensorMapSwizzle`
  int fill = 0;                                  ///< `CUtensorMapFloatOOBfill`
};

/// The bytes of a `CUtensorMap`. They are lastbit's own encoding, and mean nothing to a GPU.
/// Throws InputError if the driver would refuse the map, or if it is not modelled.
[[nodiscard]] std::array<std::byte, 128> encode_tensor_map(const TiledTensor& tensor);

}  // namespace lastbit::ptx
