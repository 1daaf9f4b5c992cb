// The names of formats, rounding modes and overflow policies.
#include "format/names.hpp"

#include <array>
#include <string>
#include <vector>

#include "format/spelled.hpp"
#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

using namespace formats;
using internal::fail;

constexpr std::array built_in{f64,      f32,  tf32, f16,  bf16, e4m3, e5m2,  e4m3fnuz, e5m2fnuz, e4m3b11fnuz,
                              e4m3ieee, e3m4, e3m2, e2m3, e2m1, e8m0, ue4m3, b1,       u2,       u4,
                              u8,       u16,  u32,  u64,  s2,   s4,   s8,    s16,      s32,      s64};

struct OtherNames {
  Format format;
  std::string_view names;
};

constexpr std::array other_format_names{
    OtherNames{f64, "float64 fp64 double binary64"},
    OtherNames{f32, "float32 fp32 float single binary32"},
    OtherNames{tf32, "tfloat32 tfloat32_t xf32"},
    OtherNames{f16, "float16 fp16 half __half half_t binary16"},
    OtherNames{bf16, "bfloat16 bfloat16_t hip_bfloat16 __nv_bfloat16"},
    OtherNames{e4m3, "e4m3fn float8_e4m3fn f8_e4m3 float8e4m3fn float_e4m3_t __nv_fp8_e4m3 __hip_fp8_e4m3"},
    OtherNames{e5m2, "float8_e5m2 f8_e5m2 float8e5m2 float_e5m2_t __nv_fp8_e5m2 __hip_fp8_e5m2"},
    OtherNames{e4m3fnuz, "float8_e4m3fnuz f8_e4m3fnuz float8e4m3fnuz __hip_fp8_e4m3_fnuz"},
    OtherNames{e5m2fnuz, "float8_e5m2fnuz f8_e5m2fnuz float8e5m2fnuz __hip_fp8_e5m2_fnuz"},
    OtherNames{e4m3b11fnuz, "float8_e4m3b11fnuz"},
    OtherNames{e4m3ieee,
               "float8_e4m3"},  // In ml_dtypes this one has infinities, and 240 as its largest value.
    OtherNames{e3m4, "float8_e3m4"},
    OtherNames{e3m2, "e3m2fn float6_e3m2fn f6_e3m2 float_e3m2_t __nv_fp6_e3m2"},
    OtherNames{e2m3, "e2m3fn float6_e2m3fn f6_e2m3 float_e2m3_t __nv_fp6_e2m3"},
    OtherNames{e2m1, "e2m1fn float4_e2m1fn f4 fp4 float4e2m1 float_e2m1_t __nv_fp4_e2m1"},
    OtherNames{e8m0, "ue8m0 e8m0fnu float8_e8m0fnu f8_e8m0 float8e8m0 float_ue8m0_t __nv_fp8_e8m0"},
    OtherNames{ue4m3, "float_ue4m3_t"},
    OtherNames{b1, "u1 uint1 uint1b_t bin1_t"},
    OtherNames{u2, "uint2 uint2b_t"},
    OtherNames{u4, "uint4 uint4b_t"},
    OtherNames{u8, "uint8"},
    OtherNames{u16, "uint16"},
    OtherNames{u32, "uint32"},
    OtherNames{u64, "uint64"},
    OtherNames{s2, "int2 i2 int2b_t"},
    OtherNames{s4, "int4 i4 int4b_t"},
    OtherNames{s8, "int8 i8"},
    OtherNames{s16, "int16 i16"},
    OtherNames{s32, "int32 i32"},
    OtherNames{s64, "int64 i64"},
};

// In the order of the enumerations.
constexpr std::string_view rounding_names = "rne rna rnz rz ru rd odd stochastic";
constexpr std::string_view overflow_names = "nonfinite saturate propagate wrap";

}  // namespace

std::span<const Format> all_formats() { return built_in; }

Format parse_format(std::string_view name) {
  std::string key = internal::lowercase(name);
  for (const std::string_view module : {"torch.", "numpy.", "np.", "ml_dtypes.", "jnp.", "."}) {
    if (key.starts_with(module)) key.erase(0, module.size());
  }
  for (const Format& format : built_in) {
    if (format.name == key) return format;
  }
  for (const auto& [format, names] : other_format_names) {
    if (internal::is_listed(key, names)) return format;
  }
  if (key == "fp8" || key == "f8" || key == "float8" || key == "bf8") {
    fail("format '{}' is ambiguous; choose e4m3 or e5m2 (NVIDIA, OCP), or e4m3fnuz or e5m2fnuz (AMD MI300)",
         name);
  }
  if (key == "fp6" || key == "f6" || key == "float6")
    fail("format '{}' is ambiguous; choose e3m2 or e2m3", name);
  if (key == "float4_e2m1fn_x2") {
    fail("format '{}' packs two elements into a byte; save it as safetensors, which lastbit reads as e2m1",
         name);
  }
  if (const std::optional<Format> spelled = internal::spelled_format(key)) return *spelled;
  std::vector<std::string> known;
  for (const Format& format : built_in) internal::add_once(known, format.name);
  fail("unknown format '{}'; choose from {}, or see `lastbit formats`", internal::printable(name),
       internal::join(known));
}

Rounding parse_rounding(std::string_view name) {
  return internal::parse_choice<Rounding>(name, rounding_names, "rounding mode");
}

Overflow parse_overflow(std::string_view name) {
  return internal::parse_choice<Overflow>(name, overflow_names, "overflow policy");
}

std::string_view to_string(Rounding mode) { return internal::choice_name(mode, rounding_names); }
std::string_view to_string(Overflow policy) { return internal::choice_name(policy, overflow_names); }

namespace internal {

std::string_view other_names(const Format& format) {
  const auto* found = std::ranges::find(other_format_names, format, &OtherNames::format);
  return found == other_format_names.end() ? "" : found->names;
}

std::size_t position_of_name(std::string_view name, std::string_view names, std::string_view what) {
  const std::vector<std::string> choices = split(names, ' ');
  const auto found = std::ranges::find(choices, lowercase(name));
  if (found == choices.end()) fail("unknown {} '{}'; choose from {}", what, printable(name), join(choices));
  return static_cast<std::size_t>(found - choices.begin());
}

std::string_view name_at_position(std::size_t position, std::string_view names) {
  for (; position > 0; --position) names.remove_prefix(names.find(' ') + 1);
  return names.substr(0, names.find(' '));
}

}  // namespace internal
}  // namespace lastbit
