// The values of a tensor as a stack of matrices, read in place.
#pragma once

#include <memory>
#include <vector>

#include "diagnose/disagreement.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::diagnose {

using Indices = std::vector<std::int64_t>;

/// An element of a stack of matrices, or the extents of the stack.
struct Place {
  std::int64_t matrix = 0;
  std::int64_t row = 0;
  std::int64_t entry = 0;

  bool operator==(const Place&) const = default;
};

/// Cheap to copy.
class Numbers {
 public:
  /// What each matrix, row and entry adds to an element's offset in the tensor.
  struct Offsets {
    Indices matrices{};
    Indices rows{};
    Indices entries{};
    /// Of a convolution's operand, whose elements may be padding.
    std::vector<Site> row_sites{};
    std::vector<Site> entry_sites{};
    Site::Place bounds{};
  };

  /// Of a tensor with three axes.
  explicit Numbers(const Tensor& tensor);
  /// The elements of tf32 are read as the f32 words that they still are.
  Numbers(const Tensor& tensor, Offsets offsets);

  [[nodiscard]] const Place& extents() const { return extents_; }
  [[nodiscard]] std::int64_t size() const { return extents_.matrix * extents_.row * extents_.entry; }
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  [[nodiscard]] const Format& format() const { return tensor_.format(); }
  [[nodiscard]] const Offsets& offsets() const { return *offsets_; }

  [[nodiscard]] bool holds(const Place& at) const {
    return at.matrix >= 0 && at.matrix < extents_.matrix && at.row >= 0 && at.row < extents_.row &&
           at.entry >= 0 && at.entry < extents_.entry;
  }
  [[nodiscard]] std::int64_t flat(const Place& at) const {
    return (at.matrix * extents_.row + at.row) * extents_.entry + at.entry;
  }
  [[nodiscard]] Place place(std::int64_t index) const {
    return {index / extents_.entry / extents_.row, index / extents_.entry % extents_.row,
            index % extents_.entry};
  }

  [[nodiscard]] bool is_padding(const Place& at) const;
  [[nodiscard]] std::int64_t offset(const Place& at) const {
    return offsets_->matrices[at.matrix] + offsets_->rows[at.row] + offsets_->entries[at.entry];
  }

  [[nodiscard]] double operator()(const Place& at) const {
    return is_padded_ && is_padding(at) ? 0 : at_offset(offset(at));
  }

  [[nodiscard]] double at_offset(std::int64_t offset) const {
    switch (reading_) {
      case Reading::byte_table: return (*table_)[load_word<std::uint8_t>(tensor_.data(), offset)];
      case Reading::half_table: return (*table_)[load_word<std::uint16_t>(tensor_.data(), offset)];
      case Reading::f32: return load_word<float>(tensor_.data(), offset);
      case Reading::decoded: break;
    }
    return decoded(offset);
  }

 private:
  enum class Reading : std::uint8_t { byte_table, half_table, f32, decoded };

  [[nodiscard]] double decoded(std::int64_t offset) const;

  Tensor tensor_;
  std::shared_ptr<const Offsets> offsets_;
  std::shared_ptr<const std::vector<double>> table_;
  Place extents_;
  Reading reading_ = Reading::decoded;
  bool is_padded_;
};

}  // namespace lastbit::internal::diagnose
