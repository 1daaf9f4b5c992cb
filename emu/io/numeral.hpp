// Numbers as text spells them, and the codes that they stand for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lastbit/format.hpp"

namespace lastbit::internal {

struct Numeral {
  enum class Kind : std::uint8_t {
    integer,  ///< Digits alone, after any sign.
    decimal,
    exact,  ///< An infinity, a NaN or a hex float.
    bits,   ///< `0x3c00`.
  };

  Kind kind = Kind::integer;
  std::string plain{};  ///< As from_chars takes it, without the sign.
  bool negative = false;
  bool has_exponent = false;
  double magnitude = 0;
  int digits = 0;  ///< The significant ones that are written.
  int place = 0;   ///< The power of ten of the last of them.

  /// Nothing if `text` is no number, or is beyond a double. `mark` is the decimal one, `.` or `,`; the other
  /// may stand between thousands.
  [[nodiscard]] static std::optional<Numeral> parse(std::string_view text, char mark);

  /// The magnitude of an integer or of bits, if it has 64 bits or fewer.
  [[nodiscard]] std::optional<std::uint64_t> whole() const;
};

/// Whether a cell was meant as a number, though it may be a damaged or a missing one.
[[nodiscard]] bool is_meant_as_number(std::string_view text);

/// How many digits the writer of a file kept, as far as its numbers show.
class WrittenPrecision {
 public:
  void observe(const Numeral& numeral);
  /// The power of ten to which this numeral was rounded. `%g` drops the zeros at the end.
  [[nodiscard]] int place_of(const Numeral& numeral) const;

 private:
  int most_digits_ = 0;
  std::optional<int> first_place_;
  bool fixed_point_ = true;
};

/// The one code of `format` that prints as `numeral`, or with `nearest` the nearest. Otherwise throws
/// InputError, with a message that goes on from the numeral. For f64 it is always the nearest.
[[nodiscard]] std::uint64_t code_of_numeral(const Numeral& numeral, const Format& format,
                                            const WrittenPrecision& precision, bool nearest);

}  // namespace lastbit::internal
