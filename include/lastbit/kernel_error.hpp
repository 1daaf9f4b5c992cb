#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lastbit/error.hpp"

namespace lastbit {

/// A running kernel broke a rule of the GPU. The message names the block, the thread and the rule.
class KernelError : public InputError {
 public:
  enum class Kind : std::uint8_t {
    deadlock,             ///< Threads wait for one that never comes.
    out_of_bounds,        ///< An address lies outside its memory space.
    misaligned,           ///< An address is not a multiple of what the instruction needs.
    illegal_instruction,  ///< The GPU lacks the instruction, or its operands do not fit it.
    trap,                 ///< The kernel stopped itself.
    race,                 ///< Nothing orders two accesses to one address, of which one writes.
    uninitialized,        ///< A value from memory that nothing wrote is used.
    step_limit,           ///< A block runs more instructions than the launch allows.
  };

  KernelError(Kind kind, const std::string& message) : InputError(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// The enumerator's name with hyphens, such as `out-of-bounds`.
[[nodiscard]] std::string_view to_string(KernelError::Kind kind);

}  // namespace lastbit
