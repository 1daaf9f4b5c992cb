// Spreads clusters over threads. They may run in any order until they touch global memory with an atomic or
// volatile access. From there on they run one at a time, in the order of their numbers, so that the bits do
// not depend on the thread count. One that spins is parked, and lets later ones start.
#pragma once

#include <array>
#include <condition_variable>
#include <exception>
#include <limits>
#include <map>
#include <mutex>
#include <set>

#include "ptx/run/global_memory.hpp"
#include "ptx/run/machine.hpp"
#include "ptx/survey.hpp"

namespace lastbit::ptx {

using Coordinates = std::array<std::uint32_t, 3>;

[[nodiscard]] Coordinates coordinates_of(std::int64_t index, const Extent& sizes);
[[nodiscard]] Coordinates block_id(const Launch& launch, std::int64_t cluster, std::uint32_t rank);

class Grid {
 public:
  /// The launch has been checked, and names its cluster.
  Grid(const Program& program, const Survey& survey, const Launch& launch, const GlobalMemory& memory,
       int threads);

  [[nodiscard]] Run run();

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const Survey& survey() const { return survey_; }
  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] const GlobalMemory& memory() const { return memory_; }

  void take_turn(Cluster& cluster);
  /// Throws if the run was cancelled, or an earlier cluster has failed.
  void poll(std::int64_t index);
  /// Releases `cluster.fenced` to other clusters, and returns its ticket.
  [[nodiscard]] std::uint32_t publish(const Cluster& cluster);

  Releases releases{};  ///< Only for the cluster whose turn it is.
  /// The address at which the barrier of cooperative groups counts the blocks.
  std::uint64_t workspace = 0;

 private:
  struct Abandoned {};

  void work();
  void run_one(std::unique_ptr<Cluster>& cluster, std::int64_t index);
  [[nodiscard]] bool resume(Cluster& cluster);
  void resume_parked(std::size_t room);
  void record_end(Cluster& cluster);
  void gather_notes(const Cluster& cluster);
  void pass_turn(std::int64_t index);
  void record_failure(std::int64_t index);
  template <typename Condition>
  void wait_until(const Condition& condition);
  [[nodiscard]] Run result();

  const Program& program_;
  const Survey& survey_;
  const Launch& launch_;
  const GlobalMemory& memory_;
  int threads_;
  std::int64_t clusters_;

  // These belong to the cluster whose turn it is.
  std::vector<std::unique_ptr<Cluster>> parked_;
  std::uint64_t version_ = 0;
  std::uint32_t tickets_ = 1;

  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> failed_at_ = std::numeric_limits<std::int64_t>::max();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::int64_t turn_ = 0;
  std::set<std::int64_t> done_early_;
  std::exception_ptr failure_;
  std::vector<std::uint8_t> notes_;
  std::set<std::string> evidence_;
  std::map<std::int64_t, std::string> outputs_;
  std::size_t output_bytes_ = 0;
  std::int64_t steps_ = 0;
};

}  // namespace lastbit::ptx
