// Reads operands, with their numbers and constant expressions.
#pragma once

#include "ptx/text/lexer.hpp"
#include "ptx/text/syntax.hpp"

namespace lastbit::ptx {

class OperandReader {
 public:
  explicit OperandReader(Lexer& lexer) : lexer_(lexer) {}

  /// In a call, parentheses hold lists. Elsewhere they hold expressions.
  Operand operand(bool in_call = false);
  std::uint64_t integer();
  /// The values of an initialiser, without its braces.
  void initialiser(std::vector<Operand>& values);

 private:
  class Nested;

  Operand group(Operand::Kind kind, std::string_view closing);
  Operand name();
  Operand literal();
  Operand unary();
  Operand expression(int least_precedence = 0);
  [[nodiscard]] std::uint64_t whole(const Operand& operand) const;
  [[nodiscard]] std::uint64_t apply(std::string_view operation, std::uint64_t a, std::uint64_t b) const;

  Lexer& lexer_;
  int depth_ = 0;
  std::size_t count_ = 0;
};

}  // namespace lastbit::ptx
