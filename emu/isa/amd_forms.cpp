// The forms of MFMA, SMFMAC, WMMA and SWMMAC. tests/warp/test_assemblers.py holds them to what LLVM accepts.
#include <algorithm>
#include <array>
#include <tuple>

#include "isa/spelling.hpp"
#include "isa/warp_form.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// Lists are separated by spaces. A shape is MxNxK, and x the number of blocks if there are several.
struct AmdRule {
  std::string_view archs;
  std::string_view opcode;
  std::string_view inputs;
  std::string_view shapes;
};

constexpr std::string_view every_cdna = "gfx908 gfx90a gfx942";
constexpr std::string_view fp8_pairs = "fp8_fp8 fp8_bf8 bf8_fp8 bf8_bf8";
constexpr std::string_view four_to_a_lane = "32x32x4x2 16x16x4x4 4x4x4x16 32x32x8 16x16x16";

constexpr std::array amd_rules{
    AmdRule{every_cdna, "mfma_f32", "f32", "32x32x1x2 16x16x1x4 4x4x1x16 32x32x2 16x16x4"},
    AmdRule{every_cdna, "mfma_f32", "f16", four_to_a_lane},
    AmdRule{"gfx908 gfx90a", "mfma_f32", "bf16", "32x32x2x2 16x16x2x4 4x4x2x16 32x32x4 16x16x8"},
    AmdRule{"gfx90a", "mfma_f32", "bf16_1k", four_to_a_lane},
    AmdRule{"gfx942", "mfma_f32", "bf16", four_to_a_lane},
    AmdRule{"gfx942", "mfma_f32", "xf32", "32x32x4 16x16x8"},
    AmdRule{"gfx942", "mfma_f32", fp8_pairs, "32x32x16 16x16x32"},
    AmdRule{"gfx908 gfx90a", "mfma_i32", "i8", four_to_a_lane},
    AmdRule{"gfx942", "mfma_i32", "i8", "32x32x4x2 16x16x4x4 4x4x4x16 32x32x16 16x16x32"},
    AmdRule{"gfx90a gfx942", "mfma_f64", "f64", "16x16x4 4x4x4x4"},
    AmdRule{"gfx942", "smfmac_f32", "f16 bf16", "32x32x16 16x16x32"},
    AmdRule{"gfx942", "smfmac_f32", fp8_pairs, "32x32x32 16x16x64"},
    AmdRule{"gfx942", "smfmac_i32", "i8", "32x32x32 16x16x64"},

    AmdRule{"gfx1100 gfx1201", "wmma_f32", "f16 bf16", "16x16x16"},
    AmdRule{"gfx1100 gfx1201", "wmma_f16", "f16", "16x16x16"},
    AmdRule{"gfx1100 gfx1201", "wmma_bf16", "bf16", "16x16x16"},
    AmdRule{"gfx1100 gfx1201", "wmma_i32", "iu8 iu4", "16x16x16"},
    AmdRule{"gfx1201", "wmma_i32", "iu4", "16x16x32"},
    AmdRule{"gfx1201", "wmma_f32", fp8_pairs, "16x16x16"},
    AmdRule{"gfx1201", "swmmac_f32", "f16 bf16", "16x16x32"},
    AmdRule{"gfx1201", "swmmac_f32", fp8_pairs, "16x16x32"},
    AmdRule{"gfx1201", "swmmac_f16", "f16", "16x16x32"},
    AmdRule{"gfx1201", "swmmac_bf16", "bf16", "16x16x32"},
    AmdRule{"gfx1201", "swmmac_i32", "iu8 iu4", "16x16x32"},
    AmdRule{"gfx1201", "swmmac_i32", "iu4", "16x16x64"},
};

// `iu8` and `iu4` are unsigned until `neg_lo` says otherwise.
void set_types(WarpForm& form, const Spelling& spelling) {
  form.a = spelling.a.back();
  form.b = spelling.b.back();
  form.c = form.d = spelling.accumulator.value();
  form.input_bits = form.a.bits();
}

WarpForm amd_form(const Gpu& gpu, std::string_view opcode, const std::string& input,
                  const std::string& shape) {
  using enum WarpForm::Family;
  const std::vector<std::string> sizes = split(shape, 'x');
  WarpForm form{.family = gpu.family == Gpu::Family::rdna3   ? rdna3
                          : gpu.family == Gpu::Family::rdna4 ? rdna4
                                                             : cdna,
                .arch = std::string(gpu.name),
                .m = std::stoi(sizes[0]),
                .n = std::stoi(sizes[1]),
                .k = std::stoi(sizes[2]),
                .blocks = sizes.size() > 3 ? std::stoi(sizes[3]) : 1};
  const bool joined = form.family == cdna && !gpu.spells_blocks;
  const std::string gap = joined ? "" : form.blocks > 1 ? fmt::format("_{}b_", form.blocks) : "_";
  form.name = fmt::format("v_{}_{}x{}x{}{}{}", opcode, form.m, form.n, form.k, gap, input);
  const Spelling spelling = read_spelling(Words(form.name));
  set_types(form, spelling);
  form.sparse = form.ordered_metadata = spelling.sparse;
  return form;
}

std::vector<WarpForm> amd_forms(const Gpu& gpu) {
  std::vector<WarpForm> forms;
  for (const AmdRule& rule : amd_rules) {
    if (!is_listed(gpu.design(), rule.archs)) continue;
    for (const std::string& input : split(rule.inputs, ' ')) {
      for (const std::string& shape : split(rule.shapes, ' ')) {
        forms.push_back(amd_form(gpu, rule.opcode, input, shape));
      }
    }
  }
  return forms;
}

bool same_product(const WarpForm& x, const WarpForm& y) {
  const auto key = [](const WarpForm& form) {
    return std::tuple(form.m, form.n, form.k, form.blocks, form.a, form.b, form.d, form.sparse,
                      form.family == WarpForm::Family::cdna);
  };
  return key(x) == key(y);
}

WarpForm find_amd_form(const Gpu& gpu, const std::string& name) {
  const std::string_view arch = gpu.name;
  const std::vector<WarpForm> own = amd_forms(gpu);
  if (const auto found = std::ranges::find(own, name, &WarpForm::name); found != own.end()) return *found;
  std::vector<std::string> owners;
  for (const Gpu& other : gpus()) {
    const std::vector<WarpForm> theirs = amd_forms(other);
    const auto named = std::ranges::find(theirs, name, &WarpForm::name);
    if (named == theirs.end()) continue;
    owners.emplace_back(other.name);
    const auto twin =
        std::ranges::find_if(own, [&](const WarpForm& form) { return same_product(form, *named); });
    if (twin == own.end()) continue;
    if (gpu.spells_blocks) return *twin;
    fail("it is illegal on {}, which spells it {}", arch, twin->name);
  }
  if (owners.empty())
    fail("it is not one of {}'s matrix products; `lastbit layout --arch {}` lists them", arch, arch);
  fail("it is illegal on {}: it needs {}; `lastbit layout --arch {}` lists what is legal", arch,
       join(owners, " or "), arch);
}

void require_amd_modifiers(Words words, const WarpForm& form) {
  const bool signs_chosen = form.family != WarpForm::Family::cdna && !form.a.is_float();
  const bool halves_chosen = form.family == WarpForm::Family::rdna3 && form.d.bits() == 16;
  for (const std::string_view neutral : {"cbsz:0", "abid:0", "blgp:0"}) words.take(neutral);
  if (signs_chosen) {
    words.take("neg_lo:[0,0,0] neg_lo:[0,1,0] neg_lo:[1,0,0] neg_lo:[1,1,0]");
    words.take("clamp");
  }
  if (halves_chosen) words.take("op_sel:[0,0,0] op_sel:[0,0,1]");
  if (words.left().empty()) return;
  fail("the modifier '{}' is not modelled; {}", printable(words.left().front()),
       signs_chosen    ? "it takes neg_lo:[A,B,0], with 1 for signed, and clamp"
       : halves_chosen ? "it takes op_sel:[0,0,1]"
                       : "remove it");
}

}  // namespace

WarpForm parse_amd_matrix(const Gpu& gpu, std::string_view instruction, int wave) {
  const Words words(instruction);
  WarpForm form = find_amd_form(gpu, words.opcode());
  require_amd_modifiers(words, form);
  const Spelling spelling = read_spelling(words);
  set_types(form, spelling);
  form.clamp = spelling.satfinite;
  form.high_half = spelling.high_half;
  const bool only_64 = form.family == WarpForm::Family::cdna;
  form.lanes = wave != 0 ? wave : only_64 ? 64 : 32;
  if (form.lanes != 64 && (only_64 || form.lanes != 32)) {
    fail("{} has no wave of {}; use {}64", gpu.name, wave, only_64 ? "" : "32 or ");
  }
  return form;
}

std::vector<std::string> amd_matrix_instructions(const Gpu& gpu) {
  std::vector<std::string> names;
  for (const WarpForm& form : amd_forms(gpu)) names.push_back(form.name);
  return names;
}

}  // namespace lastbit::internal
