#include "ptx/variables.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/memory.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {

using internal::fail;
using internal::printable;

namespace {

std::vector<const Variable*> stored_variables(const Syntax& syntax) {
  std::vector<const Variable*> all;
  const auto add = [&](const auto& variables) {
    for (const auto& [name, variable] : variables) {
      if (!variable.is_extern && (variable.space == Space::global || variable.space == Space::constant))
        all.push_back(&variable);
    }
  };
  add(syntax.variables);
  for (const auto& [name, function] : syntax.functions) {
    for (const Scope& scope : function.scopes) add(scope.variables);
  }
  return all;
}

}  // namespace

std::uint64_t literal_bits(const Operand& number, const Type& type) {
  if (number.kind == Operand::Kind::integer) {
    if (type.kind == Type::Kind::predicate) return number.value != 0 ? ~std::uint64_t{0} : 0;
    if (type.is_float() && number.value != 0) fail("an integer stands where a float must; write 1.0 for 1");
    return number.value;
  }
  if (number.kind != Operand::Kind::single && number.kind != Operand::Kind::real) fail("expected a number");
  if (!internal::is_listed(type.name, "f32 f64 b32 b64")) fail("a float stands where .{} must", type.name);
  const Format& from = number.kind == Operand::Kind::single ? formats::f32 : formats::f64;
  const Format& to = type.bits == 32 ? formats::f32 : formats::f64;
  return from == to ? number.value : encode(decode(number.value, from), to).code;
}

std::uint64_t function_address(const Function& function) {
  constexpr std::uint64_t function_window = std::uint64_t{0x7d} << 48;
  return function_window + function.number * 16;
}

Variables::Variables(const Syntax& syntax) {
  constexpr std::uint64_t gap = 256;  // So that a small overrun lands in no other variable.
  const std::vector<const Variable*> all = stored_variables(syntax);
  std::uint64_t total = 0;
  for (const Variable* variable : all) {
    total += variable->size + variable->align + gap;
    if (total > limits::variable_bytes)
      fail("line {} of the PTX: the variables have more than {} MiB", variable->line,
           limits::variable_bytes >> 20);
  }
  storage_ = internal::allocate(static_cast<std::int64_t>(total), "the module's variables");
  if (syntax.functions.contains("malloc") || syntax.functions.contains("free"))
    heap_ = std::make_unique<Heap>();
  auto* next = static_cast<std::byte*>(storage_.get());
  for (const Variable* variable : all) {
    next += (0 - reinterpret_cast<std::uintptr_t>(next)) % variable->align;
    places_[variable] = next;
    buffers_.push_back({.data = next,
                        .size = variable->size,
                        .writable = variable->space == Space::global,
                        .name = fmt::format("the variable {}", printable(variable->name))});
    next += variable->size + gap;
  }
  for (const Variable* variable : all)
    internal::about(fmt::format("line {} of the PTX", variable->line),
                    [&] { initialise(syntax, *variable); });
  for (const auto& [name, function] : syntax.functions) {
    for (const Statement& statement : function.body) {
      if (!statement.spelling.starts_with("mov") || statement.operands.size() != 2) continue;
      const auto named = syntax.functions.find(statement.operands[1].name);
      if (named != syntax.functions.end()) pointed_to_.push_back(&named->second);
    }
  }
  std::ranges::sort(pointed_to_, {}, &Function::number);
  pointed_to_.erase(std::ranges::unique(pointed_to_).begin(), pointed_to_.end());
}

void Variables::initialise(const Syntax& syntax, const Variable& variable) {
  std::byte* next = places_.at(&variable);
  for (const Operand& item : variable.initial) {
    const bool is_masked = item.kind == Operand::Kind::masked;
    const Operand& given = is_masked ? item.items[0] : item;
    std::uint64_t bits = 0;
    if (given.kind != Operand::Kind::name) {
      bits = literal_bits(given, variable.type);
    } else if (const auto other = syntax.variables.find(given.name); other != syntax.variables.end()) {
      bits = address_of(other->second) + given.value;
    } else if (const auto function = syntax.functions.find(given.name); function != syntax.functions.end()) {
      bits = function_address(function->second);
      pointed_to_.push_back(&function->second);
    } else {
      fail("'{}' is not declared", printable(given.name));
    }
    if (is_masked) bits = (bits & item.value) >> std::countr_zero(item.value);
    std::memcpy(next, &bits, std::min<std::size_t>(variable.type.bytes(), sizeof bits));
    next += variable.type.bytes();
  }
}

std::uint64_t Variables::address_of(const Variable& variable) const {
  const auto found = places_.find(&variable);
  if (found == places_.end())
    fail("'{}' is not defined in this module's global memory", printable(variable.name));
  return reinterpret_cast<std::uintptr_t>(found->second);
}

}  // namespace lastbit::ptx
