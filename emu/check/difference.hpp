// How two outputs differ, with no regard to what made them.
#pragma once

#include <cstdint>
#include <optional>

#include "format/distance.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal {

inline constexpr std::size_t worst_shown = 10;

[[nodiscard]] Report::Element element_at(const Tensor& got, const Tensor& want, std::int64_t index);

/// By which the worst elements are ranked: a NaN or an infinity that faces something else comes first.
[[nodiscard]] std::int64_t badness_of(const Report::Element& element, const Format& format);

/// Where the elements of a [batch,M,N] tensor lie in a whole result: a flat index there is the sum of one
/// offset from each list.
struct Placement {
  Shape whole{};
  std::vector<std::int64_t> batches{};
  std::vector<std::int64_t> rows{};
  std::vector<std::int64_t> columns{};

  [[nodiscard]] std::int64_t place(std::int64_t index) const {
    const std::int64_t line = index / std::ssize(columns);
    return batches[line / std::ssize(rows)] + rows[line % std::ssize(rows)] +
           columns[index % std::ssize(columns)];
  }
};

/// Counts, histogram, map and worst elements, of tensors of one shape and format. The verdict is left open.
/// The map is that of the whole result, but the indices of the elements are those of `got`.
[[nodiscard]] Report measure_difference(const Tensor& got, const Tensor& want,
                                        const Placement* placement = nullptr);

/// Throws InputError unless `got` has this shape, and elements to judge.
void require_comparable(const Tensor& got, const Shape& shape);

}  // namespace lastbit::internal
