// What correct kernels give on a scene: the measure for any fault's explanation.
#pragma once

#include <vector>

#include "diagnose/scene.hpp"

namespace lastbit::internal::diagnose {

class Panel {
 public:
  /// The scene must outlive it.
  explicit Panel(const Scene& scene);

  /// The furthest that any of them lies from the golden output.
  [[nodiscard]] const Misfit& noise() const { return noise_; }

  /// How unlikely it is, in bits, that a correct kernel gave the scene's output: each element adds by how few
  /// of the panel agree with it.
  [[nodiscard]] double surprise() const;

 private:
  const Scene* scene_;
  Misfit noise_;
  double surprise_ = 0;
};

}  // namespace lastbit::internal::diagnose
