// What a spelling of `mma` or `wgmma` says, ready for the queue.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "isa/warp_form.hpp"
#include "ptx/matrix/queue.hpp"

namespace lastbit::ptx::matrix {

struct ProductForm {
  struct InRegisters {
    std::size_t count = 0;  ///< As PTX counts them, so an f64 is one.
    std::shared_ptr<const FactorForm> form{};
  };

  internal::WarpForm spelled{};
  internal::Instruction instruction{};
  /// For the sparse forms and m8n8k4, which the queue does not take.
  std::optional<MmaInstruction> alone{};
  InRegisters a{};
  InRegisters b{};
  InRegisters c{};
  InRegisters d{};
  /// For each thread-id, and then each line: the lane that holds its scales.
  std::vector<int> scale_lanes_a{};
  std::vector<int> scale_lanes_b{};
};

/// Throws InputError if the GPU lacks the instruction, or if its arithmetic is unknown.
[[nodiscard]] std::shared_ptr<const ProductForm> product_form(const internal::Gpu& gpu,
                                                              const std::string& spelling);

/// The same unit, for an e2m1 that lies in bits 5:2 of a byte. The two bits below it count as more fraction.
[[nodiscard]] const internal::Unit* with_e2m1_in_bytes(const internal::Unit* unit, bool a, bool b);

}  // namespace lastbit::ptx::matrix
