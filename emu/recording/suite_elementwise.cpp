// Conversions, arithmetic and approximate functions, each as one PTX instruction.
#include <fmt/core.h>

#include <array>

#include "inputs/fill.hpp"
#include "isa/scalar_form.hpp"
#include "recording/suite.hpp"

namespace lastbit::internal {
namespace {

struct ElementwiseForms {
  std::string_view patterns;
  int operands;
  int min_sm;
};

// clang-format off
constexpr std::array elementwise_forms{
  ElementwiseForms{"cvt.{rn,rz,rm,rp}.{f16.f32,f16.f64,f32.f64} cvt.rn.{ftz,sat}.f16.f32 cvt.f32.f16 cvt.f64.f32", 1, 70},
  ElementwiseForms{"cvt.{rni,rzi,rmi,rpi}.{s32,s8}.f32 cvt.rzi.u32.f32 cvt.rni.s8.f16 cvt.{rn,rz,rm,rp}.{f32,f16}.s32", 1, 70},
  ElementwiseForms{"cvt.{rn,rz}.bf16.f32 cvt.rn.{relu,satfinite}.{f16,bf16}.f32 cvt.rna.tf32.f32", 1, 80},
  ElementwiseForms{"cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.{f32,f16x2} cvt.rn.f16x2.{e4m3x2,e5m2x2}", 1, 89},
  ElementwiseForms{"cvt.{rm,rp}.bf16.f32 cvt.{rn,rz}.tf32.f32 cvt.f32.bf16 cvt.rn.bf16.f64 "
                   "cvt.{rn,rz,rm,rp}.{bf16.f16,f16.bf16}", 1, 90},
  ElementwiseForms{"cvt.rn.satfinite.{e3m2x2,e2m3x2,e2m1x2}.f32 cvt.rn.f16x2.{e3m2x2,e2m3x2,e2m1x2} "
                   "cvt.{rz,rp}{,.satfinite}.ue8m0x2.f32", 1, 100},

  ElementwiseForms{"{add,sub,mul,div}.{rn,rz,rm,rp}.f32 {add,mul,div}.{rn,rz,rm,rp}.f64 {add,mul,div}.rn.ftz.f32 "
                   "{add,mul}.rn.sat.f32 {min,max}{.f32,.ftz.f32,.f64} {add,sub,mul}.rn.f16 {add,mul}.rn.{ftz,sat}.f16", 2, 70},
  ElementwiseForms{"{min,max}.NaN.f32 {min,max}{,.NaN}.{f16,bf16}", 2, 80},
  ElementwiseForms{"{add,sub,mul}.rn.bf16", 2, 90},
  ElementwiseForms{"fma.{rn,rz,rm,rp}.{f32,f64} fma.rn.{ftz,sat}.f32 fma.rn{,.ftz,.sat}.f16", 3, 70},
  ElementwiseForms{"fma.rn.bf16 fma.rn.relu.{f16,bf16}", 3, 80},
  ElementwiseForms{"{sqrt,rcp}.{rn,rz,rm,rp}.f32 {sqrt,rcp}.rn.f64 {abs,neg}.{f32,f64,f16}", 1, 70},

  ElementwiseForms{"{rcp,sqrt,rsqrt,sin,cos,lg2,ex2}.approx{,.ftz}.f32", 1, 70},
  ElementwiseForms{"div.{approx,full}{,.ftz}.f32", 2, 70},
  ElementwiseForms{"{rcp,rsqrt}.approx.ftz.f64", 1, 70},
  ElementwiseForms{"tanh.approx.f32 {tanh,ex2}.approx.f16{,x2}", 1, 75},
  ElementwiseForms{"tanh.approx.bf16{,x2} ex2.approx.ftz.bf16{,x2}", 1, 90},
};
// clang-format on

CaseTensor conversion_input(const ScalarForm& form) {
  const Format from = fill_format(form.source);
  const Format to = fill_format(form.result);
  if (from.bits() <= 16) return {form.source, {std::int64_t{1} << from.bits()}, "every"};
  if (!from.is_float()) return {form.source, {3072}, "bits; nibbles 0 0 0 0 1 8; nibbles f f f f 7 8"};
  if (!to.is_float()) return {form.source, {3072}, "hard; binades -2 9; binades 20 33"};
  const int bottom = to.min_exponent() - to.fraction_bits;
  // 3,072 ties are all those of an 8-bit format, four times over.
  return {form.source, {9216}, fmt::format("ties {}; hard; binades {} {}", to.name, bottom - 2, to.bias + 2)};
}

CaseTensor arithmetic_input(const ScalarForm& form, int operands) {
  const Format format = fill_format(form.source);
  if (operands == 1 && format.bits() == 16) return {form.source, {65536}, "every"};
  if (operands == 1) return {form.source, {8192}, "hard; bits; binades -1 1; binades -8 7"};
  // The last part's products straddle the smallest normal value.
  return {form.source,
          {format.bits() == 64 ? 4096 : 8192},
          fmt::format("hard; bits; binades -3 3; binades {} {}", format.min_exponent() / 2 - 6,
                      format.min_exponent() / 2 + 1)};
}

// (2^-125 - 2^-149) / 2 is a tie that rounds up to 2^-126.
Case flush_probe() {
  return {.name = "div.approx.ftz.f32.rounds-up-to-normal",
          .op = "op",
          .runner = "ptx",
          .min_sm = 70,
          .instruction = "div.approx.ftz.f32",
          .inputs = {{"a", {"f32", {1}, "only 0 00ffffff"}}, {"b", {"f32", {1}, "only 0 40000000"}}},
          .output = {"f32", {1}}};
}

}  // namespace

void add_elementwise_cases(std::vector<Case>& suite) {
  for (const ElementwiseForms& forms : elementwise_forms) {
    for (const std::string& instruction : expand_braces(forms.patterns)) {
      const ScalarForm form = parse_scalar_form(instruction);
      const bool conversion = form.is_conversion();
      const CaseTensor input = conversion ? conversion_input(form) : arithmetic_input(form, forms.operands);
      Case one{.name = instruction,
               .op = conversion ? "cast" : "op",
               .runner = "ptx",
               .min_sm = forms.min_sm,
               .instruction = instruction,
               .output = {form.result, input.shape}};
      for (int i = 0; i < forms.operands; ++i) one.inputs[std::string(1, "abc"[i])] = input;
      suite.push_back(one);
    }
  }
  suite.push_back(flush_probe());
}

}  // namespace lastbit::internal
