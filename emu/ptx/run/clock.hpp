// Vector clocks, which say what is ordered before what within one cluster.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <vector>

namespace lastbit::ptx {

/// A moment of an agent. Agents are the warps, and whatever works behind their backs: each queue of
/// asynchronous operations, and each mbarrier. Time 0 is no moment at all.
struct Epoch {
  std::uint32_t agent = 0;
  std::uint32_t time = 0;
};

struct Clock {
  std::vector<std::uint32_t> times{};  ///< By agent.
  /// What other clusters released up to this ticket is ordered before. One number stands in for a clock of
  /// the whole grid, which keeps the cost linear. It can hide a race, but never invent one.
  std::uint32_t horizon = 0;

  [[nodiscard]] bool covers(Epoch epoch) const {
    return epoch.agent < times.size() && times[epoch.agent] >= epoch.time;
  }
  void raise(Epoch epoch) {
    if (epoch.agent >= times.size()) times.resize(epoch.agent + 1);
    times[epoch.agent] = std::max(times[epoch.agent], epoch.time);
  }
  void join(const Clock& other) {
    if (other.times.size() > times.size()) times.resize(other.times.size());
    for (std::size_t i = 0; i < other.times.size(); ++i) times[i] = std::max(times[i], other.times[i]);
    horizon = std::max(horizon, other.horizon);
  }
  void clear() {
    times.clear();
    horizon = 0;
  }
};

/// Asynchronous operations that complete in order, by `commit_group` and `wait_group`.
class AsyncGroups {
 public:
  explicit AsyncGroups(std::uint32_t agent = 0) : open_{.agent = agent, .time = 1} {}

  /// When an operation that is issued now will be complete.
  [[nodiscard]] Epoch open() const { return open_; }
  /// The moment at which all issued so far are complete. Later ones are not part of it.
  Epoch seal() { return {.agent = open_.agent, .time = open_.time++}; }
  void commit() {
    // No wait names so many groups, so the oldest may count as part of the next.
    if (committed_.size() == most_pending) committed_.pop_front();
    committed_.push_back(seal().time);
  }
  /// Orders all but the newest `pending` groups before the clock.
  void wait(Clock& clock, std::size_t pending) const {
    if (pending < committed_.size())
      clock.raise({.agent = open_.agent, .time = committed_[committed_.size() - 1 - pending]});
  }

 private:
  static constexpr std::size_t most_pending = 256;

  Epoch open_;
  std::deque<std::uint32_t> committed_;
};

}  // namespace lastbit::ptx
