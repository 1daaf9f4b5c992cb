#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// The contents of a file, and what keeps them in memory.
struct InputFile {
  std::string_view bytes{};
  std::shared_ptr<const void> owner{};
  /// If it is set, `part` gives a copy that this makes.
  std::function<InputFile(std::string_view)> copy_part{};

  /// Maps a regular file that is not empty. Errors leave the path for the caller to add.
  [[nodiscard]] static InputFile map(const std::string& path);

  /// Some of `bytes`. A reader takes the data through this, and looks only at headers in place.
  [[nodiscard]] InputFile part(std::string_view within) const;

  /// A view of exactly `length` bytes from `offset`. Throws InputError unless the shape fills them.
  [[nodiscard]] Tensor tensor(std::uint64_t offset, std::uint64_t length, const Format& format,
                              const Shape& shape, const Shape& strides = {}) const;
};

/// A copy, for a file that is big-endian.
[[nodiscard]] Tensor with_bytes_swapped(const Tensor& tensor);

}  // namespace lastbit::internal
