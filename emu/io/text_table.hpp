// The rows and cells of a text, found among its titles, comments and blank lines.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/read_words.hpp"
#include "io/text_lines.hpp"

namespace lastbit::internal {

struct TextRow {
  std::int64_t line = 0;
  std::int64_t index = 0;
  std::vector<std::string_view> cells{};
};

/// Holds no cells, but reads the text again for each pass.
class TextTable {
 public:
  /// Throws InputError unless the text has rows of one length, and one way to split them. `text` must outlive
  /// it.
  TextTable(std::string_view text, const ReadWords& words, const std::optional<Shape>& shape);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t columns() const { return columns_; }
  /// A space stands for any run of blanks.
  [[nodiscard]] char separator() const { return separator_; }
  /// The lines before the first row, other than comments.
  [[nodiscard]] std::int64_t titles() const { return titles_; }

  void for_each_row(const std::function<void(const TextRow&)>& visit) const;

 private:
  void find_first_row();
  void choose_separator(const ReadWords& words, const std::optional<Shape>& shape);
  void measure();
  void require_titles_hold_no_row() const;
  /// Returns the number of empty cells that it dropped from the start.
  std::int64_t split_cells(std::string_view line, std::vector<std::string_view>& cells) const;

  TextLines start_;
  TextLines first_row_;
  std::int64_t skipped_columns_;
  char separator_ = ' ';
  std::int64_t titles_ = 0;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
};

}  // namespace lastbit::internal
