#include "unit/loss.hpp"

#include <cmath>

namespace lastbit::internal {
namespace {

struct LossesByRule {
  const Format& accumulator;

  static double place(int bits) { return std::ldexp(1.0, -bits); }
  [[nodiscard]] double nearest() const { return place(accumulator.fraction_bits + 1); }
  // RDNA rounds to f32 and then cuts that down to bf16.
  [[nodiscard]] double rdna_result() const {
    return accumulator == formats::bf16 ? 2 * nearest() + place(24) : nearest();
  }

  Losses operator()(const Fused& rule) const {
    return {.term = place(rule.aligned_bits), .result = place(rule.result_bits + (rule.nearest ? 1 : 0))};
  }
  Losses operator()(const ViaF16& rule) const { return (*this)(rule.half); }
  Losses operator()(const Fp4Runs& rule) const { return (*this)(rule.fused); }
  Losses operator()(const Scalar& /*rule*/) const { return {.term = place(24), .result = nearest()}; }
  Losses operator()(const FmaChain& rule) const {
    return {.result = rule.rounding == Rounding::nearest_even ? nearest() : 2 * nearest()};
  }
  Losses operator()(const ExactSum& /*rule*/) const { return {.result = nearest()}; }
  // In these three, a term passes through two roundings before it meets c.
  Losses operator()(const AdderTree& /*rule*/) const {
    return {.term = place(23), .result = nearest(), .flushes_subnormals = true};
  }
  Losses operator()(const LateC& /*rule*/) const {
    return {.term = place(23), .result = nearest() + place(31)};
  }
  Losses operator()(const FlooredGroups& /*rule*/) const {
    return {.term = place(23), .result = rdna_result()};
  }
  Losses operator()(const OnesComplement& /*rule*/) const {
    return {.term = place(24), .result = rdna_result(), .flushes_subnormals = accumulator != formats::f16};
  }
  Losses operator()(const IntegerSum& /*rule*/) const { return {}; }
};

}  // namespace

Losses losses_of(const Instruction& instruction) {
  return std::visit(LossesByRule{instruction.accumulator()}, instruction.unit->arithmetic);
}

}  // namespace lastbit::internal
