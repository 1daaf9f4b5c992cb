// One tensor of a kernel, and words for its elements.
#pragma once

#include <string>
#include <vector>

#include "lastbit/tensor.hpp"

namespace lastbit::internal::probing {

struct Side {
  std::string name{};
  Shape shape{};
  std::vector<std::string> axes{};  ///< A name for each: `row`, `k`.
  Format format{};

  [[nodiscard]] std::int64_t size() const;
  /// `A[3,17]`
  [[nodiscard]] std::string element_text(std::int64_t index) const;
  /// For each axis, whether any of these flat indices has each position.
  [[nodiscard]] std::vector<std::vector<bool>> box_of(const std::vector<std::int64_t>& indices) const;
  /// `row = 8 to 15, column = 3`, without the axes that the indices span. Empty if they span all.
  [[nodiscard]] std::string box_text(const std::vector<std::int64_t>& indices) const;
  /// `every output`, or `64 outputs (row = 8 to 15)`. The indices are distinct.
  [[nodiscard]] std::string outputs_text(const std::vector<std::int64_t>& indices) const;
};

}  // namespace lastbit::internal::probing
