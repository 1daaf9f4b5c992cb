// Kernels as plain state machines. This program is not linked with Boost.Context, so no fiber is involved.
#include "simt/thread_block.hpp"

#include "simt/exchange.hpp"
#include "simt/memory_space.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

namespace simt = internal::simt;
using FaultKind = KernelError::Kind;

void run_block(unsigned threads, const simt::ThreadBlock::Step& step) {
  simt::ThreadBlock({.gpu = &internal::find_gpu("h100"), .block = {.x = threads}}).run({0, 0, 0}, step);
}

auto throws_fault(FaultKind kind, const std::string& pattern) {
  return testing::Throws<KernelError>(
      testing::AllOf(testing::Property(&KernelError::kind, kind),
                     testing::Property(&KernelError::what, testing::ContainsRegex(pattern))));
}

// Each thread waits at the barrier on `line_of(thread)`, and then ends.
std::vector<simt::Ballot> count_odd_threads(const std::function<std::uint32_t(int)>& line_of) {
  constexpr int threads = 64;
  std::vector<simt::Ballot> ballots(threads);
  std::vector<simt::Collective> barriers(threads);
  run_block(threads, [&](int thread) -> const simt::Collective* {
    if (barriers[thread].operands != nullptr) return nullptr;
    ballots[thread].predicate = thread % 2 == 1;
    barriers[thread] = {.name = "bar.red",
                        .place = {.file = "kernel.ptx", .line = line_of(thread)},
                        .scope = simt::Collective::Scope::block,
                        .operands = &ballots[thread],
                        .complete = simt::complete_ballot};
    return &barriers[thread];
  });
  return ballots;
}

TEST(ThreadBlock, ABarrierJoinsEveryWarp) {
  EXPECT_THAT(count_odd_threads([](int) { return 7; }),
              testing::Each(testing::Field(&simt::Ballot::result, 32U)));
}

TEST(ThreadBlock, AThreadAtAnotherBarrierIsADeadlock) {
  EXPECT_THAT(
      [] { count_odd_threads([](int thread) { return thread == 40 ? 9 : 7; }); },
      throws_fault(FaultKind::deadlock,
                   "warp 1, lane 8.* misses bar.red at kernel.ptx:7.* waits for bar.red at kernel.ptx:9"));
}

TEST(ThreadBlock, AnAccessOutsideItsSpaceNamesTheThread) {
  simt::MemorySpace global("global");
  global.add({.first = 0x1000, .bytes = 4 * 33});
  global.add({.first = 0x2000, .bytes = 4});
  const auto load_words = [&](unsigned threads, std::uintptr_t base) {
    return [&, threads, base] {
      run_block(threads, [&](int thread) -> const simt::Collective* {
        global.require_access(thread, {.first = base + 4 * thread, .bytes = 4});
        return nullptr;
      });
    };
  };
  EXPECT_NO_THROW(load_words(33, 0x1000)());
  EXPECT_THAT(load_words(64, 0x1000),
              throws_fault(FaultKind::out_of_bounds, "warp 1, lane 1,.* not in global memory"));
  EXPECT_THAT(load_words(1, 0x0ffc), throws_fault(FaultKind::out_of_bounds, "lane 0"));
  EXPECT_THAT(load_words(1, 0x1002), throws_fault(FaultKind::misaligned, "2 bytes past a multiple of 4"));
}

}  // namespace
}  // namespace lastbit::test
