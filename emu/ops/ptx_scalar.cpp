#include "ops/ptx_scalar.hpp"

#include "sfu/instruction.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

void refuse_modifier(bool present, std::string_view modifier) {
  if (present) fail("'.{}' is not modelled", printable(modifier));
}

void require_rounding(const ScalarForm& form, bool to_integer) {
  if (form.rounding && form.to_integer != to_integer)
    fail("a rounding {} is not modelled for {}", to_integer ? "without an i" : "to an integer", form.result);
}

PtxOp approximate_op(const ScalarForm& form) {
  refuse_modifier(!form.unknown.empty(), form.unknown);
  if (form.rounding || form.sat || form.satfinite || form.relu || form.passes_nans)
    fail("an approximate instruction takes no modifier but .ftz");
  const sfu::Instruction& instruction =
      sfu::find_instruction(fmt::format("{}.{}{}.{}{}", form.opcode, form.full ? "full" : "approx",
                                        form.ftz ? ".ftz" : "", form.result, form.writes_pair ? "x2" : ""));
  return {.name = std::string(instruction.name), .format = instruction.format()};
}

}  // namespace

PtxCast cast_of(const ScalarForm& form) {
  if (!form.is_conversion()) fail("'{}' is not modelled as a cast", printable(form.opcode));
  const Format from = parse_format(form.source);
  const Format to = parse_format(form.result);
  if (!from.is_float() && !to.is_float()) fail("a cast between integers is not modelled");
  refuse_modifier(!form.unknown.empty(), form.unknown);
  refuse_modifier(form.passes_nans, "NaN");
  refuse_modifier(form.approximate, "approx");
  refuse_modifier(!to.is_float() && (form.sat || form.satfinite), form.sat ? "sat" : "satfinite");
  require_rounding(form, !to.is_float());
  CastOptions options{.round = form.rounding.value_or(Rounding::nearest_even),
                      .overflow = !to.is_float() || form.satfinite ? Overflow::saturate : Overflow::nonfinite,
                      .flush = Flush::none,
                      .like = {.vendor = Vendor::cuda}};
  if (form.relu) options.clamp = Clamp::relu;
  if (form.sat) options.clamp = Clamp::sat;
  // PTX flushes the f32 side of a conversion alone.
  if (form.ftz)
    options.flush = to != formats::f32 ? Flush::inputs : from == formats::f32 ? Flush::both : Flush::outputs;
  return {.from = from, .to = to, .options = options};
}

PtxOp op_of(const ScalarForm& form) {
  if (form.approximate) return approximate_op(form);
  if (!is_listed(form.opcode, "add sub mul div fma sqrt rcp min max abs neg"))
    fail("'{}' is not modelled", printable(form.opcode));
  refuse_modifier(!form.unknown.empty(), form.unknown);
  refuse_modifier(form.passes_nans && !is_listed(form.opcode, "min max"), "NaN");
  refuse_modifier(form.satfinite, "satfinite");
  require_rounding(form, false);
  return {.name = form.opcode + (form.passes_nans ? "_nan" : ""),
          .format = parse_format(form.result),
          .options = {.round = form.rounding.value_or(Rounding::nearest_even),
                      .like = {.vendor = Vendor::cuda},
                      .ftz = form.ftz,
                      .sat = form.sat,
                      .relu = form.relu}};
}

}  // namespace lastbit::internal
