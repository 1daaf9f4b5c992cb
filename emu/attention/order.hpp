// The orders in which known kernels compute attention. docs/attention.md states each in words.
#pragma once

#include <string>
#include <vector>

#include "attention/problem.hpp"
#include "unit/unit.hpp"

namespace lastbit::internal::sdpa {

enum class Kernel : std::uint8_t { flash2, torch_flash, flash3, torch_efficient, triton };

inline constexpr std::string_view kernel_names = "flash2 torch-flash flash3 torch-efficient triton";

struct Order {
  Kernel kernel = Kernel::flash2;
  Instruction instruction{};
  std::int64_t block_n = 0;
  std::int64_t block_m = 0;  ///< 0 where it has no effect.
  std::int64_t splits = 1;

  /// FlashAttention and its kin visit the blocks last to first, and may split them.
  [[nodiscard]] bool is_flash() const { return kernel <= Kernel::flash3; }
  /// Built with `--use_fast_math`, so that every operation outside the chains flushes subnormals.
  [[nodiscard]] bool has_fast_math() const { return kernel == Kernel::flash2 || kernel == Kernel::flash3; }

  [[nodiscard]] std::string name() const;
  /// Those that state it: `--kernel flash2 --block-n 64`.
  [[nodiscard]] std::string flags() const;
  [[nodiscard]] Evidence evidence() const;
};

/// The order that the options state, with the kernel's defaults. Throws InputError if the kernel does not run
/// this problem on this GPU.
[[nodiscard]] Order stated_order(const Problem& problem, const AttentionOptions& options);

/// Every order that the options leave open, likeliest first. There may be none, unless one is stated.
[[nodiscard]] std::vector<Order> open_orders(const Problem& problem, const AttentionOptions& options);

}  // namespace lastbit::internal::sdpa
