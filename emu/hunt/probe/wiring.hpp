// The right map from terms to outputs. A GEMM is a convolution without spatial axes here.
#pragma once

#include <array>

#include "hunt/probe/side.hpp"
#include "kernel/conv_geometry.hpp"
#include "lastbit/probe.hpp"

namespace lastbit::internal::probing {

/// Flat indices into the first operand, the second and the output.
using Term = std::array<std::int32_t, 3>;
inline constexpr int output_side = 2;

/// The leading axis, the channel, and three spatial axes.
using Spot = std::array<std::int64_t, 5>;

/// Probes switch terms on and off in one operand, the gate, and write addresses into the other, the coded
/// one. Each output belongs to one line of the gate: a row of A, a column of B, or a filter.
class Wiring {
 public:
  /// Outputs `output + i * output_step` each multiply one element of the gate by `coded + i * coded_step`.
  struct Links {
    std::int64_t output = 0;
    std::int64_t output_step = 0;
    std::int64_t coded = 0;
    std::int64_t coded_step = 0;
    std::int64_t count = 0;
  };

  [[nodiscard]] static Wiring of_gemm(const ProbeOptions& options, int gate);
  [[nodiscard]] static Wiring of_conv(const ProbeOptions& options);

  std::array<Side, 3> sides{};
  int gate = 1;
  /// Which sides are X, W and Y of the forward convolution.
  int x = 0;
  int w = 1;
  int y = output_side;
  ConvGeometry geometry{};
  std::int64_t lines = 0;
  std::int64_t terms = 0;  ///< In one line.

  [[nodiscard]] int coded() const { return 1 - gate; }
  [[nodiscard]] bool is_gemm() const { return geometry.spatial.empty(); }

  [[nodiscard]] Spot spot(int side, std::int64_t index) const;
  /// Without regard to the bounds.
  [[nodiscard]] std::int64_t offset(int side, const Spot& spot) const;
  [[nodiscard]] std::int64_t gate_index(std::int64_t line, std::int64_t term) const;
  [[nodiscard]] std::int64_t line_of(std::int64_t output) const;
  /// The place in X, perhaps in the padding, that these places of W and Y call for.
  [[nodiscard]] Spot input_spot(const Spot& in_w, const Spot& in_y) const;
  /// The index on this side that would make the other two a right term. -1 if there is none.
  [[nodiscard]] std::int64_t completion(int side, const Term& term) const;
  /// Replaces `links` with all that this element of the gate takes part in.
  void find_links(std::int64_t element, std::vector<Links>& links) const;

 private:
  /// `axes` has the stored axis for each place of a Spot.
  void lay_out(int side, const std::vector<std::size_t>& axes);
  [[nodiscard]] std::int64_t index(int side, const Spot& spot) const;

  std::array<Spot, 3> extents_{};
  std::array<Spot, 3> strides_{};
};

}  // namespace lastbit::internal::probing
