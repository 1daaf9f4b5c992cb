#include "kernel/widening.hpp"

#include <cmath>

#include "exact/value.hpp"
#include "lastbit/detail/arithmetic.hpp"
#include "support/float_environment.hpp"

namespace lastbit::internal {
namespace {

// Both kinds of arithmetic take numbers that f32 holds, so their products are exact. Their differences are
// rounded to odd, which the one rounding that follows cannot tell from exact.
struct PlainWeightMath {
  using Value = Number;

  static Value of(const Number& number) { return number; }
  static Value times(const Value& x, const Value& y) { return detail::arithmetic::product(x, y); }
  static Value minus(const Value& x, const Value& y) {
    return detail::arithmetic::sum(x, detail::arithmetic::negated(y), Rounding::nearest_even);
  }
  static bool is_zero_or_nan(const Value& x) { return x.is_zero() || x.is_nan(); }
  static std::uint64_t code_of(const Value& x, const Format& format) {
    return encode(x.is_nan() ? detail::arithmetic::not_a_number : x, format).code;
  }
  static Value rounded(const Value& x, const Format& format) { return decode(code_of(x, format), format); }
};

struct HostWeightMath {
  using Value = double;

  static Value of(const Number& number) { return value_of(number); }
  static Value times(Value x, Value y) { return x * y; }
  static Value minus(Value x, Value y) {
    const double sum = x - y;
    const double from_y = sum - x;
    const double lost = (x - (sum - from_y)) - (y + from_y);
    const auto bits = std::bit_cast<std::uint64_t>(sum);
    if (lost == 0 || bits % 2 != 0 || !std::isfinite(sum)) return sum;
    return std::bit_cast<double>((lost > 0) == (sum > 0) ? bits + 1 : bits - 1);
  }
  static bool is_zero_or_nan(Value x) { return x == 0 || std::isnan(x); }
  [[gnu::always_inline]] static std::uint64_t code_of(Value x, const Format& format) {
    // Narrow weights are often zero, at random, so zeros take no branch of their own.
    const std::uint64_t zero = x == 0 && format.has_negative_zero() ? 1 : 0;
    const auto stand_in = std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) | zero * 1023 << 52);
    if (!is_ordinary(stand_in, format)) return code_at_the_edge(x, format);
    const std::uint64_t rebias = static_cast<std::uint64_t>(1023 - format.bias) << format.fraction_bits;
    const std::uint64_t magnitude = (kept_bits(std::abs(x), format) - rebias) & (zero - 1);
    return magnitude << format.padding_bits | std::uint64_t{std::signbit(x)} << (format.bits() - 1);
  }
  static Value rounded(Value x, const Format& format) {
    if (!is_ordinary(x, format)) return value_of(decode(code_of(x, format), format));
    return std::bit_cast<double>(kept_bits(x, format) << (52 - format.fraction_bits));
  }

 private:
  [[gnu::noinline]] static std::uint64_t code_at_the_edge(Value x, const Format& format) {
    return std::isnan(x) ? PlainWeightMath::code_of({.kind = Number::Kind::nan}, format)
                         : from_double(x, format).code;
  }
  // Within the normal binades but the last, rounding is an addition and a shift.
  static bool is_ordinary(Value x, const Format& format) {
    const std::uint64_t exponent = (std::bit_cast<std::uint64_t>(x) >> 52) % 2048;
    return format.is_float() && exponent - static_cast<std::uint64_t>(1024 - format.bias) <
                                    (std::uint64_t{1} << format.exponent_bits) - 3;
  }
  static std::uint64_t kept_bits(Value x, const Format& format) {
    const auto bits = std::bit_cast<std::uint64_t>(x);
    const int drop = 52 - format.fraction_bits;
    return (bits + (std::uint64_t{1} << (drop - 1)) - 1 + (bits >> drop) % 2) >> drop;
  }
};

// The weights of one line that share a scale and a zero point.
template <typename Math>
class WeightGroup {
 public:
  using Value = Math::Value;

  WeightGroup(const Widening& widening, const Value& scale, const Value& zero)
      : scale_(scale), zero_(zero), offset_(Math::times(zero, scale)) {
    if (widening.form == WidenForm::fused || widening.form == WidenForm::stepwise)
      offset_ = Math::rounded(offset_, widening.via.value_or(widening.format));
  }

  [[nodiscard]] Value scaled(const Value& q) const { return Math::times(q, scale_); }

  // Multiplying out keeps every bit, but not the sign of a zero, nor an infinite scale.
  [[nodiscard]] Value exact(const Value& q) const {
    const Value value = Math::minus(scaled(q), offset_);
    return Math::is_zero_or_nan(value) ? scaled(Math::minus(q, zero_)) : value;
  }

  [[nodiscard]] std::uint64_t widened(const Value& q, const Widening& widening) const {
    const Format& format = widening.format;
    if (widening.form == WidenForm::in_f32 && format.padding_bits > 0 && !widening.via) {
      // The unit is handed the f32 word, and ignores its low bits.
      const std::uint64_t word = Math::code_of(unrounded(q, widening.form, format), formats::f32);
      return word >> format.padding_bits << format.padding_bits;
    }
    if (!widening.via) return Math::code_of(unrounded(q, widening.form, format), format);
    return Math::code_of(Math::rounded(unrounded(q, widening.form, *widening.via), *widening.via), format);
  }

 private:
  [[nodiscard]] Value unrounded(const Value& q, WidenForm form, const Format& format) const {
    switch (form) {
      case WidenForm::fused: return Math::minus(Math::times(q, scale_), offset_);
      case WidenForm::fused_zero:
      case WidenForm::stepwise: return Math::minus(Math::rounded(Math::times(q, scale_), format), offset_);
      case WidenForm::difference: return Math::times(Math::rounded(Math::minus(q, zero_), format), scale_);
      case WidenForm::in_f32:
        return Math::rounded(Math::times(Math::rounded(Math::minus(q, zero_), formats::f32), scale_),
                             formats::f32);
      case WidenForm::unscaled: return Math::minus(q, zero_);
      case WidenForm::once: break;
    }
    return exact(q);
  }

  Value scale_;
  Value zero_;
  Value offset_;
};

template <typename Math, typename Word>
class BlockWidener {
 public:
  BlockWidener(const Widening& widening, const StoredWeights& stored, const Matrix& layout, std::byte* out)
      : widening_(widening), stored_(stored), layout_(layout), out_(out) {
    const Format& format = stored.codes.format;
    for (std::uint64_t code = 0; format.bytes() == 1 && code >> format.bits() == 0; ++code)
      values_.push_back(Math::of(decode(code, format)));
  }

  void run() {
    const bool scaled = widening_.scales && widening_.form != WidenForm::unscaled;
    const WeightGrid* scales = scaled ? &*widening_.scales : nullptr;
    const WeightGrid* zeros = widening_.zeros ? &*widening_.zeros : nullptr;
    const std::int64_t size = std::min(scales != nullptr ? scales->group : WeightGrid{}.group,
                                       zeros != nullptr ? zeros->group : WeightGrid{}.group);
    const auto group_at = [&](std::int64_t term) {
      const Site& site = stored_.terms[term];
      return site.phase == Site::nowhere ? -1 : site.k / size;
    };
    for (const Span& terms : runs_of_equal({0, std::ssize(stored_.terms)}, group_at)) {
      if (group_at(terms.first) < 0) {
        fill(terms, [](std::int64_t, std::int64_t) { return 0; });
        continue;
      }
      const std::int64_t k = stored_.terms[terms.first].k;
      read_grid(scales, k, detail::arithmetic::one, scales_);
      read_grid(zeros, k, {}, zeros_);
      groups_.clear();
      for (std::size_t line = 0; line < scales_.size(); ++line)
        groups_.emplace_back(widening_, scales_[line], zeros_[line]);
      fill_group(terms);
    }
  }

 private:
  using Value = Math::Value;

  void read_grid(const WeightGrid* grid, std::int64_t k, const Number& absent, std::vector<Value>& values) {
    values.assign(stored_.lines.count, Math::of(absent));
    if (grid == nullptr) return;
    const Matrix column = reader_.read(grid->values, stored_.batch, stored_.axis, stored_.lines,
                                       std::array{Span{k / grid->group, 1}});
    column.transposed().read_row(0, std::span(values), [&](std::uint64_t code) {
      const Value value = Math::of(decode(code, column.format));
      return column.format.bytes() > 4 ? Math::rounded(value, formats::f32) : value;
    });
  }

  void fill_group(Span terms) {
    const Matrix codes = stored_.codes;
    const auto count = static_cast<std::int64_t>(values_.size());
    const auto byte_at = [=](std::int64_t line, std::int64_t term) {
      return std::to_integer<std::int64_t>(codes.data[codes.offset(line, term)]) & (count - 1);
    };
    if (count == 0) {
      fill(terms, [&](std::int64_t line, std::int64_t term) {
        return groups_[line].widened(Math::of(decode(codes.at(line, term), codes.format)), widening_);
      });
    } else if (terms.count <= count && is_plain(formats::f16)) {
      fill_once<formats::f16>(terms, byte_at);
    } else if (terms.count <= count && is_plain(formats::bf16)) {
      fill_once<formats::bf16>(terms, byte_at);
    } else if (terms.count <= count) {
      fill(terms, [&](std::int64_t line, std::int64_t term) {
        return groups_[line].widened(values_[byte_at(line, term)], widening_);
      });
    } else {
      fill_table();
      fill(terms, [=, table = table_.data()](std::int64_t line, std::int64_t term) {
        return table[line * count + byte_at(line, term)];
      });
    }
  }

  void fill_table() {
    table_.resize(groups_.size() * values_.size());
    const auto tabulate = [&](const auto& code_of) {
      Word* entry = table_.data();
      for (const WeightGroup<Math>& group : groups_) {
        for (const Value& q : values_) *entry++ = static_cast<Word>(code_of(group, q));
      }
    };
    const auto once = [&](const WeightGroup<Math>& group, const Value& q) {
      return widening_.zeros ? group.exact(q) : group.scaled(q);
    };
    if (is_plain(formats::f16)) {
      tabulate(
          [&](const auto& group, const Value& q) { return Math::code_of(once(group, q), formats::f16); });
    } else if (is_plain(formats::bf16)) {
      tabulate(
          [&](const auto& group, const Value& q) { return Math::code_of(once(group, q), formats::bf16); });
    } else {
      tabulate([&](const auto& group, const Value& q) { return group.widened(q, widening_); });
    }
  }

  [[nodiscard]] bool is_plain(const Format& format) const {
    return widening_.form == WidenForm::once && !widening_.via && widening_.format == format;
  }

  // The usual case, with the format's shifts and bounds as constants.
  template <const Format& format, typename ByteAt>
  void fill_once(Span terms, const ByteAt byte_at) const {
    const WeightGroup<Math>* const groups = groups_.data();
    const Value* const values = values_.data();
    if (widening_.zeros) {
      fill(terms, [=](std::int64_t line, std::int64_t term) {
        return Math::code_of(groups[line].exact(values[byte_at(line, term)]), format);
      });
    } else {
      fill(terms, [=](std::int64_t line, std::int64_t term) {
        return Math::code_of(groups[line].scaled(values[byte_at(line, term)]), format);
      });
    }
  }

  template <typename CodeAt>
  void fill(Span terms, const CodeAt code_at) const {
    const std::int64_t lines = layout_.rows;
    const std::int64_t depth = layout_.columns;
    std::byte* const out = out_;
    if (layout_.column_stride == 1) {
      for (std::int64_t line = 0; line < lines; ++line) {
        for (std::int64_t term = terms.first; term < terms.end(); ++term)
          store_word(out, line * depth + term, static_cast<Word>(code_at(line, term)));
      }
      return;
    }
    for (std::int64_t term = terms.first; term < terms.end(); ++term) {
      for (std::int64_t line = 0; line < lines; ++line)
        store_word(out, term * lines + line, static_cast<Word>(code_at(line, term)));
    }
  }

  const Widening& widening_;
  const StoredWeights& stored_;
  Matrix layout_;
  std::byte* out_;
  OperandReader reader_;
  std::vector<Value> values_;  // Of each code, if a weight takes one byte.
  std::vector<Value> scales_;
  std::vector<Value> zeros_;
  std::vector<WeightGroup<Math>> groups_;
  std::vector<Word> table_;  // [line][code]
};

}  // namespace

Matrix widen(const Widening& widening, const StoredWeights& stored, std::vector<std::byte>& memory) {
  const DefaultFloatEnvironment environment;
  const Matrix& codes = stored.codes;
  const std::int64_t count = codes.rows * codes.columns;
  memory.resize(count * widening.format.bytes());
  // The result takes the layout of the codes, so that both are walked in order.
  const bool by_terms = std::abs(codes.column_stride) <= std::abs(codes.row_stride) || codes.rows == 1;
  const Matrix wide{.data = memory.data(),
                    .format = widening.format,
                    .rows = codes.rows,
                    .columns = codes.columns,
                    .row_stride = by_terms ? codes.columns : 1,
                    .column_stride = by_terms ? 1 : codes.rows};
  with_word_type(widening.format.bytes(), [&]<typename Word>(Word) {
    if constexpr (sizeof(Word) <= 4) {
      if (widening.path == Path::tuned) {
        BlockWidener<HostWeightMath, Word>(widening, stored, wide, memory.data()).run();
      } else {
        BlockWidener<PlainWeightMath, Word>(widening, stored, wide, memory.data()).run();
      }
    }
    for (std::int64_t i = 0; widening.then && i < count; ++i)
      store_word(memory.data(), i, static_cast<Word>(widening.then(load_word<Word>(memory.data(), i))));
  });
  return wide;
}

}  // namespace lastbit::internal
