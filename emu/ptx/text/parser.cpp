#include <bit>
#include <charconv>
#include <tuple>

#include "ptx/text/lexer.hpp"
#include "ptx/text/operands.hpp"
#include "ptx/text/syntax.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

using internal::is_listed;
using internal::printable;

std::optional<Space> declared_space(std::string_view directive) {
  if (directive == ".reg") return Space::reg;
  if (directive == ".param") return Space::param;
  if (directive == ".local") return Space::local;
  if (directive == ".shared") return Space::shared;
  if (directive == ".global") return Space::global;
  if (directive == ".const") return Space::constant;
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text), operands_(lexer_) {}

  Syntax module() {
    if (!lexer_.at(".version")) lexer_.unexpected("'.version', with which PTX starts");
    while (lexer_.peek().kind != Token::Kind::end) top_level();
    if (syntax_.target.empty()) lexer_.refuse("the text has no '.target'");
    return std::move(syntax_);
  }

 private:
  using Variables = std::map<std::string, Variable, std::less<>>;
  struct Chain {
    int outermost = 0;
    int depth = 0;
  };
  using Position = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t>;

  std::string word(std::string_view what = "a name") {
    return std::string(lexer_.expect(Token::Kind::word, what));
  }

  void top_level() {
    if (lexer_.accept(".version")) {
      lexer_.expect(Token::Kind::number, "a version");
    } else if (lexer_.accept(".target")) {
      syntax_.target = word("a target");
      while (lexer_.accept(",")) word();
    } else if (lexer_.accept(".address_size")) {
      if (!lexer_.accept("64")) lexer_.refuse("only '.address_size 64' is supported");
    } else if (lexer_.accept(".section")) {
      skip_section();
    } else if (!lexer_.accept(";") && !annotation()) {
      bool is_extern = false;
      while (is_listed(lexer_.peek().text, ".visible .extern .weak .common"))
        is_extern |= lexer_.take().text == ".extern";
      if (lexer_.at(".entry") || lexer_.at(".func")) return function();
      const std::optional<Space> space = declared_space(lexer_.peek().text);
      if (!space || space == Space::reg || space == Space::param)
        lexer_.unexpected("a function, a variable or a known directive");
      declaration(syntax_.variables, nullptr, is_extern);
    }
  }

  void skip_section() {
    while (!lexer_.accept("}")) {
      if (lexer_.peek().kind == Token::Kind::end) lexer_.unexpected("'}'");
      lexer_.take();
    }
  }

  // What may stand anywhere.
  bool annotation() {
    if (lexer_.accept(".file")) {
      std::string& path = syntax_.files[operands_.integer()];
      path = lexer_.expect(Token::Kind::string, "a file's name");
      if (lexer_.peek().kind == Token::Kind::string) path += '/' + std::string(lexer_.take().text);
      while (lexer_.accept(",")) operands_.integer();
    } else if (lexer_.accept(".pragma")) {
      do {
        lexer_.expect(Token::Kind::string, "a string");
      } while (lexer_.accept(","));
      lexer_.expect(";");
    } else if (lexer_.at(".loc")) {
      location();
    } else {
      return false;
    }
    return true;
  }

  Position position() {
    const std::uint64_t file = operands_.integer();
    const std::uint64_t line = operands_.integer();
    return {file, line, operands_.integer()};
  }

  int add_source(SourceLine source) {
    // Beyond this depth, a line counts as inlined straight into the kernel.
    constexpr int deepest = 256;
    Chain chain{.outermost = static_cast<int>(chains_.size())};
    if (source.inlined_at >= 0) {
      if (chains_[source.inlined_at].depth == deepest)
        source.inlined_at = chains_[source.inlined_at].outermost;
      chain = chains_[source.inlined_at];
      ++chain.depth;
    }
    chains_.push_back(chain);
    syntax_.sources.push_back(std::move(source));
    return static_cast<int>(syntax_.sources.size()) - 1;
  }

  // Triton 3.6 has no `inlined_at`, but writes `a.py:1:2 @[ b.py:3:4 @[ c.py:5:6 ] ]` in a comment.
  int callers_in(std::string_view comment) {
    int caller = -1;
    for (int depth = 0; depth < limits::nesting; ++depth) {
      const std::size_t start = comment.rfind("@[ ");
      if (start == std::string_view::npos) break;
      std::string_view frame = comment.substr(start + 3);
      comment = comment.substr(0, start);
      frame = frame.substr(0, frame.rfind(':'));
      const std::size_t colon = frame.rfind(':');
      if (colon == std::string_view::npos) continue;
      SourceLine source{.inlined_at = caller, .file_name = std::string(frame.substr(0, colon))};
      std::from_chars(frame.data() + colon + 1, frame.data() + frame.size(), source.line);
      caller = add_source(std::move(source));
    }
    return caller;
  }

  void location() {
    const bool in_inline_asm = lexer_.take().in_inline_asm;
    const Position own = position();
    int caller = callers_in(lexer_.trailing_comment());
    while (lexer_.accept(",")) {
      if (lexer_.accept("function_name")) {
        operands_.operand();
        continue;
      }
      lexer_.expect("inlined_at");
      const Position outer = position();
      const auto known = positions_.find(outer);
      caller = known != positions_.end()
                   ? known->second
                   : add_source({.file = std::get<0>(outer), .line = std::get<1>(outer)});
    }
    // Triton counts upward inside inline assembly, and so names wrong lines.
    if (in_inline_asm) return;
    const int source = add_source({.file = std::get<0>(own), .line = std::get<1>(own), .inlined_at = caller});
    positions_[own] = source;
    source_ = source;
  }

  std::uint64_t alignment() {
    constexpr std::uint64_t largest = 1 << 16;
    const std::uint64_t align = operands_.integer();
    if (!std::has_single_bit(align) || align > largest)
      lexer_.refuse("an alignment is a power of two up to {}", largest);
    return align;
  }

  Variable attributes() {
    Variable variable{.line = lexer_.peek().line};
    const std::optional<Space> space = declared_space(lexer_.peek().text);
    if (!space) lexer_.unexpected("a state space");
    variable.space = *space;
    lexer_.take();
    bool of_pointee = false;
    while (lexer_.peek().kind == Token::Kind::directive) {
      if (lexer_.accept(".attribute")) {
        // The host is the kernel's own processor, so a managed variable is like any other.
        for (const char* part : {"(", ".managed", ")"}) lexer_.expect(part);
        continue;
      }
      const std::string_view text = lexer_.peek().text;
      const std::optional<Type> type = find_type(text.substr(1));
      if (!type && !is_listed(text, ".align .v2 .v4 .ptr") && !(of_pointee && declared_space(text)))
        lexer_.refuse("'{}' is not supported in a declaration", printable(text));
      lexer_.take();
      if (type) variable.type = *type;
      if (text == ".v2" || text == ".v4") variable.vector = text.back() - '0';
      of_pointee |= text == ".ptr";
      const std::uint64_t align = text == ".align" ? alignment() : 1;
      if (!of_pointee) variable.align = std::max(variable.align, align);
    }
    if (variable.type.bits == 0) lexer_.unexpected("a type");
    if (variable.type.bits == 1 && variable.space != Space::reg)
      lexer_.refuse("only a register can be a predicate");
    variable.size = static_cast<std::uint64_t>(variable.type.bytes()) * variable.vector;
    variable.align = std::max(variable.align, variable.size);
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = word();
    if (variable.space == Space::reg) {
      if (!lexer_.accept("<")) return variable;
      variable.range = operands_.integer();
      lexer_.expect(">");
      return variable;
    }
    bool open = false;
    while (lexer_.accept("[")) {
      open |= lexer_.at("]");
      const std::uint64_t length = lexer_.at("]") ? 1 : operands_.integer();
      variable.size *= length;
      if (std::max(length, variable.size) > limits::variable_bytes)
        lexer_.refuse("'{}' has more than {} MiB", printable(variable.name), limits::variable_bytes >> 20);
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) operands_.initialiser(variable.initial);
    const std::uint64_t given = variable.initial.size() * variable.type.bytes();
    if (open) variable.size = given;
    if (given > variable.size) lexer_.refuse("'{}' has too many initial values", printable(variable.name));
    if (given > 0 && variable.space != Space::global && variable.space != Space::constant)
      lexer_.refuse("only global and constant variables have initial values");
    return variable;
  }

  void declare(Variables& variables, Variable variable) {
    const auto [at, is_new] = variables.try_emplace(variable.name);
    if (!is_new && variable.is_extern) return;
    if (!is_new && !at->second.is_extern) lexer_.refuse("'{}' is declared twice", printable(variable.name));
    at->second = std::move(variable);
  }

  void declaration(Variables& variables, Variables* ranges, bool is_extern) {
    Variable shared = attributes();
    shared.is_extern = is_extern;
    do {
      Variable variable = declarator(shared);
      Variables& into = variable.range != 0 ? *ranges : variables;
      declare(into, std::move(variable));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  std::vector<std::string> parameter_list(Scope& scope, bool of_entry) {
    std::vector<std::string> names;
    if (!lexer_.accept("(") || lexer_.accept(")")) return names;
    do {
      if (!lexer_.at(".param") && (of_entry || !lexer_.at(".reg"))) lexer_.unexpected("'.param'");
      Variable parameter = declarator(attributes());
      const bool is_one_word =
          parameter.range == 0 && parameter.vector == 1 && parameter.size != 0 && parameter.size <= 8;
      if (parameter.space == Space::reg && !is_one_word)
        lexer_.refuse("a parameter in a register has 8 to 64 bits");
      names.push_back(parameter.name);
      declare(scope.variables, std::move(parameter));
    } while (lexer_.accept(","));
    lexer_.expect(")");
    return names;
  }

  Extent extent() {
    const auto size = [&] {
      const std::uint64_t value = operands_.integer();
      if (value == 0 || value > 1024) lexer_.refuse("a size of {} is not between 1 and 1024", value);
      return static_cast<std::int64_t>(value);
    };
    Extent sizes{.x = size()};
    if (lexer_.accept(",")) sizes.y = size();
    if (lexer_.accept(",")) sizes.z = size();
    return sizes;
  }

  void tuning(Function& function) {
    for (;;) {
      if (lexer_.accept(".reqntid")) {
        function.required_block = extent();
      } else if (lexer_.accept(".maxntid")) {
        function.largest_block = extent();
      } else if (lexer_.accept(".reqnctapercluster")) {
        function.required_cluster = extent();
      } else if (is_listed(lexer_.peek().text, ".maxnreg .minnctapersm .maxnctapersm .maxclusterrank")) {
        lexer_.take();
        operands_.integer();
      } else if (!lexer_.accept(".noreturn") && !lexer_.accept(".explicitcluster") &&
                 !(lexer_.at(".pragma") && annotation())) {
        return;
      }
    }
  }

  void function() {
    Function function{.line = lexer_.peek().line};
    function.is_entry = lexer_.take().text == ".entry";
    function.scopes.emplace_back();
    if (!function.is_entry) function.results = parameter_list(function.scopes[0], false);
    function.name = word("the function's name");
    function.parameters = parameter_list(function.scopes[0], function.is_entry);
    tuning(function);
    function.is_defined = lexer_.at("{");
    function.number = items_++;
    Function& known = syntax_.functions[function.name];
    if (known.is_defined && function.is_defined)
      lexer_.refuse("'{}' is defined twice", printable(function.name));
    if (function.is_defined) {
      source_ = -1;
      body(function);
    } else {
      lexer_.expect(";");
    }
    if (!known.is_defined) known = std::move(function);
  }

  void body(Function& function) {
    int scope = 0;
    int depth = 0;
    int line = 0;
    do {
      line = lexer_.peek().line;
      if (lexer_.accept("{")) {
        if (++depth > limits::nesting) lexer_.refuse("braces nest more than {} deep", limits::nesting);
        function.scopes.push_back({.parent = scope});
        scope = static_cast<int>(function.scopes.size()) - 1;
      } else if (lexer_.accept("}")) {
        --depth;
        scope = function.scopes[scope].parent;
      } else if (declared_space(lexer_.peek().text)) {
        declaration(function.scopes[scope].variables, &function.scopes[scope].ranges, false);
      } else if (!lexer_.accept(";") && !annotation()) {
        statement(function, scope);
      }
      if (++items_ > limits::operands)
        lexer_.refuse("the text has more than {} statements", internal::grouped(limits::operands));
    } while (depth > 0);
    function.body.push_back({.spelling = "ret", .line = line, .source = source_});
  }

  void label(Function& function, Scope& scope, const std::string& name) {
    if (lexer_.accept(".branchtargets")) {
      do {
        scope.branch_targets[name].push_back(word("a label"));
      } while (lexer_.accept(","));
    } else if (lexer_.at(".callprototype") || lexer_.at(".calltargets")) {
      // A call is checked against the function that it reaches.
      while (!lexer_.at(";") && lexer_.peek().kind != Token::Kind::end) lexer_.take();
    } else if (!scope.labels.emplace(name, function.body.size()).second) {
      lexer_.refuse("the label '{}' is defined twice", printable(name));
    }
  }

  void statement(Function& function, int scope) {
    Statement statement{.scope = scope, .line = lexer_.peek().line, .source = source_};
    if (lexer_.accept("@")) {
      const bool negated = lexer_.accept("!");
      statement.guard = {.kind = Operand::Kind::name, .negated = negated, .name = word("a predicate")};
    }
    statement.spelling = word("an instruction, a label or a known directive");
    if (!statement.guard && lexer_.accept(":"))
      return label(function, function.scopes[scope], statement.spelling);
    while (lexer_.peek().kind == Token::Kind::directive) statement.spelling += lexer_.take().text;
    if (!lexer_.at(";")) {
      do {
        statement.operands.push_back(operands_.operand(statement.spelling.starts_with("call")));
      } while (lexer_.accept(","));
    }
    lexer_.expect(";");
    function.body.push_back(std::move(statement));
  }

  Lexer lexer_;
  OperandReader operands_;
  Syntax syntax_;
  std::map<Position, int> positions_;
  std::vector<Chain> chains_;  // By source line.
  int source_ = -1;
  std::size_t items_ = 0;
};

}  // namespace

Syntax parse(std::string_view text) {
  if (text.size() > limits::text_bytes)
    internal::fail("the PTX has more than {} MiB; compile fewer kernels into it", limits::text_bytes >> 20);
  return Parser(text).module();
}

}  // namespace lastbit::ptx
