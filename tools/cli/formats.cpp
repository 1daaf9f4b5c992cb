#include <cmath>
#include <memory>

#include "commands.hpp"
#include "format/names.hpp"
#include "report/table.hpp"
#include "support/fail.hpp"
#include "tensor/codes.hpp"
#include "tensor_argument.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

using internal::hex_code;
using internal::Row;

constexpr int max_listed_bits = 16;

// Exact: in decimal where that is short, and else as an odd number times a power of two.
std::string exact_text(std::uint64_t code, const Format& format) {
  const Number number = decode(code, format);
  const std::string sign = number.negative ? "-" : "";
  if (number.is_nan()) return "nan";
  if (number.is_infinite()) return sign + "inf";
  if (!format.is_float() || number.is_zero()) return sign + std::to_string(number.significand);
  const int zeros = std::countr_zero(number.significand);
  const std::uint64_t odd = number.significand >> zeros;
  const int exponent = number.exponent + zeros;
  if (exponent >= -10 && exponent + static_cast<int>(std::bit_width(odd)) <= 20) {
    return fmt::format("{:.{}f}", to_double(code, format), std::max(0, -exponent));
  }
  return odd == 1 ? fmt::format("{}2^{}", sign, exponent) : fmt::format("{}{}*2^{}", sign, odd, exponent);
}

Row limits_heading() {
  return {"format",          "sign/exponent/fraction", "bias",     "lowest", "largest",
          "smallest normal", "smallest subnormal",     "infinity", "NaN",    "-0"};
}

Row limits_of(const Format& format) {
  const std::uint64_t largest = detail::max_finite_magnitude(format);
  const std::string fields =
      fmt::format("{}/{}/{}", format.is_signed() ? 1 : 0, format.exponent_bits, format.fraction_bits);
  if (!format.is_float()) {
    return {std::string(format.name),
            fields,
            "-",
            exact_text(format.is_signed() ? largest + 1 : 0, format),
            exact_text(largest, format),
            "-",
            "-",
            "-",
            "-",
            "-"};
  }
  const auto value = [&](std::uint64_t magnitude, bool negative = false) {
    return magnitude > largest ? "-" : exact_text(detail::pack(negative, magnitude, format), format);
  };
  return {std::string(format.name),
          fields,
          std::to_string(format.bias),
          format.is_signed() ? value(largest, true) : value(0),
          value(largest),
          value(std::uint64_t{format.has_zero} << format.fraction_bits),
          format.has_zero && format.fraction_bits > 0 ? value(1) : "-",
          format.has_infinity() ? hex_code(detail::pack(false, largest + 1, format), format) : "-",
          format.has_nan() ? hex_code(nan_code(format), format) : "-",
          format.has_negative_zero() ? hex_code(detail::pack(true, 0, format), format) : "-"};
}

std::string every_format_text() {
  std::vector<Row> rows{limits_heading()};
  for (const Format& format : all_formats()) rows.push_back(limits_of(format));
  return internal::table_text(rows) +
         "\nAlso P3109's binary<K>p<P><s|u><e|f> (binary8p4se), integers of any width (s12, u3), and your "
         "own floats:\n"
         "[u]e<E>m<M>[b<bias>]<ieee|fn|fnuz|finite> (e5m3b12ieee). `lastbit formats NAME` shows other names "
         "and codes.\n";
}

std::string one_format_text(const Format& format) {
  const Row heading = limits_heading();
  const Row limits = limits_of(format);
  std::vector<Row> rows;
  for (std::size_t i = 0; i < heading.size(); ++i) {
    if (limits[i] != "-" || format.is_float()) rows.push_back({heading[i], limits[i]});
  }
  if (const std::string_view names = internal::other_names(format); !names.empty()) {
    rows.push_back({"other names", std::string(names)});
  }
  return internal::table_text(rows);
}

std::string codes_text(const Format& format) {
  if (format.bits() > max_listed_bits) {
    internal::fail("{} has 2^{} codes; --codes lists formats of up to {} bits", format.name, format.bits(),
                   max_listed_bits);
  }
  std::vector<Row> rows{{"code", "value"}};
  for (std::uint64_t code = 0; code >> format.bits() == 0; ++code) {
    rows.push_back({hex_code(code, format), exact_text(code, format)});
  }
  return internal::table_text(rows);
}

}  // namespace

void add_formats(const Command& program) {
  struct Arguments {
    Text name;
    bool codes = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = program.subcommand("formats", "List the number formats, or describe one");
  command.option("NAME", "FORMAT", "Show its limits, other names and, up to 8 bits, every code",
                 arguments->name);
  command.flag("--codes", "Show the codes alone, for formats of up to 16 bits", arguments->codes);
  command.action([arguments] {
    if (!arguments->name) {
      if (arguments->codes) internal::fail("--codes needs a format, as in `lastbit formats e4m3 --codes`");
      print(every_format_text());
    } else if (const Format format = parse_format(*arguments->name); arguments->codes) {
      print(codes_text(format));
    } else {
      print(one_format_text(format) + (format.bits() <= 8 ? "\n" + codes_text(format) : ""));
    }
    return Exit::success;
  });
}

}  // namespace lastbit::cli
