// The changes that a flag, a profile or a sibling operation would make.
#include <fmt/core.h>

#include "diagnose/elementwise/changes.hpp"
#include "diagnose/words.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

void add_modes(Changes& changes, Rounding stated, bool rounds) {
  for (const auto& [mode, words] : named_modes) {
    if (mode == stated) continue;
    std::string_view needs;
    if (rounds && stated == Rounding::nearest_even && mode == Rounding::toward_zero)
      needs = "inexact results";
    if (rounds && stated == Rounding::nearest_even && mode == Rounding::nearest_away) needs = "ties";
    changes.push_back({"output-rounding", fmt::format("it is rounded {}", words),
                       fmt::format("--round {}", to_string(mode)),
                       [chosen = mode](Recipe& recipe) { recipe.cast.round = recipe.rule.round = chosen; },
                       needs});
  }
}

void add_overflows(Changes& changes, Overflow stated, const Format& format, bool may_overflow) {
  using enum Overflow;
  if (!format.has_nan() && stated == nonfinite) stated = saturate;
  const Overflow usual_mistake = stated != saturate ? saturate : (format.is_float() ? nonfinite : wrap);
  for (const auto& [policy, words] :
       {std::pair(saturate, "saturates"), std::pair(nonfinite, "is not finite"),
        std::pair(propagate, "saturates unless it is infinite"), std::pair(wrap, "wraps around")}) {
    const bool applies = policy == saturate || (policy == wrap ? !format.is_float() : format.has_nan());
    if (policy == stated || !applies) continue;
    changes.push_back(
        {"overflow-policy", fmt::format("an overflow {}", words),
         fmt::format("--overflow {}", to_string(policy)),
         [chosen = policy](Recipe& recipe) { recipe.cast.overflow = recipe.rule.overflow = chosen; },
         may_overflow && policy == usual_mistake ? "results beyond the range" : ""});
  }
}

void add_double_roundings(Changes& changes, const Format& from, const Format& to) {
  for (const Format& format : {formats::f32, formats::f16, formats::bf16}) {
    if (format == to || holds(format, from)) continue;
    changes.push_back({"double-rounding", fmt::format("it is rounded twice, by way of {}", format.name), "",
                       [format](Recipe& recipe) { recipe.by_way_of = format; }});
  }
}

Change to_opcode(std::string id, std::string message, Opcode code, std::string_view needs = {}) {
  return {std::move(id), std::move(message), "",
          [code](Recipe& recipe) { recipe.rule.operation.code = code; }, needs};
}

void add_own_changes(Changes& changes, const ElementRule& rule) {
  constexpr std::string_view inexact = "inexact products";
  switch (rule.operation.code) {
    case Opcode::fma:
      return changes.push_back(
          to_opcode("fusion", "the product is rounded first (muladd)", Opcode::muladd, inexact));
    case Opcode::muladd:
      return changes.push_back(
          to_opcode("fusion", "the product is fused with the sum (fma)", Opcode::fma, inexact));
    case Opcode::min:
      return changes.push_back(to_opcode("nan-policy", "NaNs pass on (min_nan)", Opcode::min_nan, "NaNs"));
    case Opcode::max:
      return changes.push_back(to_opcode("nan-policy", "NaNs pass on (max_nan)", Opcode::max_nan, "NaNs"));
    case Opcode::min_nan:
      return changes.push_back(to_opcode("nan-policy", "NaNs are ignored (min)", Opcode::min, "NaNs"));
    case Opcode::max_nan:
      return changes.push_back(to_opcode("nan-policy", "NaNs are ignored (max)", Opcode::max, "NaNs"));
    case Opcode::div:
      if (rule.divide_by_reciprocal) return;
      return changes.push_back({"reciprocal-multiply", "the dividend is multiplied by a rounded reciprocal",
                                "", [](Recipe& recipe) { recipe.rule.divide_by_reciprocal = true; },
                                "divisors that are not powers of two"});
    default: return;
  }
}

// In each formula, since they part where a quotient is rounded to a whole number, and at the sign of a zero.
void add_truncations(Changes& changes, const ElementRule& rule) {
  using enum FloorFormula;
  const std::string message = rule.operation.code == Opcode::floordiv
                                  ? "the quotient is rounded toward zero, as in C, and not down"
                                  : "the remainder has the dividend's sign, as in C, and not the divisor's";
  const auto add = [&](FloorFormula formula, std::optional<Format> wide, std::string_view needs) {
    changes.push_back({"output-rounding", message, "",
                       [=](Recipe& recipe) {
                         recipe.rule.truncates = true;
                         recipe.rule.floor_formula = formula;
                         recipe.by_way_of = wide;
                       },
                       needs});
  };
  add(exact, std::nullopt, rule.format.is_signed() ? "operands of opposite signs that do not divide" : "");
  if (!rule.format.is_float()) return;
  for (const FloorFormula formula : {quotient, fused_quotient, integer_quotient}) {
    add(formula, std::nullopt, "");
    if (rule.format.bits() < 32) add(formula, formats::f32, "");
  }
  changes.push_back(
      {"reciprocal-multiply",
       "the dividend is multiplied by a rounded reciprocal, so even a whole quotient may be one short", "",
       [](Recipe& recipe) {
         recipe.rule.divide_by_reciprocal = true;
         recipe.rule.floor_formula = quotient;
       }});
}

}  // namespace

Changes cast_settings(const Format& from, const Format& to, const CastRule& rule) {
  Changes changes;
  const bool narrows = !holds(to, from);
  add_overflows(changes, rule.overflow, to, narrows);

  for (const char* policy : {"inputs", "outputs", "both", "none"}) {
    const Flush flush = parse_flush(policy);
    if (flush == rule.flush) continue;
    const bool kept = flush == Flush::none;
    changes.push_back({kept ? "kept-subnormals" : "flushed-subnormals",
                       kept ? "subnormals are kept" : "subnormals are flushed",
                       fmt::format("--flush {}", policy),
                       [flush](Recipe& recipe) { recipe.cast.flush = flush; },
                       flush == Flush::both && to.is_float() && from.is_float() ? "subnormals" : ""});
  }
  add_double_roundings(changes, from, to);
  add_modes(changes, rule.round, narrows);
  for (const char* policy : {"canonical", "keep", "zero", "max"}) {
    changes.push_back({"nan-policy", "NaNs follow another rule", fmt::format("--nan {}", policy),
                       [policy](Recipe& recipe) { recipe.cast.nan = parse_nan_policy(policy); }});
  }
  for (const Format& format : lookalikes_of(to)) {
    changes.push_back({"wrong-format", fmt::format("the output is in {}, not {}", format.name, to.name),
                       fmt::format("--to {}", format.name),
                       [format](Recipe& recipe) { recipe.written_as = format; }});
  }
  for (const Format& format : lookalikes_of(from)) {
    changes.push_back({"wrong-format", fmt::format("the input is read as {}, not {}", format.name, from.name),
                       "", [format](Recipe& recipe) { recipe.read_as = format; }});
  }
  for (const char* name : {"cuda", "torch", "torch@2.12", "ml_dtypes", "ml_dtypes@0.6", "hip", "hip@2024",
                           "onnx", "onnx@23", "intel"}) {
    changes.push_back({"other-profile", fmt::format("it follows {}", name), fmt::format("--like {}", name),
                       [name](Recipe& recipe) { recipe.cast.like = parse_profile(name); }});
  }
  return changes;
}

Changes op_settings(const ElementRule& rule) {
  Changes changes;
  const Opcode code = rule.operation.code;
  const bool arithmetic = code == Opcode::add || code == Opcode::sub || code == Opcode::mul ||
                          code == Opcode::div || code == Opcode::fma || code == Opcode::muladd;
  if (rule.operation.is_shift()) {
    changes.push_back({"shift-count", "long shift counts are clamped", "--like cuda",
                       [](Recipe& recipe) { recipe.rule.long_shift = LongShift::clamped; }});
    changes.push_back({"shift-count", "long shift counts are masked", "--like intel",
                       [](Recipe& recipe) { recipe.rule.long_shift = LongShift::masked; }});
  }
  if (rule.operation.is_floor_division()) add_truncations(changes, rule);
  if (rule.format.is_float()) {
    add_own_changes(changes, rule);
    changes.push_back({rule.ftz ? "kept-subnormals" : "flushed-subnormals",
                       rule.ftz ? "subnormals are kept" : "subnormals are flushed", rule.ftz ? "" : "--ftz",
                       [](Recipe& recipe) { recipe.rule.ftz = !recipe.rule.ftz; },
                       arithmetic ? "subnormals" : ""});
    // A quotient is never a tie between normal numbers, so there is nothing to ask for.
    add_modes(changes, rule.round, arithmetic && code != Opcode::div);
    if (arithmetic && rule.format != formats::f32 && holds(formats::f32, rule.format)) {
      changes.push_back({"double-rounding", "it is rounded twice, by way of f32", "",
                         [](Recipe& recipe) { recipe.by_way_of = formats::f32; }});
    }
  }
  if (arithmetic && rule.format.is_float()) add_overflows(changes, rule.overflow, rule.format, false);
  if ((arithmetic || code == Opcode::floordiv) && !rule.format.is_float()) {
    changes.push_back({"overflow-policy", rule.sat ? "an overflow wraps around" : "an overflow saturates",
                       rule.sat ? "" : "--sat", [](Recipe& recipe) { recipe.rule.sat = !recipe.rule.sat; }});
  }
  return changes;
}

}  // namespace lastbit::internal::diagnose::elementwise
