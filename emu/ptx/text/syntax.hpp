// PTX text as a tree. Nothing here knows what an instruction means.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/ptx.hpp"

namespace lastbit::ptx {

namespace limits {
inline constexpr std::size_t text_bytes = std::size_t{64} << 20;
inline constexpr int nesting = 64;
inline constexpr std::size_t operands = 8'000'000;       ///< In all, with the values of initialisers.
inline constexpr std::size_t instructions = 2'000'000;   ///< Of all entries, with what they call.
inline constexpr std::uint32_t register_rows = 1 << 18;  ///< Of 32 bits, for one thread.
inline constexpr std::uint64_t variable_bytes = std::uint64_t{256} << 20;  ///< All of a module's together.
inline constexpr std::size_t output_bytes = 8 << 20;                       ///< Of printf.
inline constexpr std::uint64_t local_bytes = 512 << 10;
inline constexpr std::uint64_t parameter_bytes = 32'764;
}  // namespace limits

enum class Space : std::uint8_t { generic, global, shared, local, constant, param, reg };

struct Type {
  enum class Kind : std::uint8_t { untyped, unsigned_integer, signed_integer, floating, predicate };

  std::string_view name{};
  Kind kind = Kind::untyped;
  int bits = 0;  ///< Of all its elements, for a packed type.

  [[nodiscard]] constexpr int bytes() const { return bits / 8; }
  [[nodiscard]] constexpr bool is_signed() const { return kind == Kind::signed_integer; }
  [[nodiscard]] constexpr bool is_float() const { return kind == Kind::floating; }
};

inline constexpr Type pred{"pred", Type::Kind::predicate, 1};
inline constexpr Type b16{"b16", Type::Kind::untyped, 16};
inline constexpr Type b32{"b32", Type::Kind::untyped, 32};
inline constexpr Type b64{"b64", Type::Kind::untyped, 64};

[[nodiscard]] std::optional<Type> find_type(std::string_view name);

struct Operand {
  enum class Kind : std::uint8_t {
    name,     ///< With `value` as an offset.
    integer,  ///< The next two hold the bits of an f32 and an f64.
    single,
    real,
    sink,     ///< `_`
    vector,   ///< `{a, b}`
    address,  ///< `[a + 4]` or `[map, {x, y}]`
    list,     ///< `(a, b)`
    pair,     ///< `a | b`
    masked,   ///< `0xff00(a)` in an initialiser: one byte of an address. `value` is the mask.
  };

  Kind kind = Kind::integer;
  bool negated = false;  ///< `!p`
  std::string name{};
  std::uint64_t value = 0;
  std::vector<Operand> items{};
};

struct Variable {
  std::string name{};
  Space space = Space::reg;
  Type type{};
  std::uint64_t size = 0;  ///< In bytes. 0 for an array without a length.
  std::uint64_t align = 1;
  int vector = 1;
  bool is_extern = false;
  std::uint64_t range = 0;  ///< The 8 of `%r<8>`.
  std::vector<Operand> initial{};
  int line = 0;
};

/// What one pair of braces declares.
struct Scope {
  int parent = -1;
  std::map<std::string, Variable, std::less<>> variables{};
  std::map<std::string, Variable, std::less<>> ranges{};
  std::map<std::string, std::size_t, std::less<>> labels{};  ///< Each with the index of its statement.
  std::map<std::string, std::vector<std::string>, std::less<>> branch_targets{};
};

/// A `.loc`.
struct SourceLine {
  std::uint64_t file = 0;
  std::uint64_t line = 0;
  int inlined_at = -1;      ///< An earlier one.
  std::string file_name{};  ///< In place of `file`, where a comment gives a name without its folder.
};

struct Statement {
  std::string spelling{};
  std::optional<Operand> guard{};
  std::vector<Operand> operands{};
  int scope = 0;
  int line = 0;
  int source = -1;
};

struct Function {
  std::string name{};
  std::uint64_t number = 0;
  bool is_entry = false;
  bool is_defined = false;
  std::vector<std::string> results{};  ///< These and the parameters are declared in the first scope.
  std::vector<std::string> parameters{};
  std::vector<Scope> scopes{};
  std::vector<Statement> body{};
  std::optional<Extent> required_block{};
  std::optional<Extent> largest_block{};
  std::optional<Extent> required_cluster{};
  int line = 0;
};

struct Syntax {
  std::string target{};
  std::map<std::string, Variable, std::less<>> variables{};
  std::map<std::string, Function, std::less<>> functions{};
  std::map<std::uint64_t, std::string> files{};
  std::vector<SourceLine> sources{};

  /// Whether it has a line outside the headers of CUDA and the modules of Triton.
  [[nodiscard]] bool is_users(const Statement& statement) const;
  /// `file:line` in the user's source, or else the line of the PTX.
  [[nodiscard]] std::string place_of(const Statement& statement) const;
};

/// Throws InputError, naming the line.
[[nodiscard]] Syntax parse(std::string_view text);

}  // namespace lastbit::ptx
