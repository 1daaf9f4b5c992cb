#pragma once

#include <span>
#include <vector>

#include "tensor/matrix.hpp"

namespace lastbit::internal {

/// Decodes rows of one format to doubles, much more quickly than to_double() does.
class ValueReader {
 public:
  explicit ValueReader(const Format& format);

  /// Fills `values` with the first elements of one row.
  void read(const Matrix& matrix, std::int64_t row, std::span<double> values) const;

 private:
  std::vector<float> table_;
};

}  // namespace lastbit::internal
