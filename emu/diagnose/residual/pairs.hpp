// Numbers as they were given, beside those that the kernel used.
#pragma once

#include "diagnose/residual/scene.hpp"

namespace lastbit::internal::diagnose {

struct Pair {
  double right;
  double used;
  double error;
  Place place;
};

[[nodiscard]] inline Sketch sketch_of_pairs(const std::string& name, const std::vector<Pair>& pairs) {
  constexpr std::size_t most_points = 256;
  Sketch sketch{.title = "What was used for " + name, .across = "given number", .up = "number that was used"};
  for (std::size_t i = 0; i < pairs.size(); i += pairs.size() / most_points + 1) {
    sketch.places.push_back(pairs[i].right);
    sketch.used.push_back(pairs[i].used);
  }
  sketch.right = sketch.places;
  return sketch;
}

}  // namespace lastbit::internal::diagnose
