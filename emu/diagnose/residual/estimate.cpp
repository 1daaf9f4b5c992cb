#include "diagnose/residual/estimate.hpp"

#include "support/random.hpp"

namespace lastbit::internal::diagnose {

Spread spread_of(const Numbers& numbers) {
  constexpr std::int64_t most = 2048;
  Random random(1);
  std::vector<double> values;
  for (std::int64_t i = 0; i < std::min(numbers.size(), most); ++i) {
    const double value = numbers(numbers.place(numbers.size() <= most ? i : random.below(numbers.size())));
    if (std::isfinite(value)) values.push_back(value);
  }
  Spread spread;
  const auto count = static_cast<double>(values.size());
  for (const double value : values) spread.mean += value / count;
  for (const double value : values) spread.deviation += std::pow(value - spread.mean, 2) / count;
  spread.deviation = std::sqrt(spread.deviation);
  return spread;
}

Estimate::Estimate(Numbers stored, std::span<const Measurement> measurements) : stored_(std::move(stored)) {
  // A value far from all the others is no proof that its match is the source.
  constexpr double furthest = 3;
  const Spread spread = spread_of(stored_);
  const double width = std::max(spread.deviation, std::abs(spread.mean) / 16);
  cells_.reserve(measurements.size());
  for (const auto& [place, value, stated_error] : measurements) {
    const double error = std::max({stated_error, 0x1p-24 * std::abs(value), 0x1p-30 * width, 0x1p-500});
    if (!std::isfinite(value) || !std::isfinite(error)) continue;
    const double unrelated = std::sqrt(error * error + width * width);
    double apart = std::abs(value - spread.mean) / unrelated;
    if (error < width) apart = std::min(apart, furthest);
    const auto nats = std::log(static_cast<float>(unrelated / error));
    Cell cell{place, value, 1 / error, static_cast<float>(nats + apart * apart / 2)};
    cell.own = static_cast<float>(cell.evidence(stored_(place)));
    cells_.push_back(cell);
    nats_per_cell_ += nats;
  }
  nats_per_cell_ /= std::max(1.0, static_cast<double>(cells_.size()));
  Random(1).shuffle(std::span(cells_));
}

std::size_t Estimate::cells_for(double nats) const {
  return static_cast<std::size_t>(std::min(nats / (nats_per_cell_ + 0x1p-20) + 1, 0x1p30));
}

std::span<const Estimate::Cell> Estimate::sample() const {
  constexpr double ample_nats = 100;
  constexpr std::size_t fewest = 768;
  return std::span(cells_).first(std::min(cells_.size(), std::max(cells_for(ample_nats), fewest)));
}

}  // namespace lastbit::internal::diagnose
