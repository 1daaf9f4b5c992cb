// What the model makes of a recorded case.
#pragma once

#include <functional>
#include <optional>

#include "lastbit/path.hpp"
#include "lastbit/unit.hpp"
#include "recording/recording.hpp"

namespace lastbit::internal {

struct CaseModel {
  std::optional<UnitInfo> unit{};
  /// Throws InputError if the recording is damaged. It refers to the recording, which must outlive it.
  std::function<Tensor()> compute{};
};

/// Reads no element. Throws InputError, saying why, if the model cannot compute such a case.
[[nodiscard]] CaseModel model_of(const Recording& recording, int threads, Path path);

}  // namespace lastbit::internal
