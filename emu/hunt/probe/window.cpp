// A convolution that reads other pixels than it should.
#include <fmt/core.h>

#include "hunt/probe/evidence.hpp"
#include "hunt/probe/misread.hpp"
#include "support/text.hpp"

namespace lastbit::internal::probing {
namespace {

using Spatial = ConvGeometry::Spatial;

struct PaddingMode {
  std::string_view words;
  std::int64_t (*place)(std::int64_t at, std::int64_t extent);
};

constexpr std::array<PaddingMode, 4> padding_modes{{
    {"repeats the border pixel",
     [](std::int64_t at, std::int64_t extent) { return std::clamp<std::int64_t>(at, 0, extent - 1); }},
    {"mirrors the image about its border pixel",
     [](std::int64_t at, std::int64_t extent) { return at < 0 ? -at : std::min(at, 2 * extent - 2 - at); }},
    {"mirrors the image about its edge",
     [](std::int64_t at, std::int64_t extent) {
       return at < 0 ? -at - 1 : std::min(at, 2 * extent - 1 - at);
     }},
    {"wraps round to the opposite side",
     [](std::int64_t at, std::int64_t extent) { return (at % extent + extent) % extent; }},
}};

Spot right_spot(const Wiring& wiring, const Term& term) {
  return wiring.input_spot(wiring.spot(wiring.w, term[wiring.w]), wiring.spot(wiring.y, term[wiring.y]));
}

Finding explain_padding(const Wiring& wiring, const std::vector<Term>& wrong) {
  const auto all_read = [&](const auto& move) {
    return std::ranges::all_of(wrong, [&](const Term& term) {
      Spot at = right_spot(wiring, term);
      for (std::size_t i = 0; i < wiring.geometry.spatial.size(); ++i)
        at[2 + i] = move(at[2 + i], wiring.geometry.spatial[i].input);
      return wiring.offset(wiring.x, at) == term[wiring.x];
    });
  };
  const Term& first = wrong[0];
  const std::string example =
      fmt::format("{} meets {} in {}", wiring.sides[1].element_text(first[1]),
                  wiring.sides[0].element_text(first[0]), wiring.sides[2].element_text(first[2]));
  for (const PaddingMode& mode : padding_modes) {
    if (all_read(mode.place)) {
      return {"wrong-padding",
              fmt::format("the padding is not zero but {}: {}. Usually an index is brought into range "
                          "where the load should be masked",
                          mode.words, example)};
    }
  }
  const bool runs_on = all_read([](std::int64_t at, std::int64_t) { return at; });
  return {"wrong-padding",
          fmt::format("the padding holds {}: {}. Usually a load lacks its mask on one axis",
                      runs_on ? "what lies beside the row in memory" : "pixels of the image", example)};
}

// On each axis, X's position is stride * pixel + dilation * tap - pad. This finds the three that were used.
std::optional<std::vector<Spatial>> fit_window(const Wiring& wiring, const std::vector<Term>& terms) {
  std::vector<Spatial> axes = wiring.geometry.spatial;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    std::vector<Shape> rows;
    rows.reserve(terms.size());
    for (const Term& term : terms) {
      const Spot used = wiring.spot(wiring.x, term[wiring.x]);
      const Spot right = right_spot(wiring, term);
      if (used[0] != right[0] || used[1] != right[1]) return std::nullopt;
      rows.push_back({wiring.spot(wiring.y, term[wiring.y])[2 + i],
                      wiring.spot(wiring.w, term[wiring.w])[2 + i], used[2 + i] - right[2 + i]});
    }
    const Shape fit = fit_linear(rows);
    const auto fits = [&](const Shape& row) { return fit[0] + fit[1] * row[0] + fit[2] * row[1] == row[2]; };
    if (!std::ranges::all_of(rows, fits)) return std::nullopt;
    axes[i].pad_before -= fit[0];
    axes[i].stride += fit[1];
    axes[i].dilation += fit[2];
    if (axes[i].stride < 0) return std::nullopt;
  }
  return axes;
}

Finding explain_window(const Wiring& wiring, const std::vector<Spatial>& used_axes) {
  std::string id = "wrong-padding";
  std::string_view usually = "the padding is on the wrong side, or is subtracted twice or never";
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < used_axes.size(); ++i) {
    const Spatial& right = wiring.geometry.spatial[i];
    Spatial used = used_axes[i];
    const std::string& name = wiring.sides[wiring.x].axes[wiring.geometry.first_spatial_axis + i];
    if (used.dilation < 0) {
      parts.push_back(fmt::format("the filter is flipped along {}", name));
      used.dilation = -used.dilation;
      used.pad_before += used.dilation * (used.filter - 1);
      id = "transposed";
      usually = "a convolution is computed where a cross-correlation is meant, or the reverse";
    }
    const auto compare = [&](std::string_view what, std::int64_t Spatial::* field) {
      if (used.*field == right.*field) return false;
      parts.push_back(fmt::format("the {} along {} is {} and not {}", what, name, used.*field, right.*field));
      return true;
    };
    const bool other_stride = compare("stride", &Spatial::stride);
    if (compare("dilation", &Spatial::dilation) || other_stride) {
      id = "wrong-stride";
      usually = "the setting is ignored, or is that of another axis";
    }
    compare("padding at the start", &Spatial::pad_before);
  }
  return {id, fmt::format("{}. Usually {}", join(parts, ", and "), usually)};
}

}  // namespace

std::optional<Finding> read_window(const Wiring& wiring, const std::vector<Term>& wrong,
                                   const std::vector<Term>& right) {
  const auto has_own_filter = [&](const Term& term) {
    return wiring.spot(wiring.w, term[wiring.w])[0] == wiring.spot(wiring.y, term[wiring.y])[1];
  };
  if (wiring.is_gemm() || !std::ranges::all_of(wrong, has_own_filter)) return std::nullopt;
  const auto is_padding = [&](const Term& term) { return wiring.completion(wiring.x, term) < 0; };
  if (wiring.x != output_side && std::ranges::all_of(wrong, is_padding))
    return explain_padding(wiring, wrong);
  std::vector<Term> terms = wrong;
  terms.insert(terms.end(), right.begin(), right.end());
  const std::optional<std::vector<Spatial>> used = fit_window(wiring, terms);
  return used ? std::optional(explain_window(wiring, *used)) : std::nullopt;
}

}  // namespace lastbit::internal::probing
