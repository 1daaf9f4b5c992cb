#pragma once

#include <string>

#include "isa/scalar_form.hpp"
#include "lastbit/cast.hpp"
#include "lastbit/op.hpp"

namespace lastbit::internal {

struct PtxCast {
  Format from{};
  Format to{};
  CastOptions options{};
};

struct PtxOp {
  std::string name{};
  Format format{};
  OpOptions options{};
};

// The call of `cast` or `op` that gives an instruction's bits. Each throws InputError if there is none.
[[nodiscard]] PtxCast cast_of(const ScalarForm& form);
[[nodiscard]] PtxOp op_of(const ScalarForm& form);

}  // namespace lastbit::internal
