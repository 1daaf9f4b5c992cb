// The approximate instructions by their PTX spellings: which exist, where, and how we know them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "isa/gpus.hpp"
#include "lastbit/format.hpp"
#include "sfu/sfu.hpp"

namespace lastbit::sfu {

struct Instruction {
  enum class Type : std::uint8_t { f32, f16, bf16, f64 };
  enum class Division : std::uint8_t { none, approx, full };

  std::string_view name{};
  Function function = Function::rcp;
  Type type = Type::f32;
  Division division = Division::none;
  bool ftz = false;
  bool paired = false;  ///< An x2 form, whose register holds two elements.

  /// That of one element.
  [[nodiscard]] const Format& format() const;
  [[nodiscard]] int operand_count() const { return division == Division::none ? 1 : 2; }
  /// The first compute capability that has it.
  [[nodiscard]] int since_sm() const;
};

[[nodiscard]] std::span<const Instruction> instructions();

/// Whether a name has the qualifier `.approx` or `.full`, whether or not it is an instruction.
[[nodiscard]] bool is_approximate(std::string_view name);

/// Throws InputError, listing the function's forms, for a spelling that PTX lacks or that is not modelled.
[[nodiscard]] const Instruction& find_instruction(std::string_view name);

/// Throws InputError for a GPU that lacks the instruction, and for every GPU that is not NVIDIA's.
[[nodiscard]] Evidence evidence(const Instruction& instruction, const internal::Gpu& gpu);

/// One element, on the plain path. Only a division reads `b`.
[[nodiscard]] std::uint64_t element(const Instruction& instruction, std::uint64_t a, std::uint64_t b = 0);

/// One register, which for an x2 form is two elements.
[[nodiscard]] std::uint64_t execute(const Instruction& instruction, std::uint64_t a, std::uint64_t b = 0);

}  // namespace lastbit::sfu
