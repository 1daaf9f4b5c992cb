#include "norms/problem.hpp"

#include <cmath>

#include "exact/value.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::norms {

using namespace internal;

namespace {

constexpr std::array<std::string_view, 3> kind_names{"softmax", "rms-norm", "layer-norm"};
constexpr std::int64_t longest_row = 1 << 24;

bool is_supported(const Format& format) {
  return format == formats::f16 || format == formats::bf16 || format == formats::f32 ||
         format == formats::f64;
}

Values column_operand(const std::optional<Tensor>& operand, std::string_view name, std::string_view flag,
                      const Shape& shape, double absent) {
  const std::int64_t n = shape.back();
  if (!operand) return Values(n, absent);
  require_supported(operand->format(), name, flag);
  if (operand->size() != n || (operand->rank() > 0 && operand->shape().back() != n)) {
    fail("{} is {}, but X is {} and needs [{}]; to normalise over several axes, join them into the last",
         name, bracketed(operand->shape()), bracketed(shape), n);
  }
  return read_values(*operand, 0, n);
}

}  // namespace

void require_supported(const Format& format, std::string_view holder, std::string_view flag) {
  require_float(format, holder, flag);
  if (!is_supported(format)) {
    fail("{} is {}, but a softmax or a norm takes f16, bf16, f32 or f64; convert it with lastbit cast",
         holder, format.name);
  }
}

void require_short_row(std::int64_t n) {
  if (n > longest_row) fail("a row has {} elements, and the limit is {}", grouped(n), grouped(longest_row));
}

std::string_view name_of(Kind kind) { return kind_names.at(static_cast<std::size_t>(kind)); }

std::optional<Kind> find_kind(std::string_view name) {
  std::string key(name);
  std::ranges::replace(key, '_', '-');
  const auto* found = std::ranges::find(kind_names, key);
  return found == kind_names.end() ? std::nullopt
                                   : std::optional(static_cast<Kind>(found - kind_names.begin()));
}

Problem::Problem(const Call& call, const Format& out_format)
    : kind(call.kind),
      x(call.x),
      has_weight(call.weight.has_value()),
      has_bias(call.bias.has_value()),
      eps(call.eps),
      out(out_format),
      work(x.format() == formats::f64 && out == formats::f64 ? formats::f64 : formats::f32) {
  require_supported(x.format(), "X", "--format");
  require_supported(out, "the output", "--out-format");
  if (x.rank() == 0) fail("X is a single number, so it has no last axis; give it the shape [1]");
  if (x.size() == 0) fail("shape {} has no elements, so there is nothing to judge", bracketed(x.shape()));
  if (!std::isfinite(eps) || eps < 0) fail("eps is {}, but must be a finite number of 0 or more", eps);
  n = x.shape().back();
  rows = x.size() / n;
  require_short_row(n);
  weight = column_operand(call.weight, "the weight", "--w-format", x.shape(), 1);
  bias = column_operand(call.bias, "the bias", "--b-format", x.shape(), 0);
  if (out.bytes() == 2) casts.push_back(out);
  if (!is_softmax() && x.format().bytes() == 2 && x.format() != out) casts.push_back(x.format());
  for (const Format& format : casts) {
    const auto is_inexact = [&](double value) { return !same_value(rounded(value, format), value); };
    has_wider_operands |= std::ranges::any_of(weight, is_inexact) || std::ranges::any_of(bias, is_inexact);
  }
}

Values Problem::row(std::int64_t index) const { return read_values(x, index * n, n); }

std::string Problem::row_name(std::int64_t index) const {
  if (x.rank() <= 2) return std::to_string(index);
  return bracketed(unflatten(index, Shape(x.shape().begin(), x.shape().end() - 1)));
}

std::string_view Problem::spread_name() const {
  constexpr std::array<std::string_view, 3> names{"sum of exponentials", "mean square", "variance"};
  return names.at(static_cast<std::size_t>(kind));
}

Tensor output_under_test(const Call& call, const Tensor& got, const std::optional<Format>& format) {
  if (got.shape() != call.x.shape()) {
    fail("mismatched shapes: the output under test is {}, but X is {}; check the files and any transposes",
         bracketed(got.shape()), bracketed(call.x.shape()));
  }
  const bool bare = got.format() == unsigned_format(call.x.format().bytes());
  const Format wanted = format.value_or(bare ? call.x.format() : got.format());
  return about("the output under test", [&] { return interpret(got, wanted); });
}

std::optional<Format> carried_format(const Tensor& got, const std::optional<Format>& format) {
  if (!format || !got.format().is_float() || got.format().bytes() <= format->bytes()) return std::nullopt;
  bool exact = true;
  for_each_chunk(got, [&](std::int64_t, std::span<const std::uint64_t> codes) {
    exact = exact && std::ranges::none_of(codes, [&](std::uint64_t code) {
              const Number number = decode(code, got.format());
              return number.is_finite() && encode(number, *format).inexact;
            });
  });
  return exact ? format : std::nullopt;
}

Values read_values(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  Values values(count);
  const Format format = tensor.format();
  const std::int64_t end = std::min(first + count, tensor.size());
  std::array<std::uint64_t, 256> codes{};
  for (std::int64_t at = std::max<std::int64_t>(first, 0); at < end; at += std::ssize(codes)) {
    const std::int64_t length = std::min(std::ssize(codes), end - at);
    read_codes(tensor, at, std::span(codes).first(length));
    for (std::int64_t i = 0; i < length; ++i) values[at - first + i] = value_of(decode(codes[i], format));
  }
  return values;
}

double rounded(double value, const Format& format, Rounding mode) {
  if (format.fraction_bits == formats::f64.fraction_bits) return value;
  if (format.fraction_bits == formats::f32.fraction_bits && mode == Rounding::nearest_even)
    return static_cast<float>(value);
  return value_of(decode(from_double(value, format, mode).code, format));
}

double unit_roundoff(const Format& format) { return two_to(-format.fraction_bits - 1); }

double least_normal(const Format& format) { return two_to(format.min_exponent()); }

double largest_finite(const Format& format) { return two_to(format.bias) * (2 - 2 * unit_roundoff(format)); }

bool same_value(double a, double b) {
  return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

void for_rows(const Problem& problem, std::int64_t first, std::int64_t count, int threads,
              const std::function<void(std::int64_t)>& visit) {
  const std::int64_t batch = ceil_div(std::int64_t{1} << 15, problem.n);
  parallel_for(ceil_div(count, batch), threads, [&]() -> Task {
    return [&](std::int64_t task) {
      for (std::int64_t i = task * batch; i < std::min((task + 1) * batch, count); ++i) visit(first + i);
    };
  });
}

}  // namespace lastbit::norms
