#include "ops/operation.hpp"

#include <array>

#include "sfu/instruction.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace operation_table {

constexpr unsigned less = 1;
constexpr unsigned equal = 2;
constexpr unsigned greater = 4;
constexpr unsigned unordered = 8;

constexpr Operation comparison(std::string_view name, Takes takes, unsigned true_when) {
  return {name, Opcode::compare, 2, takes, true_when};
}

constexpr std::array rows{
    Operation{"add", Opcode::add, 2, Takes::both},
    Operation{"sub", Opcode::sub, 2, Takes::both},
    Operation{"mul", Opcode::mul, 2, Takes::both},
    Operation{"div", Opcode::div, 2, Takes::both},
    Operation{"rem", Opcode::rem, 2, Takes::both},
    Operation{"remainder", Opcode::remainder, 2, Takes::floats},
    Operation{"floordiv", Opcode::floordiv, 2, Takes::both},
    Operation{"floormod", Opcode::floormod, 2, Takes::both},
    Operation{"fma", Opcode::fma, 3, Takes::both},
    Operation{"muladd", Opcode::muladd, 3, Takes::both},
    Operation{"sqrt", Opcode::sqrt, 1, Takes::floats},
    Operation{"rcp", Opcode::rcp, 1, Takes::floats},
    Operation{"min", Opcode::min, 2, Takes::both},
    Operation{"max", Opcode::max, 2, Takes::both},
    Operation{"min_nan", Opcode::min_nan, 2, Takes::floats},
    Operation{"max_nan", Opcode::max_nan, 2, Takes::floats},
    Operation{"abs", Opcode::abs, 1, Takes::both},
    Operation{"neg", Opcode::neg, 1, Takes::both},
    Operation{"floor", Opcode::floor, 1, Takes::floats},
    Operation{"ceil", Opcode::ceil, 1, Takes::floats},
    Operation{"trunc", Opcode::trunc, 1, Takes::floats},
    Operation{"roundeven", Opcode::roundeven, 1, Takes::floats},
    Operation{"mulhi", Opcode::mulhi, 2, Takes::integers},
    Operation{"and", Opcode::bit_and, 2, Takes::integers},
    Operation{"or", Opcode::bit_or, 2, Takes::integers},
    Operation{"xor", Opcode::bit_xor, 2, Takes::integers},
    Operation{"not", Opcode::bit_not, 1, Takes::integers},
    Operation{"shl", Opcode::shl, 2, Takes::integers},
    Operation{"shr", Opcode::shr, 2, Takes::integers},
    Operation{"addc", Opcode::addc, 3, Takes::integers},
    Operation{"carry", Opcode::carry, 3, Takes::integers},
    Operation{"subb", Opcode::subb, 3, Takes::integers},
    Operation{"borrow", Opcode::borrow, 3, Takes::integers},
    Operation{"clz", Opcode::clz, 1, Takes::integers},
    Operation{"ctz", Opcode::ctz, 1, Takes::integers},
    Operation{"popc", Opcode::popc, 1, Takes::integers},
    Operation{"brev", Opcode::brev, 1, Takes::integers},
    comparison("eq", Takes::both, equal),
    comparison("ne", Takes::both, less | greater),
    comparison("lt", Takes::both, less),
    comparison("le", Takes::both, less | equal),
    comparison("gt", Takes::both, greater),
    comparison("ge", Takes::both, greater | equal),
    comparison("equ", Takes::floats, equal | unordered),
    comparison("neu", Takes::floats, less | greater | unordered),
    comparison("ltu", Takes::floats, less | unordered),
    comparison("leu", Takes::floats, less | equal | unordered),
    comparison("gtu", Takes::floats, greater | unordered),
    comparison("geu", Takes::floats, greater | equal | unordered),
    comparison("ordered", Takes::floats, less | equal | greater),
    comparison("unordered", Takes::floats, unordered),
};

}  // namespace operation_table

bool Operation::holds_for(std::partial_ordering outcome) const {
  namespace table = operation_table;
  if (std::is_lt(outcome)) return (true_when & table::less) != 0;
  if (std::is_gt(outcome)) return (true_when & table::greater) != 0;
  return (true_when & (std::is_eq(outcome) ? table::equal : table::unordered)) != 0;
}

std::optional<Format> Operation::named_format() const {
  if (instruction == nullptr || (instruction->routine && instruction->format() != formats::f32))
    return std::nullopt;
  return instruction->format();
}

Operation find_operation(std::string_view name) {
  const std::string wanted = lowercase(name);
  for (const Operation& operation : operation_table::rows) {
    if (operation.name == wanted) return operation;
  }
  for (const RealFunction& function : real_functions()) {
    if (function.name == wanted) {
      return {
          .name = function.name, .code = Opcode::function, .arity = function.arity, .function = &function};
    }
  }
  for (const sfu::Instruction& intrinsic : sfu::intrinsics()) {
    if (intrinsic.name == wanted) return operation_of(intrinsic);
  }
  if (sfu::is_approximate(wanted)) return operation_of(sfu::find_instruction(wanted));
  fail("unknown operation '{}'; choose from {}; or name {}", printable(name), join(operation_names()),
       approximation_names);
}

Operation operation_of(const sfu::Instruction& instruction) {
  return {.name = instruction.name,
          .code = Opcode::approximation,
          .arity = instruction.operand_count(),
          .instruction = &instruction};
}

void require_arity(const Operation& operation, std::size_t given) {
  if (static_cast<int>(given) == operation.arity) return;
  fail("{} takes {}, not {}", operation.name, counted(operation.arity, "operand"), given);
}

std::vector<std::string> operation_names() {
  std::vector<std::string> names;
  names.reserve(operation_table::rows.size() + real_functions().size());
  for (const Operation& operation : operation_table::rows) names.emplace_back(operation.name);
  for (const RealFunction& function : real_functions()) names.emplace_back(function.name);
  return names;
}

}  // namespace lastbit::internal
