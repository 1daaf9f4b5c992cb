#include "ops/tuned_cast.hpp"

#include "tensor/codes.hpp"

namespace lastbit::internal {

TunedCast::TunedCast(const CastRule& rule, std::int64_t size) : rule_(rule) {
  if (rule.round == Rounding::stochastic) return;
  if (constexpr std::uint64_t bytes = 256; rule.from.bytes() == 1 && size >= std::int64_t{bytes}) {
    for (std::uint64_t code = 0; code < bytes; ++code) table_.push_back(rule.apply(code));
    return;
  }
  if (!rule.from.is_float() || !rule.only_rounds_finite_values()) return;
  // If any finite value of a sign overflows, the largest does, and all to the same code.
  const auto largest = [&](bool negative) {
    const std::uint64_t code = detail::pack(negative, detail::max_finite_magnitude(rule.from), rule.from);
    return static_cast<std::uint32_t>(rule.apply(code).value());
  };
  vector_cast_ = {.from = rule.from,
                  .to = rule.to,
                  .round = rule.round,
                  .positive_overflow = largest(false),
                  .negative_overflow = largest(true)};
  kernel_ = best_cast_kernel(vector_cast_);
}

std::int64_t TunedCast::convert(const std::byte* input, std::byte* output, std::int64_t count) const {
  if (!table_.empty()) return look_up(input, output, count);
  if (kernel_ == nullptr) return 0;
  count -= count % cast_kernel_step;
  // Short enough that a piece is still in the cache when a NaN in it is mended.
  constexpr std::int64_t piece = 128 * cast_kernel_step;
  for (std::int64_t done = 0; done < count; done += piece) {
    const std::byte* source = input + done * rule_.from.bytes();
    std::byte* target = output + done * rule_.to.bytes();
    const std::int64_t length = std::min(piece, count - done);
    if (kernel_(vector_cast_, source, target, length) && !mend_nonfinite(source, target, length)) return done;
  }
  return count;
}

bool TunedCast::mend_nonfinite(const std::byte* input, std::byte* output, std::int64_t count) const {
  const std::uint64_t infinity = detail::max_finite_magnitude(rule_.from) + 1;
  const int width = rule_.to.bytes();
  return with_word_type(rule_.from.bytes(), [&]<typename Word>(Word) {
    for (std::int64_t i = 0; i < count; ++i) {
      const Word code = load_word<Word>(input, i);
      if ((code & infinity) != infinity) continue;
      const std::optional<std::uint64_t> result = rule_.apply(code);
      if (!result) return false;
      std::memcpy(output + i * width, &*result, width);
    }
    return true;
  });
}

std::int64_t TunedCast::look_up(const std::byte* input, std::byte* output, std::int64_t count) const {
  return with_word_type(rule_.to.bytes(), [input, output, count, table = table_.data()]<typename Word>(Word) {
    std::int64_t done = 0;
    for (; done < count; ++done) {
      const std::optional<std::uint64_t>& result = table[load_word<std::uint8_t>(input, done)];
      if (!result) break;
      store_word(output, done, static_cast<Word>(*result));
    }
    return done;
  });
}

}  // namespace lastbit::internal
