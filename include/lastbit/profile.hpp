// Profiles: whose answers to give where libraries disagree. docs/formats.md lists what each one changes.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lastbit/unit.hpp"

namespace lastbit {

enum class Vendor : std::uint8_t { none, cuda, hip, torch, ml_dtypes, onnx, intel };

struct Profile {
  Vendor vendor = Vendor::none;
  /// Major and minor; for onnx the opset, and for hip the year of the source. Default: the newest known.
  std::optional<std::array<int, 2>> version{};

  [[nodiscard]] constexpr bool is_before(int major, int minor = 0) const {
    return version && *version < std::array{major, minor};
  }

  friend constexpr bool operator==(const Profile&, const Profile&) = default;
};

/// `VENDOR` or `VENDOR@VERSION`: `cuda`, `torch@2.12`, `onnx@23`, `hip@2024`.
[[nodiscard]] Profile parse_profile(std::string_view name);
[[nodiscard]] std::string to_string(const Profile& profile);

/// How we know the profile as a whole. Only a result of a GPU counts as recorded, so single operations may
/// have stronger evidence than this, or weaker.
[[nodiscard]] Evidence evidence_of(const Profile& profile);

}  // namespace lastbit
