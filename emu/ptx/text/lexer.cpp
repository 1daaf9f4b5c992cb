#include "ptx/text/lexer.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

}  // namespace

Lexer::Lexer(std::string_view text) : rest_(text) {
  if (rest_.starts_with("\xef\xbb\xbf")) rest_.remove_prefix(3);
  while (rest_.ends_with('\0')) rest_.remove_suffix(1);  // NVRTC counts the terminator.
  scan();
}

void Lexer::skip_blanks() {
  const int first_line = next_.line;
  comment_ = {};
  while (!rest_.empty()) {
    std::size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find('\n'), rest_.size());
      const std::string_view comment = rest_.substr(0, length);
      if (next_.line == first_line) comment_ = comment;
      if (comment.starts_with("// begin inline asm")) next_.in_inline_asm = true;
      if (comment.starts_with("// end inline asm")) next_.in_inline_asm = false;
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      if (length == std::string_view::npos) refuse("a comment is never closed");
      length += 2;
      next_.line += static_cast<int>(std::ranges::count(rest_.substr(0, length), '\n'));
    } else if (rest_.front() == '\n') {
      ++next_.line;
    } else if (rest_.front() != ' ' && rest_.front() != '\t' && rest_.front() != '\r') {
      return;
    }
    rest_.remove_prefix(length);
  }
}

std::size_t Lexer::word_length(bool with_dots) const {
  std::size_t length = 1;
  while (length < rest_.size()) {
    if (is_name_character(rest_[length]) || (with_dots && rest_[length] == '.')) {
      ++length;
    } else if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else {
      break;
    }
  }
  return length;
}

std::size_t Lexer::number_length() const {
  std::size_t length = word_length(true);
  const std::string_view digits = rest_.substr(0, length - 1);
  const bool has_exponent = (rest_[length - 1] == 'e' || rest_[length - 1] == 'E') &&
                            digits.find_first_not_of("0123456789.") == std::string_view::npos;
  if (has_exponent && length < rest_.size() && (rest_[length] == '+' || rest_[length] == '-')) {
    ++length;
    while (length < rest_.size() && is_digit(rest_[length])) ++length;
  }
  return length;
}

void Lexer::scan() {
  using enum Token::Kind;
  skip_blanks();
  std::size_t length = 0;
  const char first = rest_.empty() ? '\0' : rest_.front();
  if (rest_.empty()) {
    next_.kind = end;
  } else if (is_digit(first)) {
    next_.kind = number;
    length = number_length();
  } else if (first == '.' || first == '%' || is_name_character(first)) {
    next_.kind = first == '.' ? directive : word;
    length = word_length(first != '.');
  } else if (first == '"') {
    next_.kind = string;
    length = 1;
    while (length < rest_.size() && rest_[length] != '"' && rest_[length] != '\n')
      length += rest_[length] == '\\' ? 2 : 1;
    if (length >= rest_.size() || rest_[length] != '"') refuse("a string is never closed");
    ++length;
  } else {
    next_.kind = symbol;
    length = rest_.starts_with("<<") || rest_.starts_with(">>") ? 2 : 1;
  }
  next_.text = next_.kind == string ? rest_.substr(1, length - 2) : rest_.substr(0, length);
  rest_.remove_prefix(length);
}

Token Lexer::take() {
  const Token token = next_;
  scan();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (next_.kind != kind) unexpected(what);
  return take().text;
}

void Lexer::unexpected(std::string_view wanted) const {
  if (next_.kind == Token::Kind::end) refuse("expected {}, but the text ends", wanted);
  if (!next_.text.empty() && static_cast<unsigned char>(next_.text[0]) >= 0x80)
    refuse("expected {}, not a byte outside ASCII", wanted);
  refuse("expected {}, not '{}'", wanted, internal::printable(next_.text));
}

}  // namespace lastbit::ptx
