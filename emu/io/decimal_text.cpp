#include "io/decimal_text.hpp"

#include <algorithm>
#include <bit>

#include "io/numeral.hpp"
#include "io/text_table.hpp"
#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

struct TextCell {
  std::int64_t line = 0;
  std::int64_t row = 0;
  std::int64_t column = 0;
  std::string_view text{};

  [[noreturn]] void refuse(std::string_view why) const {
    fail("line {}, cell {}: '{}' {}", line, column + 1, printable(text, 40), why);
  }
};

template <typename Visit>
void for_each_cell(const TextTable& table, const Visit& visit) {
  table.for_each_row([&](const TextRow& row) {
    for (std::int64_t column = 0; column < std::ssize(row.cells); ++column) {
      visit(TextCell{.line = row.line, .row = row.index, .column = column, .text = row.cells[column]});
    }
  });
}

// One cell that only a decimal point or only a decimal comma explains settles it for the file.
char find_decimal_mark(const TextTable& table) {
  std::optional<char> mark;
  std::optional<TextCell> doubtful;
  for_each_cell(table, [&](const TextCell& cell) {
    if (mark || cell.text.find_first_of(".,") == std::string_view::npos) return;
    const bool by_point = Numeral::parse(cell.text, '.').has_value();
    const bool by_comma = Numeral::parse(cell.text, ',').has_value();
    if (by_point != by_comma) mark = by_point ? '.' : ',';
    // Those who write 1.234 for a thousand and more put semicolons between their cells.
    const bool either_is_usual = table.separator() == ';' || cell.text.find(',') != std::string_view::npos;
    if (by_point && by_comma && either_is_usual && !doubtful) doubtful = cell;
  });
  if (!mark && doubtful) {
    doubtful->refuse(
        "could have a decimal mark or one between thousands; give --read decimal-point or --read "
        "decimal-comma");
  }
  return mark.value_or('.');
}

Numeral numeral_in(const TextCell& cell, char mark) {
  if (std::optional<Numeral> numeral = Numeral::parse(cell.text, mark)) return *std::move(numeral);
  if (cell.text.empty()) cell.refuse("is empty; fill every cell, with nan for a NaN");
  if (Numeral::parse(cell.text, mark == '.' ? ',' : '.')) {
    cell.refuse(fmt::format("does not suit the decimal {} of this file; write all numbers alike",
                            mark == '.' ? "point" : "comma"));
  }
  if (cell.text.find_first_not_of("0123456789abcdefABCDEF_") == std::string_view::npos) {
    cell.refuse("is not a decimal number in the range of f64; if the file has hex words, give --read hex");
  }
  cell.refuse(
      fmt::format("is not a number in the range of f64; repair it, with nan for a NaN{}",
                  cell.row == 0 ? fmt::format(", or for a title give --read skip-lines={}", cell.line) : ""));
}

// Whether cells count up from 0 or 1, as the labels that pandas and R add do.
class CountingCells {
 public:
  void observe(const Numeral& numeral, std::int64_t position) {
    if (position == 0) first_ = numeral.magnitude;
    counts_ = counts_ && numeral.kind == Numeral::Kind::integer && !numeral.negative && first_ <= 1 &&
              numeral.magnitude == first_ + static_cast<double>(position);
  }
  [[nodiscard]] bool counts() const { return counts_; }
  [[nodiscard]] bool counts_from_zero() const { return counts_ && first_ == 0; }

 private:
  double first_ = 0;
  bool counts_ = true;
};

struct TextSurvey {
  WrittenPrecision precision{};
  CountingCells first_row{};
  CountingCells first_column{};
  TextCell first{};
  std::vector<double> first_integers{};  // Among the first two cells.
  std::optional<TextCell> zero_padded{};
  std::optional<TextCell> value{};  // One that cannot be among bit patterns.
  int hex_digits = 0;               // Of the longest cell that starts with 0x.
  bool has_fractions = false;
  bool has_points = false;
  bool could_be_hex = true;  // Of one width, and without a sign or a mark.

  void observe(const TextCell& cell, const Numeral& numeral) {
    if (cell.row == 0 && cell.column == 0) first = cell;
    if (cell.row == 0) first_row.observe(numeral, cell.column);
    if (cell.row == 0 && cell.column < 2 && numeral.kind == Numeral::Kind::integer && !numeral.negative)
      first_integers.push_back(numeral.magnitude);
    if (cell.column == 0) first_column.observe(numeral, cell.row);
    precision.observe(numeral);
    has_fractions = has_fractions || numeral.kind == Numeral::Kind::decimal;
    has_points = has_points || cell.text.find_first_of(".,") != std::string_view::npos;
    could_be_hex = could_be_hex && cell.text.size() == first.text.size() &&
                   cell.text.find_first_not_of("0123456789eE") == std::string_view::npos;
    if (numeral.kind == Numeral::Kind::bits) {
      hex_digits = std::max(hex_digits, numeral.digits);
      return;
    }
    if (!value && cell.text != "0") value = cell;  // %#x prints a zero without its 0x.
    const std::string_view text = cell.text;
    if (!zero_padded && text.size() > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9')
      zero_padded = cell;
  }
};

void require_decimal(const TextTable& table, const TextSurvey& survey, const std::optional<Format>& format,
                     const ReadWords& words) {
  if (words.kind || words.decimal_mark || words.bits || survey.has_points) return;
  if (survey.could_be_hex && format && format->is_float() &&
      std::ssize(survey.first.text) == 2 * format->bytes()) {
    survey.first.refuse(fmt::format(
        "and all the rest could be values or the bits of {} in hex; give --read text or --read hex",
        format->name));
  }
  if (survey.zero_padded) {
    survey.zero_padded->refuse(fmt::format(
        "starts with a zero, as hex words {}do; give --read hex, or --read text for decimal integers",
        table.separator() == ',' ? "and the digits after a decimal comma " : ""));
  }
}

void require_no_labels(const TextTable& table, const TextSurvey& survey, const ReadWords& words) {
  const bool header = survey.has_fractions ? survey.first_row.counts() &&
                                                 (table.columns() > 1 || survey.first_row.counts_from_zero())
                                           : survey.first_row.counts_from_zero() && table.columns() > 1;
  if (header && table.rows() > 1 && table.titles() == 0 && !words.skip_lines) {
    fail(
        "line {} counts up, as the header that pandas adds does; give --read skip-lines={} if it is one, or "
        "--read skip-lines=0 if it is data",
        survey.first.line, survey.first.line);
  }
  const std::vector<double> size{static_cast<double>(table.rows() - 1), 2};
  if (table.columns() == 2 && survey.has_fractions && survey.first_integers == size && !words.skip_lines) {
    fail(
        "line {} could be the size of the rest; give --read skip-lines={} if it is, or --read skip-lines=0 "
        "if it is data",
        survey.first.line, survey.first.line);
  }
  const bool stands_out =
      survey.has_fractions || table.titles() > 0 || words.skip_lines > 0 || table.rows() > 3;
  if (survey.first_column.counts() && stands_out && table.rows() > 1 && table.columns() > 1 &&
      !words.skip_columns) {
    fail(
        "its first column counts up, as row numbers do; give --read skip-columns=1 if they are, or --read "
        "skip-columns=0 if it is data");
  }
}

// A shape may fold the rows further or spell out a flat list, but never cut rows elsewhere.
Shape folded_shape(const TextTable& table, const std::optional<Shape>& wanted) {
  if (!wanted) return shape_of_lines(table.rows(), table.columns());
  if (element_count(*wanted) == table.rows() * table.columns()) {
    if (table.rows() == 1 || table.columns() == 1) return *wanted;
    std::int64_t trailing = 1;
    for (std::size_t axis = wanted->size(); axis-- > 0;) {
      trailing *= (*wanted)[axis];
      if (trailing == table.columns()) return *wanted;
    }
  }
  fail("has {} rows of {} numbers, which do not make shape {}; check it, or leave it out", table.rows(),
       table.columns(), bracketed(*wanted));
}

// A signed dump of the bits has negative numbers.
std::uint64_t bits_in(const TextCell& cell, const Numeral& numeral, const Format& word) {
  const std::optional<std::uint64_t> whole = numeral.whole();
  const std::uint64_t all = detail::low_bits(word.bits());
  if (!whole || *whole > (numeral.negative ? all / 2 + 1 : all)) {
    cell.refuse(fmt::format("is not a pattern of {} bits; name the format that the file has", word.bits()));
  }
  return (numeral.negative ? 0 - *whole : *whole) & all;
}

Format text_format(const TextSurvey& survey, const std::optional<Format>& format, bool bits) {
  if (!bits) return format == formats::tf32 ? formats::f32 : format.value_or(formats::f64);
  if (!format) {
    if (survey.hex_digits == 0)
      fail("bit patterns in decimal do not say their format; name it, for example --format bf16");
    return unsigned_format(static_cast<int>(std::bit_ceil((survey.hex_digits + 1U) / 2)));
  }
  if (format->is_float() && survey.hex_digits > 1 && survey.hex_digits <= format->bytes()) {
    fail(
        "its words have {} digits at most, and {} takes {}; name the format that they have, or pad them with "
        "zeros",
        survey.hex_digits, format->name, 2 * format->bytes());
  }
  return unsigned_format(format->bytes());
}

std::vector<std::string> text_notes(const TextTable& table, char mark) {
  const char separator = table.separator();
  const std::string between = separator == ' '    ? "blanks"
                              : separator == '\t' ? "tabs"
                                                  : fmt::format("'{}'", separator);
  std::vector<std::string> notes{
      fmt::format("cells separated by {}, decimal {}", between, mark == '.' ? "point" : "comma")};
  if (table.titles() > 0) notes.push_back(fmt::format("title lines passed over: {}", table.titles()));
  return notes;
}

}  // namespace

FileContents text_contents(const InputFile& file, const LoadOptions& options, const ReadWords& words) {
  const DefaultFloatEnvironment environment;
  const InputFile text = decoded_text(file);
  const TextTable table(text.bytes, words, options.shape);
  const char mark = words.decimal_mark ? *words.decimal_mark : find_decimal_mark(table);

  TextSurvey survey;
  for_each_cell(table, [&](const TextCell& cell) { survey.observe(cell, numeral_in(cell, mark)); });
  // A shape that fits shows that no row or column is a label.
  if (!options.shape || element_count(*options.shape) != table.rows() * table.columns())
    require_no_labels(table, survey, words);
  require_decimal(table, survey, options.format, words);
  if (survey.hex_digits > 0 && survey.value && !words.bits) {
    survey.value->refuse("is a value, but cells with 0x are bit patterns; write all numbers alike");
  }

  const bool bits = words.bits || words.packed || survey.hex_digits > 0;
  const Format format = text_format(survey, options.format, bits);
  Tensor tensor(format, folded_shape(table, options.shape));
  std::int64_t index = 0;
  for_each_cell(table, [&](const TextCell& cell) {
    const Numeral numeral = numeral_in(cell, mark);
    if (bits) {
      tensor.set_bits(index++, bits_in(cell, numeral, format));
      return;
    }
    try {
      tensor.set_bits(index++, code_of_numeral(numeral, format, survey.precision, words.nearest));
    } catch (const InputError& error) {
      cell.refuse(error.what());
    }
  });
  return {.entries = {entry_of(tensor, bits ? "bit patterns" : "decimal")}, .notes = text_notes(table, mark)};
}

}  // namespace lastbit::internal
