// A float operation on whole registers. It gives the bits of float_element(), which it calls wherever the
// host's arithmetic is not sure to give the same.
#pragma once

#include <cstdint>
#include <optional>

#include "ops/element.hpp"
#include "ops/op_kernels.hpp"
#include "ops/tuned_cast.hpp"
#include "ptx/scalar/lanewise.hpp"

namespace lastbit::ptx {

/// The rule of an NVIDIA GPU for the operation that `op` knows by this name, rounding to nearest.
[[nodiscard]] internal::ElementRule gpu_rule(std::string_view operation, const Format& format);
/// Of one element.
[[nodiscard]] Format format_of(const Type& type);

class Arithmetic {
 public:
  Arithmetic(const internal::ElementRule& rule, bool pairs);

  [[nodiscard]] const internal::ElementRule& rule() const { return rule_; }
  [[nodiscard]] bool pairs() const { return pairs_; }
  /// Sources beyond the arity may be any register. What it leaves in other lanes means nothing.
  void compute(Row& out, const Sources& in, Mask active) const;

 private:
  /// Returns the elements that it could not do.
  using Quick = std::uint64_t (*)(void* out, const Sources& in);

  [[nodiscard]] std::uint64_t compute_quickly(Row& out, const Sources& in) const;
  [[nodiscard]] std::uint64_t through_f32(Row& out, const Sources& in) const;

  internal::ElementRule rule_;
  bool pairs_;
  Quick quick_ = nullptr;
  internal::OpKernel halves_ = nullptr;
  std::optional<internal::TunedCast> widen_;
  std::optional<internal::TunedCast> narrow_;
};

}  // namespace lastbit::ptx
