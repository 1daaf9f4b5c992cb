// The approximate instructions by their PTX spellings: which exist, where, and how we know them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "isa/gpus.hpp"
#include "lastbit/format.hpp"
#include "sfu/sfu.hpp"

namespace lastbit::sfu {

/// What a CUDA intrinsic does beside one instruction, as nvcc 13.0 compiles it. Products round to nearest
/// even.
struct Routine {
  enum class Kind : std::uint8_t { scaled, tan, pow, exp, division };
  /// CUDA adds `addend` to a 16-bit result that would otherwise not be the correctly rounded one.
  struct Correction {
    std::uint16_t at = 0;
    std::uint16_t addend = 0;
  };

  Kind kind = Kind::scaled;
  std::string_view exact{};  ///< The operation of `op` that it approximates.
  std::uint32_t before = 0;  ///< Unless 0, the f32 that multiplies the operand,
  std::uint32_t after = 0;   ///< and the one that multiplies the result.
  bool nudged = false;       ///< The f32 result grows by 2^-24 of itself before it is narrowed.
  bool at_results = false;   ///< The corrections are looked up by the result, and not by the operand.
  std::array<Correction, 5> corrections{};
};

/// One PTX instruction, or a CUDA intrinsic that is a few of them.
struct Instruction {
  enum class Type : std::uint8_t { f32, f16, bf16, f64 };
  enum class Division : std::uint8_t { none, approx, full };

  std::string_view name{};
  Function function = Function::rcp;
  Type type = Type::f32;
  Division division = Division::none;
  bool ftz = false;
  bool paired = false;  ///< An x2 form, whose register holds two elements.

  std::optional<Routine> routine{};  ///< Only an intrinsic has one.

  /// That of one element.
  [[nodiscard]] const Format& format() const;
  [[nodiscard]] int operand_count() const;
  /// The operation of `op` that it approximates, such as `exp2`.
  [[nodiscard]] std::string_view exact() const;
  /// The first compute capability that has it.
  [[nodiscard]] int since_sm() const;
};

[[nodiscard]] std::span<const Instruction> instructions();
/// Each name has two rows: f16 and bf16, or f32 without and with nvcc's -ftz=true.
[[nodiscard]] std::span<const Instruction> intrinsics();

/// Null if there is no such row.
[[nodiscard]] const Instruction* find_intrinsic(std::string_view name, const Format& format, bool ftz);

/// Whether a name has the qualifier `.approx` or `.full`, whether or not it is an instruction.
[[nodiscard]] bool is_approximate(std::string_view name);

/// Throws InputError, listing the function's forms, for a spelling that PTX lacks or that is not modelled.
[[nodiscard]] const Instruction& find_instruction(std::string_view name);

/// Throws InputError for a GPU that lacks the instruction, and for every GPU that is not NVIDIA's.
[[nodiscard]] Evidence evidence(const Instruction& instruction, const internal::Gpu& gpu);

/// One element, on the plain path. A function of one operand ignores `b`.
[[nodiscard]] std::uint64_t element(const Instruction& instruction, std::uint64_t a, std::uint64_t b = 0);

/// One register, which for an x2 form is two elements.
[[nodiscard]] std::uint64_t execute(const Instruction& instruction, std::uint64_t a, std::uint64_t b = 0);

/// Consecutive elements, on the tuned path. No pointer need be aligned, and `d` may be `a` or `b`.
void elements(const Instruction& instruction, const std::byte* a, const std::byte* b, std::byte* d,
              std::int64_t count);

/// Whether a division with .ftz ends in a product that rounds up to 2^-126. The model keeps it, but no source
/// says whether a GPU does.
[[nodiscard]] bool may_flush(const Instruction& instruction, std::uint64_t a, std::uint64_t b);

}  // namespace lastbit::sfu
