#pragma once

#include <span>
#include <vector>

#include "kernel/blocks.hpp"
#include "kernel/problem.hpp"

namespace lastbit::internal {

/// Where a block's elements lie in one tensor.
class BlockView {
 public:
  /// The tensor has the problem's shape.
  BlockView(const Problem& problem, const Block& block, const Tensor& tensor) : tensor_(&tensor) {
    const Shape& strides = tensor.strides();
    const std::int64_t base = problem.batches.offset(block.batch, strides);
    for (std::int64_t i = 0; i < block.rows; ++i)
      rows_.push_back(base + problem.rows.offset(block.row + i, strides));
    for (std::int64_t j = 0; j < block.columns; ++j)
      add_column(problem.columns.offset(block.column + j, strides));
  }

  /// The tensor is [batch,M,N].
  BlockView(const Block& block, const Tensor& tensor) : tensor_(&tensor) {
    const Shape& strides = tensor.strides();
    for (std::int64_t i = 0; i < block.rows; ++i)
      rows_.push_back(block.batch * strides[0] + (block.row + i) * strides[1]);
    for (std::int64_t j = 0; j < block.columns; ++j) add_column((block.column + j) * strides[2]);
  }

  [[nodiscard]] const std::vector<std::int64_t>& row_offsets() const { return rows_; }
  [[nodiscard]] const std::vector<std::int64_t>& column_offsets() const { return columns_; }

  [[nodiscard]] const Format& format() const { return tensor_->format(); }

  [[nodiscard]] std::uint64_t at(std::size_t row, std::size_t column) const {
    return with_word_type(format().bytes(), [&]<typename Word>(Word) -> std::uint64_t {
      return load_word<Word>(tensor_->data(), rows_[row] + columns_[column]);
    });
  }

  void read_row(std::size_t row, std::span<std::uint64_t> codes) const {
    with_word_type(tensor_->format().bytes(),
                   [&, data = tensor_->data(), start = rows_[row]]<typename Word>(Word) {
                     for (std::size_t j = 0; j < codes.size(); ++j)
                       codes[j] = load_word<Word>(data, start + columns_[j]);
                   });
  }

  void read(std::span<std::uint64_t> codes) const {
    for (std::size_t i = 0; i < rows_.size(); ++i)
      read_row(i, codes.subspan(i * columns_.size(), columns_.size()));
  }

  /// `data` is the tensor's.
  template <typename Code>
  void write_row(std::byte* data, std::size_t row, const Code* codes) const {
    with_word_type(format().bytes(), [&]<typename Word>(Word) {
      for (const Span& run : runs_) {
        std::byte* start = data + (rows_[row] + columns_[run.first]) * std::int64_t{sizeof(Word)};
        const Code* from = codes + run.first;
        for (std::int64_t j = 0, count = run.count; j < count; ++j)
          store_word(start, j, static_cast<Word>(from[j]));
      }
    });
  }

 private:
  void add_column(std::int64_t offset) {
    if (columns_.empty() || offset != columns_.back() + 1) runs_.push_back({std::ssize(columns_), 0});
    ++runs_.back().count;
    columns_.push_back(offset);
  }

  const Tensor* tensor_;
  std::vector<std::int64_t> rows_;
  std::vector<std::int64_t> columns_;
  std::vector<Span> runs_;  // Of columns that lie side by side.
};

}  // namespace lastbit::internal
