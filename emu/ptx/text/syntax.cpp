#include "ptx/text/syntax.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

constexpr std::array type_table = [] {
  using enum Type::Kind;
  // clang-format off
  return std::array{
      pred, Type{"b8", untyped, 8}, b16, b32, b64, Type{"b128", untyped, 128},
      Type{"u8", unsigned_integer, 8}, Type{"u16", unsigned_integer, 16},
      Type{"u32", unsigned_integer, 32}, Type{"u64", unsigned_integer, 64},
      Type{"s8", signed_integer, 8}, Type{"s16", signed_integer, 16},
      Type{"s32", signed_integer, 32}, Type{"s64", signed_integer, 64},
      Type{"u16x2", unsigned_integer, 32}, Type{"s16x2", signed_integer, 32},
      Type{"f16", floating, 16}, Type{"bf16", floating, 16}, Type{"f32", floating, 32},
      Type{"tf32", floating, 32}, Type{"f64", floating, 64},
      Type{"f16x2", floating, 32}, Type{"bf16x2", floating, 32}, Type{"f32x2", floating, 64},
      Type{"e4m3x2", floating, 16}, Type{"e5m2x2", floating, 16}, Type{"e2m3x2", floating, 16},
      Type{"e3m2x2", floating, 16}, Type{"ue8m0x2", floating, 16}, Type{"e2m1x2", floating, 8}};
  // clang-format on
}();

std::string_view file_of(const Syntax& syntax, const SourceLine& source) {
  if (source.file_name.empty()) {
    const auto found = syntax.files.find(source.file);
    return found == syntax.files.end() ? std::string_view() : found->second;
  }
  for (const auto& [number, path] : syntax.files) {
    if (path.ends_with('/' + source.file_name)) return path;
  }
  return source.file_name;
}

bool is_library(std::string_view path) {
  return std::ranges::any_of(std::array{"/triton/language/", "/include/"},
                             [&](const char* part) { return path.find(part) != std::string_view::npos; });
}

}  // namespace

std::optional<Type> find_type(std::string_view name) {
  const auto* found = std::ranges::find(type_table, name, &Type::name);
  return found == type_table.end() ? std::nullopt : std::optional(*found);
}

bool Syntax::is_users(const Statement& statement) const {
  for (int at = statement.source; at >= 0; at = sources[at].inlined_at) {
    const std::string_view path = file_of(*this, sources[at]);
    if (sources[at].line != 0 && !path.empty() && !is_library(path)) return true;
  }
  return false;
}

std::string Syntax::place_of(const Statement& statement) const {
  constexpr std::size_t longest_path = 400;
  // From the innermost line to the kernel's own.
  std::vector<const SourceLine*> frames;
  for (int at = statement.source; at >= 0; at = sources[at].inlined_at) {
    if (sources[at].line != 0 && !file_of(*this, sources[at]).empty()) frames.push_back(&sources[at]);
  }
  if (frames.empty()) return fmt::format("line {} of the PTX", statement.line);
  const auto text_of = [&](const SourceLine* frame) {
    return fmt::format("{}:{}", internal::printable(file_of(*this, *frame), longest_path), frame->line);
  };
  auto own = std::ranges::find_if(
      frames, [&](const SourceLine* frame) { return !is_library(file_of(*this, *frame)); });
  if (own == frames.end()) own = frames.begin();
  if (*own == frames.back()) return text_of(*own);
  return fmt::format("{} (inlined at {})", text_of(*own), text_of(frames.back()));
}

}  // namespace lastbit::ptx
