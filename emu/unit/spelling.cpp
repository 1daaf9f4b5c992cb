#include "unit/spelling.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::array<std::string_view, 4> instruction_kinds{"mma", "wmma", "wgmma", "tcgen05"};

// These say where the operands lie, which changes no value.
constexpr std::array<std::string_view, 9> neutral_modifiers{
    "sync", "aligned", "row", "col", "mma", "mma_async", "ws", "cta_group::1", "cta_group::2"};

std::vector<Format> inputs_of_kind(std::string_view modifier) {
  using namespace formats;
  if (modifier == "kind::f16") return {f16, bf16};
  if (modifier == "kind::tf32") return {tf32};
  if (modifier == "kind::f8f6f4") return {e4m3, e5m2, e3m2, e2m3, e2m1};
  return {};
}

// PTX lists D, A, B, C. wgmma leaves out C, and f16 wmma leaves out A and B.
void apply_types(Spelling& spelling, std::vector<Format> types) {
  if (types.empty()) return;
  if (types.size() == 2 && spelling.kind == "wmma") types.insert(types.begin() + 1, 2, formats::f16);
  if (types.size() != 3 && types.size() != 4) fail("give its types as D.A.B or D.A.B.C, or give none");
  if (types.size() == 4 && types[3].bits() > types[0].bits()) {
    fail("a C that is wider than D is not modelled; use one format for both");
  }
  spelling.accumulator = types[0];
  spelling.a = {types[1]};
  spelling.b = {types[2]};
}

}  // namespace

std::optional<TileShape> parse_tile_shape(std::string_view text) {
  std::array<int, 3> sizes{};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (text.size() < 2 || text[0] != "mnk"[axis]) return std::nullopt;
    if (axis < 2 && lowercase(text.substr(1, 1))[0] == text[0]) {
      text.remove_prefix(2);
      continue;
    }
    const auto [end, error] = std::from_chars(text.data() + 1, text.data() + text.size(), sizes[axis]);
    if (error != std::errc{} || sizes[axis] <= 0) return std::nullopt;
    text.remove_prefix(end - text.data());
  }
  if (!text.empty()) return std::nullopt;
  return TileShape{.m = sizes[0], .n = sizes[1], .k = sizes[2]};
}

Spelling parse_spelling(std::string_view text) {
  if (text.empty()) return {};
  const std::vector<std::string> parts = split(lowercase(text), '.');
  if (std::ranges::count(instruction_kinds, parts[0]) == 0) {
    fail("unknown instruction '{}'; choose from {}, or give its PTX spelling", printable(text),
         join({instruction_kinds.begin(), instruction_kinds.end()}));
  }
  return about(fmt::format("instruction '{}'", printable(text)), [&] {
    Spelling spelling{.kind = parts[0]};
    std::vector<Format> types;
    for (const std::string& part : std::span(parts).subspan(1)) {
      const auto format = std::ranges::find(all_formats(), part, &Format::name);
      if (format != all_formats().end()) {
        types.push_back(*format);
      } else if (const auto shape = parse_tile_shape(part); shape && !spelling.shape) {
        spelling.shape = shape;
      } else if (const auto inputs = inputs_of_kind(part); !inputs.empty()) {
        spelling.a = spelling.b = inputs;
      } else if (std::ranges::count(neutral_modifiers, part) == 0) {
        fail("'.{}' is unknown or not modelled; `lastbit units` lists what is", printable(part));
      }
    }
    apply_types(spelling, types);
    return spelling;
  });
}

}  // namespace lastbit::internal
