// What the readers of decimal and hex text share.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "io/input_file.hpp"

namespace lastbit::internal {

/// Whether the start of a file has a byte-order mark, or no control characters but those of text.
[[nodiscard]] bool looks_like_text(std::string_view bytes);

/// Without its byte-order mark, and converted if that says UTF-16.
[[nodiscard]] InputFile decoded_text(const InputFile& file);

[[nodiscard]] std::string_view trimmed_of(std::string_view text, std::string_view characters);

struct TextLine {
  std::int64_t number = 0;  ///< From 1, as an editor counts.
  std::string_view text{};
};

/// Lines that end in LF, CRLF or CR. A copy goes on from the same place.
class TextLines {
 public:
  TextLines(std::string_view text, std::int64_t skipped);

  [[nodiscard]] std::optional<TextLine> next();

 private:
  std::string_view rest_;
  std::int64_t number_ = 0;
};

/// The shape of `rows` lines of `columns` numbers: a vector if there is one to a line.
[[nodiscard]] Shape shape_of_lines(std::int64_t rows, std::int64_t columns);

}  // namespace lastbit::internal
