// One side of a product, read a block at a time. A convolution is an index map here, and nothing more.
#pragma once

#include <functional>
#include <span>

#include "kernel/axis.hpp"
#include "tensor/matrix.hpp"

namespace lastbit::internal {

/// What a line or a term adds to the position of an element. The element is a zero of the padding unless the
/// phases of the two agree and the sum of their places lies within the operand's bounds.
struct Site {
  using Place = std::array<std::int64_t, 3>;
  static constexpr std::int64_t nowhere = -1;

  std::int64_t offset = 0;
  Place place{};
  std::int64_t phase = 0;  ///< `nowhere` for a term that is all padding.
  std::int64_t k = 0;      ///< Of a matrix's term, however the terms were reordered.
};

/// Whether a line and a term stand for an element, and not for padding.
[[nodiscard]] inline bool meet_inside(const Site& x, const Site& y, const Site::Place& bounds) {
  bool inside = x.phase == y.phase;
  for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
    const std::int64_t place = x.place[axis] + y.place[axis];
    inside = inside && place >= 0 && place < bounds[axis];
  }
  return inside;
}

struct Widening;

/// Elements by batch, line and term. A line is a row of A or a column of B.
struct Operand {
  Tensor tensor{};
  Axis::Coordinates batch_strides{};
  std::function<Site(const Axis::Coordinates&)> line{};
  std::function<Site(std::int64_t)> term{};
  Site::Place bounds{1, 1, 1};
  bool is_matrix = false;  ///< `tensor` is [lines,terms], perhaps with batch axes, and is read in place.
  std::shared_ptr<const Widening> widening{};  ///< If `tensor` holds weights as they are stored.

  /// Over [lines,terms] with optional batch axes, so B is given transposed. Each of its rows serves
  /// `lines_per_row` lines, as a scale does.
  [[nodiscard]] static Operand of(const Tensor& lines, std::int64_t lines_per_row = 1);

  /// Of the elements as they are read.
  [[nodiscard]] const Format& format() const;
};

/// Owns the memory for blocks that cannot be read in place. A result lasts until the next call.
class OperandReader {
 public:
  /// [lines,terms], neither of them empty. A span of terms from a negative one stands for zeros.
  [[nodiscard]] Matrix read(const Operand& operand, const Axis::Coordinates& batch, const Axis& axis,
                            Span lines, std::span<const Span> terms);

 private:
  [[nodiscard]] Matrix read_stored(const Operand& operand, const Axis::Coordinates& batch, const Axis& axis,
                                   Span lines, std::span<const Span> terms);
  void find_terms(const Operand& operand, std::span<const Span> terms);

  std::vector<std::byte> widened_;
  std::vector<std::byte> codes_;
  std::vector<Site> lines_;
  std::vector<Site> terms_;
};

}  // namespace lastbit::internal
