#include "ptx/decoder.hpp"

#include <algorithm>

#include "ptx/linker.hpp"
#include "ptx/special.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

Reg fitted(Reg reg, const Operand& operand, const Type& type, bool wider) {
  const bool fits =
      reg.bits == type.bits || (wider && reg.bits > type.bits && reg.bits <= 64 && type.bits > 1);
  if (!fits)
    fail("'{}' is a register of {}, which does not fit .{}", internal::printable(operand.name),
         internal::counted(reg.bits, "bit"), type.name);
  if (operand.negated && type.bits != 1) fail("only a predicate can be negated");
  reg.negated = operand.negated;
  return reg;
}

}  // namespace

Decoder::Decoder(Linker& linker, const Statement& statement, Instruction& instruction)
    : linker_(linker), statement_(statement), instruction_(instruction), words_(statement.spelling) {
  if (!statement.spelling.starts_with(opcode()))
    fail("the instruction is unknown; opcodes are in lower case");
  if (!statement.guard) return;
  instruction.guarded = true;
  instruction.guard = source(*statement.guard, pred);
  instruction.reads.clear();
}

const internal::Gpu& Decoder::gpu() const { return *linker_.program().gpu; }

void Decoder::require_sm(int first) const {
  if (gpu().sm() < first) fail("it needs sm{} or later, and this is {}", first, gpu().name);
}

bool Decoder::has(std::string_view choices) const {
  return std::ranges::any_of(modifiers(),
                             [&](const std::string& word) { return internal::is_listed(word, choices); });
}

std::string Decoder::need(std::string_view choices) {
  std::string word = take(choices);
  if (word.empty()) fail("it needs one of .{}", internal::join(internal::split(choices, ' '), " ."));
  return word;
}

Type Decoder::type(std::string_view choices) { return find_type(need(choices)).value(); }

void Decoder::take_all() {
  while (!modifiers().empty()) words_.take_last();
}

const Operand& Decoder::operand(std::size_t index) {
  if (index >= count())
    fail("it needs more than {}", internal::counted(static_cast<std::int64_t>(count()), "operand"));
  operands_seen_ = std::max(operands_seen_, index + 1);
  return statement_.operands[index];
}

Reg Decoder::constant(std::uint64_t value, int bits) {
  return linker_.preset(Preset::Kind::constant, value, bits);
}

Reg Decoder::source(const Operand& operand, const Type& type, bool wider) {
  if (operand.kind == Operand::Kind::vector && operand.items.size() == 1)
    return source(operand.items[0], type, wider);
  if (operand.kind != Operand::Kind::name) {
    if (!operand.items.empty() || operand.kind == Operand::Kind::sink || type.bits > 64)
      fail("expected one register or number");
    return constant(literal_bits(operand, type), type.bits);
  }
  if (operand.value != 0) fail("'{}' cannot have an offset here", internal::printable(operand.name));
  if (const std::vector<Reg> found = linker_.registers(operand.name); found.size() == 1) {
    instruction_.reads.push_back(found[0]);
    return fitted(found[0], operand, type, wider);
  }
  if (const std::optional<Special> special = find_special(operand.name)) {
    if ((special->bits == 1) != (type.bits == 1) || type.bits > 64)
      fail("'{}' does not fit .{}", operand.name, type.name);
    return fitted(linker_.preset(Preset::Kind::special, special->index, type.bits), operand, type, false);
  }
  if (type.bits == 32 || type.bits == 64) {
    // The driver's share of shared memory, in which cooperative groups keep their scratch.
    static const Variable reserved{
        .name = "%reserved_smem", .space = Space::shared, .size = 1024, .align = 16};
    if (operand.name == "%reserved_smem_offset_1") return linker_.symbol_of(reserved, type.bits).address;
    if (const auto symbol = linker_.symbol(operand.name, type.bits)) return symbol->address;
  }
  fail("'{}' is not a declared register, or a special register that is supported",
       internal::printable(operand.name));
}

Reg Decoder::target(const Operand& operand, const Type& type, bool wider) {
  if (operand.kind == Operand::Kind::vector && operand.items.size() == 1)
    return target(operand.items[0], type, wider);
  if (operand.kind == Operand::Kind::sink) return linker_.new_register(type.bits);
  if (operand.kind != Operand::Kind::name || operand.value != 0 || operand.negated)
    fail("a result must be one register");
  const std::vector<Reg> found = linker_.registers(operand.name);
  if (found.size() != 1) fail("'{}' is not a declared register", internal::printable(operand.name));
  instruction_.writes.push_back(found[0]);
  return fitted(found[0], operand, type, wider);
}

std::vector<Operand> Decoder::elements_of(const Operand& operand) const {
  if (operand.kind == Operand::Kind::vector) return operand.items;
  const std::size_t size = operand.kind == Operand::Kind::name ? linker_.registers(operand.name).size() : 1;
  if (size <= 1) return {operand};
  std::vector<Operand> elements(size, operand);
  for (std::size_t i = 0; i < size; ++i) elements[i].name += {'.', "xyzw"[i]};
  return elements;
}

std::vector<Reg> Decoder::sources(const Operand& operand, const Type& type, bool wider) {
  std::vector<Reg> all;
  for (const Operand& element : elements_of(operand)) all.push_back(source(element, type, wider));
  return all;
}

std::vector<Reg> Decoder::targets(const Operand& operand, const Type& type, bool wider) {
  std::vector<Reg> all;
  for (const Operand& element : elements_of(operand)) all.push_back(target(element, type, wider));
  return all;
}

Address Decoder::address(std::size_t index, std::size_t items) {
  const Operand& brackets = operand(index);
  if (brackets.kind != Operand::Kind::address || brackets.items.size() != items)
    fail("operand {} must be an address in brackets", index + 1);
  const Operand& base = brackets.items[0];
  const auto offset = static_cast<std::int64_t>(base.value);
  if (base.kind == Operand::Kind::integer) return {.base = constant(0, 64), .offset = offset};
  if (base.kind != Operand::Kind::name) fail("an address is a register, a variable or an integer");
  if (const std::vector<Reg> found = linker_.registers(base.name); !found.empty()) {
    if (found.size() != 1 || (found[0].bits != 32 && found[0].bits != 64))
      fail("an address has 32 or 64 bits");
    instruction_.reads.push_back(found[0]);
    instruction_.addresses.push_back(found[0]);
    return {.base = found[0], .offset = offset};
  }
  const auto symbol = linker_.symbol(base.name, 64);
  if (!symbol) fail("'{}' is not declared", internal::printable(base.name));
  return {.base = symbol->address, .offset = offset, .space = symbol->space};
}

std::int64_t Decoder::immediate(std::size_t index) {
  const Operand& number = operand(index);
  if (number.kind != Operand::Kind::integer) fail("operand {} must be an integer constant", index + 1);
  return static_cast<std::int64_t>(number.value);
}

void Decoder::finish() const {
  if (!modifiers().empty())
    fail("'.{}' is unknown or not supported here", internal::printable(modifiers().front()));
  if (operands_seen_ < count())
    fail("it takes {}, not {}", internal::counted(static_cast<std::int64_t>(operands_seen_), "operand"),
         count());
}

}  // namespace lastbit::ptx
