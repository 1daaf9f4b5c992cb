// Single matrix instructions: on seeded tiles, and on the probes that decide between published models.
#include <fmt/core.h>

#include <array>
#include <span>

#include "inputs/fill.hpp"
#include "isa/spelling.hpp"
#include "recording/suite.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

/// Written `kind.shape[.modifiers].D.A.B[.modifiers]`, which is PTX without what every one of them has.
struct MatrixForms {
  std::string_view patterns;
  int min_sm;
  int max_sm = 0;
};

// clang-format off
constexpr std::array matrix_forms{
  MatrixForms{"mma.m8n8k4.{f32,f16}.f16.f16 wmma.m16n16k16.{f32,f16}.f16.f16", 70},
  MatrixForms{"mma.m16n8k8.{f32,f16}.f16.f16", 75},
  MatrixForms{"mma.m16n8k16.{f32,f16}.f16.f16 mma.m16n8k{8,16}.f32.bf16.bf16 mma.m16n8k{4,8}.f32.tf32.tf32 "
              "wmma.m16n16k16.f32.bf16.bf16 wmma.m16n16k8.f32.tf32.tf32 mma.m8n8k4{,.rz,.rm,.rp}.f64.f64.f64", 80},
  MatrixForms{"mma.m16n8k32.{f32,f16}.{e4m3,e5m2}.{e4m3,e5m2} mma.m16n8k16.{f32,f16}.{e4m3.e4m3,e5m2.e5m2}", 89},
  MatrixForms{"mma.m16n8k{4,8,16}.f64.f64.f64", 90},

  MatrixForms{"mma.m8n8k16{,.satfinite}.s32.s8.s8 mma.m8n8k32.s32.s4.s4 mma.m8n8k128.s32.b1.b1.xor.popc", 75},
  MatrixForms{"mma.m16n8k32{,.satfinite}.s32.{s8.s8,u8.s8,u8.u8} mma.m16n8k64{,.satfinite}.s32.{s4.s4,u4.s4} "
              "mma.m16n8k256.s32.b1.b1.{xor,and}.popc", 80},

  MatrixForms{"mma-sp.m16n8k{16,32}.{f32.f16.f16,f16.f16.f16,f32.bf16.bf16} mma-sp.m16n8k{8,16}.f32.tf32.tf32 "
              "mma-sp.m16n8k64.s32.s8.s8", 80},
  MatrixForms{"mma-sp.m16n8k64.f32.{e4m3.e4m3,e5m2.e5m2}", 89},

  MatrixForms{"wgmma.m64n8k16.{f32.f16.f16,f16.f16.f16,f32.bf16.bf16} wgmma.m64n8k8.f32.tf32.tf32 "
              "wgmma.m64n8k32.{f32,f16}.{e4m3,e5m2}.{e4m3,e5m2} wgmma.m64n8k32{,.satfinite}.s32.s8.s8 "
              "wgmma-sp.m64n8k32.f32.{f16.f16,bf16.bf16} wgmma-sp.m64n8k16.f32.tf32.tf32 "
              "wgmma-sp.m64n8k64.f32.e4m3.e4m3", 90, 90},

  MatrixForms{"mma.m16n8k32.f8f6f4.f32.{e3m2.e3m2,e2m3.e2m3,e4m3.e2m3} mma.m16n8k32.mxf8f6f4.f32.e4m3.e4m3 "
              "mma.m16n8k64.{mxf4,nvf4}.f32.e2m1.e2m1", 120, 121},
};

struct MatrixProbe {
  std::string_view name;
  std::string_view forms;  // Each is also in matrix_forms.
  std::string_view a;  // Pairs of k and a code; the other elements are +0.
  std::string_view b;
  std::string_view c = "0";
};

constexpr std::string_view probe_bf16 = "mma.m16n8k16.f32.bf16.bf16 wgmma.m64n8k16.f32.bf16.bf16";
constexpr std::string_view probe_f16 = "mma.m16n8k16.f32.f16.f16 wgmma.m64n8k16.f32.f16.f16";
constexpr std::string_view probe_f16_result = "wmma.m16n16k16.f16.f16.f16 mma.m16n8k16.f16.f16.f16 wgmma.m64n8k16.f16.f16.f16";
constexpr std::string_view probe_e4m3 = "mma.m16n8k32.f32.e4m3.e4m3 wgmma.m64n8k32.f32.e4m3.e4m3";
constexpr std::string_view probe_tf32 = "mma.m16n8k8.f32.tf32.tf32 wmma.m16n16k8.f32.tf32.tf32 wgmma.m64n8k8.f32.tf32.tf32";
constexpr std::string_view probe_satfinite = "mma.m16n8k32.satfinite.s32.s8.s8 wgmma.m64n8k32.satfinite.s32.s8.s8";
constexpr std::string_view probe_nvf4 = "mma.m16n8k64.nvf4.f32.e2m1.e2m1";

// Each is element [0,0,0] of its case. docs/capture.md says what the open ones decide.
constexpr std::array matrix_probes{
  MatrixProbe{"zero-product",           probe_bf16,       "0 0000", "0 7F00", "30800000"},
  MatrixProbe{"f32-floor-1",            probe_bf16,       "0 1A80 1 9800", "0 1A80 1 1800"},
  MatrixProbe{"f32-floor-2",            probe_bf16,       "0 1A80 1 9800", "0 1A80 1 1780"},
  MatrixProbe{"f16-floor-volta",        probe_f16_result, "0 0C00 1 0002", "0 0800 1 0010"},
  MatrixProbe{"f16-floor-ampere",       probe_f16_result, "0 0C00 1 0002", "0 0800 1 0004"},
  MatrixProbe{"f16-floor-hopper",       probe_f16_result, "0 0C00 1 0002", "0 0800 1 0001"},
  MatrixProbe{"underflow-sign",         probe_bf16,       "0 9A00", "0 1A00"},
  MatrixProbe{"overflow-between-steps", probe_bf16,       "0 6000 8 E000", "0 5F80 8 5F80"},
  MatrixProbe{"overflow-then-infinity", probe_f16_result, "0 5C00 8 FC00", "0 5C00 8 3C00"},
  MatrixProbe{"fp8-via-f16",            probe_e4m3,       "0 08", "0 08", "45800001"},
  MatrixProbe{"fp8-chopped",            probe_e4m3,       "0 78 1 F8 2 08", "0 78 1 78 2 08"},
  MatrixProbe{"fp8-chops-c",            probe_e4m3,       "", "", "3F800200"},
  MatrixProbe{"fp8-keeps-c",            probe_e4m3,       "", "", "40403017"},
  MatrixProbe{"subnormal-operand",      probe_f16,        "0 0001 1 0800", "0 7400 1 0800"},
  MatrixProbe{"tf32-low-nan",           probe_tf32,       "0 7F800001", "0 3F800000"},
  MatrixProbe{"tf32-step",              probe_tf32,       "0 3F800000 1 39800000 4 39800000", "0 3F800000 1 39800000 4 39800000"},
  MatrixProbe{"satfinite",              probe_satfinite,  "0 01 31 FF", "0 01 31 01", "7FFFFFFF"},
  MatrixProbe{"fp4-empty-run",          probe_nvf4,       "", "", "35800000"},
  MatrixProbe{"fp4-cancelling-run",     probe_nvf4,       "0 2 1 A", "0 2 1 2", "35800000"},
  MatrixProbe{"fp8-f16-result", "mma.m16n8k32.f16.e4m3.e4m3",        "0 39", "0 39"},
  MatrixProbe{"fp6-subnormal",  "mma.m16n8k32.f8f6f4.f32.e2m3.e2m3", "0 01", "0 01", "BC7FFFFF"},
  MatrixProbe{"m8n8k4-bits",    "mma.m8n8k4.f32.f16.f16",            "0 3C00 1 0C00 2 0C00", "0 3C00 1 0C00 2 0C00"},
  MatrixProbe{"m8n8k4-order",   "mma.m8n8k4.f16.f16.f16",            "0 3C00 1 2800 2 0E00 3 0E00", "0 3C00 1 2400 2 0800 3 0800"},
};
// clang-format on

struct Scaling {
  std::string_view word;
  std::string_view modifiers;
  int scales;  // For each row of A.
  std::string_view format{};
  std::string_view ptx_format{};
  std::string_view fill{};
};

constexpr std::string_view e8m0_scales = "choose 6f 7c 7d 7e 7f 7f 80 81 82 8f";
constexpr std::array scalings{
    Scaling{"f8f6f4", ".kind::f8f6f4", 0},
    Scaling{"mxf8f6f4", ".kind::mxf8f6f4.block_scale.scale_vec::1X", 1, "e8m0", ".ue8m0", e8m0_scales},
    Scaling{"mxf4", ".kind::mxf4.block_scale.scale_vec::2X", 2, "e8m0", ".ue8m0", e8m0_scales},
    Scaling{"nvf4", ".kind::mxf4nvf4.block_scale.scale_vec::4X", 4, "ue4m3", ".ue4m3",
            "choose 0 1 7 8 2b 38 3d 47 7e"}};

struct MatrixForm {
  std::string kind{};
  bool sparse = false;
  TileShape shape{};
  Scaling scaling{};
  std::vector<std::string> types{};  // D, A and B.
  std::string before_types{};
  std::string after_types{};
};

MatrixForm parse_matrix_form(const std::string& name) {
  const std::vector<std::string> words = split(name, '.');
  MatrixForm form{.kind = split(words[0], '-')[0],
                  .sparse = words[0].ends_with("-sp"),
                  .shape = *parse_tile_shape(words[1])};
  for (const std::string& word : std::span(words).subspan(2)) {
    if (const auto* scaling = std::ranges::find(scalings, word, &Scaling::word); scaling != scalings.end()) {
      form.scaling = *scaling;
    } else if (word.find_first_of("0123456789") != std::string::npos) {
      form.types.push_back(word);
    } else {
      (form.types.empty() ? form.before_types : form.after_types) += '.' + word;
    }
  }
  return form;
}

std::string ptx_spelling(const MatrixForm& form) {
  const std::string shape = fmt::format("m{}n{}k{}", form.shape.m, form.shape.n, form.shape.k);
  const std::string& d = form.types[0];
  const std::string types = join(form.types, ".");
  if (form.kind == "wgmma") {
    return fmt::format("wgmma.mma_async{}.sync.aligned.{}{}.{}", form.sparse ? ".sp" : "", shape,
                       form.before_types, types);
  }
  if (form.kind == "wmma") {
    return fmt::format("wmma.mma.sync.aligned.row.col.{}.{}.{}", shape, form.types[1] == "f16" ? d : types,
                       d);
  }
  return fmt::format("mma{}.sync.aligned.{}.row.col{}{}.{}.{}{}{}",
                     form.sparse ? ".sp::ordered_metadata" : "", shape, form.scaling.modifiers,
                     form.before_types, types, d, form.scaling.ptx_format, form.after_types);
}

struct TileFills {
  std::string a;
  std::string b;
  std::string c;
};

// Eight parts, each a number of whole tiles: ordinary values, wide spreads, a large and a zero accumulator,
// sums near the ends of the accumulator's range, special values, and any bits.
TileFills tile_fills(const MatrixForm& form) {
  const Format accumulator = fill_format(form.types[0]);
  if (!accumulator.is_float())
    return {
        .a = "bits", .b = "bits", .c = "bits; choose 7fffffff 7fffff00 7fffc000 80000000 80000100 80004000"};
  const auto inputs = [&](const Format& format) {
    const int tiny =
        std::max(accumulator.min_exponent() / 2 - 4, format.min_exponent() - format.fraction_bits + 3);
    const int huge = std::min(accumulator.bias / 2, format.bias);
    return fmt::format(
        "normal; binades -7 7; normal; binades -2 1; binades {} {}; binades {} {}; spiked; bits", tiny - 4,
        tiny + 2, huge - 3, huge);
  };
  const int bottom = accumulator.min_exponent() - accumulator.fraction_bits;
  return {
      .a = inputs(fill_format(form.types[1])),
      .b = inputs(fill_format(form.types[2])),
      .c = fmt::format("normal; binades -14 14; binades 4 15; only; binades {} {}; binades {} {}; hard; bits",
                       bottom - 12, bottom + 12, accumulator.bias - 6, accumulator.bias)};
}

Case matrix_case(const std::string& name, const MatrixForm& form, const MatrixForms& range,
                 std::int64_t tiles, const TileFills& fills) {
  const auto [m, n, k] = form.shape;
  Case one{.name = name,
           .op = "mma",
           .runner = "ptx",
           .min_sm = range.min_sm,
           .max_sm = range.max_sm,
           .instruction = ptx_spelling(form),
           .settings = {{"transpose_b", true}},
           .inputs = {{"a", {form.types[1], {tiles, m, form.sparse ? k / 2 : k}, fills.a}},
                      {"b", {form.types[2], {tiles, n, k}, fills.b}},
                      {"acc_init", {form.types[0], {tiles, m, n}, fills.c}}},
           .output = {form.types[0], {tiles, m, n}}};
  if (form.sparse) {
    one.inputs["metadata"] = {"u32",
                              {tiles, form.kind == "wgmma" ? 128 : 32, 1},
                              form.types[1] == "tf32" ? "nibbles 4 e" : "nibbles 4 8 9 c d e"};
  }
  if (const Scaling& scaling = form.scaling; scaling.scales > 0) {
    one.inputs["scale_a"] = {
        std::string(scaling.format), {tiles, m, scaling.scales}, std::string(scaling.fill)};
    one.inputs["scale_b"] = {
        std::string(scaling.format), {tiles, scaling.scales, n}, std::string(scaling.fill)};
  }
  return one;
}

// The architectures that have this instruction.
const MatrixForms& forms_with(const std::string& name) {
  return *std::ranges::find_if(matrix_forms, [&](const MatrixForms& forms) {
    return std::ranges::count(expand_braces(forms.patterns), name) != 0;
  });
}

void add_probe_cases(std::vector<Case>& suite) {
  for (const MatrixProbe& probe : matrix_probes) {
    for (const std::string& name : expand_braces(probe.forms)) {
      const MatrixForm form = parse_matrix_form(name);
      const TileFills fills{.a = fmt::format("only {}", probe.a),
                            .b = fmt::format("only {}", probe.b),
                            .c = fmt::format("only 0 {}", probe.c)};
      // f16 m8n8k4 does four products at once.
      Case one = matrix_case(fmt::format("probe.{}.{}", probe.name, name), form, forms_with(name),
                             form.shape.m == 8 ? 4 : 1, fills);
      if (form.scaling.scales > 0) one.inputs["scale_a"].fill = one.inputs["scale_b"].fill = "choose 7e";
      suite.push_back(one);
    }
  }
  // The one instruction whose C is narrower than its D.
  const std::string name = "mma.m8n8k4.f32.f16.f16";
  Case mixed = matrix_case("probe.narrow-c." + name, parse_matrix_form(name), forms_with(name), 4,
                           {.a = "only 0 0401", .b = "only 0 0400", .c = "only 0 0001"});
  mixed.instruction.replace(mixed.instruction.size() - 3, 3, "f16");
  mixed.inputs["acc_init"].format = "f16";
  suite.push_back(mixed);
}

}  // namespace

void add_matrix_cases(std::vector<Case>& suite) {
  constexpr std::int64_t outputs = 8192;
  for (const MatrixForms& forms : matrix_forms) {
    for (const std::string& name : expand_braces(forms.patterns)) {
      const MatrixForm form = parse_matrix_form(name);
      // Integer sums are exact, so a few tell as much as many.
      const std::int64_t tiles = outputs / (form.types[0] == "s32" ? 8 : 1) / (form.shape.m * form.shape.n);
      suite.push_back(matrix_case(name, form, forms, tiles, tile_fills(form)));
    }
  }
  add_probe_cases(suite);
}

}  // namespace lastbit::internal
