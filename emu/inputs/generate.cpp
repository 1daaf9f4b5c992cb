// Tensors whose elements are each hard by themselves.
#include "inputs/generate.hpp"

#include "format/names.hpp"
#include "inputs/fill.hpp"
#include "inputs/patterns.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace {

using namespace internal;

constexpr std::string_view pattern_names =
    "normal edges ties cancellation subnormals overflow specials every-code counting one-hot mixed";

class ElementPatterns {
 public:
  ElementPatterns(const Format& format, const Shape& shape, const GenerateOptions& options)
      : source_(format, part_seed(options.seed, 0)),
        target_(options.target.value_or(format)),
        seed_(options.seed),
        row_(shape.empty() ? 1 : shape.back()) {}

  std::uint64_t code(Pattern pattern, std::int64_t index) {
    if (pattern == Pattern::mixed) pattern = static_cast<Pattern>(source_.between(0, mixed_patterns - 1));
    switch (pattern) {
      case Pattern::edges: return source_.edge();
      case Pattern::ties: return tie();
      case Pattern::cancellation: return source_.near({.negative = source_.one_in(2), .significand = 1}, 3);
      case Pattern::subnormals: return tiny();
      case Pattern::overflow: return huge();
      case Pattern::specials: return source_.one_in(4) ? source_.normal() : source_.special();
      // An odd stride reaches every code, in an order that differs from seed to seed.
      case Pattern::every_code: return source_.enumerated(index * (2 * seed_ + 1) + seed_);
      case Pattern::counting: return source_.counted(index);
      case Pattern::one_hot: return (index / row_ + seed_) % row_ == std::uint64_t(index % row_) ? one_ : 0;
      default: return source_.normal();
    }
  }

 private:
  std::uint64_t tie() {
    if (target_ != source_.format()) return source_.tie_of(target_);
    // The sum of a value and half of its last place is a tie.
    const int half_place = -target_.fraction_bits - 1;
    return source_.one_in(2) || !target_.is_float() ? source_.in_binade(0) : source_.power(half_place);
  }

  std::uint64_t tiny() {
    const int bottom = bottom_exponent(target_);
    switch (source_.between(0, 3)) {
      case 0: return source_.subnormal();
      case 1:
        return source_.in_binade(source_.between(-2, 1));  // It takes another operand across the border.
      default: return source_.in_binade(bottom - source_.between(-1, target_.fraction_bits + 2));
    }
  }

  std::uint64_t huge() {
    const int top = top_exponent(target_);
    if (source_.one_in(2))
      return source_.in_binade(source_.one_in(2) ? top + source_.between(-1, 1) : top / 2);
    Number limit = decode(detail::max_finite_magnitude(target_) << target_.padding_bits, target_);
    limit.negative = source_.one_in(2);
    if (source_.one_in(2) && target_.fraction_bits < 63) {  // The midpoint beyond which rounding overflows.
      limit.significand = 2 * limit.significand + 1;
      --limit.exponent;
    }
    return source_.near(limit, 1);
  }

  CodeSource source_;
  Format target_;
  std::uint64_t seed_;
  std::int64_t row_;
  std::uint64_t one_ = one_code(source_.format());
};

std::int64_t ragged_extent(Random& random, std::int64_t largest) {
  const std::int64_t anywhere = 1 + random.below(largest);
  const std::int64_t tile = std::int64_t{1} << random.below(std::bit_width(std::uint64_t(largest)));
  const std::int64_t edge = tile * (1 + random.below(largest / tile)) + random.below(3) - 1;
  const std::array choices{1 + random.below(4), anywhere, edge, edge, tile + 1, tile - 1, largest};
  return std::clamp<std::int64_t>(choices.at(random.below(choices.size())), 1, largest);
}

}  // namespace

std::span<const Pattern> all_patterns() {
  using enum Pattern;
  static constexpr std::array all{normal,   edges,      ties,     cancellation, subnormals, overflow,
                                  specials, every_code, counting, one_hot,      mixed};
  return all;
}

Pattern parse_pattern(std::string_view name) {
  std::string key(name);
  std::ranges::replace(key, '_', '-');
  return parse_choice<Pattern>(key, pattern_names, "pattern");
}

std::string_view to_string(Pattern pattern) { return choice_name(pattern, pattern_names); }

Tensor generate(const Format& format, const Shape& shape, const GenerateOptions& options) {
  const Tensor blank(format, shape);
  ElementPatterns patterns(format, shape, options);
  return map_codes(blank, format,
                   [&](std::int64_t index, std::uint64_t) { return patterns.code(options.pattern, index); });
}

Shape ragged_shape(const Shape& largest, std::uint64_t seed) {
  Random random(part_seed(seed, 0));
  Shape shape;
  for (const std::int64_t limit : largest) {
    if (limit < 1 || limit > std::int64_t{1} << 48) {
      fail("the largest shape {} needs extents from 1 to 2^48", bracketed(largest));
    }
    shape.push_back(ragged_extent(random, limit));
  }
  return shape;
}

Tensor internal::normal_tensor(const Format& format, const Shape& shape, std::uint64_t seed) {
  Random random(seed);
  return map_codes(Tensor(format, shape), format, [&](std::int64_t, std::uint64_t) {
    return encode(near_normal(random), format, Rounding::nearest_even, Overflow::saturate).code;
  });
}

}  // namespace lastbit
