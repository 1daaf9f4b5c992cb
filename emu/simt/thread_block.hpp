// The order in which a block's threads run. A thread runs until it needs others, and a warp until it needs
// the block, so the order depends on nothing but the kernel. How a thread runs is the caller's business.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "simt/collective.hpp"
#include "simt/launch.hpp"

namespace lastbit::internal::simt {

class ThreadBlock {
 public:
  /// Runs one thread until it waits, and returns what for; or until it ends, and returns null. The collective
  /// must last until that thread runs again. It may throw InputError.
  using Step = std::function<const Collective*(int thread)>;

  /// The launch has passed require_launchable().
  explicit ThreadBlock(const Launch& launch) : launch_(launch), threads_(launch.block.count()) {}

  /// Runs every thread to its end. Throws KernelError, naming the thread, if the kernel breaks a rule.
  void run(Dim3 index, const Step& step);

 private:
  struct Thread {
    bool returned = false;
    const Collective* collective = nullptr;
  };

  void run_thread(int thread, const Step& step);
  void run_warp(int first, const Step& step);
  bool complete_warp_collectives(int first);
  bool complete_barrier();
  void complete(const Collective& collective, int first, std::span<void*> operands);

  [[nodiscard]] int size() const { return static_cast<int>(threads_.size()); }
  [[nodiscard]] bool attends(int thread, const Collective& collective) const;
  [[nodiscard]] int first_missing(const Collective& collective, int first) const;
  [[noreturn]] void report_deadlock(int first, int count, bool at_barrier) const;
  [[nodiscard]] std::string where(int thread) const;

  Launch launch_;
  std::vector<Thread> threads_;
  Dim3 index_{};
};

}  // namespace lastbit::internal::simt
