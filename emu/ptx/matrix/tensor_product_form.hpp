// What the spelling and the instruction descriptor of `tcgen05.mma` say together.
#pragma once

#include <string>

#include "ptx/matrix/shared_factor.hpp"

namespace lastbit::ptx::matrix {

/// The part that is known before the kernel runs.
struct TensorProductKind {
  std::string kind{};  ///< What follows `kind::`.
  int blocks = 1;      ///< Of the cluster: 2 for `cta_group::2`.
  int scales = 0;      ///< For each line.
  bool a_in_tensor_memory = false;

  friend auto operator<=>(const TensorProductKind&, const TensorProductKind&) = default;
};

struct TensorProductForm {
  internal::Instruction instruction{};
  SharedFactor a{};  ///< The part of one block, without its descriptor.
  SharedFactor b{};
  std::shared_ptr<const FactorForm> a_in_tensor_memory{};
  int scale_byte_a = 0;
  int scale_byte_b = 0;
};

/// Throws InputError if the descriptor is illegal, or its arithmetic is not modelled.
[[nodiscard]] TensorProductForm read_instruction_descriptor(const internal::Gpu& gpu,
                                                            const TensorProductKind& kind,
                                                            std::uint32_t descriptor);

}  // namespace lastbit::ptx::matrix
