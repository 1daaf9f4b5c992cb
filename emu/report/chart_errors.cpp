#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "check/accuracy_summary.hpp"
#include "report/charts.hpp"
#include "report/markup.hpp"
#include "report/plot.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

std::string power_label(int base, int exponent) {
  const double value = std::pow(base, exponent);
  if (value >= 0.01 && value <= 10000) return fmt::format("{:g}", value);
  return fmt::format(R"({}<tspan class="up" dy="-4">{}</tspan>)", base, exponent);
}

std::string error_curve(const std::vector<double>& sorted, int low, int high, std::string_view style) {
  constexpr std::size_t steps = 200;
  std::string path;
  for (std::size_t step = 0; step <= steps; ++step) {
    const double error = sorted[std::min(step * sorted.size() / steps, sorted.size() - 1)];
    const double place = std::clamp((std::log10(std::max(error, 1e-300)) - low) / (high - low), 0.0, 1.0);
    path += fmt::format("{}{:.1f} {:.1f}", step == 0 ? 'M' : 'L', Plot::x(place),
                        Plot::y(static_cast<double>(step) / steps));
  }
  return fmt::format(R"(<path class="{}" d="{}H{}"/>)", style, path, Plot::x(1));
}

}  // namespace

Chart ulp_histogram(const Report& report) {
  if (report.histogram.empty()) return {};
  const int reach = std::max({4, -bin_number(report.histogram.front()), bin_number(report.histogram.back())});
  const double slot = 1.0 / (2 * reach + 1);
  const auto centre = [&](int number) { return (number + reach + 0.5) * slot; };
  // The scale starts below 1, so that a single element has a bar.
  constexpr double floor = 0.4;
  const auto tallest = static_cast<double>(std::ranges::max(report.histogram, {}, &Report::Bin::count).count);
  const int decades = std::max(1, static_cast<int>(std::ceil(std::log10(std::max(tallest, 1.0)))));
  const auto level = [&](double decade) { return (decade + floor) / (decades + floor); };

  std::string svg = Plot::open("ULP histogram");
  for (int decade = 0; decade <= decades; decade += 1 + decades / 8) {
    svg += Plot::y_tick(level(decade), power_label(10, decade));
  }
  for (const Report::Bin& bin : report.histogram) {
    const double share = level(std::log10(static_cast<double>(bin.count)));
    svg += fmt::format(
        R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{} ULP: {}</title></rect>)",
        bin.low == 0 ? "same" : "other", Plot::x(centre(bin_number(bin)) - 0.42 * slot), Plot::y(share),
        0.84 * slot * Plot::width, share * Plot::height, bin_text(bin), grouped(bin.count));
  }
  svg += Plot::x_tick(centre(0), "0");
  const int step = (reach + 3) / 4;
  for (int number = step; number <= reach; number += step) {
    svg += Plot::x_tick(centre(number), "+" + power_label(2, number - 1)) +
           Plot::x_tick(centre(-number), "&#8722;" + power_label(2, number - 1));
  }
  const Sides sides(report);
  return {svg + "</svg>",
          fmt::format("Elements by distance in ULP, {} minus {}. Both scales are logarithmic.", sides.got,
                      sides.golden)};
}

Chart error_curves(const Report& report) {
  const std::vector<double> got = sorted_ulp_errors(report.details.points, report.format, &SampledPoint::got);
  const std::vector<double> golden =
      sorted_ulp_errors(report.details.points, report.format, &SampledPoint::golden);
  if (got.empty() || !report.accuracy) return {};
  constexpr int low = -2;
  const double largest = std::clamp(std::max(got.back(), golden.back()), 10.0, 1e18);
  const auto high = static_cast<int>(std::ceil(std::log10(largest)));

  std::string svg = Plot::open("Error against the true value");
  for (const int percent : {0, 25, 50, 75, 100})
    svg += Plot::y_tick(percent / 100.0, fmt::format("{}%", percent));
  for (int decade = low; decade <= high; decade += 1 + (high - low) / 9) {
    svg += Plot::x_tick(static_cast<double>(decade - low) / (high - low), power_label(10, decade));
  }
  svg += error_curve(golden, low, high, "golden") + error_curve(got, low, high, "got");
  const Sides sides(report);
  double key = Plot::y(0) - 26;
  for (const auto& [style, name] : {std::pair("got", sides.got), std::pair("golden", sides.golden)}) {
    svg += fmt::format(R"(<path class="{}" d="M{} {}h22"/><text class="end" x="{}" y="{}">{}</text>)", style,
                       Plot::x(1) - 22, key, Plot::x(1) - 28, key + 4, markup_text(name, 60));
    key += 16;
  }
  return {svg + "</svg>",
          fmt::format("The share within so many ULP of the true value, {}.", accuracy_basis(report))};
}

}  // namespace lastbit::internal
