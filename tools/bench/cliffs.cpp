// Times every kind of unit on every pattern of data and on the usual odd shapes, and prints the worst ratios
// first. Takes a part of the names of the units to time, and a part of the names of the cases.
#include <cblas.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <exception>
#include <limits>
#include <set>
#include <vector>

#include "products.hpp"

namespace lastbit::bench {
namespace {

constexpr Extents usual_extents{256, 256, 256};

struct NamedExtents {
  std::string_view name;
  Extents extents;
};

constexpr std::array odd_shapes{
    NamedExtents{"M = 1", {1, 1024, 1024}},
    NamedExtents{"M = 1, B transposed", {.m = 1, .n = 1024, .k = 1024, .transpose_b = true}},
    NamedExtents{"N = 1", {1024, 1, 1024}},
    NamedExtents{"M = N = 1", {1, 1, 1 << 16}},
    NamedExtents{"M = N = 16", {16, 16, 1 << 14}},
    NamedExtents{"K = 16", {512, 512, 16}},
    NamedExtents{"256 16-cubes", {.m = 16, .n = 16, .k = 16, .batch = 256}},
    NamedExtents{"32 64-cubes", {.m = 64, .n = 64, .k = 64, .batch = 32}}};

// The best processor time of each. They take turns, so that a busy machine slows all alike.
template <std::size_t Count>
std::array<double, Count> best_times(const std::array<Work, Count>& works) {
  std::array<double, Count> best{};
  best.fill(std::numeric_limits<double>::infinity());
  for (int turn = 0; turn < 7; ++turn) {
    for (std::size_t i = 0; i < Count; ++i) {
      const std::clock_t start = std::clock();
      works[i]();
      best[i] = std::min(best[i], static_cast<double>(std::clock() - start) * 1e6 / CLOCKS_PER_SEC);
    }
  }
  return best;
}

// Units that share a rule, their formats and the length of an instruction run the same code.
std::vector<UnitInfo> distinct_units(std::string_view part) {
  std::set<std::string> seen;
  std::vector<UnitInfo> found;
  for (const UnitInfo& unit : units()) {
    const std::string kind = fmt::format("{} {} {} {} {}", unit.arithmetic, unit.a.name,
                                         unit.accumulator.name, unit.sparse_group, unit.scale_block);
    if (unit.name.find(part) != std::string::npos && unit.a == unit.b && seen.insert(kind).second)
      found.push_back(unit);
  }
  return found;
}

struct Row {
  double over_usual;
  double over_sgemm;
  double microseconds;
  std::string what;
};

void print_worst_first(std::string_view title, std::vector<Row>& rows) {
  std::ranges::sort(rows, std::greater{}, &Row::over_usual);
  fmt::print("{}\n{:>10} {:>10} {:>12}\n", title, "over usual", "over SGEMM", "microseconds");
  for (const Row& row : rows)
    fmt::print("{:10.2f} {:10.1f} {:12.0f}  {}\n", row.over_usual, row.over_sgemm, row.microseconds,
               row.what);
}

void sweep(std::string_view unit_part, std::string_view case_part) {
  std::vector<Data> all_data(twisted_data.begin(), twisted_data.end());
  for (const Pattern pattern : all_patterns())
    all_data.push_back({.name = to_string(pattern), .pattern = pattern});
  const Work usual_sgemm = sgemm(usual_extents);
  std::vector<Row> by_data;
  std::vector<Row> by_shape;
  for (const UnitInfo& unit : distinct_units(unit_part)) {
    const Work usual = unit_product(unit, usual_extents);
    for (const Data& data : all_data) {
      if (data.name.find(case_part) == std::string_view::npos) continue;
      if (!unit.a.is_float() && data.twist != Twist::none) continue;
      const auto [time, of_usual, of_sgemm] =
          best_times<3>({unit_product(unit, usual_extents, data), usual, usual_sgemm});
      by_data.push_back(
          {time / of_usual, time / of_sgemm, time, fmt::format("{}, {}", unit.name, data.name)});
    }
    for (const auto& [name, extents] : odd_shapes) {
      if (name.find(case_part) == std::string_view::npos) continue;
      const auto [time, of_sgemm, of_usual, of_usual_sgemm] =
          best_times<4>({unit_product(unit, extents), sgemm(extents), usual, usual_sgemm});
      by_shape.push_back({time / of_sgemm / (of_usual / of_usual_sgemm), time / of_sgemm, time,
                          fmt::format("{}, {}", unit.name, name)});
    }
  }
  print_worst_first("Data, on a 256-cube. Usual is the unit's time on normal values.", by_data);
  print_worst_first("\nShapes, beside an SGEMM of the same shape. Usual is the unit's ratio on a 256-cube.",
                    by_shape);
}

}  // namespace
}  // namespace lastbit::bench

int main(int argc, char** argv) try {
  openblas_set_num_threads(1);
  fmt::print("{}\n\n", openblas_get_config());
  lastbit::bench::sweep(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
} catch (const std::exception& error) {
  (void)std::fputs(error.what(), stderr);
  return 2;
}
