#include "attention/shared_errors.hpp"

#include <algorithm>
#include <cmath>

#include "support/random.hpp"

namespace lastbit::internal::sdpa {
namespace {

struct Placed {
  double place;  // In rounding steps.
  std::int64_t key;
};

// All weights that underflow to zero lie in one step.
std::vector<Placed> in_steps(const WeightErrors& errors) {
  const double smallest_normal = errors.least / errors.relative;
  std::vector<Placed> keys;
  for (std::int64_t key = 0; key < std::ssize(errors.weights); ++key) {
    const double weight = errors.weights[key];
    if (weight == 0) continue;
    const double size =
        weight < smallest_normal ? weight / smallest_normal : 1 + std::log(weight / smallest_normal);
    keys.push_back({size / (2 * errors.relative), key});
  }
  std::ranges::sort(keys, {}, &Placed::place);
  return keys;
}

}  // namespace

double add_shared_errors(const WeightErrors& errors, RowTruth& truth, const ValuesReader& read) {
  const std::size_t columns = truth.values.size();
  const std::vector<Placed> keys = in_steps(errors);
  std::vector<double> values(columns);
  std::vector<double> variances(columns);
  // Within a step the error is a constant plus a slope, which counts if V follows the scores.
  std::vector<double> level(columns);
  std::vector<double> slope(columns);
  truth.draw.assign(columns, 0);
  double squared_weights = 0;
  for (auto first = keys.begin(); first != keys.end();) {
    const auto end =
        std::find_if(first, keys.end(), [&](const Placed& key) { return key.place >= first->place + 1; });
    const double middle = (first->place + end[-1].place) / 2;
    std::ranges::fill(level, 0.0);
    std::ranges::fill(slope, 0.0);
    double weight = 0;
    for (auto key = first; key != end; ++key) {
      read(key->key, values);
      weight += errors.weights[key->key];
      const double deviation = std::sqrt(errors.variance(key->key));
      const double tilt = 2 * (key->place - middle) * errors.largest(key->key);
      for (std::size_t d = 0; d < columns; ++d) {
        level[d] += deviation * values[d];
        slope[d] += tilt * values[d];
      }
    }
    squared_weights += weight * weight;
    // The signs follow the key, so that rows with like weights get like draws.
    const std::uint64_t signs = Random(std::min(first->key, end[-1].key)).next();
    for (std::size_t d = 0; d < columns; ++d) {
      variances[d] += level[d] * level[d] + slope[d] * slope[d];
      truth.draw[d] += ((signs & 1) != 0 ? level[d] : -level[d]) + ((signs & 2) != 0 ? slope[d] : -slope[d]);
    }
    first = end;
  }
  for (std::size_t d = 0; d < columns; ++d) truth.variances[d] = std::max(truth.variances[d], variances[d]);
  return squared_weights;
}

}  // namespace lastbit::internal::sdpa
