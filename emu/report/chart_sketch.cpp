#include <algorithm>
#include <cmath>

#include "report/charts.hpp"
#include "report/markup.hpp"
#include "report/plot.hpp"

namespace lastbit::internal {
namespace {

// An axis that holds some numbers, with ticks at round ones.
class LinearScale {
 public:
  explicit LinearScale(std::vector<double> values) {
    std::erase_if(values,
                  [](double value) { return !std::isnormal(static_cast<float>(value)) && value != 0; });
    if (values.empty()) return;
    const auto [least, most] = std::ranges::minmax(values);
    const double range = most > least ? most - least : std::max(std::abs(most), 1.0);
    const bool are_indices =
        std::ranges::all_of(values, [](double value) { return value == std::round(value); });
    // A kernel's indices are read best in powers of two.
    step_ = are_indices ? std::exp2(std::max(std::ceil(std::log2(range / 8)), 0.0))
                        : std::pow(10, std::ceil(std::log10(range / 8)));
    if (!are_indices && range / step_ < 3) step_ /= 2;
    low_ = std::floor(least / step_) * step_;
    ticks_ = std::clamp(static_cast<int>(std::ceil((most - low_) / step_)), 1, 10);
  }

  [[nodiscard]] double share(double value) const {
    return std::clamp((value - low_) / step_ / ticks_, 0.0, 1.0);
  }

  [[nodiscard]] std::string ticks(std::string (*tick)(double, std::string_view)) const {
    std::string svg;
    for (int i = 0; i <= ticks_; ++i)
      svg += tick(static_cast<double>(i) / ticks_, fmt::format("{:.6g}", low_ + i * step_));
    return svg;
  }

 private:
  double low_ = 0;
  double step_ = 1;
  int ticks_ = 1;
};

}  // namespace

Chart sketch_chart(const Report::Details::Sketch& sketch) {
  constexpr std::size_t most_points = 512;
  const std::size_t count =
      std::min({sketch.places.size(), sketch.used.size(), sketch.right.size(), most_points});
  if (count == 0) return {};
  std::vector<double> heights = sketch.right;
  heights.insert(heights.end(), sketch.used.begin(), sketch.used.end());
  const LinearScale across(sketch.places);
  const LinearScale up(heights);
  std::string svg =
      Plot::open(markup_text(sketch.title)) + up.ticks(Plot::y_tick) + across.ticks(Plot::x_tick);
  std::string wrong;
  bool has_unknown = false;
  for (std::size_t i = 0; i < count; ++i) {
    const auto dot = [&](std::string_view style, double height) {
      return fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"/>)", style,
                         Plot::x(across.share(sketch.places[i])), Plot::y(up.share(height)),
                         count > 64 ? 1.6 : 3.0);
    };
    if (!std::isfinite(sketch.places[i] + sketch.right[i])) continue;
    svg += dot("same", sketch.right[i]);
    has_unknown = has_unknown || std::isnan(sketch.used[i]);
    if (!std::isnan(sketch.used[i]) && std::abs(up.share(sketch.used[i]) - up.share(sketch.right[i])) > 0.002)
      wrong += dot("other", sketch.used[i]);
  }
  return {
      svg + wrong + "</svg>",
      fmt::format("Across: {}. Up: {}. Blue is right, and red is what the kernel did instead{}.",
                  sketch.across, sketch.up, has_unknown ? ", unless it read memory that was not given" : "")};
}

}  // namespace lastbit::internal
