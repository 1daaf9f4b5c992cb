#include "ops/promote.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace promotion_rules {
namespace {

using MaybeFormat = std::optional<Format>;

constexpr std::array<std::string_view, 6> names{"none", "c++", "esimd", "cntk", "hipblaslt", "torch"};

bool is_any(const Format& format, std::initializer_list<Format> list) {
  return std::ranges::find(list, format) != list.end();
}

bool is_half(const Format& format) { return is_any(format, {formats::f16, formats::bf16}); }

bool is_fp8(const Format& format) {
  return is_any(format, {formats::e4m3, formats::e5m2, formats::e4m3fnuz, formats::e5m2fnuz});
}

bool is_standard(const Format& format) {
  if (format.is_float()) return is_half(format) || is_any(format, {formats::f32, formats::f64});
  return format.bits() == 8 * format.bytes() || format == formats::b1;
}

MaybeFormat wider_float(const Format& a, const Format& b) {
  if (!a.is_float() || !b.is_float()) return a.is_float() ? a : b;
  if (holds(a, b)) return a;
  return holds(b, a) ? MaybeFormat(b) : std::nullopt;
}

// The usual arithmetic conversions, with C++23's float16_t and bfloat16_t.
MaybeFormat cpp(const Format& a, const Format& b) {
  if (!is_standard(a) || !is_standard(b)) return std::nullopt;
  if (a.is_float() || b.is_float()) return wider_float(a, b);
  const Format x = a.bits() < 32 ? formats::s32 : a;
  const Format y = b.bits() < 32 ? formats::s32 : b;
  if (x.bits() != y.bits()) return x.bits() > y.bits() ? x : y;
  return x.is_signed() ? y : x;
}

MaybeFormat esimd(const Format& a, const Format& b) {
  const auto is_wrapper = [](const Format& format) { return is_half(format) || format == formats::tf32; };
  if (is_wrapper(a) && (a == b || !b.is_float())) return a;
  if (is_wrapper(b) && !a.is_float()) return b;
  const auto standing = [](const Format& format) {
    return is_any(format, {formats::bf16, formats::tf32}) ? formats::f32 : format;
  };
  return cpp(standing(a), standing(b));
}

MaybeFormat cntk(const Format& a, const Format& b) {
  if (a == formats::bf16 || b == formats::bf16) return std::nullopt;
  if (a == formats::f16 && b == formats::f16) return a;
  return cpp(a == formats::f16 ? formats::f32 : a, b == formats::f16 ? formats::f32 : b);
}

MaybeFormat hipblaslt(const Format& a, const Format& b, internal::Opcode code) {
  if (!is_fp8(a) && !is_fp8(b)) return cpp(a, b);
  if (a == b && code == internal::Opcode::add) return a;
  // Its own operator narrows a double factor; anything else meets the fp8 value as a float.
  if (code == internal::Opcode::mul && (a == formats::f64 || b == formats::f64)) return formats::f32;
  return cpp(is_fp8(a) ? formats::f32 : a, is_fp8(b) ? formats::f32 : b);
}

MaybeFormat torch(const Format& a, const Format& b) {
  if (a == b) return a;
  if (!is_standard(a) || !is_standard(b)) return std::nullopt;
  if (a.is_float() || b.is_float()) return wider_float(a, b).value_or(formats::f32);
  const auto is_wide_unsigned = [](const Format& format) { return !format.is_signed() && format.bits() > 8; };
  if (is_wide_unsigned(a) || is_wide_unsigned(b)) return std::nullopt;
  if (holds(a, b)) return a;
  return holds(b, a) ? b : formats::s16;
}

Format common_format(Promotion rule, const Format& a, const Format& b, internal::Opcode code) {
  MaybeFormat format;
  switch (rule) {
    case Promotion::none:
      if (a == b) return a;
      internal::fail(
          "the operands are {} and {}; cast one, or name a rule with --promote: c++, esimd, cntk, hipblaslt "
          "or "
          "torch",
          a.name, b.name);
    case Promotion::cpp: format = cpp(a, b); break;
    case Promotion::esimd: format = esimd(a, b); break;
    case Promotion::cntk: format = cntk(a, b); break;
    case Promotion::hipblaslt: format = hipblaslt(a, b, code); break;
    case Promotion::torch: format = torch(a, b); break;
  }
  if (!format) {
    internal::fail("the {} rule has no common format for {} and {}; cast the operands first", to_string(rule),
                   a.name, b.name);
  }
  return *format;
}

// In PyTorch a tensor without axes has no say, unless it alone is a float.
std::vector<Format> deciding_formats(Promotion rule, const std::vector<Tensor>& operands) {
  std::vector<Format> list;
  for (const Tensor& operand : operands) {
    const auto outranks = [&](const Tensor& other) {
      const auto category = [](const Format& format) {
        return format.is_float() ? 2 : int{format.bits() > 1};
      };
      return other.rank() > 0 && category(other.format()) >= category(operand.format());
    };
    if (rule != Promotion::torch || operand.rank() > 0 || std::ranges::none_of(operands, outranks)) {
      list.push_back(operand.format());
    }
  }
  return list;
}

}  // namespace
}  // namespace promotion_rules

Promotion parse_promotion(std::string_view name) {
  const auto& names = promotion_rules::names;
  const auto* found = std::ranges::find(names, internal::lowercase(name));
  if (found == names.end()) {
    internal::fail("unknown promotion rule '{}'; choose from {}", internal::printable(name),
                   internal::join({names.begin(), names.end()}));
  }
  return static_cast<Promotion>(found - names.begin());
}

std::string_view to_string(Promotion rule) {
  return promotion_rules::names.at(static_cast<std::size_t>(rule));
}

internal::Promoted internal::promote(Promotion rule, const Operation& operation,
                                     const std::vector<Tensor>& operands) {
  std::vector<Format> list = promotion_rules::deciding_formats(rule, operands);
  if (operation.is_shift() && rule != Promotion::torch && rule != Promotion::esimd) list.resize(1);
  // A lone operand meets itself, which widens a small integer as C++ does.
  if (list.size() == 1) list.push_back(list.front());
  Format format = list.front();
  for (std::size_t i = 1; i < list.size(); ++i) {
    format = promotion_rules::common_format(rule, format, list[i], operation.code);
  }
  const bool scales = operation.code == Opcode::mul || operation.code == Opcode::div;
  return {.format = format,
          .saturates = rule == Promotion::hipblaslt && promotion_rules::is_fp8(format),
          .wide_scalar = rule == Promotion::torch && scales && promotion_rules::is_half(format) &&
                         operands[1].rank() == 0};
}

}  // namespace lastbit
