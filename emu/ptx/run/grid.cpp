#include "ptx/run/grid.hpp"

#include <algorithm>
#include <chrono>

#include "ptx/run/cluster.hpp"
#include "support/interrupt.hpp"
#include "support/parallel.hpp"

namespace lastbit::ptx {
namespace {

// More than any GPU holds at once, so that no grid that can end there is called a deadlock.
std::size_t most_resident(const Launch& launch) {
  constexpr std::int64_t multiprocessors = 192;
  constexpr std::int64_t blocks_of_each = 32;
  constexpr std::int64_t threads_of_each = 2048;
  return multiprocessors * std::min(blocks_of_each, threads_of_each / launch.block.count()) /
         launch.cluster->count();
}

}  // namespace

Coordinates coordinates_of(std::int64_t index, const Extent& sizes) {
  if (index < sizes.x) return {static_cast<std::uint32_t>(index), 0, 0};
  return {static_cast<std::uint32_t>(index % sizes.x), static_cast<std::uint32_t>(index / sizes.x % sizes.y),
          static_cast<std::uint32_t>(index / sizes.x / sizes.y)};
}

Coordinates block_id(const Launch& launch, std::int64_t cluster, std::uint32_t rank) {
  const Extent& size = *launch.cluster;
  const Coordinates outer =
      coordinates_of(cluster, {launch.grid.x / size.x, launch.grid.y / size.y, launch.grid.z / size.z});
  const Coordinates inner = coordinates_of(rank, size);
  return {static_cast<std::uint32_t>(outer[0] * size.x + inner[0]),
          static_cast<std::uint32_t>(outer[1] * size.y + inner[1]),
          static_cast<std::uint32_t>(outer[2] * size.z + inner[2])};
}

Grid::Grid(const Program& program, const Survey& survey, const Launch& launch, const GlobalMemory& memory,
           int threads)
    : program_(program),
      survey_(survey),
      launch_(launch),
      memory_(memory),
      threads_(threads),
      clusters_(launch.grid.count() / launch.cluster->count()),
      notes_(program.code.size()) {}

Run Grid::run() {
  internal::parallel_for(threads_, threads_, [&] { return [&](std::int64_t) { work(); }; });
  if (failure_) std::rethrow_exception(failure_);
  return result();
}

template <typename Condition>
void Grid::wait_until(const Condition& condition) {
  constexpr std::chrono::milliseconds period{20};
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, period, condition)) {
    lock.unlock();
    internal::Interruptible::poll();
    lock.lock();
  }
}

void Grid::work() {
  std::unique_ptr<Cluster> cluster;
  std::int64_t index = 0;
  try {
    try {
      while ((index = next_++) < clusters_) run_one(cluster, index);
    } catch (const Abandoned&) {
      cluster.reset();
    } catch (const KernelError&) {
      record_failure(index);
    }
    if (cluster) gather_notes(*cluster);
    // Only the caller's thread sees Ctrl-C, so none leaves before the end.
    wait_until([&] { return turn_ >= std::min(clusters_, failed_at_.load()); });
  } catch (...) {
    record_failure(-1);
  }
}

// The earliest cluster's fault is the one that a single thread would find.
void Grid::record_failure(std::int64_t index) {
  const std::scoped_lock lock(mutex_);
  if (index >= failed_at_) return;
  failed_at_ = index;
  failure_ = std::current_exception();
  changed_.notify_all();
}

void Grid::poll(std::int64_t index) {
  internal::Interruptible::poll();
  if (index > failed_at_) throw Abandoned{};
}

void Grid::take_turn(Cluster& cluster) {
  if (cluster.has_turn) return;
  wait_until([&] { return turn_ == cluster.index || failed_at_ < cluster.index; });
  if (failed_at_ < cluster.index) throw Abandoned{};
  cluster.has_turn = true;
}

void Grid::pass_turn(std::int64_t index) {
  const std::scoped_lock lock(mutex_);
  if (index != turn_) {
    done_early_.insert(index);
    return;
  }
  ++turn_;
  while (done_early_.erase(turn_) != 0) ++turn_;
  changed_.notify_all();
}

void Grid::run_one(std::unique_ptr<Cluster>& cluster, std::int64_t index) {
  poll(index);
  if (!cluster) cluster = make_cluster(*this);
  start_cluster(*cluster, index);
  const bool ended = run_cluster(*cluster);
  const bool is_last = index == clusters_ - 1;
  if (ended) record_end(*cluster);
  if (!ended || is_last) take_turn(*cluster);
  if (cluster->has_turn) {
    cluster->watchdog.version = ++version_;
    if (!ended) parked_.push_back(std::move(cluster));
    const std::size_t room = is_last ? 1 : most_resident(launch_);
    if (ended || parked_.size() >= room) resume_parked(room);
  }
  pass_turn(index);
}

bool Grid::resume(Cluster& cluster) {
  if (cluster.watchdog.version != version_) cluster.watchdog = {.global_reads = cluster.global_reads};
  if (cluster.watchdog.stuck) return false;
  const std::uint64_t changes = cluster.global_changes;
  const bool ended = run_cluster(cluster);
  if (cluster.global_changes != changes) ++version_;
  cluster.watchdog.version = version_;
  if (!ended) return false;
  record_end(cluster);
  gather_notes(cluster);
  return true;
}

// Gives each a chance, and goes on until fewer than `room` are left.
void Grid::resume_parked(std::size_t room) {
  const auto steps_of_all = [&] {
    std::int64_t steps = 0;
    for (const auto& cluster : parked_) steps += cluster->steps;
    return steps;
  };
  for (std::int64_t fruitless = 0; !parked_.empty();) {
    const std::int64_t before = steps_of_all();
    const std::uint64_t version = version_;
    const std::size_t ended = std::erase_if(parked_, [&](const auto& cluster) { return resume(*cluster); });
    if (parked_.size() < room) return;
    fruitless = ended != 0 ? 0 : fruitless + steps_of_all() - before;
    if (fruitless > launch_.max_steps) fault_step_limit(*parked_.front());
    if (version == version_ &&
        std::ranges::all_of(parked_, [](const auto& cluster) { return cluster->watchdog.stuck; }))
      fault_deadlock(*parked_.front());
  }
}

std::uint32_t Grid::publish(const Cluster& cluster) {
  if (tickets_ < std::numeric_limits<std::uint32_t>::max()) ++tickets_;
  for (std::uint32_t agent = 0; agent < cluster.warps; ++agent) {
    const std::uint32_t time = cluster.fenced.times[agent];
    if (time == 0) continue;
    auto& log = releases[cluster.first_warp + agent];
    if (log.empty() || log.back()[0] < time) log.push_back({time, tickets_});
  }
  return tickets_;
}

void Grid::record_end(Cluster& cluster) {
  const std::scoped_lock lock(mutex_);
  steps_ += cluster.steps;
  if (cluster.output.empty()) return;
  output_bytes_ += cluster.output.size();
  outputs_[cluster.index] = std::move(cluster.output);
  // What is dropped lies beyond the limit whatever else is still to come.
  while (output_bytes_ - outputs_.rbegin()->second.size() >= limits::output_bytes) {
    output_bytes_ -= outputs_.rbegin()->second.size();
    outputs_.erase(outputs_.rbegin()->first);
  }
}

void Grid::gather_notes(const Cluster& cluster) {
  const std::scoped_lock lock(mutex_);
  for (std::size_t pc = 0; pc < notes_.size(); ++pc) notes_[pc] |= cluster.notes[pc];
  evidence_.insert(cluster.evidence.begin(), cluster.evidence.end());
}

Run Grid::result() {
  using enum Dependence::Cause;
  Run run{.steps = steps_};
  for (const auto& [index, text] : outputs_) run.output += text;
  if (run.output.size() >= limits::output_bytes) {
    run.output.resize(limits::output_bytes);
    run.output += "\n(The rest of the output was dropped.)\n";
  }
  std::set<std::tuple<Dependence::Cause, std::string, std::string>> listed;
  for (std::uint32_t pc = 0; pc < notes_.size(); ++pc) {
    const Instruction& instruction = program_.code[pc];
    if (notes_[pc] != 0 && !instruction.evidence.empty()) evidence_.insert(instruction.evidence);
    for (const Dependence::Cause cause : {fusion, approximation, atomic_order}) {
      if ((notes_[pc] >> static_cast<int>(cause) & 1) == 0) continue;
      const std::string place = program_.place_of(pc);
      if (listed.emplace(cause, place, instruction.statement->spelling).second)
        run.dependences.push_back(
            {.cause = cause, .place = place, .instruction = instruction.statement->spelling});
    }
  }
  run.evidence.assign(evidence_.begin(), evidence_.end());
  return run;
}

}  // namespace lastbit::ptx
