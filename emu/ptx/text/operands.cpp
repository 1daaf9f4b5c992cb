#include "ptx/text/operands.hpp"

#include <bit>
#include <charconv>

#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

int precedence_of(const Token& token) {
  if (token.kind != Token::Kind::symbol) return 0;
  const std::string_view text = token.text;
  if (text == "*" || text == "/") return 6;
  if (text == "+" || text == "-") return 5;
  if (text == "<<" || text == ">>") return 4;
  if (text == "&") return 3;
  if (text == "^") return 2;
  return text == "|" ? 1 : 0;
}

template <typename Value, typename... Base>
bool read_all(std::string_view text, Value& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc{} && end == text.data() + text.size();
}

std::optional<Operand> number_from(std::string_view text) {
  using enum Operand::Kind;
  Operand number;
  const char mark = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  if (mark == 'f' || mark == 'd') {
    number.kind = mark == 'f' ? single : real;
    if (text.size() != (mark == 'f' ? 10 : 18) || !read_all(text.substr(2), number.value, 16)) return {};
    return number;
  }
  if (mark != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    if (!read_all(text, value)) return {};
    return Operand{.kind = real, .value = std::bit_cast<std::uint64_t>(value)};
  }
  if (text.ends_with('U')) text.remove_suffix(1);
  int base = text.starts_with('0') ? 8 : 10;
  if (mark == 'x' || mark == 'b') {
    base = mark == 'x' ? 16 : 2;
    text.remove_prefix(2);
  }
  if (!read_all(text, number.value, base)) return {};
  return number;
}

}  // namespace

// Holds the text to the limits on depth and on size.
class OperandReader::Nested {
 public:
  explicit Nested(OperandReader& reader) : reader_(reader) {
    if (++reader.depth_ > limits::nesting)
      reader.lexer_.refuse("brackets nest more than {} deep", limits::nesting);
    if (++reader.count_ > limits::operands)
      reader.lexer_.refuse("the text has more than {} operands", internal::grouped(limits::operands));
  }
  ~Nested() { --reader_.depth_; }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;

 private:
  OperandReader& reader_;
};

Operand OperandReader::literal() {
  const std::optional<Operand> number = number_from(lexer_.peek().text);
  if (!number) lexer_.refuse("'{}' is not a number of 64 bits", internal::printable(lexer_.peek().text));
  lexer_.take();
  return *number;
}

std::uint64_t OperandReader::whole(const Operand& operand) const {
  if (operand.kind != Operand::Kind::integer) lexer_.refuse("a float stands where an integer must");
  return operand.value;
}

Operand OperandReader::unary() {
  if (lexer_.peek().kind == Token::Kind::number) return literal();
  if (lexer_.accept("WARP_SZ")) return {.value = 32};
  const Nested nested(*this);
  if (lexer_.accept("+")) return unary();
  if (lexer_.accept("~")) return {.value = ~whole(unary())};
  if (lexer_.accept("-")) {
    Operand number = unary();
    const int sign = number.kind == Operand::Kind::single ? 31 : 63;
    number.value =
        number.kind == Operand::Kind::integer ? 0 - number.value : number.value ^ std::uint64_t{1} << sign;
    return number;
  }
  if (!lexer_.accept("(")) lexer_.unexpected("an operand");
  Operand inner = expression();
  lexer_.expect(")");
  return inner;
}

std::uint64_t OperandReader::apply(std::string_view operation, std::uint64_t a, std::uint64_t b) const {
  const auto signed_a = static_cast<std::int64_t>(a);
  const auto signed_b = static_cast<std::int64_t>(b);
  switch (operation.front()) {
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '&': return a & b;
    case '^': return a ^ b;
    case '|': return a | b;
    case '<': return b < 64 ? a << b : 0;
    case '>': return static_cast<std::uint64_t>(signed_a >> std::min<std::uint64_t>(b, 63));
    default: break;
  }
  if (b == 0) lexer_.refuse("a constant is divided by zero");
  return signed_b == -1 ? 0 - a : static_cast<std::uint64_t>(signed_a / signed_b);
}

Operand OperandReader::expression(int least_precedence) {
  Operand left = unary();
  while (precedence_of(lexer_.peek()) > least_precedence) {
    const Token operation = lexer_.take();
    const Operand right = expression(precedence_of(operation));
    left = {.value = apply(operation.text, whole(left), whole(right))};
  }
  return left;
}

std::uint64_t OperandReader::integer() { return whole(expression()); }

Operand OperandReader::name() {
  const bool negated = lexer_.accept("!");
  const std::string_view text = lexer_.expect(Token::Kind::word, "a name");
  if (text == "_") return {.kind = Operand::Kind::sink};
  Operand named{.kind = Operand::Kind::name, .negated = negated, .name = std::string(text)};
  if (lexer_.at("+") || lexer_.at("-")) named.value = integer();
  return named;
}

Operand OperandReader::group(Operand::Kind kind, std::string_view closing) {
  Operand all{.kind = kind};
  if (kind == Operand::Kind::list && lexer_.accept(closing)) return all;
  do {
    all.items.push_back(operand());
  } while (lexer_.accept(","));
  lexer_.expect(closing);
  return all;
}

Operand OperandReader::operand(bool in_call) {
  const Nested nested(*this);
  if (lexer_.accept("{")) return group(Operand::Kind::vector, "}");
  if (lexer_.accept("[")) return group(Operand::Kind::address, "]");
  if (in_call && lexer_.accept("(")) return group(Operand::Kind::list, ")");
  if (!lexer_.at("!") && (lexer_.peek().kind != Token::Kind::word || lexer_.at("WARP_SZ")))
    return expression();
  Operand first = name();
  if (!lexer_.accept("|")) return first;
  return {.kind = Operand::Kind::pair, .items = {std::move(first), name()}};
}

void OperandReader::initialiser(std::vector<Operand>& values) {
  const Nested nested(*this);
  if (lexer_.accept("{")) {
    do {
      initialiser(values);
    } while (lexer_.accept(","));
    lexer_.expect("}");
  } else if (lexer_.accept("generic")) {
    lexer_.expect("(");
    values.push_back(name());
    lexer_.expect(")");
    if (lexer_.at("+")) values.back().value += integer();
  } else {
    values.push_back(lexer_.peek().kind == Token::Kind::word ? name() : expression());
    if (values.back().kind != Operand::Kind::integer || !lexer_.accept("(")) return;
    Operand& masked = values.back();
    masked.kind = Operand::Kind::masked;
    initialiser(masked.items);
    if (masked.value == 0 || masked.items.size() != 1) lexer_.refuse("a mask takes some bits of one value");
    lexer_.expect(")");
  }
}

}  // namespace lastbit::ptx
