#pragma once

#include <cstdint>
#include <string>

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
  };

  KernelError(Kind kind, const std::string& message) : InputError(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace lastbit
