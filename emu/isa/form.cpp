#include "isa/form.hpp"

#include <algorithm>

#include "lastbit/unit.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view intel_arch = "xe_simd16";

// A systolic depth of 8 and a repeat count of 8. Each step takes 32 bits of a row of A.
std::vector<WarpForm> dpas_forms() {
  using namespace formats;
  std::vector<WarpForm> forms;
  const auto add = [&](const Format& a, const Format& b) {
    const Format& d = a.is_float() ? f32 : s32;
    forms.push_back({.family = WarpForm::Family::dpas,
                     .arch = std::string(intel_arch),
                     .name = fmt::format("dpas.8x8.{}.{}.{}", d.name, a.name, b.name),
                     .lanes = 16,
                     .m = 8,
                     .n = 16,
                     .k = 8 * 32 / a.bits(),
                     .a = a,
                     .b = b,
                     .c = d,
                     .d = d,
                     .input_bits = a.bits()});
  };
  for (const Format& input : {f16, bf16, tf32}) add(input, input);
  for (const Format& a : {s8, u8, s4, u4}) {
    for (const Format& b : {s8, u8, s4, u4}) {
      if (a.bits() == b.bits()) add(a, b);
    }
  }
  return forms;
}

WarpForm parse_dpas(std::string_view instruction) {
  for (const WarpForm& form : dpas_forms()) {
    if (form.name == lowercase(instruction)) return form;
  }
  fail("{} has no such instruction; choose from {}", intel_arch, join(matrix_instructions(intel_arch)));
}

}  // namespace

std::string parse_layout_arch(std::string_view name) {
  std::string key = lowercase(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  const bool intel = is_listed(key, "xesimd16 xehpc pvc xe2 battlemage");
  return intel ? std::string(intel_arch) : parse_arch(name);
}

int compute_capability(const std::string& arch) {
  return arch.starts_with("sm") ? std::stoi(arch.substr(2)) : 0;
}

WarpForm parse_matrix_form(std::string_view arch_name, std::string_view instruction, int wave) {
  const std::string arch = parse_layout_arch(arch_name);
  return about(fmt::format("instruction '{}'", printable(instruction, 160)), [&] {
    if (arch.starts_with("gfx")) return parse_amd_matrix(arch, instruction, wave);
    if (wave != 0 && (wave != 32 || arch == intel_arch))
      fail("{} has no wave of {}; leave it out", arch, wave);
    return arch == intel_arch ? parse_dpas(instruction) : parse_ptx_matrix(arch, instruction);
  });
}

std::vector<std::string> matrix_instructions(std::string_view arch_name) {
  const std::string arch = parse_layout_arch(arch_name);
  if (arch.starts_with("gfx")) return amd_matrix_instructions(arch);
  if (arch != intel_arch) return ptx_matrix_instructions(arch);
  std::vector<std::string> names;
  for (const WarpForm& form : dpas_forms()) names.push_back(form.name);
  return names;
}

}  // namespace lastbit::internal
