// The frame that the charts with two axes share.
#pragma once

#include <fmt/core.h>

#include <string>

namespace lastbit::internal {

/// The area inside the axes.
struct Plot {
  static constexpr double left = 62;
  static constexpr double top = 16;
  static constexpr double width = 384;
  static constexpr double height = 170;

  // Both take a share of the axis.
  static double x(double share) { return left + width * share; }
  static double y(double share) { return top + height * (1 - share); }

  static std::string open(std::string_view label) {
    return fmt::format(R"(<svg viewBox="0 0 480 {}" role="img" aria-label="{}">)", top + height + 24, label);
  }
  static std::string y_tick(double share, std::string_view label) {
    return fmt::format(
        R"(<path class="rule" d="M{} {:.1f}h{}"/><text class="end" x="{}" y="{:.1f}">{}</text>)", left,
        y(share), width, left - 8, y(share) + 4, label);
  }
  static std::string x_tick(double share, std::string_view label) {
    return fmt::format(
        R"(<path class="axis" d="M{0:.1f} {1}v4"/><text class="mid" x="{0:.1f}" y="{2}">{3}</text>)",
        x(share), y(0), y(0) + 17, label);
  }
};

}  // namespace lastbit::internal
