// Holds the tuned path against the plain one on hard products, for every unit and every instruction set of
// this processor. Takes the number of products, 10^11 by default, and a seed.
#include <fmt/format.h>
#include <hwy/targets.h>

#include <cstdio>
#include <cstring>
#include <exception>
#include <map>

#include "kernel/tuned/kernels.hpp"
#include "support/hard_inputs.hpp"
#include "support/random.hpp"

namespace lastbit::test {
namespace {

// On the others, the tuned path is the plain one.
std::vector<std::int64_t> vector_targets() {
  std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::erase_if(targets, [](std::int64_t target) {
    hwy::SetSupportedTargetsForTest(target);
    return internal::tuned::best_kernels() == nullptr;
  });
  hwy::SetSupportedTargetsForTest(0);
  return targets;
}

bool same_on_every_target(HardCase one) {
  one.options.threads = 1;
  one.options.path = Path::plain;
  const Tensor plain = gemm(one.a, one.b, one.options);
  one.options.path = Path::tuned;
  bool same = true;
  for (const std::int64_t target : vector_targets()) {
    hwy::SetSupportedTargetsForTest(target);
    const Tensor tuned = gemm(one.a, one.b, one.options);
    if (std::memcmp(tuned.data(), plain.data(), plain.size() * plain.format().bytes()) == 0) continue;
    fmt::print("{} differs\n", hwy::TargetName(target));
    same = false;
  }
  hwy::SetSupportedTargetsForTest(0);
  return same;
}

// Each rule with each accumulator is as likely as any other.
std::vector<std::vector<UnitInfo>> units_by_kind() {
  std::map<std::string, std::vector<UnitInfo>> groups;
  for (const UnitInfo& unit : units())
    groups[fmt::format("{} {} {} {}", unit.arithmetic, unit.accumulator.name, unit.sparse_group != 0,
                       unit.scale_block)]
        .push_back(unit);
  std::vector<std::vector<UnitInfo>> kinds;
  kinds.reserve(groups.size());
  for (auto& group : groups) kinds.push_back(std::move(group.second));
  return kinds;
}

int sweep(double wanted, std::uint64_t seed) {
  const std::vector<std::vector<UnitInfo>> kinds = units_by_kind();
  internal::Random random(seed);
  std::map<std::string, int> met;
  std::int64_t products = 0;
  std::int64_t cases = 0;
  int failures = 0;
  for (; static_cast<double>(products) < wanted && failures < 10; ++cases) {
    const std::vector<UnitInfo>& kind = kinds[cases % std::ssize(kinds)];
    const UnitInfo& unit = kind[cases / std::ssize(kinds) % std::ssize(kind)];
    const std::string& shape = unit.shapes[random.below(unit.shapes.size())];
    const auto style = static_cast<Style>(random.below(style_count));
    // One stray value sends a whole tile to the wide kernel, so small cases test the narrow ones harder.
    const auto extent = [&](int most) {
      return static_cast<std::int64_t>(1 + random.below(random.below(4) == 0 ? most / 8 : most));
    };
    const Shape sides{extent(100), extent(200), extent(400)};
    const std::uint64_t case_seed = random.next();
    if (!same_on_every_target(hard_case(unit, shape, style, sides[0], sides[1], sides[2], case_seed))) {
      fmt::print("  {} {}, style {}, {} by {} by {}, seed {}\n", unit.name, shape, static_cast<int>(style),
                 sides[0], sides[1], sides[2], case_seed);
      ++failures;
    }
    products += sides[0] * sides[1] * sides[2];
    ++met[unit.name];
  }
  fmt::print("{} of {} cases differ. They have {:.3g} products on {} of {} units, each run on:", failures,
             cases, static_cast<double>(products), met.size(), units().size());
  for (const std::int64_t target : vector_targets()) fmt::print(" {}", hwy::TargetName(target));
  fmt::print("\n");
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace lastbit::test

int main(int argc, char** argv) try {
  return lastbit::test::sweep(argc > 1 ? std::stod(argv[1]) : 1e11, argc > 2 ? std::stoull(argv[2]) : 0);
} catch (const std::exception& error) {
  (void)std::fputs(error.what(), stderr);
  return 2;
}
