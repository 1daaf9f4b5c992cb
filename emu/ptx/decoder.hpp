// What a family of instructions uses to turn one statement into a handler.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "isa/words.hpp"
#include "ptx/program.hpp"
#include "support/fail.hpp"

namespace lastbit::ptx {

using internal::fail;

class Linker;

/// Any InputError that a family throws gets the spelling and its line put before it. A modifier that nobody
/// took is refused, and so is an operand that nobody looked at.
class Decoder {
 public:
  Decoder(Linker& linker, const Statement& statement, Instruction& instruction);

  [[nodiscard]] const internal::Gpu& gpu() const;
  /// Refuses the instruction on a GPU before that compute capability.
  void require_sm(int first) const;

  [[nodiscard]] const std::string& spelling() const { return statement_.spelling; }
  [[nodiscard]] const std::string& opcode() const { return words_.opcode(); }
  /// The modifiers that are left, in lower case. `shared::cta` is one.
  [[nodiscard]] const std::vector<std::string>& modifiers() const { return words_.left(); }
  /// Whether one of `choices`, which spaces separate, is left.
  [[nodiscard]] bool has(std::string_view choices) const;
  /// Removes and returns the first modifier among `choices`. Empty if there is none.
  std::string take(std::string_view choices) { return words_.take(choices); }
  bool flag(std::string_view choices) { return words_.take_flag(choices); }
  /// As `take`, but one must be there.
  std::string need(std::string_view choices);
  Type type(std::string_view choices);
  /// For a family that has another parser judge `spelling()`.
  void take_all();

  [[nodiscard]] std::size_t count() const { return statement_.operands.size(); }
  const Operand& operand(std::size_t index);

  // Each takes an operand, or the index of one. A register must be as wide as the type, or may be `wider`.
  Reg source(const Operand& operand, const Type& type, bool wider = false);
  Reg source(std::size_t index, const Type& type) { return source(operand(index), type); }
  Reg target(const Operand& operand, const Type& type, bool wider = false);
  Reg target(std::size_t index, const Type& type) { return target(operand(index), type); }
  /// `{a, b, ...}`, or one register without braces.
  std::vector<Reg> sources(const Operand& operand, const Type& type, bool wider = false);
  std::vector<Reg> sources(std::size_t index, const Type& type) { return sources(operand(index), type); }
  std::vector<Reg> targets(const Operand& operand, const Type& type, bool wider = false);
  std::vector<Reg> targets(std::size_t index, const Type& type) { return targets(operand(index), type); }
  /// Of `[a + 4]`. Of `[map, {x, y}]` it reads the first item, and `operand(index).items[1]` is the second.
  Address address(std::size_t index, std::size_t items = 1);
  std::int64_t immediate(std::size_t index);
  Reg constant(std::uint64_t value, int bits = 32);

  /// For `aligned`, `own_queued`, `taint` and `evidence`.
  [[nodiscard]] Instruction& instruction() { return instruction_; }
  [[nodiscard]] Linker& linker() { return linker_; }
  void emit(Handler handler) { instruction_.run = std::move(handler); }
  /// Refuses what was left over.
  void finish() const;

 private:
  [[nodiscard]] std::vector<Operand> elements_of(const Operand& operand) const;

  Linker& linker_;
  const Statement& statement_;
  Instruction& instruction_;
  internal::Words words_;
  std::size_t operands_seen_ = 0;
};

/// Returns false, having taken nothing, if the instruction is not of its family. families.cpp lists them.
using Family = bool (*)(Decoder& decoder);

}  // namespace lastbit::ptx
