// Words that several diagnoses share.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/gemm.hpp"
#include "lastbit/rounding.hpp"

namespace lastbit::internal::diagnose {

struct NamedMode {
  Rounding mode;
  std::string_view words;
};

/// The commonest first.
inline constexpr std::array<NamedMode, 7> named_modes{{{Rounding::nearest_even, "to nearest, ties to even"},
                                                       {Rounding::toward_zero, "toward zero"},
                                                       {Rounding::nearest_away, "to nearest, ties away"},
                                                       {Rounding::nearest_zero, "to nearest, ties inward"},
                                                       {Rounding::down, "down"},
                                                       {Rounding::up, "up"},
                                                       {Rounding::to_odd, "to odd"}}};

/// The formats that are often taken for this one, since their codes have its size.
[[nodiscard]] std::vector<Format> lookalikes_of(const Format& format);

/// Of ascending indices: `3, 8 to 15 and 20`. A long list is cut short.
[[nodiscard]] std::string runs_text(const std::vector<std::int64_t>& indices);

/// `length` is that of the chains that the kernel has, or 0 if it never promotes.
[[nodiscard]] std::string lost_promotion_text(std::int64_t stated, std::int64_t length);

[[nodiscard]] std::string other_activation_text(Activation stated, Activation applied);

/// An fp8 format and its fnuz twin differ by 1 in their bias, and by little else. So a factor may show them.
[[nodiscard]] std::optional<std::string> twin_format_text(const Format& a, const Format& b, double factor);

inline constexpr std::string_view unread_c_text =
    "C is read although beta is 0, so each NaN or infinity in it gives a NaN";

/// What usually lies behind a cause with this id, as the end of a message. It may be empty.
[[nodiscard]] std::string usual_origin(std::string_view id);

}  // namespace lastbit::internal::diagnose
