// Float arithmetic, exact and approximate.
#include <algorithm>

#include "isa/scalar_form.hpp"
#include "ptx/linker.hpp"
#include "ptx/scalar/arithmetic.hpp"
#include "ptx/scalar/families.hpp"
#include "sfu/instruction.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace floating {
namespace {

using internal::ElementRule;
using internal::is_listed;

constexpr std::string_view types = "f16 f16x2 bf16 bf16x2 f32 f32x2 f64";

struct Form {
  Type type{};
  std::shared_ptr<const Arithmetic> arithmetic{};
  bool names_rounding = false;
};

Form take_form(Decoder& d) {
  const std::string opcode = d.opcode() == "mad" ? "fma" : d.opcode();
  const Type type = d.type(is_listed(opcode, "div rcp sqrt") ? "f32 f64" : types);
  const Format format = format_of(type);
  const bool is_half = format.bits() == 16;
  const bool sums = is_listed(opcode, "add sub mul fma");
  d.require_sm(type.name == "f32x2" ? 100 : internal::first_sm_with(format));
  if (type.name == "f32x2" && !sums) fail("'.f32x2' is for add, sub, mul and fma");
  ElementRule rule =
      gpu_rule(is_listed(opcode, "min max") && d.flag("nan") ? opcode + "_nan" : opcode, format);
  const std::string_view modes = is_half ? "rn" : "rn rz rm rp";
  const std::string mode = is_listed(opcode, "fma div rcp sqrt") ? d.need(modes) : sums ? d.take(modes) : "";
  rule.round = internal::ptx_rounding(mode).value_or(Rounding::nearest_even);
  rule.ftz = format != formats::f64 && format != formats::bf16 && d.flag("ftz");
  rule.sat = sums && format != formats::f64 && format != formats::bf16 && d.flag("sat");
  rule.relu = opcode == "fma" && is_half && d.flag("relu");
  return {.type = type,
          .arithmetic = d.linker().once_for<Arithmetic>(
              d.spelling(), [&] { return Arithmetic(rule, type.name.ends_with("x2")); }),
          .names_rounding = !mode.empty()};
}

Handler computing(std::shared_ptr<const Arithmetic> arithmetic, Reg target, std::array<Reg, 3> from) {
  return [arithmetic = std::move(arithmetic), target, from](Warp& warp, Mask active) -> Mask {
    Row out;
    arithmetic->compute(out, {warp.row(from[0]), warp.row(from[1]), warp.row(from[2])}, active);
    warp.write(target, active, &out);
    return 0;
  };
}

Handler in_sequence(std::vector<Handler> steps) {
  return [steps = std::move(steps)](Warp& warp, Mask active) -> Mask {
    for (const Handler& step : steps) step(warp, active);
    return 0;
  };
}

u32 without(u32 a, u32 signs) { return a & ~signs; }
u32 widened_f16(u16 a) { return static_cast<u32>(encode(decode(a, formats::f16), formats::f32).code); }
u32 widened_bf16(u16 a) { return u32{a} << 16; }

// The sign of a NaN stays clear.
template <int Bits, u32 Infinity>
u32 with_product_sign(u32 magnitude, u32 a, u32 b) {
  for (int shift = 0; shift < 32; shift += Bits) {
    const u32 sign = 1U << (shift + Bits - 1);
    if ((magnitude & (sign - 1)) >> shift <= Infinity) magnitude |= (a ^ b) & sign;
  }
  return magnitude;
}

// With `.abs`, `.xorsign` or a third operand.
void decode_long_extreme(Decoder& d, const Form& form, Reg target) {
  const Format& format = form.arithmetic->rule().format;
  if (format == formats::f64) fail("this form is not for .f64");
  const bool takes_sign = d.count() == 3 && d.flag("xorsign");
  const Reg signs = d.constant(!d.flag("abs") ? 0 : format == formats::f32 ? 0x8000'0000 : 0x8000'8000);
  std::vector<Handler> steps;
  std::vector<Reg> from;
  Reg result{};
  for (std::size_t i = 1; i < std::clamp<std::size_t>(d.count(), 3, 4); ++i) {
    const Reg magnitude = d.linker().new_register(32);
    steps.push_back(lanewise(kernel<without>, magnitude, {from.emplace_back(d.source(i, form.type)), signs}));
    if (i > 1) steps.push_back(computing(form.arithmetic, magnitude, {result, magnitude}));
    result = magnitude;
  }
  const Kernel sign = format == formats::f32   ? kernel<with_product_sign<32, 0x7f80'0000>>
                      : format == formats::f16 ? kernel<with_product_sign<16, 0x7c00>>
                                               : kernel<with_product_sign<16, 0x7f80>>;
  steps.push_back(lanewise(sign, target, {result, from[0], from[takes_sign ? 1 : 0]}));
  d.emit(in_sequence(std::move(steps)));
}

// As in `add.f32.f16`: all but the last operand are halves.
void decode_mixed(Decoder& d, const Form& form, Reg target) {
  d.require_sm(100);
  const Type half = d.type("f16 bf16");
  const int arity = form.arithmetic->rule().operation.arity;
  std::vector<Handler> steps;
  std::array<Reg, 3> from{};
  for (int i = 0; i + 1 < arity; ++i) {
    from[i] = d.linker().new_register(32);
    steps.push_back(lanewise(half.name == "f16" ? kernel<widened_f16> : kernel<widened_bf16>, from[i],
                             {d.source(i + 1, half)}));
  }
  from[arity - 1] = d.source(arity, form.type);
  steps.push_back(computing(form.arithmetic, target, from));
  d.emit(in_sequence(std::move(steps)));
}

void offer_for_fusion(Decoder& d, const Form& form, Reg target, const std::array<Reg, 3>& from) {
  using enum FloatStep::Kind;
  const std::string& opcode = d.opcode();
  if (form.names_rounding || !is_listed(opcode, "add sub mul neg") ||
      (opcode == "mul" && form.arithmetic->rule().sat))
    return;
  d.linker().float_steps.push_back({.kind = opcode == "mul"   ? product
                                            : opcode == "add" ? sum
                                            : opcode == "sub" ? difference
                                                              : negation,
                                    .pc = d.linker().pc(),
                                    .target = target,
                                    .a = from[0],
                                    .b = from[1],
                                    .arithmetic = form.arithmetic});
}

// CUDA's rsqrt(double) is this routine, which no source describes to the bit.
void decode_long_rsqrt(Decoder& d, const Type& type) {
  d.instruction().evidence =
      "rsqrt.approx.f64: assumed (it is taken as correctly rounded; a GPU may differ by 1 ulp)";
  const Reg target = d.target(0, type);
  const Handler rounded = computing(std::make_shared<Arithmetic>(gpu_rule("rsqrt", formats::f64), false),
                                    target, {d.source(1, type)});
  d.emit([rounded](Warp& warp, Mask active) {
    warp.depend(Dependence::Cause::approximation);
    return rounded(warp, active);
  });
}

template <typename T>
T copy_sign(T sign, T magnitude) {
  constexpr T bit = T{1} << (8 * sizeof(T) - 1);
  return (sign & bit) | (magnitude & ~bit);
}

}  // namespace
}  // namespace floating

bool decode_float(Decoder& d) {
  using namespace floating;
  if (d.opcode() == "copysign") {
    const Type type = d.type("f32 f64");
    emit_lanewise(d, type.bits == 64 ? kernel<copy_sign<u64>> : kernel<copy_sign<u32>>, type, {type, type});
    return true;
  }
  if (!is_listed(d.opcode(), "add sub mul fma mad div rcp sqrt min max abs neg") || !d.has(types))
    return false;
  const Form form = take_form(d);
  const Reg target = d.target(0, form.type);
  if (is_listed(d.opcode(), "min max") && (d.has("abs") || d.count() == 4)) {
    decode_long_extreme(d, form, target);
  } else if (form.type.name == "f32" && is_listed(d.opcode(), "add sub fma") && d.has("f16 bf16")) {
    decode_mixed(d, form, target);
  } else {
    std::array<Reg, 3> from{};
    for (int i = 0; i < form.arithmetic->rule().operation.arity; ++i) from[i] = d.source(i + 1, form.type);
    d.emit(computing(form.arithmetic, target, from));
    offer_for_fusion(d, form, target, from);
  }
  return true;
}

bool decode_approximate(Decoder& d) {
  if (!d.has("approx full")) return false;
  std::string name = d.opcode() + '.' + d.take("approx full");
  if (d.flag("ftz")) name += ".ftz";
  const Type type = d.type(floating::types);
  if (name == "rsqrt.approx" && type.name == "f64") {
    floating::decode_long_rsqrt(d, type);
    return true;
  }
  const sfu::Instruction* unit = &sfu::find_instruction(fmt::format("{}.{}", name, type.name));
  const Evidence evidence = sfu::evidence(*unit, d.gpu());
  d.instruction().evidence =
      fmt::format("{}: {} ({})", unit->name, to_string(evidence.level), evidence.source);
  const Reg target = d.target(0, type);
  const Reg a = d.source(1, type);
  const Reg b = unit->operand_count() == 2 ? d.source(2, type) : Reg{};
  const bool has_vectors = type.name == "f32";
  const u64 used = extended(~u64{0}, type);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    warp.depend(Dependence::Cause::approximation);
    if (has_vectors) {
      Row out;
      sfu::elements(*unit, warp.row(a), warp.row(b), reinterpret_cast<std::byte*>(&out), warp_size);
      warp.write(target, active, &out);
    } else {
      for (const int lane : Lanes{active})
        warp.set(target, lane, sfu::execute(*unit, warp.get(a, lane) & used, warp.get(b, lane)));
    }
    return 0;
  });
  return true;
}

}  // namespace lastbit::ptx
