// The forms of mma.sync, mma.sp and wgmma. tests/warp/test_assemblers.py holds them to what ptxas accepts.
#include <algorithm>
#include <array>
#include <limits>

#include "isa/spelling.hpp"
#include "isa/warp_form.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// Lists are separated by spaces.
struct PtxRule {
  std::string_view opcode;
  std::string_view kind;
  std::string_view inputs;
  std::string_view accumulators;
  std::string_view shapes;
  int first_sm;
  int last_sm = std::numeric_limits<int>::max();
};

constexpr std::string_view narrow_floats = "e4m3 e5m2 e3m2 e2m3 e2m1";

constexpr std::array ptx_rules{
    PtxRule{"mma", "", "f16", "f32 f16", "m8n8k4", 70},
    PtxRule{"mma", "", "f16", "f32 f16", "m16n8k8", 75},
    PtxRule{"mma", "", "f16", "f32 f16", "m16n8k16", 80},
    PtxRule{"mma", "", "bf16", "f32", "m16n8k8 m16n8k16", 80},
    PtxRule{"mma", "", "tf32", "f32", "m16n8k4 m16n8k8", 80},
    PtxRule{"mma", "", "f64", "f64", "m8n8k4", 80},
    PtxRule{"mma", "", "f64", "f64", "m16n8k4 m16n8k8 m16n8k16", 90},
    PtxRule{"mma", "", "e4m3 e5m2", "f32 f16", "m16n8k16 m16n8k32", 89},
    PtxRule{"mma", "", "s8 u8", "s32", "m8n8k16", 75},
    PtxRule{"mma", "", "s8 u8", "s32", "m16n8k16 m16n8k32", 80},
    PtxRule{"mma", "", "s4 u4", "s32", "m8n8k32", 75},
    PtxRule{"mma", "", "s4 u4", "s32", "m16n8k32 m16n8k64", 80},
    PtxRule{"mma", "", "b1", "s32", "m8n8k128", 75},
    PtxRule{"mma", "", "b1", "s32", "m16n8k128 m16n8k256", 80},
    PtxRule{"mma", "f8f6f4", "e4m3 e5m2", "f32 f16", "m16n8k32", 100, 100},
    PtxRule{"mma", "f8f6f4", narrow_floats, "f32 f16", "m16n8k32", 120},
    PtxRule{"mma", "mxf8f6f4", narrow_floats, "f32", "m16n8k32", 120},
    PtxRule{"mma", "mxf4", "e2m1", "f32", "m16n8k64", 120},
    PtxRule{"mma", "mxf4nvf4", "e2m1", "f32", "m16n8k64", 120},

    PtxRule{"mma.sp", "", "f16", "f32 f16", "m16n8k16 m16n8k32", 80},
    PtxRule{"mma.sp", "", "bf16", "f32", "m16n8k16 m16n8k32", 80},
    PtxRule{"mma.sp", "", "tf32", "f32", "m16n8k8 m16n8k16", 80},
    PtxRule{"mma.sp", "", "e4m3 e5m2", "f32", "m16n8k64", 89},
    PtxRule{"mma.sp", "", "e4m3 e5m2", "f16", "m16n8k64", 120},
    PtxRule{"mma.sp", "", "s8 u8", "s32", "m16n8k32 m16n8k64", 80},
    PtxRule{"mma.sp", "", "s4 u4", "s32", "m16n8k64 m16n8k128", 80},
    PtxRule{"mma.sp", "f8f6f4", "e4m3 e5m2", "f32", "m16n8k64", 100, 100},
    PtxRule{"mma.sp", "f8f6f4", narrow_floats, "f32 f16", "m16n8k64", 120},
    PtxRule{"mma.sp", "mxf8f6f4", narrow_floats, "f32", "m16n8k64", 120},
    PtxRule{"mma.sp", "mxf4", "e2m1", "f32", "m16n8k128", 120},
    PtxRule{"mma.sp", "mxf4nvf4", "e2m1", "f32", "m16n8k128", 120},

    PtxRule{"wgmma", "", "f16", "f32 f16", "m64nNk16", 90, 90},
    PtxRule{"wgmma", "", "bf16", "f32", "m64nNk16", 90, 90},
    PtxRule{"wgmma", "", "tf32", "f32", "m64nNk8", 90, 90},
    PtxRule{"wgmma", "", "e4m3 e5m2", "f32 f16", "m64nNk32", 90, 90},
    PtxRule{"wgmma", "", "s8 u8", "s32", "m64nNk32", 90, 90},
    PtxRule{"wgmma", "", "b1", "s32", "m64nNk256", 90, 90},
    PtxRule{"wgmma.sp", "", "f16", "f32 f16", "m64nNk32", 90, 90},
    PtxRule{"wgmma.sp", "", "bf16", "f32", "m64nNk32", 90, 90},
    PtxRule{"wgmma.sp", "", "tf32", "f32", "m64nNk16", 90, 90},
    PtxRule{"wgmma.sp", "", "e4m3 e5m2", "f32 f16", "m64nNk64", 90, 90},
    PtxRule{"wgmma.sp", "", "s8 u8", "s32", "m64nNk64", 90, 90},
};

// A kind that has only one may leave out its .scale_vec.
struct PtxScaleRule {
  std::string_view kind;
  int count;
  std::string_view type;
};

constexpr std::array scale_rules{PtxScaleRule{"mxf8f6f4", 1, "ue8m0"}, PtxScaleRule{"mxf4", 2, "ue8m0"},
                                 PtxScaleRule{"mxf4nvf4", 2, "ue8m0"}, PtxScaleRule{"mxf4nvf4", 4, "ue4m3"},
                                 PtxScaleRule{"mxf4nvf4", 4, "ue8m0"}};

void take_shape_and_types(Words& words, const Spelling& spelling, WarpForm& form) {
  const bool warpgroup = form.family == WarpForm::Family::wgmma;
  const std::optional<TileShape>& shape = spelling.shape;
  if (!shape || shape->m == 0 || shape->n == 0 || !spelling.accumulator || (!warpgroup && !spelling.c)) {
    fail("the registers depend on the shape and the types; spell them out, as in {}",
         warpgroup ? "wgmma.m64n8k16.f32.f16.f16" : "mma.m16n8k16.row.col.f32.f16.f16.f32");
  }
  form.m = shape->m;
  form.n = shape->n;
  form.k = shape->k;
  form.d = *spelling.accumulator;
  form.a = spelling.a[0];
  form.b = spelling.b[0];
  form.c = warpgroup ? form.d : *spelling.c;
  words.take(fmt::format("m{0}n{1}k{2} {0}x{1}x{2}", form.m, form.n, form.k));
  for (const Format& type : {form.d, form.a, form.b}) words.take(type.name);
  if (!warpgroup) words.take(form.c.name);
}

std::string rule_title(std::string_view opcode, std::string_view kind) {
  return kind.empty() ? std::string(opcode) : fmt::format("{}.kind::{}", opcode, kind);
}

void require_ptx_rule(const WarpForm& form, int sm, std::string_view opcode, std::string_view kind) {
  const std::string title = rule_title(opcode, kind);
  const std::string shape = form.family == WarpForm::Family::wgmma
                                ? fmt::format("m{}nNk{}", form.m, form.k)
                                : fmt::format("m{}n{}k{}", form.m, form.n, form.k);
  std::vector<std::string> others;
  std::vector<std::string> accumulators;
  std::vector<std::string> shapes;
  const PtxRule* elsewhere = nullptr;
  for (const PtxRule& rule : ptx_rules) {
    if (!is_listed(form.a.name, rule.inputs) || !is_listed(form.b.name, rule.inputs)) continue;
    add_once(others, rule_title(rule.opcode, rule.kind));
    if (rule.opcode != opcode || rule.kind != kind) continue;
    for (const std::string& one : split(rule.accumulators, ' ')) add_once(accumulators, one);
    if (!is_listed(form.d.name, rule.accumulators)) continue;
    for (const std::string& one : split(rule.shapes, ' ')) add_once(shapes, one);
    if (!is_listed(shape, rule.shapes)) continue;
    if (rule.first_sm <= sm && sm <= rule.last_sm) return;
    if (elsewhere == nullptr) elsewhere = &rule;
  }
  if (elsewhere != nullptr) {
    fail("it is illegal on {}: it needs sm{}{}; `lastbit layout --arch {}` lists what is legal", form.arch,
         elsewhere->first_sm, elsewhere->first_sm == elsewhere->last_sm ? "" : " or later", form.arch);
  }
  if (!shapes.empty()) fail("{} has no {} for {}; choose from {}", title, shape, form.a.name, join(shapes));
  if (!accumulators.empty()) {
    fail("{} cannot accumulate {} in {}; choose from {}", title, form.a.name, form.d.name,
         join(accumulators));
  }
  fail("{} does not multiply {} by {}; {}", title, form.a.name, form.b.name,
       others.empty() ? "nothing does, so convert one of them" : "use " + join(others));
}

void take_scales(Words& words, std::string_view kind, WarpForm& form) {
  const bool marked = words.take_flag("block_scale");
  const std::string size = words.take("scale_vec::1x scale_vec::2x scale_vec::4x");
  const std::string type = words.take("ue8m0 ue4m3");
  std::vector<std::string> choices;
  for (const PtxScaleRule& rule : scale_rules) {
    if (rule.kind != kind) continue;
    choices.push_back(fmt::format(".scale_vec::{}X and .{}", rule.count, rule.type));
    const bool sized =
        size == fmt::format("scale_vec::{}x", rule.count) || (size.empty() && kind != "mxf4nvf4");
    if (marked && sized && type == rule.type) {
      form.scales = rule.count;
      form.scale = type == "ue4m3" ? formats::ue4m3 : formats::e8m0;
      return;
    }
  }
  fail("kind::{} needs .block_scale with {}", kind, join(choices, ", or "));
}

void take_majorness(Words& words, const Spelling& spelling, WarpForm& form) {
  if (spelling.majors.empty()) return;
  if (spelling.majors.size() != 2) fail("give the order of both A and B, as in .row.col");
  form.a_by_columns = words.take("row col") == "col";
  form.b_by_rows = words.take("row col") == "row";
}

// These change the arithmetic, which the unit reads from the spelling itself.
void take_arithmetic_modifiers(Words& words, const WarpForm& form, int sm) {
  if (form.a == formats::b1) {
    const std::string operation = words.take("xor and");
    const bool has_xor = form.family == WarpForm::Family::mma;
    if (words.take("popc").empty() || operation.empty() || (operation == "xor" && !has_xor)) {
      fail("b1 needs .and.popc{}", has_xor ? " or .xor.popc" : "");
    }
    if (operation == "and" && sm < 80) {
      fail("it is illegal on {}: .and.popc needs sm80 or later; use .xor.popc", form.arch);
    }
  } else if (!form.a.is_float()) {
    words.take("satfinite");
  } else if (form.a == formats::f64) {
    words.take("rn rz rm rp");
  }
}

void require_warpgroup_width(const WarpForm& form) {
  const bool coarse = !form.a.is_float() && form.n > 24;
  if (form.n > 256 || form.n % (coarse ? 16 : 8) != 0) {
    fail("N is {}; it must be a multiple of 8{}, up to 256", form.n,
         form.a.is_float() ? "" : " (of 16 beyond 24)");
  }
}

std::string spell_rule(const PtxRule& rule, std::string shape, const std::string& d,
                       const std::string& scaling, std::string_view scale_type) {
  const std::string input = split(rule.inputs, ' ').front();
  const bool sparse = rule.opcode.ends_with(".sp");
  if (rule.opcode.starts_with("wgmma")) {
    shape.replace(shape.find('N'), 1, "8");
    return fmt::format("wgmma.mma_async{}.sync.aligned.{}.{}.{}.{}{}", sparse ? ".sp" : "", shape, d, input,
                       input, input == "b1" ? ".and.popc" : "");
  }
  return fmt::format("mma{}.sync.aligned.{}.row.col{}{}{}.{}.{}.{}.{}{}{}",
                     sparse ? ".sp::ordered_metadata" : "", shape,
                     rule.kind.empty() ? "" : ".kind::", rule.kind, scaling, d, input, input, d,
                     scale_type.empty() ? "" : ".", input == "b1" ? ".xor.popc" : scale_type);
}

}  // namespace

WarpForm parse_ptx_matrix(const Gpu& gpu, std::string_view instruction) {
  Words words(instruction);
  const std::string& opcode = words.opcode();
  if (opcode == "wmma" || opcode == "tcgen05") {
    fail("NVIDIA does not say which lane holds what in {}; use mma, or `lastbit gemm` for its bits", opcode);
  }
  if (opcode != "mma" && opcode != "wgmma") {
    fail("it is not one of {0}'s matrix products; `lastbit layout --arch {0}` lists them", gpu.name);
  }
  const Spelling spelling = read_spelling(words);
  const std::string& kind = spelling.input_kind;
  const bool warpgroup = opcode == "wgmma";
  WarpForm form{.family = warpgroup ? WarpForm::Family::wgmma : WarpForm::Family::mma,
                .arch = std::string(gpu.name),
                .name = lowercase(instruction),
                .lanes = warpgroup ? 128 : 32,
                .sparse = spelling.sparse,
                .has_kind = words.take_flag("kind::" + kind)};
  // From here on, each word that belongs in this form is taken. Whichever is left is illegal.
  words.take("sync");
  words.take("aligned");
  if (warpgroup) words.take("mma_async");
  form.ordered_metadata = words.take(warpgroup ? "sp" : "sp sp::ordered_metadata") == "sp::ordered_metadata";
  take_shape_and_types(words, spelling, form);
  require_ptx_rule(form, gpu.sm(), form.sparse ? opcode + ".sp" : opcode, kind);

  form.input_bits = kind.ends_with("f8f6f4") ? 8 : form.a.bits();
  if (form.a == formats::f16 && form.m == 8) form.blocks = 4;
  if (form.c != form.d && (form.blocks == 1 || form.c != formats::f16)) {
    fail("C is {} and D is {}; give them one type", form.c.name, form.d.name);
  }
  if (form.sparse && !kind.empty() && !form.ordered_metadata)
    fail("kind::{} needs .sp::ordered_metadata", kind);
  if (warpgroup) {
    require_warpgroup_width(form);
  } else {
    take_majorness(words, spelling, form);
  }
  if (kind.starts_with("mx")) take_scales(words, kind, form);
  take_arithmetic_modifiers(words, form, gpu.sm());
  if (!words.left().empty())
    fail("'.{}' does not belong in this form; remove it", printable(words.left().front()));
  return form;
}

std::vector<std::string> ptx_matrix_instructions(const Gpu& gpu) {
  const int sm = gpu.sm();
  std::vector<std::string> names;
  for (const PtxRule& rule : ptx_rules) {
    if (sm < rule.first_sm || sm > rule.last_sm) continue;
    for (const std::string& shape : split(rule.shapes, ' ')) {
      for (const std::string& d : split(rule.accumulators, ' ')) {
        if (!rule.kind.starts_with("mx")) names.push_back(spell_rule(rule, shape, d, "", ""));
      }
      for (const PtxScaleRule& scale : scale_rules) {
        if (scale.kind != rule.kind) continue;
        const std::string scaling = fmt::format(".block_scale.scale_vec::{}X", scale.count);
        names.push_back(spell_rule(rule, shape, "f32", scaling, scale.type));
      }
    }
  }
  return names;
}

}  // namespace lastbit::internal
