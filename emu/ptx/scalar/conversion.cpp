// `cvt`.
#include <algorithm>
#include <bit>

#include "ops/ptx_scalar.hpp"
#include "ptx/linker.hpp"
#include "ptx/scalar/arithmetic.hpp"
#include "ptx/scalar/families.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace conversion {
namespace {

constexpr std::string_view types =
    "u8 u16 u32 u64 s8 s16 s32 s64 f16 bf16 f32 tf32 f64 f16x2 bf16x2 e4m3x2 e5m2x2 e2m3x2 e3m2x2 e2m1x2 "
    "ue8m0x2";

constexpr int most_elements = 2 * warp_size;
using Codes = std::array<u64, most_elements>;

template <typename Result, typename Source>
Result resized(Source a) {
  return static_cast<Result>(a);
}

// IEEE 754 has the host round these once, to nearest.
template <typename Source>
u32 to_single(Source a) {
  return std::bit_cast<u32>(static_cast<float>(a));
}

u64 clamped(u64 value, const Type& from, const Type& to) {
  const u64 largest = detail::low_bits(to.bits - (to.is_signed() ? 1 : 0));
  if (!from.is_signed() || static_cast<s64>(value) >= 0) return std::min(value, largest);
  return to.is_signed() ? std::max(value, ~largest) : 0;
}

void decode_between_integers(Decoder& d, const Type& to, const Type& from) {
  const bool saturates = d.flag("sat");
  const Reg target = d.target(d.operand(0), to, true);
  const Reg a = d.source(d.operand(1), from, true);
  if (!saturates && target.bits == to.bits && a.is_wide() == (from.bits == 64) && from.bits > 8) {
    return d.emit(lanewise(
        by_type(from, [&]<typename T>(
                          T) { return to.bits == 64 ? kernel<resized<u64, T>> : kernel<resized<u32, T>>; }),
        target, {a}));
  }
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      const u64 value = extended(warp.get(a, lane), from);
      warp.set(target, lane, extended(saturates ? clamped(value, from, to) : value, to));
    }
    return 0;
  });
}

// `cvt.pack.sat.u8.s32.b32 d, a, b, c` shifts a and then b into c.
void decode_pack(Decoder& d) {
  d.need("sat");
  const std::string name = d.need("u16 s16 u8 s8 u4 s4 u2 s2");
  const Type to{.kind = name[0] == 's' ? Type::Kind::signed_integer : Type::Kind::unsigned_integer,
                .bits = std::stoi(name.substr(1))};
  const Type from = d.type("s32");
  const Reg target = d.target(0, b32);
  const std::array parts{d.source(1, from), d.source(2, from)};
  const Reg rest = to.bits == 16 ? Reg{} : d.source(3, d.type("b32"));
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      u64 packed = warp.get(rest, lane);
      for (const Reg part : parts)
        packed = packed << to.bits |
                 (clamped(extended(warp.get(part, lane), from), from, to) & detail::low_bits(to.bits));
      warp.set(target, lane, packed);
    }
    return 0;
  });
}

class Cast {
 public:
  explicit Cast(const internal::ScalarForm& form)
      : rule_(rule_of(form)), tuned_(rule_, std::int64_t{1} << 20) {}

  [[nodiscard]] const internal::CastRule& rule() const { return rule_; }

  // The first 32 codes belong to the lanes, and so do the rest if there are `pairs`.
  void convert(Codes& codes, Mask active, bool pairs) const {
    std::array<std::byte, sizeof(Codes)> input;
    std::array<std::byte, sizeof(Codes)> output;
    by_size(rule_.from, [&]<typename T>(T) {
      for (int i = 0; i < most_elements; ++i) std::memcpy(&input[i * sizeof(T)], &codes[i], sizeof(T));
    });
    if (tuned_.convert(input.data(), output.data(), most_elements) == most_elements) {
      return by_size(rule_.to, [&]<typename T>(T code) {
        for (int i = 0; i < most_elements; ++i) {
          std::memcpy(&code, &output[i * sizeof(T)], sizeof(T));
          codes[i] = code;
        }
      });
    }
    for (const int lane : Lanes{active}) {
      for (int i = lane; i < (pairs ? most_elements : warp_size); i += warp_size)
        codes[i] = rule_.apply(codes[i]).value();
    }
  }

 private:
  static internal::CastRule rule_of(const internal::ScalarForm& form) {
    const internal::PtxCast cast = internal::cast_of(form);
    return internal::make_cast_rule(cast.from, cast.to, cast.options);
  }

  template <typename Action>
  static void by_size(const Format& format, const Action& action) {
    const int bytes = format.bytes();
    bytes == 1 ? action(u8{}) : bytes == 2 ? action(u16{}) : bytes == 4 ? action(u32{}) : action(u64{});
  }

  internal::CastRule rule_;
  internal::TunedCast tuned_;
};

// `cvt.rni.f32.f32` and its kin.
void decode_to_whole(Decoder& d, const internal::ScalarForm& form, const Type& type) {
  const Rounding mode = form.rounding.value();
  internal::ElementRule rule = gpu_rule(mode == Rounding::down          ? "floor"
                                        : mode == Rounding::up          ? "ceil"
                                        : mode == Rounding::toward_zero ? "trunc"
                                                                        : "roundeven",
                                        format_of(type));
  rule.ftz = form.ftz && type.name == "f32";
  rule.sat = form.sat;
  const auto arithmetic =
      d.linker().once_for<Arithmetic>(d.spelling(), [&] { return Arithmetic(rule, false); });
  const Reg target = d.target(0, type);
  const Reg a = d.source(1, type);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    Row out;
    arithmetic->compute(out, {warp.row(a), warp.row({}), warp.row({})}, active);
    warp.write(target, active, &out);
    return 0;
  });
}

// Of a pair, the first source is the upper element.
Handler casting(std::shared_ptr<const Cast> cast, const Type& to, const Type& from, Reg target, Reg upper,
                Reg lower) {
  const bool pairs = to.name.ends_with("x2");
  const int from_shift = from.name.ends_with("x2") ? from.bits / 2 : 0;
  const u64 used = detail::low_bits(cast->rule().from.bits());
  return [=, cast = std::move(cast)](Warp& warp, Mask active) -> Mask {
    Codes codes{};
    for (int lane = 0; lane < warp_size; ++lane) codes[lane] = warp.get(lower, lane) & used;
    if (pairs) {
      for (int lane = 0; lane < warp_size; ++lane)
        codes[warp_size + lane] = (warp.get(upper, lane) >> from_shift) & used;
    }
    cast->convert(codes, active, pairs);
    if (pairs) {
      for (int lane = 0; lane < warp_size; ++lane) codes[lane] |= codes[warp_size + lane] << (to.bits / 2);
    } else if (to.is_signed()) {
      for (int lane = 0; lane < warp_size; ++lane) codes[lane] = extended(codes[lane], to);
    }
    Row narrow;
    for (int lane = 0; lane < warp_size; ++lane) narrow.narrow[lane] = static_cast<u32>(codes[lane]);
    warp.write(target, active, target.is_wide() ? static_cast<const void*>(codes.data()) : &narrow);
    return 0;
  };
}

void decode_with_floats(Decoder& d, const Type& to, const Type& from) {
  internal::ScalarForm form =
      internal::parse_scalar_form(fmt::format("cvt{}{}.{}.{}", d.modifiers().empty() ? "" : ".",
                                              internal::join(d.modifiers(), "."), to.name, from.name));
  if (!form.unknown.empty() || form.approximate || form.passes_nans)
    fail("it has a modifier that is unknown or not supported");
  if ((form.reads_pairs && !form.writes_pair) ||
      (form.writes_pair && !form.reads_pairs && from.name != "f32"))
    fail("these types make no conversion");
  d.take_all();
  if (form.to_integer && to.name == from.name && internal::is_listed(to.name, "f16 bf16 f32 f64"))
    return decode_to_whole(d, form, to);
  if (!to.is_float()) form.sat = false;  // It saturates anyway.
  if (from.name != "f32" && to.name != "f32") form.ftz = false;
  const auto cast = d.linker().once_for<Cast>(d.spelling(), [&] { return Cast(form); });
  const internal::CastRule& rule = cast->rule();
  d.require_sm(std::max(internal::first_sm_with(rule.from), internal::first_sm_with(rule.to)));
  if (!form.rounding && (!from.is_float() || !to.is_float() || rule.to.bits() < rule.from.bits()))
    fail("it needs a rounding mode");
  const Reg target = d.target(d.operand(0), to, true);
  const Reg a = d.source(d.operand(1), from, true);
  if (to.name == "f32" && !from.is_float() && from.bits > 8 && a.bits == from.bits && target.bits == 32 &&
      rule.round == Rounding::nearest_even && rule.clamp == Clamp::none)
    return d.emit(lanewise(by_type(from, []<typename T>(T) { return kernel<to_single<T>>; }), target, {a}));
  const bool has_two = form.writes_pair && !form.reads_pairs;
  if (has_two) d.instruction().taint = Taint::all;
  d.emit(casting(cast, to, from, target, a, has_two ? d.source(2, from) : a));
}

}  // namespace
}  // namespace conversion

bool decode_conversion(Decoder& d) {
  if (d.opcode() != "cvt") return false;
  if (d.flag("pack")) {
    conversion::decode_pack(d);
    return true;
  }
  const Type to = d.type(conversion::types);
  const Type from = d.type(conversion::types);
  (to.is_float() || from.is_float() ? conversion::decode_with_floats : conversion::decode_between_integers)(
      d, to, from);
  return true;
}

}  // namespace lastbit::ptx
