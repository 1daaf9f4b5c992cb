#include "io/text_lines.hpp"

#include <iconv.h>

#include <algorithm>

#include "support/fail.hpp"
#include "support/memory.hpp"

namespace lastbit::internal {
namespace {

constexpr std::size_t max_line_bytes = 64 << 20;
constexpr std::string_view utf8_mark = "\xef\xbb\xbf";

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

InputFile from_utf16(std::string_view bytes) {
  const std::size_t capacity = bytes.size() / 2 * 3;
  const std::shared_ptr<void> memory = allocate(static_cast<std::int64_t>(capacity), "decoding it");
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    fail("is UTF-16, which this system lacks; save it as UTF-8");
  char* from = const_cast<char*>(bytes.data());
  char* to = static_cast<char*>(memory.get());
  std::size_t unread = bytes.size();
  std::size_t room = capacity;
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread != 0) fail("starts as UTF-16 text does, but is not; save it as UTF-8");
  return {.bytes = {static_cast<const char*>(memory.get()), capacity - room}, .owner = memory};
}

}  // namespace

bool looks_like_text(std::string_view bytes) {
  const auto is_control = [](unsigned char c) { return c < ' ' && (c < '\t' || c > '\r') && c != 0x1a; };
  return is_utf16(bytes) || std::ranges::none_of(bytes.substr(0, 4096), is_control);
}

InputFile decoded_text(const InputFile& file) {
  InputFile text = file.part(file.bytes);
  if (is_utf16(text.bytes)) text = from_utf16(text.bytes);
  while (text.bytes.starts_with(utf8_mark)) text.bytes.remove_prefix(utf8_mark.size());
  if (text.bytes.ends_with('\x1a')) text.bytes.remove_suffix(1);  // DOS marked the end of a file so.
  if (!looks_like_text(text.bytes)) {
    fail("is not UTF-8 or UTF-16 text; for a raw dump give --read raw with its shape and format");
  }
  return text;
}

std::string_view trimmed_of(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

TextLines::TextLines(std::string_view text, std::int64_t skipped) : rest_(text) {
  while (number_ < skipped && next()) {
  }
}

std::optional<TextLine> TextLines::next() {
  if (rest_.empty()) return std::nullopt;
  const std::string_view text(rest_.begin(),
                              std::ranges::find_if(rest_, [](char c) { return c == '\n' || c == '\r'; }));
  ++number_;
  if (text.size() > max_line_bytes) {
    fail("line {} exceeds the limit of {} MiB; write one row to a line", number_, max_line_bytes >> 20);
  }
  rest_.remove_prefix(text.size());
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
  return TextLine{.number = number_, .text = text};
}

Shape shape_of_lines(std::int64_t rows, std::int64_t columns) {
  return columns == 1 ? Shape{rows} : Shape{rows, columns};
}

}  // namespace lastbit::internal
