#include "io/hex.hpp"

#include <algorithm>
#include <bit>

#include "io/text_lines.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view hex_separators = " \t\f\v,;";

struct HexWord {
  std::int64_t line = 0;
  std::uint64_t code = 0;
  int digits = 0;
};

HexWord parse_hex_word(std::string_view token, std::int64_t line) {
  constexpr std::string_view digits = "0123456789abcdef";
  const auto refuse = [&](std::string_view why) {
    fail("line {}: '{}' {}", line, printable(token, 40), why);
  };
  HexWord word{.line = line};
  const std::string lower = lowercase(token);
  for (const char c : std::string_view(lower).substr(lower.starts_with("0x") ? 2 : 0)) {
    if (c == '_') continue;
    if (const std::size_t digit = digits.find(c); digit != std::string_view::npos) {
      word.code = word.code << 4 | digit;
      ++word.digits;
    } else if (lower.find_first_not_of("0123456789abcdef_xz") == std::string::npos) {
      refuse("has bits that the simulation left unknown; initialise them");
    } else {
      refuse(fmt::format("is not a hex word; if the line is a title, give --read skip-lines={}", line));
    }
  }
  if (word.digits == 0) refuse("has no digits; write the file again");
  if (word.digits > 16) refuse("has more than 16 digits; write one element to a word");
  return word;
}

// The words of a file in turn, without comments and addresses.
class HexWords {
 public:
  explicit HexWords(TextLines lines) : lines_(lines) {}

  std::optional<HexWord> next() {
    while (const std::optional<std::string_view> token = next_token()) {
      if (token->starts_with('@')) {
        follow(parse_hex_word(token->substr(1), line_.number).code);
        continue;
      }
      address_ = address_.value_or(0) + 1;
      return parse_hex_word(*token, line_.number);
    }
    return std::nullopt;
  }

 private:
  // The first address may be any base.
  void follow(std::uint64_t address) {
    if (address_ && address != *address_) {
      fail("line {}: address @{:x} follows word @{:x}; write every word, in order", line_.number, address,
           *address_ - 1);
    }
    address_ = address;
  }

  std::optional<std::string_view> next_token() {
    std::string_view& rest = line_.text;
    while (true) {
      rest.remove_prefix(std::min(rest.find_first_not_of(hex_separators), rest.size()));
      if (rest.empty() || rest.starts_with("//") || rest.starts_with('#')) {
        if (!next_line()) return std::nullopt;
      } else if (rest.starts_with("/*")) {
        skip_block_comment();
      } else {
        const std::string_view token = rest.substr(0, rest.find_first_of(" \t\f\v,;/", 1));
        rest.remove_prefix(token.size());
        return token;
      }
    }
  }

  bool next_line() {
    const std::optional<TextLine> line = lines_.next();
    if (line) line_ = *line;
    return line.has_value();
  }

  void skip_block_comment() {
    const std::int64_t start = line_.number;
    line_.text.remove_prefix(2);
    while (line_.text.find("*/") == std::string_view::npos) {
      if (!next_line()) fail("line {}: the comment is never closed; the file may be truncated", start);
    }
    line_.text.remove_prefix(line_.text.find("*/") + 2);
  }

  TextLines lines_;
  TextLine line_;
  std::optional<std::uint64_t> address_;
};

struct HexSurvey {
  std::int64_t count = 0;
  std::int64_t lines = 0;
  std::int64_t columns = 0;
  std::optional<std::int64_t> uneven_line{};
  HexWord longest{};
  bool all_zero = true;
};

HexSurvey survey_hex(const TextLines& lines) {
  HexSurvey survey;
  HexWords words(lines);
  for (std::optional<HexWord> word = words.next(); word; ++survey.lines) {
    const std::int64_t line = word->line;
    std::int64_t count = 0;
    for (; word && word->line == line; word = words.next(), ++count) {
      if (word->digits > survey.longest.digits) survey.longest = *word;
      survey.all_zero = survey.all_zero && word->code == 0;
    }
    if (survey.lines == 0) survey.columns = count;
    if (count != survey.columns && !survey.uneven_line) survey.uneven_line = line;
    survey.count += count;
  }
  if (survey.count == 0) fail("holds no hex words; write it again");
  return survey;
}

Format hex_word_format(const HexSurvey& survey, const LoadOptions& options) {
  const int digits = survey.longest.digits;
  if (!options.format) return unsigned_format(static_cast<int>(std::bit_ceil((digits + 1U) / 2)));
  const Format& format = *options.format;
  if (digits > 2 * format.bytes()) {
    fail(
        "line {} has a word of {} digits, and {} takes {}; write one element to a word, or name another "
        "format",
        survey.longest.line, digits, format.name, 2 * format.bytes());
  }
  // Such floats would all be subnormal: it is likelier a dump of bytes, or of a narrower format.
  if (digits <= format.bytes() && format.is_float() && !survey.all_zero) {
    fail(
        "its words have {} digits at most, and {} takes {}; name the format that they have, or pad them with "
        "zeros",
        digits, format.name, 2 * format.bytes());
  }
  return unsigned_format(format.bytes());
}

}  // namespace

FileContents hex_contents(const InputFile& file, const LoadOptions& options, const ReadWords& words) {
  const InputFile text = decoded_text(file);
  const TextLines lines(text.bytes, words.skip_lines.value_or(0));
  const HexSurvey survey = survey_hex(lines);
  if (!options.shape && survey.uneven_line) {
    fail("line {} has not the {} words of the first, so lines are not rows; give the shape with --shape RxC",
         *survey.uneven_line, survey.columns);
  }
  const Shape shape = options.shape.value_or(shape_of_lines(survey.lines, survey.columns));
  if (element_count(shape) != survey.count) {
    fail("has {} words, but shape {} needs {}; check the shape", survey.count, bracketed(shape),
         element_count(shape));
  }
  Tensor tensor(hex_word_format(survey, options), shape);
  HexWords hex(lines);
  for (std::int64_t i = 0; i < survey.count; ++i) tensor.set_bits(i, hex.next()->code);
  return {.entries = {entry_of(tensor, "hex")}};
}

}  // namespace lastbit::internal
