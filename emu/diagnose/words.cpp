#include "diagnose/words.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "support/text.hpp"

namespace lastbit::internal::diagnose {

std::vector<Format> lookalikes_of(const Format& format) {
  using namespace formats;
  for (std::vector<Format> family : std::vector<std::vector<Format>>{
           {f16, bf16}, {e4m3, e5m2, e4m3fnuz, e5m2fnuz}, {e3m2, e2m3}, {s8, u8}, {s4, u4}}) {
    if (std::erase(family, format) > 0) return family;
  }
  return {};
}

std::string runs_text(const std::vector<std::int64_t>& indices) {
  constexpr std::size_t shown = 4;
  std::vector<std::string> runs;
  for (std::size_t first = 0; first < indices.size();) {
    if (runs.size() == shown) {
      runs.push_back(fmt::format("{} more up to {}", grouped(std::ssize(indices) - first), indices.back()));
      break;
    }
    std::size_t last = first;
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    runs.push_back(last == first ? std::to_string(indices[first])
                                 : fmt::format("{} to {}", indices[first], indices[last]));
    first = last + 1;
  }
  if (runs.size() < 2) return join(runs);
  return join({runs.begin(), runs.end() - 1}) + " and " + runs.back();
}

std::string lost_promotion_text(std::int64_t stated, std::int64_t length) {
  return fmt::format("the stated promotion every {} terms is lost: {} in the unit's own accumulator", stated,
                     length == 0 ? "the whole sum stays" : fmt::format("chains of {} stay", grouped(length)));
}

std::string other_activation_text(Activation stated, Activation applied) {
  const auto name = [](Activation activation) {
    constexpr std::array names{"", "ReLU", "SiLU", "GELU with erf", "GELU with tanh"};
    return names.at(static_cast<std::size_t>(activation));
  };
  if (applied == Activation::none) return fmt::format("{} is not applied", name(stated));
  if (stated == Activation::none) return fmt::format("{} is applied", name(applied));
  return fmt::format("the activation is {}, not {}", name(applied), name(stated));
}

std::optional<std::string> twin_format_text(const Format& a, const Format& b, double factor) {
  for (const Format& format : lookalikes_of(a)) {
    if (a == b && format.is_float() && format.exponent_bits == a.exponent_bits &&
        factor == std::ldexp(1.0, 2 * (a.bias - format.bias))) {
      return fmt::format("the bits of both operands are read as {}, not {}", format.name, a.name);
    }
  }
  return std::nullopt;
}

std::string usual_origin(std::string_view id) {
  static const std::map<std::string_view, std::string_view> origins{
      {"missing-terms", "the bound of the k loop, its mask, and whether every slice or lane is added in"},
      {"repeated-terms", "slices of K that overlap, and tiles that are computed twice"},
      {"extra-terms", "the mask of the last k tile"},
      {"stale-terms",
       "a missing wait or barrier, a pointer that does not advance, and what is cleared before the sum"},
      {"permuted-operand",
       "the offset of each block or group, the layout of fragments, and the swizzle of shared memory"},
      {"wrong-stride", "leading dimensions, views that are not contiguous, and offsets that overflow"},
      {"nibble-order", "whether the kernel unpacks in the order in which the data was packed"},
      {"scale-index", "the scale's offset for each slice, tile and group"},
      {"scale-layout", "the layout in which the kernel expects its scales"},
      {"zero-point", "how the zero points are stored and indexed"},
      {"wrong-padding", "the test of each pixel against the image's edges"},
      {"narrow-partials", "the type of the workspace or of the atomic additions"}};
  const auto origin = origins.find(id);
  return origin == origins.end() ? "" : fmt::format(". Look at {}", origin->second);
}

}  // namespace lastbit::internal::diagnose
