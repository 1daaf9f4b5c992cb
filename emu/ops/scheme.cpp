#include "ops/scheme.hpp"

#include <algorithm>
#include <array>

#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

using namespace formats;

struct SchemeRow {
  Scheme scheme;
  std::string_view elements{};  // The choices, if there are any.
};

constexpr std::string_view fp8_elements = "e4m3 e5m2 e4m3fnuz e5m2fnuz";

constexpr Scheme fp8_scheme(std::string_view family, std::int64_t rows, std::int64_t columns) {
  return {.family = family,
          .recipe = Scheme::Recipe::fp8,
          .element = e4m3,
          .scale = f32,
          .block_rows = rows,
          .block_columns = columns};
}

constexpr std::array<SchemeRow, 9> scheme_rows{{
    {{.family = "mxfp8", .element = e4m3, .scale = e8m0}, "e4m3 e5m2"},
    {{.family = "mxfp6", .scale = e8m0}, "e3m2 e2m3"},
    {{.family = "mxfp4", .element = e2m1, .scale = e8m0}},
    {{.family = "mxint8", .element = s8, .scale = e8m0, .element_exponent = -6}},
    {{.family = "nvfp4",
      .recipe = Scheme::Recipe::nvfp4,
      .element = e2m1,
      .scale = ue4m3,
      .block_columns = 16}},
    {fp8_scheme("fp8-tensor", Scheme::whole, Scheme::whole), fp8_elements},
    {fp8_scheme("fp8-row", 1, Scheme::whole), fp8_elements},
    {fp8_scheme("fp8-1x128", 1, 128), fp8_elements},
    {fp8_scheme("fp8-128x128", 128, 128), fp8_elements},
}};

}  // namespace

std::string Scheme::name() const {
  const auto* row =
      std::ranges::find(scheme_rows, family, [](const SchemeRow& one) { return one.scheme.family; });
  return row->elements.empty() ? std::string(family) : fmt::format("{}-{}", family, element.name);
}

Shape Scheme::scale_shape(Shape elements) const {
  const std::size_t needed = block_rows > 1 ? 2 : 1;
  if (elements.size() < needed) {
    fail("{} needs a tensor of {} or more, not shape {}; reshape it", family,
         needed == 1 ? "one axis" : "two axes", bracketed(elements));
  }
  elements.back() = block_columns == whole ? 1 : ceil_div(elements.back(), block_columns);
  if (block_rows == whole) std::ranges::fill(elements, 1);
  if (block_rows > 1) elements.end()[-2] = ceil_div(elements.end()[-2], block_rows);
  return elements;
}

Scheme parse_scheme(std::string_view name) {
  std::string key = lowercase(name);
  std::ranges::replace(key, '_', '-');
  std::vector<std::string> families;
  for (auto [scheme, elements] : scheme_rows) {
    families.emplace_back(scheme.family);
    if (!key.starts_with(scheme.family)) continue;
    if (key == scheme.family && !scheme.element.name.empty()) return scheme;
    std::vector<std::string> choices;
    for (const std::string& element : split(elements.empty() ? scheme.element.name : elements, ' ')) {
      if (key == choices.emplace_back(fmt::format("{}-{}", scheme.family, element))) {
        scheme.element = parse_format(element);
        return scheme;
      }
    }
    fail("scheme '{}' is ambiguous or unknown; choose from {}", printable(name), join(choices));
  }
  fail("unknown scheme '{}'; choose from {}", printable(name), join(families));
}

}  // namespace lastbit::internal
