// Arrays of codes with a format, a shape and strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "lastbit/format.hpp"

namespace lastbit {

using Shape = std::vector<std::int64_t>;

/// A handle: copies and views share the elements. An element takes `format().bytes()` bytes, little-endian.
/// Flat indices count in row-major order, whatever the strides are.
class Tensor {
 public:
  /// An empty f32 vector.
  Tensor() = default;

  /// New, with all bits zero. Throws InputError, before allocating, if it could not fit in memory.
  Tensor(const Format& format, Shape shape);

  [[nodiscard]] static Tensor from_bits(const Format& format, Shape shape,
                                        const std::vector<std::uint64_t>& codes);

  /// Every value must be exact in the format; `cast` rounds those that are not.
  [[nodiscard]] static Tensor from_values(const Format& format, Shape shape,
                                          const std::vector<double>& values);

  /// Over the caller's memory, which must outlive the tensor unless `owner` keeps it. Strides count elements
  /// and default to row-major: a matrix with a leading dimension has `{ld, 1}`, or `{1, ld}` by columns.
  [[nodiscard]] static Tensor view(void* data, const Format& format, Shape shape, Shape strides = {},
                                   std::shared_ptr<const void> owner = {});
  /// The same, read-only.
  [[nodiscard]] static Tensor view(const void* data, const Format& format, Shape shape, Shape strides = {},
                                   std::shared_ptr<const void> owner = {});

  [[nodiscard]] const Format& format() const { return format_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] const Shape& strides() const { return strides_; }
  [[nodiscard]] std::size_t rank() const { return shape_.size(); }
  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] bool is_contiguous() const;

  [[nodiscard]] const std::byte* data() const { return data_; }
  /// Throws InputError if the tensor is read-only, as one over a loaded file is; `copy` gives a writable one.
  [[nodiscard]] std::byte* mutable_data();

  [[nodiscard]] std::uint64_t bits(std::int64_t index) const;
  /// The nearest double.
  [[nodiscard]] double value(std::int64_t index) const;
  void set_bits(std::int64_t index, std::uint64_t code);

  /// A view with the last two axes swapped.
  [[nodiscard]] Tensor transposed() const;
  /// A view of `count` positions along one axis.
  [[nodiscard]] Tensor slice(std::size_t axis, std::int64_t first, std::int64_t count) const;
  /// A view of the same bits in another format of the same size.
  [[nodiscard]] Tensor reinterpreted(const Format& format) const;
  /// A writable, row-major tensor with elements of its own.
  [[nodiscard]] Tensor copy() const;

 private:
  Format format_ = formats::f32;
  Shape shape_{0};
  Shape strides_{1};
  std::int64_t size_ = 0;
  const std::byte* data_ = nullptr;
  bool writable_ = true;
  std::shared_ptr<const void> owner_;
};

}  // namespace lastbit
