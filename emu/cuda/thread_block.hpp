// The lanes of one block, as fibers on one thread. A lane runs until it needs others, and a warp until it
// needs the block, so the order depends on nothing but the kernel.
#pragma once

#include <fmt/core.h>

#include <array>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lastbit/lanes/launch.hpp"

namespace lastbit::internal::lanes {

using detail::Site;

inline constexpr int warp_lanes = 32;
inline constexpr std::uint32_t all_lanes = ~std::uint32_t{0};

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
  Site site{};
  Scope scope = Scope::warp;
  std::uint32_t mask = all_lanes;
  void* operands = nullptr;
  /// Runs once, when all have come. It may throw LaneFault or InputError.
  void (*complete)(const Collective&, const LaneOperands&) = nullptr;
};

struct LaneFault : std::runtime_error {
  LaneFault(int guilty, const std::string& reason) : std::runtime_error(reason), lane(guilty) {}
  int lane;
};

template <typename... Args>
[[noreturn]] void blame(int lane, fmt::format_string<Args...> reason, Args&&... args) {
  throw LaneFault(lane, fmt::format(reason, std::forward<Args>(args)...));
}

class Fiber;

class ThreadBlock {
 public:
  /// `options` has been checked, and its `arch` is our name for it.
  ThreadBlock(const LaunchOptions& options, const std::function<void()>& body);
  ~ThreadBlock();
  ThreadBlock(const ThreadBlock&) = delete;
  ThreadBlock& operator=(const ThreadBlock&) = delete;

  /// Throws InputError if the kernel breaks a rule, after which the block cannot run again.
  void run(builtins::uint3 index);

  /// The one that is running on this thread, or null.
  [[nodiscard]] static ThreadBlock* running();
  /// Throws InputError, saying that `user` needs a kernel, if there is none.
  [[nodiscard]] static ThreadBlock& current(std::string_view user);

  [[nodiscard]] const std::string& arch() const { return options_.arch; }
  [[nodiscard]] std::span<std::byte> dynamic_shared() { return dynamic_shared_; }

  // For the running lane.
  void wait(const Collective& collective);
  [[noreturn]] void stop(std::string_view reason);

 private:
  struct Lane {
    std::unique_ptr<Fiber> fiber{};
    builtins::uint3 thread{};
    bool returned = false;
    const Collective* collective = nullptr;
  };

  void run_lane();
  void run_warp(int first);
  bool complete_warp_collectives(int first);
  bool complete_barrier();
  void complete(const Collective& collective, int first, std::span<void*> operands);

  [[nodiscard]] int size() const { return static_cast<int>(lanes_.size()); }
  [[nodiscard]] bool attends(int thread, const Collective& collective) const;
  [[nodiscard]] int first_missing(const Collective& collective, int first) const;
  [[noreturn]] void report_deadlock(int first, int count, bool at_barrier) const;
  [[nodiscard]] std::string where(int thread) const;

  const LaunchOptions& options_;
  const std::function<void()>& body_;
  std::vector<Lane> lanes_;
  ManagedVector<std::byte> dynamic_shared_;
  builtins::uint3 index_{};
  int running_lane_ = 0;
  std::exception_ptr failure_;
};

}  // namespace lastbit::internal::lanes
