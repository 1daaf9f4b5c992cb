#include "simt/thread_block.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "support/text.hpp"

namespace lastbit::internal::simt {
namespace {

using Scope = Collective::Scope;
using Kind = KernelError::Kind;

// The text is nearly always the very same literal, which saves comparing it.
bool is_same_text(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.data() == b.data() || a == b);
}

bool is_same_collective(const Collective& a, const Collective& b) {
  if (a.scope != b.scope || a.mask != b.mask || !is_same_text(a.name, b.name)) return false;
  return a.scope == Scope::masked || (a.place.line == b.place.line && a.place.column == b.place.column &&
                                      is_same_text(a.place.file, b.place.file));
}

Kind kind_of(const InputError& error) {
  const auto* known = dynamic_cast<const KernelError*>(&error);
  return known != nullptr ? known->kind() : Kind::illegal_instruction;
}

bool invites(const Collective& collective, int thread) {
  return ((collective.mask >> (thread % warp_lanes)) & 1) != 0;
}

std::string collective_name(const Collective& collective) {
  const std::string_view path = collective.place.file;
  const std::string mask =
      collective.scope == Scope::masked ? fmt::format(" of mask {:#010x}", collective.mask) : "";
  return fmt::format("{}{} at {}:{}", collective.name, mask, path.substr(path.rfind('/') + 1),
                     collective.place.line);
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

void ThreadBlock::run(Dim3 index, const Step& step) {
  index_ = index;
  std::ranges::fill(threads_, Thread{});
  const int warps = (size() + warp_lanes - 1) / warp_lanes;
  do {
    for (int i = 0; i < warps; ++i) run_warp(warp_lanes * (launch_.reverse ? warps - 1 - i : i), step);
  } while (complete_barrier());
}

void ThreadBlock::run_thread(int thread, const Step& step) {
  const Collective* awaited = nullptr;
  try {
    awaited = step(thread);
    if (awaited != nullptr && !invites(*awaited, thread))
      blame(thread, "it calls {}, and is not in that mask", collective_name(*awaited));
  } catch (const InputError& error) {
    throw KernelError(kind_of(error), fmt::format("{}: {}", where(thread), error.what()));
  }
  threads_[thread] = {.returned = awaited == nullptr, .collective = awaited};
}

void ThreadBlock::run_warp(int first, const Step& step) {
  const int count = std::min(warp_lanes, size() - first);
  do {
    for (int i = 0; i < count; ++i) {
      const int thread = first + (launch_.reverse ? count - 1 - i : i);
      if (!threads_[thread].returned && threads_[thread].collective == nullptr) run_thread(thread, step);
    }
  } while (complete_warp_collectives(first));
}

// False once every lane has returned or is at a barrier.
bool ThreadBlock::complete_warp_collectives(int first) {
  const int count = std::min(warp_lanes, size() - first);
  bool completed = false;
  bool stuck = false;
  for (int thread = first; thread < first + count; ++thread) {
    const Collective* collective = threads_[thread].collective;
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
  const auto waiting = std::ranges::find(threads_, false, &Thread::returned);
  if (waiting == threads_.end()) return false;
  if (first_missing(*waiting->collective, 0) >= 0) report_deadlock(0, size(), true);
  std::vector<void*> operands(threads_.size());
  complete(*waiting->collective, 0, operands);
  return true;
}

// Nobody is missing, so whoever is invited and waits is waiting for this.
void ThreadBlock::complete(const Collective& collective, int first, std::span<void*> operands) {
  for (int i = 0; i < std::min<int>(operands.size(), size() - first); ++i) {
    Thread& lane = threads_[first + i];
    if (invites(collective, i) && !lane.returned)
      operands[i] = std::exchange(lane.collective, nullptr)->operands;
  }
  try {
    collective.complete(collective, LaneOperands(operands));
  } catch (const LaneFault& fault) {
    throw KernelError(fault.kind(), fmt::format("{}: {}: {}", where(first + fault.lane),
                                                collective_name(collective), fault.what()));
  } catch (const InputError& error) {
    throw KernelError(kind_of(error),
                      fmt::format("block ({},{},{}), warp {}: {}: {}", index_.x, index_.y, index_.z,
                                  first / warp_lanes, collective_name(collective), error.what()));
  }
}

bool ThreadBlock::attends(int thread, const Collective& collective) const {
  return thread < size() && threads_[thread].collective != nullptr &&
         is_same_collective(*threads_[thread].collective, collective);
}

// -1 if all have come.
int ThreadBlock::first_missing(const Collective& collective, int first) const {
  const int end = collective.scope == Scope::block ? size() : first + warp_lanes;
  for (int thread = first; thread < end; ++thread) {
    if (!invites(collective, thread) || attends(thread, collective)) continue;
    const bool gone = thread >= size() || (threads_[thread].returned && launch_.allow_early_return);
    if (!gone || collective.scope == Scope::warp) return thread;
  }
  return -1;
}

// The place where most lanes wait is taken to be the right one.
void ThreadBlock::report_deadlock(int first, int count, bool at_barrier) const {
  const Collective* collective = nullptr;
  std::vector<int> present;
  for (const Thread& lane : std::span(threads_).subspan(first, count)) {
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
  if (missing < size() && threads_[missing].returned) {
    instead = collective->scope == Scope::warp ? "it has returned"
                                               : "it has returned; if that is meant, set allow_early_return";
  } else if (missing < size()) {
    instead = "it waits for " + collective_name(*threads_[missing].collective);
  }
  throw KernelError(Kind::deadlock, fmt::format("{}: it misses {}, reached by {}{} {}: {}", where(missing),
                                                collective_name(*collective), at_barrier ? "thread" : "lane",
                                                present.size() > 1 ? "s" : "", as_ranges(present), instead));
}

std::string ThreadBlock::where(int thread) const {
  std::string place = fmt::format("block ({},{},{}), warp {}, lane {}", index_.x, index_.y, index_.z,
                                  thread / warp_lanes, thread % warp_lanes);
  if (thread >= size()) return place;
  const auto [x, y, z] = launch_.block.position(thread);
  return fmt::format("{}, threadIdx ({},{},{})", place, x, y, z);
}

}  // namespace lastbit::internal::simt
