#include "cuda/thread_block.hpp"

#include <algorithm>
#include <cstring>

#include "cuda/fiber.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::detail {
thread_local constinit Position lane_position;
}

namespace lastbit::internal::lanes {
namespace {

using Scope = Collective::Scope;

thread_local constinit ThreadBlock* running_block = nullptr;

bool is_same_collective(const Collective& a, const Collective& b) {
  if (a.scope != b.scope || a.mask != b.mask || a.name != b.name) return false;
  return a.scope == Scope::masked || (a.site.line() == b.site.line() && a.site.column() == b.site.column() &&
                                      (a.site.file_name() == b.site.file_name() ||
                                       std::strcmp(a.site.file_name(), b.site.file_name()) == 0));
}

bool invites(const Collective& collective, int thread) {
  return ((collective.mask >> (thread % warp_lanes)) & 1) != 0;
}

std::string collective_name(const Collective& collective) {
  const std::string_view path = collective.site.file_name();
  const std::string mask =
      collective.scope == Scope::masked ? fmt::format(" of mask {:#010x}", collective.mask) : "";
  return fmt::format("{}{} at {}:{}", collective.name, mask, path.substr(path.rfind('/') + 1),
                     collective.site.line());
}

// `0-6, 8-31`.
std::string as_ranges(const std::vector<int>& numbers) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return printable(join(ranges), 120);
}

}  // namespace

ThreadBlock::ThreadBlock(const LaunchOptions& options, const std::function<void()>& body)
    : options_(options), body_(body), dynamic_shared_(options.shared_bytes) {
  const dim3 extent = options.block;
  try {
    for (unsigned i = 0; i < extent.x * extent.y * extent.z; ++i) {
      lanes_.push_back({.fiber = std::make_unique<Fiber>([this] { run_lane(); }),
                        .thread = {i % extent.x, i / extent.x % extent.y, i / (extent.x * extent.y)}});
    }
  } catch (const std::bad_alloc&) {
    fail("no memory is left for the lanes' stacks, of {} KiB each; use smaller blocks or fewer threads",
         Fiber::stack_bytes >> 10);
  }
}

ThreadBlock::~ThreadBlock() = default;

ThreadBlock* ThreadBlock::running() { return running_block; }

ThreadBlock& ThreadBlock::current(std::string_view user) {
  if (running_block == nullptr) fail("{} works only in a kernel; start that with lastbit::launch", user);
  return *running_block;
}

void ThreadBlock::run(builtins::uint3 index) {
  struct Running {
    explicit Running(ThreadBlock* block) { running_block = block; }
    ~Running() { running_block = nullptr; }
  } const running(this);

  index_ = index;
  detail::lane_position = {.block = index, .block_size = options_.block, .grid_size = options_.grid};
  std::ranges::fill(dynamic_shared_, std::byte{0xff});  // NaNs, for a kernel that reads before it writes.
  for (Lane& lane : lanes_) lane.returned = false;
  const int warps = (size() + warp_lanes - 1) / warp_lanes;
  do {
    for (int i = 0; i < warps; ++i) run_warp(warp_lanes * (options_.reverse ? warps - 1 - i : i));
  } while (complete_barrier());
}

void ThreadBlock::run_lane() {
  try {
    body_();
    lanes_[running_lane_].returned = true;
  } catch (const InputError& error) {
    failure_ = std::make_exception_ptr(InputError(fmt::format("{}: {}", where(running_lane_), error.what())));
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void ThreadBlock::wait(const Collective& collective) {
  if (!invites(collective, running_lane_)) {
    failure_ = std::make_exception_ptr(InputError(fmt::format(
        "{}: it calls {}, and is not in that mask", where(running_lane_), collective_name(collective))));
  }
  lanes_[running_lane_].collective = &collective;
  lanes_[running_lane_].fiber->suspend();
}

void ThreadBlock::stop(std::string_view reason) {
  failure_ = std::make_exception_ptr(InputError(fmt::format("{}: {}", where(running_lane_), reason)));
  while (true) lanes_[running_lane_].fiber->suspend();
}

void ThreadBlock::run_warp(int first) {
  const int count = std::min(warp_lanes, size() - first);
  do {
    for (int i = 0; i < count; ++i) {
      running_lane_ = first + (options_.reverse ? count - 1 - i : i);
      const Lane& lane = lanes_[running_lane_];
      if (lane.returned || lane.collective != nullptr) continue;
      detail::lane_position.thread = lane.thread;
      lane.fiber->resume();
      if (failure_) std::rethrow_exception(failure_);
    }
  } while (complete_warp_collectives(first));
}

// False once every lane has returned or is at a barrier.
bool ThreadBlock::complete_warp_collectives(int first) {
  const int count = std::min(warp_lanes, size() - first);
  bool completed = false;
  bool stuck = false;
  for (int thread = first; thread < first + count; ++thread) {
    const Collective* collective = lanes_[thread].collective;
    if (collective == nullptr || collective->scope == Scope::block) continue;
    if (first_missing(*collective, first) >= 0) {
      stuck = true;
    } else {
      std::array<void*, warp_lanes> operands{};
      complete(*collective, first, operands);
      completed = true;
    }
  }
  if (stuck && !completed) report_deadlock(first, count, false);
  return completed;
}

bool ThreadBlock::complete_barrier() {
  const auto waiting = std::ranges::find(lanes_, false, &Lane::returned);
  if (waiting == lanes_.end()) return false;
  if (first_missing(*waiting->collective, 0) >= 0) report_deadlock(0, size(), true);
  std::vector<void*> operands(lanes_.size());
  complete(*waiting->collective, 0, operands);
  return true;
}

// Nobody is missing, so whoever is invited and waits is waiting for this.
void ThreadBlock::complete(const Collective& collective, int first, std::span<void*> operands) {
  for (int i = 0; i < std::min<int>(operands.size(), size() - first); ++i) {
    Lane& lane = lanes_[first + i];
    if (invites(collective, i) && !lane.returned)
      operands[i] = std::exchange(lane.collective, nullptr)->operands;
  }
  try {
    collective.complete(collective, LaneOperands(operands));
  } catch (const LaneFault& fault) {
    fail("{}: {}: {}", where(first + fault.lane), collective_name(collective), fault.what());
  } catch (const InputError& error) {
    fail("block ({},{},{}), warp {}: {}: {}", index_.x, index_.y, index_.z, first / warp_lanes,
         collective_name(collective), error.what());
  }
}

bool ThreadBlock::attends(int thread, const Collective& collective) const {
  return thread < size() && lanes_[thread].collective != nullptr &&
         is_same_collective(*lanes_[thread].collective, collective);
}

// -1 if all have come.
int ThreadBlock::first_missing(const Collective& collective, int first) const {
  const int end = collective.scope == Scope::block ? size() : first + warp_lanes;
  for (int thread = first; thread < end; ++thread) {
    if (!invites(collective, thread) || attends(thread, collective)) continue;
    const bool gone = thread >= size() || (lanes_[thread].returned && options_.allow_early_return);
    if (!gone || collective.scope == Scope::warp) return thread;
  }
  return -1;
}

// The place where most lanes wait is taken to be the right one.
void ThreadBlock::report_deadlock(int first, int count, bool at_barrier) const {
  const Collective* collective = nullptr;
  std::vector<int> present;
  for (const Lane& lane : std::span(lanes_).subspan(first, count)) {
    if (lane.collective == nullptr || (lane.collective->scope == Scope::block) != at_barrier) continue;
    std::vector<int> company;
    for (int i = 0; i < count; ++i) {
      if (attends(first + i, *lane.collective)) company.push_back(i);
    }
    if (company.size() > present.size()) {
      collective = lane.collective;
      present = std::move(company);
    }
  }
  const int missing = first_missing(*collective, first);
  std::string instead =
      fmt::format("it does not exist; make the block's {} threads a multiple of 32", size());
  if (missing < size() && lanes_[missing].returned) {
    instead = collective->scope == Scope::warp ? "it has returned"
                                               : "it has returned; if that is meant, set allow_early_return";
  } else if (missing < size()) {
    instead = "it waits for " + collective_name(*lanes_[missing].collective);
  }
  fail("{}: it misses {}, reached by {}{} {}: {}", where(missing), collective_name(*collective),
       at_barrier ? "thread" : "lane", present.size() > 1 ? "s" : "", as_ranges(present), instead);
}

std::string ThreadBlock::where(int thread) const {
  std::string place = fmt::format("block ({},{},{}), warp {}, lane {}", index_.x, index_.y, index_.z,
                                  thread / warp_lanes, thread % warp_lanes);
  if (thread >= size()) return place;
  const auto [x, y, z] = lanes_[thread].thread;
  return fmt::format("{}, threadIdx ({},{},{})", place, x, y, z);
}

}  // namespace lastbit::internal::lanes
