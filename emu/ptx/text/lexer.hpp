#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "support/fail.hpp"

namespace lastbit::ptx {

struct Token {
  enum class Kind : std::uint8_t { end, word, directive, number, string, symbol };

  Kind kind = Kind::end;
  std::string_view text{};  ///< A string's is without its quotes.
  int line = 1;
  bool in_inline_asm = false;  ///< Between the comments by which LLVM marks inline assembly.
};

class Lexer {
 public:
  explicit Lexer(std::string_view text);

  [[nodiscard]] const Token& peek() const { return next_; }
  [[nodiscard]] bool at(std::string_view text) const {
    return next_.kind != Token::Kind::string && next_.text == text;
  }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);
  /// The first `//` comment after the token that was taken last, if it is on that line.
  [[nodiscard]] std::string_view trailing_comment() const { return comment_; }

  [[noreturn]] void unexpected(std::string_view wanted) const;
  template <typename... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) const {
    internal::fail("line {} of the PTX: {}", next_.line, fmt::format(message, std::forward<Args>(args)...));
  }

 private:
  void skip_blanks();
  void scan();
  [[nodiscard]] std::size_t word_length(bool with_dots) const;
  [[nodiscard]] std::size_t number_length() const;

  std::string_view rest_;
  std::string_view comment_;
  Token next_;
};

}  // namespace lastbit::ptx
