// The recording format. docs/recordings.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lastbit/gemm.hpp"

namespace lastbit::internal {

inline constexpr std::string_view recording_extension = ".lbrec";

struct Recording {
  struct Provenance {
    std::string origin{};
    std::string device{};
    std::string source{};
    std::string method{};
  };

  struct Gemm {
    Tensor a{};
    Tensor b{};
    GemmOptions options{};
  };

  std::string op{};
  Provenance provenance{};
  std::optional<Gemm> gemm{};  ///< Absent if the model cannot compute the recording,
  std::string not_modelled{};  ///< for this reason.
  Tensor output{};
};

/// Throws InputError for a damaged file or a newer version. Errors leave the path for the caller to add.
[[nodiscard]] Recording read_recording(const std::string& path);

}  // namespace lastbit::internal
