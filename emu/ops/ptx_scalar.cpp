#include "ops/ptx_scalar.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// The modifiers of an instruction. Whichever nobody takes is not modelled.
class Modifiers {
 public:
  explicit Modifiers(const PtxForm& form) : left_(form.modifiers) {}

  bool take(const std::string& name) { return std::erase(left_, name) != 0; }

  /// `suffix` is `i` for rounding to an integer.
  std::optional<Rounding> take_rounding(const std::string& suffix = "") {
    using enum Rounding;
    for (const auto& [name, mode] :
         {std::pair("rn", nearest_even), std::pair("rna", nearest_away), std::pair("rz", toward_zero),
          std::pair("rm", down), std::pair("rp", up)}) {
      if (take(name + suffix)) return mode;
    }
    return std::nullopt;
  }

  void require_all_taken() const {
    if (!left_.empty()) fail("'.{}' is not modelled", printable(left_.front()));
  }

 private:
  std::vector<std::string> left_;
};

}  // namespace

PtxForm parse_ptx_form(std::string_view instruction) {
  const std::vector<std::string> words = split(instruction, '.');
  const int types = instruction.starts_with("cvt.") ? 2 : 1;
  if (std::ssize(words) <= types)
    fail("'{}' is not the PTX spelling of an instruction", printable(instruction));
  const auto element = [](std::string type) {
    if (type.ends_with("x2")) type.resize(type.size() - 2);
    return type == "ue8m0" ? "e8m0" : type;
  };
  return {.opcode = words.front(),
          .modifiers = {words.begin() + 1, words.end() - types},
          .result = element(*(words.end() - types)),
          .source = element(words.back())};
}

PtxCast parse_ptx_cast(std::string_view instruction) {
  const PtxForm form = parse_ptx_form(instruction);
  if (form.opcode != "cvt") fail("'{}' is not modelled as a cast", printable(form.opcode));
  const Format from = parse_format(form.source);
  const Format to = parse_format(form.result);
  if (!from.is_float() && !to.is_float()) fail("a cast between integers is not modelled");
  Modifiers modifiers(form);
  const bool saturates = !to.is_float() || modifiers.take("satfinite");
  CastOptions options{
      .round = modifiers.take_rounding(to.is_float() ? "" : "i").value_or(Rounding::nearest_even),
      .overflow = saturates ? Overflow::saturate : Overflow::nonfinite,
      .flush = Flush::none,
      .like = {.vendor = Vendor::cuda}};
  if (modifiers.take("relu")) options.clamp = Clamp::relu;
  if (to.is_float() && modifiers.take("sat")) options.clamp = Clamp::sat;
  // PTX flushes the f32 side of a conversion alone.
  if (modifiers.take("ftz")) {
    options.flush = to != formats::f32 ? Flush::inputs : from == formats::f32 ? Flush::both : Flush::outputs;
  }
  modifiers.require_all_taken();
  return {.from = from, .to = to, .options = options};
}

PtxOp parse_ptx_op(std::string_view instruction) {
  const PtxForm form = parse_ptx_form(instruction);
  Modifiers modifiers(form);
  if (modifiers.take("approx") || modifiers.take("full"))
    fail("the bits of an approximate function are not modelled");
  if (!is_listed(form.opcode, "add sub mul div fma sqrt rcp min max abs neg")) {
    fail("'{}' is not modelled", printable(form.opcode));
  }
  const bool passes_nans = (form.opcode == "min" || form.opcode == "max") && modifiers.take("NaN");
  PtxOp result{.name = form.opcode + (passes_nans ? "_nan" : ""),
               .format = parse_format(form.result),
               .options = {.round = modifiers.take_rounding().value_or(Rounding::nearest_even),
                           .like = {.vendor = Vendor::cuda},
                           .ftz = modifiers.take("ftz"),
                           .sat = modifiers.take("sat"),
                           .relu = modifiers.take("relu")}};
  modifiers.require_all_taken();
  return result;
}

}  // namespace lastbit::internal
