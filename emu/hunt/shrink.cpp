#include "hunt/target.hpp"
#include "inputs/patterns.hpp"
#include "lastbit/detail/shrinking.hpp"

namespace lastbit::internal {
namespace {

class Shrinker {
 public:
  Shrinker(FailingInput& failing, const HuntTarget& target, const ShrinkTest& test)
      : failing_(failing), target_(target), test_(test) {}

  bool crop(std::size_t extent, std::int64_t multiple) {
    bool progress = false;
    for (std::int64_t cut = std::bit_floor(std::uint64_t(failing_.extents[extent] / multiple)); cut > 0;) {
      Shape extents = failing_.extents;
      extents[extent] -= cut * multiple;
      if (extents[extent] > 0 && (try_extents(extents, false) || try_extents(extents, true))) {
        progress = true;
      } else {
        cut /= 2;
      }
    }
    return progress;
  }

  // Delta debugging: clears runs of elements, halving the run until single elements have been tried.
  bool clear(std::size_t which) {
    const std::uint64_t neutral = target_.neutral_code(failing_.inputs, which);
    bool progress = false;
    std::vector<std::int64_t> left = significant(which);
    for (std::size_t run = std::bit_ceil(left.size()); run > 0; run /= 2) {
      for (std::size_t first = 0; first < left.size();) {
        const std::size_t count = std::min(run, left.size() - first);
        if (try_code(which, std::span(left).subspan(first, count), neutral)) {
          left.erase(left.begin() + first, left.begin() + first + count);
          progress = true;
        } else {
          first += count;
        }
      }
    }
    return progress;
  }

  bool simplify(std::size_t which) {
    bool progress = false;
    for (const std::int64_t index : significant(which)) {
      const auto is_kept = [&](std::uint64_t code) { return try_code(which, {&index, 1}, code); };
      const Format format = failing_.inputs[which].format();
      while (
          std::ranges::any_of(detail::simpler_codes(failing_.inputs[which].bits(index), format), is_kept)) {
        progress = true;
      }
    }
    return progress;
  }

 private:
  [[nodiscard]] std::vector<std::int64_t> significant(std::size_t which) const {
    const Tensor& input = failing_.inputs[which];
    const std::uint64_t neutral = target_.neutral_code(failing_.inputs, which);
    std::vector<std::int64_t> indices;
    for (std::int64_t i = 0; i < input.size(); ++i) {
      if (input.bits(i) != neutral) indices.push_back(i);
    }
    return indices;
  }

  bool try_inputs(const Tensors& inputs) {
    if (!test_.disagrees(inputs)) return false;
    failing_.inputs = inputs;
    return true;
  }

  bool try_code(std::size_t which, std::span<const std::int64_t> indices, std::uint64_t code) {
    if (!test_.may_go_on()) return false;
    Tensors inputs = failing_.inputs;
    inputs[which] = inputs[which].copy();
    for (const std::int64_t index : indices) inputs[which].set_bits(index, code);
    return try_inputs(inputs);
  }

  bool try_extents(const Shape& extents, bool keep_end) {
    if (!test_.may_go_on()) return false;
    const std::vector<Shape> shapes = target_.shapes(extents);
    Tensors inputs = failing_.inputs;
    for (std::size_t which = 0; which < inputs.size(); ++which) {
      Tensor& input = inputs[which];
      for (std::size_t axis = 0; axis < input.rank(); ++axis) {
        const std::int64_t spare = input.shape()[axis] - shapes[which][axis];
        if (spare < 0) return false;
        input = input.slice(axis, keep_end ? spare : 0, shapes[which][axis]);
      }
      input = input.copy();
    }
    if (!try_inputs(inputs)) return false;
    failing_.extents = extents;
    return true;
  }

  FailingInput& failing_;
  const HuntTarget& target_;
  const ShrinkTest& test_;
};

}  // namespace

std::uint64_t HuntTarget::neutral_code(const Tensors& inputs, std::size_t which) const {
  return which + scale_inputs >= inputs.size() ? one_code(inputs[which].format()) : 0;
}

void shrink(FailingInput& failing, const HuntTarget& target, const Shape& multiple, const ShrinkTest& test) {
  Shrinker shrinker(failing, target, test);
  for (bool progress = true; progress;) {
    progress = false;
    for (std::size_t i = 0; i < multiple.size(); ++i) progress |= shrinker.crop(i, multiple[i]);
    for (std::size_t i = 0; i < failing.inputs.size(); ++i) progress |= shrinker.clear(i);
    // Values come last, since they take many calls each.
    if (progress) continue;
    for (std::size_t i = 0; i < failing.inputs.size(); ++i) progress |= shrinker.simplify(i);
  }
}

}  // namespace lastbit::internal

namespace lastbit {

// Each step clears a bit or comes nearer to 1, so shrinking ends.
std::vector<std::uint64_t> detail::simpler_codes(std::uint64_t code, const Format& format) {
  const std::uint64_t one = internal::one_code(format);
  if (code == one) return {};
  std::vector<std::uint64_t> codes{one};
  const Number number = decode(code, format);
  if (!number.is_finite()) return codes;
  const auto offer = [&](const Number& simpler) {
    const Encoded encoded = encode(simpler, format);
    if (!encoded.inexact && encoded.code != code) codes.push_back(encoded.code);
  };
  offer({.exponent = number.exponent, .significand = number.significand});
  const std::uint64_t lead = std::bit_floor(number.significand);
  offer({.negative = number.negative, .exponent = number.exponent, .significand = lead});
  for (std::uint64_t bit = lead >> 1; bit != 0; bit >>= 1) {
    offer(
        {.negative = number.negative, .exponent = number.exponent, .significand = number.significand & ~bit});
  }
  const int binade = number.exponent + static_cast<int>(std::bit_width(lead)) - 1;
  for (int step = binade; step != 0; step /= 2) {
    offer(
        {.negative = number.negative, .exponent = number.exponent - step, .significand = number.significand});
  }
  return codes;
}

}  // namespace lastbit
