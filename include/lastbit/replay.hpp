// Recordings against the model. docs/recordings.md has the file format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/gemm.hpp"
#include "lastbit/unit.hpp"

namespace lastbit {

struct ReplayOptions {
  int threads = 0;
  Path path = Path::tuned;
  Progress progress{};
};

struct Replay {
  struct Recording {
    std::string file{};
    std::string op{};      ///< `mma`, `gemm`, `conv`, `op` or `cast`.
    std::string origin{};  ///< `gpu`, or `model` for outputs that no GPU made.
    std::string device{};
    std::string source{};  ///< Who recorded it.
    std::string method{};  ///< How the bits were obtained.
    std::optional<UnitInfo> unit{};
    std::string not_judged{};  ///< Why the model could not compute it; empty if it did.
    std::int64_t elements = 0;
    std::int64_t mismatches = 0;  ///< 0 or 1 if the recording keeps only a digest of its output.
    std::string first_mismatch{};
  };

  std::vector<Recording> recordings{};

  /// Something was judged, and nothing that was judged differs.
  [[nodiscard]] bool passed() const;
};

/// Each path is a recording, or a folder that is searched for `*.lbrec`.
[[nodiscard]] Replay replay(const std::vector<std::string>& paths, const ReplayOptions& options = {});

[[nodiscard]] std::string to_text(const Replay& replay);
[[nodiscard]] std::string to_json(const Replay& replay);

}  // namespace lastbit
