#include "lanes/block.hpp"

#include <algorithm>
#include <cstring>

#include "lanes/fiber.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::detail {
thread_local constinit Position lane_position;
}

namespace lastbit::internal::lanes {
namespace {

using Scope = Meeting::Scope;

thread_local constinit Block* running_block = nullptr;

bool is_same_meeting(const Meeting& a, const Meeting& b) {
  if (a.scope != b.scope || a.mask != b.mask || a.name != b.name) return false;
  return a.scope == Scope::masked || (a.site.line() == b.site.line() && a.site.column() == b.site.column() &&
                                      (a.site.file_name() == b.site.file_name() ||
                                       std::strcmp(a.site.file_name(), b.site.file_name()) == 0));
}

bool invites(const Meeting& meeting, int thread) {
  return ((meeting.mask >> (thread % warp_lanes)) & 1) != 0;
}

std::string meeting_name(const Meeting& meeting) {
  const std::string_view path = meeting.site.file_name();
  const std::string mask =
      meeting.scope == Scope::masked ? fmt::format(" of mask {:#010x}", meeting.mask) : "";
  return fmt::format("{}{} at {}:{}", meeting.name, mask, path.substr(path.rfind('/') + 1),
                     meeting.site.line());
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

Block::Block(const LaunchOptions& options, const std::function<void()>& body)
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

Block::~Block() = default;

Block* Block::running() { return running_block; }

Block& Block::current(std::string_view user) {
  if (running_block == nullptr) fail("{} works only in a kernel; start that with lastbit::launch", user);
  return *running_block;
}

void Block::run(builtins::uint3 index) {
  struct Running {
    explicit Running(Block* block) { running_block = block; }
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

void Block::run_lane() {
  try {
    body_();
    lanes_[running_lane_].returned = true;
  } catch (const InputError& error) {
    failure_ = std::make_exception_ptr(InputError(fmt::format("{}: {}", where(running_lane_), error.what())));
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Block::wait(const Meeting& meeting) {
  if (!invites(meeting, running_lane_)) {
    failure_ = std::make_exception_ptr(InputError(fmt::format("{}: it calls {}, and is not in that mask",
                                                              where(running_lane_), meeting_name(meeting))));
  }
  lanes_[running_lane_].meeting = &meeting;
  lanes_[running_lane_].fiber->suspend();
}

void Block::stop(std::string_view reason) {
  failure_ = std::make_exception_ptr(InputError(fmt::format("{}: {}", where(running_lane_), reason)));
  while (true) lanes_[running_lane_].fiber->suspend();
}

void Block::run_warp(int first) {
  const int count = std::min(warp_lanes, size() - first);
  do {
    for (int i = 0; i < count; ++i) {
      running_lane_ = first + (options_.reverse ? count - 1 - i : i);
      const Lane& lane = lanes_[running_lane_];
      if (lane.returned || lane.meeting != nullptr) continue;
      detail::lane_position.thread = lane.thread;
      lane.fiber->resume();
      if (failure_) std::rethrow_exception(failure_);
    }
  } while (complete_warp_meetings(first));
}

// False once every lane has returned or is at a barrier.
bool Block::complete_warp_meetings(int first) {
  const int count = std::min(warp_lanes, size() - first);
  bool completed = false;
  bool stuck = false;
  for (int thread = first; thread < first + count; ++thread) {
    const Meeting* meeting = lanes_[thread].meeting;
    if (meeting == nullptr || meeting->scope == Scope::block) continue;
    if (first_missing(*meeting, first) >= 0) {
      stuck = true;
    } else {
      std::array<void*, warp_lanes> operands{};
      complete(*meeting, first, operands);
      completed = true;
    }
  }
  if (stuck && !completed) report_deadlock(first, count, false);
  return completed;
}

bool Block::complete_barrier() {
  const auto waiting = std::ranges::find(lanes_, false, &Lane::returned);
  if (waiting == lanes_.end()) return false;
  if (first_missing(*waiting->meeting, 0) >= 0) report_deadlock(0, size(), true);
  std::vector<void*> operands(lanes_.size());
  complete(*waiting->meeting, 0, operands);
  return true;
}

// Nobody is missing, so whoever is invited and waits is waiting for this.
void Block::complete(const Meeting& meeting, int first, std::span<void*> operands) {
  for (int i = 0; i < std::min<int>(operands.size(), size() - first); ++i) {
    Lane& lane = lanes_[first + i];
    if (invites(meeting, i) && !lane.returned) operands[i] = std::exchange(lane.meeting, nullptr)->operands;
  }
  try {
    meeting.complete(meeting, Party(operands));
  } catch (const LaneFault& fault) {
    fail("{}: {}: {}", where(first + fault.lane), meeting_name(meeting), fault.what());
  } catch (const InputError& error) {
    fail("block ({},{},{}), warp {}: {}: {}", index_.x, index_.y, index_.z, first / warp_lanes,
         meeting_name(meeting), error.what());
  }
}

bool Block::attends(int thread, const Meeting& meeting) const {
  return thread < size() && lanes_[thread].meeting != nullptr &&
         is_same_meeting(*lanes_[thread].meeting, meeting);
}

// -1 if all have come.
int Block::first_missing(const Meeting& meeting, int first) const {
  const int end = meeting.scope == Scope::block ? size() : first + warp_lanes;
  for (int thread = first; thread < end; ++thread) {
    if (!invites(meeting, thread) || attends(thread, meeting)) continue;
    const bool gone = thread >= size() || (lanes_[thread].returned && options_.allow_early_return);
    if (!gone || meeting.scope == Scope::warp) return thread;
  }
  return -1;
}

// The place where most lanes wait is taken to be the right one.
void Block::report_deadlock(int first, int count, bool at_barrier) const {
  const Meeting* meeting = nullptr;
  std::vector<int> present;
  for (const Lane& lane : std::span(lanes_).subspan(first, count)) {
    if (lane.meeting == nullptr || (lane.meeting->scope == Scope::block) != at_barrier) continue;
    std::vector<int> company;
    for (int i = 0; i < count; ++i) {
      if (attends(first + i, *lane.meeting)) company.push_back(i);
    }
    if (company.size() > present.size()) {
      meeting = lane.meeting;
      present = std::move(company);
    }
  }
  const int missing = first_missing(*meeting, first);
  std::string instead =
      fmt::format("it does not exist; make the block's {} threads a multiple of 32", size());
  if (missing < size() && lanes_[missing].returned) {
    instead = meeting->scope == Scope::warp ? "it has returned"
                                            : "it has returned; if that is meant, set allow_early_return";
  } else if (missing < size()) {
    instead = "it waits for " + meeting_name(*lanes_[missing].meeting);
  }
  fail("{}: it misses {}, reached by {}{} {}: {}", where(missing), meeting_name(*meeting),
       at_barrier ? "thread" : "lane", present.size() > 1 ? "s" : "", as_ranges(present), instead);
}

std::string Block::where(int thread) const {
  std::string place = fmt::format("block ({},{},{}), warp {}, lane {}", index_.x, index_.y, index_.z,
                                  thread / warp_lanes, thread % warp_lanes);
  if (thread >= size()) return place;
  const auto [x, y, z] = lanes_[thread].thread;
  return fmt::format("{}, threadIdx ({},{},{})", place, x, y, z);
}

}  // namespace lastbit::internal::lanes
