#include "format/spelled.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"

namespace lastbit::internal {
namespace {

constexpr int max_exponent_bits = 16;
constexpr int max_bias = 1 << max_exponent_bits;

class NameScanner {
 public:
  explicit NameScanner(std::string_view name) : rest_(name) {}

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  /// `token`, then a number that is small enough for sums of a few not to overflow.
  bool take(std::string_view token, int& number) {
    if (!rest_.starts_with(token)) return false;
    const auto [end, error] =
        std::from_chars(rest_.data() + token.size(), rest_.data() + rest_.size(), number);
    if (error != std::errc{} || number < -(1 << 24) || number > 1 << 24) return false;
    rest_.remove_prefix(end - rest_.data());
    return true;
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// A format only points at its name, and is copied freely, so the text stays for as long as the process.
Format with_lasting_name(Format format, std::string_view name) {
  format.name = name;
  require_valid(format);
  for (const Format& known : all_formats()) {
    format.name = known.name;
    if (format == known && !name.starts_with("binary")) return known;  // P3109's keep their own names.
  }
  static std::mutex mutex;
  static std::set<std::string> names;
  const std::scoped_lock lock(mutex);
  format.name = *names.emplace(name).first;
  return format;
}

// For shifts by widths that are yet to be checked.
int half_range(int exponent_bits) { return 1 << (std::clamp(exponent_bits, 1, max_exponent_bits) - 1); }

std::optional<Format> spelled_p3109(std::string_view name) {
  NameScanner scanner(name);
  int width = 0;
  int precision = 0;
  if (!(scanner.take("binary", width) || scanner.take("p3109_k", width)) || !scanner.take("p", precision))
    return {};
  const std::string_view suffix = scanner.rest();
  if (suffix != "se" && suffix != "sf" && suffix != "ue" && suffix != "uf") {
    fail(
        "a P3109 name ends in s or u (signed, unsigned) and e or f (with infinities, finite), as binary8p4se "
        "does");
  }
  const bool is_signed = suffix[0] == 's';
  const int exponent_bits = width - precision + (is_signed ? 0 : 1);
  if (width < 3 || precision < 1 || exponent_bits < 1) {
    fail("P3109 has no {}; it needs 3 bits or more, and a precision from 1 to the width less any sign", name);
  }
  const Specials finite = is_signed ? Specials::nan_negative_zero : Specials::nan_all_ones;
  const Specials extended = is_signed ? Specials::inf_nan_negative_zero : Specials::inf_nan_all_ones;
  return with_lasting_name({.exponent_bits = exponent_bits,
                            .fraction_bits = precision - 1,
                            .bias = half_range(exponent_bits),
                            .specials = suffix[1] == 'e' ? extended : finite,
                            .unsigned_float = !is_signed},
                           fmt::format("binary{}p{}{}", width, precision, suffix));
}

std::optional<Format> spelled_integer(std::string_view name) {
  NameScanner scanner(name);
  int width = 0;
  const bool is_signed = scanner.take("s", width) || scanner.take("int", width);
  if (!(is_signed || scanner.take("u", width) || scanner.take("uint", width)) || !scanner.rest().empty())
    return {};
  return with_lasting_name({.kind = is_signed ? Format::Kind::signed_integer : Format::Kind::unsigned_integer,
                            .fraction_bits = width - (is_signed ? 1 : 0)},
                           fmt::format("{}{}", is_signed ? 's' : 'u', width));
}

std::optional<Format> spelled_float(std::string_view name) {
  NameScanner scanner(name);
  Format format{.unsigned_float = scanner.take("u")};
  if (!scanner.take("e", format.exponent_bits) || !scanner.take("m", format.fraction_bits)) return {};
  const bool has_bias = scanner.take("b", format.bias);
  const std::string_view suffix = scanner.rest();
  if (suffix.empty()) {
    fail(
        "format '{}' does not say which codes are special; add ieee (infinities and NaNs), fn (the top code "
        "is "
        "NaN), fnuz (the code of -0 is NaN) or finite",
        name);
  }
  if (suffix == "fn") {
    format.specials = Specials::nan_all_ones;
  } else if (suffix == "fnuz") {
    format.specials = Specials::nan_negative_zero;
  } else if (suffix == "finite") {
    format.specials = Specials::none;
  } else if (suffix != "ieee") {
    return {};
  }
  if (!has_bias) format.bias = half_range(format.exponent_bits) - (suffix == "fnuz" ? 0 : 1);
  return with_lasting_name(format, name);
}

}  // namespace

std::optional<Format> spelled_format(std::string_view name) {
  if (auto format = spelled_p3109(name)) return format;
  if (auto format = spelled_integer(name)) return format;
  return spelled_float(name);
}

void require_valid(const Format& format) {
  const auto require = [&](bool kept, std::string_view rule) {
    if (!kept) fail("format '{}' cannot be used: {}", format.name, rule);
  };
  const auto within = [](int value, int low, int high) { return value >= low && value <= high; };
  if (!format.is_float()) {
    require(format.exponent_bits == 0 && format.padding_bits == 0 && !format.unsigned_float &&
                within(format.fraction_bits, 0, 64) && within(format.bits(), 1, 64),
            "an integer has 1 to 64 bits, and no exponent or padding");
    return;
  }
  require(within(format.exponent_bits, 1, max_exponent_bits) && within(format.fraction_bits, 0, 52) &&
              within(format.padding_bits, 0, 63) && format.bits() <= 64 &&
              format.exponent_bits + format.fraction_bits < 64,
          "a float has 1 to 16 exponent bits, up to 52 fraction bits, and at most 63 bits beside a sign");
  require(within(format.bias, -max_bias, max_bias), "the bias must lie within 65536 of zero");
  require(format.specials != Specials::ieee || format.fraction_bits > 0, "IEEE's NaNs need a fraction bit");
  require(!detail::nan_is_negative_zero(format) || (format.is_signed() && format.has_zero),
          "a NaN in the place of -0 needs a sign and a zero");
  require(within(format.exponent_bits + format.fraction_bits, 2, 63) || format.specials == Specials::none ||
              format.specials == Specials::nan_negative_zero,
          "it has too few codes for its special values");
}

}  // namespace lastbit::internal
