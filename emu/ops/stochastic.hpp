// From random words to the dither that encode() adds.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "lastbit/cast.hpp"

namespace lastbit::internal {

class Dithers {
 public:
  /// Throws InputError if the variant does not make this conversion, or the random bits do not suit the
  /// input.
  Dithers(const Tensor& input, const Format& to, const CastOptions& options);

  /// For consecutive elements from the flat index `first`, which is a multiple of 4.
  void fill(std::int64_t first, std::span<std::uint64_t> dithers) const;

  [[nodiscard]] std::string_view variant_name() const;
  [[nodiscard]] const Evidence& evidence() const { return evidence_; }

 private:
  void choose_vendor_bits(const Format& from, const Format& to);
  void check_random(const Shape& shape) const;
  [[nodiscard]] std::uint64_t dither(std::uint32_t word, int place) const;

  Stochastic source_;
  Stochastic::Variant variant_;
  int bits_ = 32;
  int sharing_ = 1;  // The elements that draw on one word.
  Evidence evidence_{};
};

}  // namespace lastbit::internal
