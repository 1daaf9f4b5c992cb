// Recordings against the model. docs/recordings.md has the file format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/gemm.hpp"
#include "lastbit/report.hpp"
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
    std::string op{};      ///< `mma`, `gemm`, `conv`, `attention`, `op`, `cast` or `quantize`.
    std::string origin{};  ///< `gpu`, or `model` for outputs that no GPU made.
    std::string device{};
    std::string source{};  ///< Who recorded it.
    std::string method{};  ///< How the bits were obtained.
    std::optional<UnitInfo> unit{};
    std::string not_judged{};  ///< Why the model could not compute it; empty if it did.
    std::int64_t elements = 0;
    std::int64_t mismatches = 0;  ///< 0 or 1 if the recording keeps only a digest of its output.
    std::string first_mismatch{};
    /// Of a check, which judges a library's product whose order is not known. If it is `plausible`, no
    /// schedule was found, and `mismatches` counts the differences from the nearest one that was tried.
    std::optional<Verdict> verdict{};
    std::optional<Report::Schedule> schedule{};  ///< The one that gave every bit in that check.

    [[nodiscard]] bool found_no_schedule() const { return verdict == Verdict::plausible; }
  };

  std::vector<Recording> recordings{};

  /// Something was judged, and nothing that was judged differs, but where no schedule was found.
  [[nodiscard]] bool passed() const;
};

/// Each path is a recording, or a folder that is searched for `*.lbrec`.
[[nodiscard]] Replay replay(const std::vector<std::string>& paths, const ReplayOptions& options = {});

[[nodiscard]] std::string to_text(const Replay& replay);
[[nodiscard]] std::string to_json(const Replay& replay);

}  // namespace lastbit
