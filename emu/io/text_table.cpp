#include "io/text_table.hpp"

#include <algorithm>

#include "io/numeral.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view text_blanks = " \t\f\v";
// All that may stand between cells, whichever the separator is.
constexpr std::string_view between_cells = " \t\f\v,;|\"";

bool is_text_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }

std::string_view first_token(std::string_view text) {
  text = trimmed_of(text, between_cells);
  return text.substr(0, text.find_first_of(between_cells));
}

std::string_view last_token(std::string_view text) {
  text = trimmed_of(text, between_cells);
  return text.substr(text.find_last_of(between_cells) + 1);
}

// A comment starts the line or follows a blank, so 5% and 1.#INF are none. Nor is a spreadsheet's #N/A.
std::string_view without_comment(std::string_view line) {
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if ((c != '#' && c != '/' && c != '%') || (i > 0 && !is_text_blank(line[i - 1]))) continue;
    const std::string_view rest = line.substr(i);
    if (c == '%' && line.find_first_not_of(text_blanks) != i) break;
    if (c == '/' ? rest.starts_with("//") : !is_meant_as_number(first_token(rest.substr(0, 16)))) {
      return line.substr(0, i);
    }
  }
  return line;
}

// The next line that holds more than separators, without its comment.
std::optional<TextLine> next_filled(TextLines& lines) {
  while (std::optional<TextLine> line = lines.next()) {
    line->text = without_comment(line->text);
    if (line->text.find_first_not_of(" \t\f\v,;|") == std::string_view::npos) continue;
    // A spreadsheet may quote the cells of a blank row. pandas writes a NaN that is alone on its line as "".
    if (line->text != "\"\"" && line->text.find_first_not_of(between_cells) == std::string_view::npos)
      continue;
    return line;
  }
  return std::nullopt;
}

// What stands between the cells, outside quotes.
struct SeparatorSigns {
  bool semicolon = false;
  bool bar = false;
  bool tab = false;
  bool space = false;
  bool comma = false;
  bool comma_outside_number = false;

  void observe(std::string_view line) {
    line = trimmed_of(line, " \t\f\v;|");
    bool quoted = false;
    for (std::size_t i = 0; i < line.size(); ++i) {
      const char c = line[i];
      if (c == '"') quoted = !quoted;
      if (quoted) continue;
      semicolon = semicolon || c == ';';
      bar = bar || c == '|';
      tab = tab || c == '\t';
      space = space || is_text_blank(c);
      if (c != ',') continue;
      comma = true;
      comma_outside_number = comma_outside_number || i == 0 || i + 1 == line.size() || line[i - 1] == '"' ||
                             line[i + 1] < '0' || line[i + 1] > '9';
    }
  }
};

bool is_one_number_to_a_line(TextLines lines) {
  while (const std::optional<TextLine> line = next_filled(lines)) {
    const std::string_view text = trimmed_of(line->text, " \t\f\v;|");
    if (!Numeral::parse(text, ',') && !Numeral::parse(text, '.')) return false;
  }
  return true;
}

std::string_view unquoted_cell(std::string_view cell) {
  cell = trimmed_of(cell, text_blanks);
  const bool quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return quoted ? trimmed_of(cell.substr(1, cell.size() - 2), text_blanks) : cell;
}

}  // namespace

TextTable::TextTable(std::string_view text, const ReadWords& words, const std::optional<Shape>& shape)
    : start_(text, words.skip_lines.value_or(0)),
      first_row_(start_),
      skipped_columns_(words.skip_columns.value_or(0)) {
  if (text.starts_with("%%MatrixMarket"))
    fail("is in Matrix Market's format; save the dense matrix as .npy or CSV");
  find_first_row();
  choose_separator(words, shape);
  measure();
  require_titles_hold_no_row();
}

void TextTable::find_first_row() {
  std::optional<TextLine> last;
  for (TextLines lines = start_; const std::optional<TextLine> line = next_filled(lines);
       first_row_ = lines) {
    if (is_meant_as_number(skipped_columns_ > 0 ? last_token(line->text) : first_token(line->text))) return;
    last = line;
    ++titles_;
  }
  if (!last) fail("holds no numbers; write it again");
  if (last->text.ends_with("]]"))
    fail("looks like a printed array, which may have lost digits; write it with numpy.save or numpy.savetxt");
  fail(
      "no line starts with a number (line {} is '{}'); if rows have labels give --read skip-columns=1, and "
      "for hex words --read hex",
      last->number, printable(last->text, 40));
}

void TextTable::choose_separator(const ReadWords& words, const std::optional<Shape>& shape) {
  SeparatorSigns signs;
  for (TextLines lines = first_row_; const std::optional<TextLine> line = next_filled(lines);) {
    signs.observe(line->text);
  }
  if (signs.semicolon || signs.bar) {
    separator_ = signs.semicolon ? ';' : '|';
  } else if (signs.comma_outside_number) {
    separator_ = ',';
  } else if (signs.tab) {
    separator_ = '\t';
  } else if (signs.comma && (!signs.space || skipped_columns_ > 0) && words.decimal_mark != ',') {
    separator_ = ',';
    const bool settled = words.decimal_mark || (shape && shape->size() > 1 && shape->back() == 2);
    if (!settled && is_one_number_to_a_line(first_row_)) {
      TextLines lines = first_row_;
      fail(
          "its lines, such as '{}', could each be one number or several; give --read decimal-comma for one, "
          "or --read decimal-point for several",
          printable(next_filled(lines)->text, 40));
    }
  }
}

std::int64_t TextTable::split_cells(std::string_view line, std::vector<std::string_view>& cells) const {
  cells.clear();
  // MATLAB ends a row with a semicolon.
  line = line.substr(0, line.find_last_not_of(" \t\f\v;|") + 1);
  bool quoted = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    if (i < line.size()) {
      if (line[i] == '"') quoted = !quoted;
      if (quoted || !(separator_ == ' ' ? is_text_blank(line[i]) : line[i] == separator_)) continue;
    }
    if (separator_ != ' ' || i > start) cells.push_back(unquoted_cell(line.substr(start, i - start)));
    start = i + 1;
  }
  cells.erase(cells.begin(), cells.begin() + std::min<std::int64_t>(skipped_columns_, std::ssize(cells)));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  const auto first = std::ranges::find_if(cells, [](std::string_view cell) { return !cell.empty(); });
  const std::int64_t indent = first - cells.begin();
  cells.erase(cells.begin(), first);
  return indent;
}

void TextTable::measure() {
  std::vector<std::string_view> cells;
  std::int64_t first_line = 0;
  std::int64_t first_indent = 0;
  for (TextLines lines = first_row_; const std::optional<TextLine> line = next_filled(lines); ++rows_) {
    const std::int64_t indent = split_cells(line->text, cells);
    if (cells.empty()) fail("line {} has no numbers in its cells; write nan for a NaN", line->number);
    if (rows_ == 0) {
      columns_ = std::ssize(cells);
      first_line = line->number;
      first_indent = indent;
    }
    if (indent == first_indent && std::ssize(cells) == columns_) continue;
    if (rows_ == 1 && indent + 1 == first_indent && std::ssize(cells) == columns_ + 1) {
      fail(
          "line {} starts with an empty cell; fill it, or if it is a header over labelled rows give --read "
          "skip-lines={},skip-columns=1",
          first_line, first_line);
    }
    if (!is_meant_as_number(cells.front())) {
      fail("line {}: '{}' is not a number; remove the line, or start it with #", line->number,
           printable(cells.front(), 40));
    }
    fail("line {} has {} cells{}, but line {} has {}; {}", line->number, cells.size(),
         indent > first_indent ? " after an empty one" : "", first_line, columns_,
         rows_ == 1
             ? fmt::format("fill every cell, or if that is a title give --read skip-lines={}", first_line)
             : "fill every cell, with nan for a NaN");
  }
}

// A first row with a damaged first cell must not pass for a title, nor a column of NaNs for padding.
void TextTable::require_titles_hold_no_row() const {
  TextLines lines = start_;
  std::vector<std::string_view> cells;
  for (std::int64_t i = 0; i < titles_; ++i) {
    const TextLine line = *next_filled(lines);
    split_cells(line.text, cells);
    TextLines rows = first_row_;
    if (i + 1 == titles_ && separator_ != ' ' && std::ssize(cells) > columns_ &&
        std::ranges::count(line.text, separator_) ==
            std::ranges::count(next_filled(rows)->text, separator_)) {
      fail(
          "line {} names {} columns, but {} have numbers; fill every cell, with nan for a NaN, or give "
          "--read skip-lines={}",
          line.number, cells.size(), columns_, line.number);
    }
    const std::int64_t numbers = std::ranges::count_if(cells, is_meant_as_number);
    const bool has_letter =
        std::ranges::any_of(lowercase(line.text), [](char c) { return c >= 'a' && c <= 'z' && c != 'e'; });
    const bool has_digit = line.text.find_first_of("0123456789") != std::string_view::npos;
    if (numbers >= columns_ || (numbers > 0 && std::ssize(cells) == columns_) || (has_digit && !has_letter)) {
      fail("line {}, '{}', could be a title or a damaged row; repair it, or give --read skip-lines={}",
           line.number, printable(line.text, 40), line.number);
    }
  }
}

void TextTable::for_each_row(const std::function<void(const TextRow&)>& visit) const {
  TextRow row;
  for (TextLines lines = first_row_; const std::optional<TextLine> line = next_filled(lines); ++row.index) {
    row.line = line->number;
    split_cells(line->text, row.cells);
    visit(row);
  }
}

}  // namespace lastbit::internal
