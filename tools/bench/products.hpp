// Products to time, on any unit and any data, and the SGEMM beside them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "bench.hpp"
#include "lastbit/generate.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::bench {

struct Extents {
  int m = 0;
  int n = 0;
  int k = 0;
  int batch = 1;
  bool transpose_b = false;
};

/// What is done to the values after they are drawn.
enum class Twist : std::uint8_t {
  none,
  nans,        ///< 1% become NaN,
  infinities,  ///< or infinite.
  tiny,        ///< All are scaled by 1e-20, or as far toward it as the format goes.
  spread,      ///< Each is scaled by up to 2^55 either way, or as far as the format goes.
};

struct Data {
  std::string_view name = "normal";
  Pattern pattern = Pattern::normal;
  Twist twist = Twist::none;
};

inline constexpr std::array twisted_data{
    Data{.name = "1% NaNs", .twist = Twist::nans}, Data{.name = "1% infinities", .twist = Twist::infinities},
    Data{.name = "tiny", .twist = Twist::tiny}, Data{.name = "spread", .twist = Twist::spread}};

[[nodiscard]] UnitInfo unit_named(std::string_view name);

/// Both run on one thread.
[[nodiscard]] Work unit_product(const UnitInfo& unit, const Extents& extents, const Data& data = {});
[[nodiscard]] Work sgemm(const Extents& extents);

}  // namespace lastbit::bench
