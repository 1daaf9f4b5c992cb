#pragma once

#include <cstdint>
#include <span>

#include "lastbit/tensor.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {

/// One matrix of a tensor, for inner loops: it owns nothing and checks nothing.
struct Matrix {
  const std::byte* data = nullptr;
  Format format{};
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  /// Of a tensor with two axes or three. A single matrix stands for every member of a batch.
  static Matrix of(const Tensor& tensor, std::int64_t batch) {
    const std::size_t row_axis = tensor.rank() - 2;
    const bool batched = row_axis == 1 && tensor.shape()[0] > 1 && tensor.size() > 0;
    return {.data = tensor.data() + (batched ? batch * tensor.strides()[0] * tensor.format().bytes() : 0),
            .format = tensor.format(),
            .rows = tensor.shape()[row_axis],
            .columns = tensor.shape()[row_axis + 1],
            .row_stride = tensor.strides()[row_axis],
            .column_stride = tensor.strides()[row_axis + 1]};
  }

  [[nodiscard]] Matrix transposed() const { return {data, format, columns, rows, column_stride, row_stride}; }

  [[nodiscard]] std::int64_t offset(std::int64_t row, std::int64_t column) const {
    return row * row_stride + column * column_stride;
  }

  [[nodiscard]] std::uint64_t at(std::int64_t row, std::int64_t column) const {
    return with_word_type(format.bytes(), [&]<typename Word>(Word) -> std::uint64_t {
      return load_word<Word>(data, offset(row, column));
    });
  }

  /// A part that is not empty.
  [[nodiscard]] Matrix window(std::int64_t row, std::int64_t column, std::int64_t height,
                              std::int64_t width) const {
    return {data + offset(row, column) * format.bytes(), format, height, width, row_stride, column_stride};
  }

  /// Fills `out` with `convert(code)` for the first elements of one row.
  template <typename T, typename Convert>
  void read_row(std::int64_t row, std::span<T> out, const Convert& convert) const {
    with_word_type(format.bytes(), [&]<typename Word>(Word) {
      const std::byte* base = data;
      const std::int64_t start = offset(row, 0);
      const std::int64_t stride = column_stride;
      for (std::int64_t i = 0; i < std::ssize(out); ++i)
        out[i] = convert(load_word<Word>(base, start + i * stride));
    });
  }
};

}  // namespace lastbit::internal
