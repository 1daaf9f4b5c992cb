// Instructions for which threads wait for one another.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "lastbit/kernel_error.hpp"

namespace lastbit::internal::simt {

inline constexpr int warp_lanes = 32;
inline constexpr std::uint32_t all_lanes = ~std::uint32_t{0};

/// A place in the kernel's source, in whatever language it was written.
struct SourcePlace {
  std::string_view file{};
  std::uint32_t line = 0;
  std::uint32_t column = 0;
};

/// The operands of each lane of the warp, or of the block; null for one that takes no part.
class LaneOperands {
 public:
  explicit LaneOperands(std::span<void* const> operands) : operands_(operands) {}

  [[nodiscard]] int size() const { return static_cast<int>(operands_.size()); }
  [[nodiscard]] bool has(int lane) const { return operands_[lane] != nullptr; }
  template <typename Operands>
  [[nodiscard]] Operands& at(int lane) const {
    return *static_cast<Operands*>(operands_[lane]);
  }

 private:
  std::span<void* const> operands_;
};

/// What a lane waits for.
struct Collective {
  enum class Scope : std::uint8_t {
    block,   ///< Every thread, at the same place in the source.
    warp,    ///< Every lane, likewise: PTX's `.aligned`.
    masked,  ///< The lanes of the mask, at any call with that name and mask.
  };

  std::string_view name{};
  SourcePlace place{};
  Scope scope = Scope::warp;
  std::uint32_t mask = all_lanes;
  void* operands = nullptr;
  /// Runs once, when all have come. It may throw LaneFault or InputError.
  void (*complete)(const Collective&, const LaneOperands&) = nullptr;
};

/// A fault whose lane is known. The block adds where that lane is.
struct LaneFault : KernelError {
  LaneFault(Kind kind, int guilty, const std::string& reason) : KernelError(kind, reason), lane(guilty) {}
  int lane;
};

template <typename... Args>
[[noreturn]] void blame(int lane, fmt::format_string<Args...> reason, Args&&... args) {
  throw LaneFault(KernelError::Kind::illegal_instruction, lane,
                  fmt::format(reason, std::forward<Args>(args)...));
}

}  // namespace lastbit::internal::simt
