// ptxas may fuse a `mul` into an `add` or a `sub`, if neither names a rounding mode. We follow its habits,
// and note each sum whose bits would differ the other way.
#pragma once

#include <memory>
#include <vector>

#include "ptx/program.hpp"

namespace lastbit::ptx {

class Arithmetic;
class Linker;

/// An instruction that may take part.
struct FloatStep {
  enum class Kind : std::uint8_t { product, sum, difference, copy, negation };

  Kind kind = Kind::copy;
  std::uint32_t pc = 0;
  Reg target{};
  Reg a{};
  Reg b{};
  std::shared_ptr<const Arithmetic> arithmetic{};
};

/// Replaces the handlers of each pair. `starts_run` marks where control can come from elsewhere.
void fuse_products(Linker& linker, std::vector<Instruction>& code, const std::vector<bool>& starts_run);

}  // namespace lastbit::ptx
