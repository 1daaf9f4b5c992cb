// Pairs of tensors whose sums of products are hard. A line is a row of A or a column of B.
#include <numeric>

#include "inputs/patterns.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace internal {
namespace {

// What the lines of both operands agree on, for each k.
struct TermRoles {
  TermRoles(std::int64_t length, const Format& target, std::uint64_t seed) : partner(length), level(length) {
    Random random(seed);
    std::vector<std::int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    partner = order;
    random.shuffle(std::span(order));
    // A quarter of the terms stay single: they are what is left when the pairs have cancelled.
    for (std::int64_t i = (length + 3) / 4; i + 1 < length; i += 2) {
      std::swap(partner[order[i]], partner[order[i + 1]]);
    }
    const int half_place = std::min(target.fraction_bits, 60) + 1;
    for (int& depth : level) {
      const std::array depths{half_place, half_place, half_place + 1, half_place + 2,
                              1 + static_cast<int>(random.below(half_place + 4))};
      depth = depths.at(random.below(depths.size()));
    }
    if (length > 0) level[order[0]] = 0;
  }

  std::vector<std::int64_t> partner;  // The k whose product cancels this one's, or itself.
  std::vector<int> level;             // How many binades the product lies below the leading one.
};

class LinePatterns {
 public:
  LinePatterns(const Format& format, bool is_a, const TermRoles& roles, const Format& target,
               std::uint64_t seed)
      : source_(format, part_seed(seed, is_a ? 1 : 2)),
        is_a_(is_a),
        roles_(roles),
        seed_(seed),
        // Both operands at this exponent bring a product to the top of the target's range.
        top_(std::min(top_exponent(format), top_exponent(target) / 2)) {}

  void fill(Pattern pattern, std::int64_t line, std::span<std::uint64_t> codes) {
    if (pattern == Pattern::mixed) pattern = static_cast<Pattern>((line + seed_) % mixed_patterns);
    const std::int64_t length = std::ssize(codes);
    const auto each = [&](const auto& code) {
      for (std::int64_t k = 0; k < length; ++k) codes[k] = code(k);
    };
    switch (pattern) {
      case Pattern::edges: return each([&](auto) { return seldom(length, 4) ? source_.edge() : 0; });
      case Pattern::ties: return each([&](std::int64_t k) { return tie_term(k, length); });
      case Pattern::cancellation: return fill_cancelling(codes);
      case Pattern::subnormals: return fill_subnormal(codes);
      case Pattern::overflow: return fill_overflowing(codes);
      case Pattern::specials: return fill_special(codes);
      case Pattern::every_code: return each([&](auto k) { return source_.enumerated(line * length + k); });
      case Pattern::one_hot:
        if (is_a_)
          return each([&](auto k) { return (line + seed_) % length == std::uint64_t(k) ? one_ : 0; });
        [[fallthrough]];
      case Pattern::counting: return each([&](auto k) { return source_.counted(line * length + k); });
      default: return each([&](auto) { return source_.normal(); });
    }
  }

 private:
  // True for about `count` terms of a line of A. B is dense, so that those terms all count.
  bool seldom(std::int64_t length, std::int64_t count) {
    return !is_a_ || source_.one_in(1 + length / count);
  }

  std::uint64_t tie_term(std::int64_t k, std::int64_t length) {
    const int lead = std::min(top_ - 1, 6);
    const int depth = roles_.level[k];
    if (depth == 0) return is_a_ ? source_.in_binade(lead) : source_.power(lead);
    return seldom(length, 3) ? source_.power(lead - (is_a_ ? depth / 2 : depth - depth / 2)) : 0;
  }

  void fill_cancelling(std::span<std::uint64_t> codes) {
    const int large = std::min(top_ - 2, 4);
    const int small = std::max(large - source_.between(2, 14), bottom_exponent(source_.format()));
    for (std::int64_t k = 0; k < std::ssize(codes); ++k) {
      const std::int64_t partner = roles_.partner[k];
      if (partner < k) {
        codes[k] = is_a_ ? source_.negated(codes[partner]) : codes[partner];
      } else {
        codes[k] = source_.in_binade(partner == k ? small : std::max(large - source_.between(0, 2), 0));
      }
    }
  }

  // Each product has one subnormal factor, so none hides the others. The other factor may leave the result
  // subnormal too, or lift it into view.
  void fill_subnormal(std::span<std::uint64_t> codes) {
    const int lift = source_.one_in(2) ? source_.between(-3, 0) : source_.between(0, std::max(top_, 0));
    for (std::int64_t k = 0; k < std::ssize(codes); ++k) {
      const bool small = ((k + seed_) % 2 == 0) == is_a_;
      codes[k] = small ? source_.subnormal() : source_.in_binade(lift);
    }
  }

  // Some sums overflow, some do so only on the way, and some stop just short.
  void fill_overflowing(std::span<std::uint64_t> codes) {
    const int exponent = top_ - source_.between(0, static_cast<int>(std::bit_width(codes.size())) / 2 + 1);
    const bool one_sign = source_.one_in(2);
    for (std::uint64_t& code : codes) {
      code = source_.in_binade(exponent);
      if (one_sign && decode(code, source_.format()).negative) code = source_.negated(code);
    }
  }

  // A NaN hides all else in its sum, so most lines have one special value at most.
  void fill_special(std::span<std::uint64_t> codes) {
    const bool zeros = source_.one_in(4);
    const std::uint64_t zero = source_.one_in(2) ? 0 : source_.negated(0);
    for (std::uint64_t& code : codes) {
      code = source_.one_in(std::ssize(codes) + 1) ? source_.special() : zeros ? zero : source_.normal();
    }
  }

  CodeSource source_;
  bool is_a_;
  const TermRoles& roles_;
  std::uint64_t seed_;
  int top_;
  std::uint64_t one_ = one_code(source_.format());
};

void fill_lines(Tensor& tensor, std::size_t axis, LinePatterns patterns, Pattern pattern) {
  if (tensor.size() == 0) return;
  const std::int64_t length = tensor.shape()[axis];
  const std::int64_t stride = tensor.strides()[axis];
  std::vector<std::uint64_t> codes(length);
  for (std::int64_t line = 0; line < tensor.size() / length; ++line) {
    patterns.fill(pattern, line, codes);
    const std::int64_t first = line / stride * stride * length + line % stride;
    with_word_type(tensor.format().bytes(), [&, data = tensor.mutable_data()]<typename Word>(Word) {
      for (std::int64_t k = 0; k < length; ++k)
        store_word(data, first + k * stride, static_cast<Word>(codes[k]));
    });
  }
}

}  // namespace

std::array<Tensor, 2> generate_factors(const Factor& a, const Factor& b, const GenerateOptions& options) {
  constexpr std::int64_t longest_sum = 1 << 24;
  const std::int64_t length = std::max(a.shape[a.axis], b.shape[b.axis]);
  if (length > longest_sum) {
    fail("cannot generate sums of {} terms; the limit is {}", grouped(length), grouped(longest_sum));
  }
  std::array tensors{Tensor(a.format, a.shape), Tensor(b.format, b.shape)};
  const Format target = options.target.value_or(a.format == formats::f64 ? formats::f64 : formats::f32);
  const TermRoles roles(length, target, part_seed(options.seed, 0));
  fill_lines(tensors[0], a.axis, {a.format, true, roles, target, options.seed}, options.pattern);
  fill_lines(tensors[1], b.axis, {b.format, false, roles, target, options.seed}, options.pattern);
  return tensors;
}

void make_sparse(Tensor& matrix, std::size_t axis, int group, std::uint64_t seed) {
  if (group == 0) return;
  Tensor lines = axis == 1 ? matrix : matrix.transposed();
  const std::int64_t length = lines.shape()[1];
  const int width = std::max(group / 4, 1);  // Elements of 4 bits go in pairs.
  std::vector<int> places(group / width);
  std::iota(places.begin(), places.end(), 0);
  Random random(seed);
  for (std::int64_t i = 0; i < lines.size(); ++i) {
    const std::int64_t within = i % length % group;
    if (within == 0) random.shuffle(std::span(places));
    if (2 * places[within / width] >= std::ssize(places)) lines.set_bits(i, 0);
  }
}

Tensor generate_scales(const Format& format, const Shape& shape, const GenerateOptions& options) {
  CodeSource source(format, part_seed(options.seed, 0));
  return map_codes(Tensor(format, shape), format, [&](std::int64_t, std::uint64_t) {
    switch (options.pattern) {
      case Pattern::ties:
      case Pattern::cancellation: return one_code(format);
      case Pattern::edges:
      case Pattern::subnormals:
      case Pattern::overflow: return source.edge();
      case Pattern::specials: return source.one_in(8) ? source.special() : one_code(format);
      default: return source.in_binade(source.between(-3, 3));
    }
  });
}

}  // namespace internal

GemmInputs generate_gemm(const Format& a, const Format& b, const Shape& shape,
                         const GenerateOptions& options) {
  if (shape.size() != 3) {
    internal::fail("the shape of a product is M, N and K, not {}", internal::bracketed(shape));
  }
  const auto [left, right] =
      internal::generate_factors({a, {shape[0], shape[2]}, 1}, {b, {shape[2], shape[1]}, 0}, options);
  return {.a = left, .b = right};
}

}  // namespace lastbit
