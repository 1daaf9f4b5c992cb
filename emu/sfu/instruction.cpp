#include "sfu/instruction.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::sfu {
namespace {

using internal::fail;
using Type = Instruction::Type;
using Division = Instruction::Division;

constexpr std::array instruction_table{
    Instruction{.name = "ex2.approx.ftz.f32", .function = Function::ex2, .ftz = true},
    Instruction{.name = "ex2.approx.f32", .function = Function::ex2},
    Instruction{.name = "lg2.approx.ftz.f32", .function = Function::lg2, .ftz = true},
    Instruction{.name = "lg2.approx.f32", .function = Function::lg2},
    Instruction{.name = "rcp.approx.ftz.f32", .function = Function::rcp, .ftz = true},
    Instruction{.name = "rcp.approx.f32", .function = Function::rcp},
    Instruction{.name = "rsqrt.approx.ftz.f32", .function = Function::rsqrt, .ftz = true},
    Instruction{.name = "rsqrt.approx.f32", .function = Function::rsqrt},
    Instruction{.name = "sqrt.approx.ftz.f32", .function = Function::sqrt, .ftz = true},
    Instruction{.name = "sqrt.approx.f32", .function = Function::sqrt},
    Instruction{.name = "sin.approx.ftz.f32", .function = Function::sin, .ftz = true},
    Instruction{.name = "sin.approx.f32", .function = Function::sin},
    Instruction{.name = "cos.approx.ftz.f32", .function = Function::cos, .ftz = true},
    Instruction{.name = "cos.approx.f32", .function = Function::cos},
    Instruction{.name = "tanh.approx.f32", .function = Function::tanh},
    Instruction{.name = "div.approx.ftz.f32", .division = Division::approx, .ftz = true},
    Instruction{.name = "div.approx.f32", .division = Division::approx},
    Instruction{.name = "div.full.ftz.f32", .division = Division::full, .ftz = true},
    Instruction{.name = "div.full.f32", .division = Division::full},
    Instruction{.name = "ex2.approx.f16", .function = Function::ex2, .type = Type::f16},
    Instruction{.name = "ex2.approx.f16x2", .function = Function::ex2, .type = Type::f16, .paired = true},
    Instruction{.name = "tanh.approx.f16", .function = Function::tanh, .type = Type::f16},
    Instruction{.name = "tanh.approx.f16x2", .function = Function::tanh, .type = Type::f16, .paired = true},
    Instruction{.name = "ex2.approx.ftz.bf16", .function = Function::ex2, .type = Type::bf16, .ftz = true},
    Instruction{.name = "ex2.approx.ftz.bf16x2",
                .function = Function::ex2,
                .type = Type::bf16,
                .ftz = true,
                .paired = true},
    Instruction{.name = "tanh.approx.bf16", .function = Function::tanh, .type = Type::bf16},
    Instruction{.name = "tanh.approx.bf16x2", .function = Function::tanh, .type = Type::bf16, .paired = true},
    Instruction{.name = "rcp.approx.ftz.f64", .function = Function::rcp, .type = Type::f64, .ftz = true},
    Instruction{.name = "rsqrt.approx.ftz.f64", .function = Function::rsqrt, .type = Type::f64, .ftz = true},
};

Evidence recorded(std::string source) { return {Evidence::Level::recorded, std::move(source)}; }
Evidence published(std::string source) { return {Evidence::Level::published, std::move(source)}; }

Evidence assumed_from_others() {
  return {Evidence::Level::assumed,
          "no source covers this GPU; the A100, RTX 4090 and GB300 agree, and none is known to differ"};
}

bool is_tanh(const Instruction& instruction) { return instruction.function == Function::tanh; }

bool is_f32_unit_alone(const Instruction& instruction) {
  return instruction.type == Type::f32 && (instruction.ftz || is_tanh(instruction));
}

Evidence evidence_before_sm80(const Instruction& instruction) {
  if (instruction.type != Type::f32 || is_tanh(instruction)) return assumed_from_others();
  if (instruction.ftz) return {Evidence::Level::assumed, "from ptx-math's model of the form without .ftz"};
  return published("ptx-math's model, reported equal to GPUs from sm_5x to sm_75 on all inputs");
}

Evidence evidence_on_sm80(const Instruction& instruction) {
  if (is_f32_unit_alone(instruction) || instruction.type == Type::f64) {
    return recorded("a few results of an A100, from SFU-Sim");
  }
  return published("SFU-Sim's model, reported equal to an A100");
}

Evidence evidence_on_sm89(const Instruction& instruction) {
  const Function function = instruction.function;
  const bool swept = function != Function::lg2 && function != Function::sin && function != Function::cos;
  if (swept && is_f32_unit_alone(instruction))
    return recorded("digests of an RTX 4090's tables, from verity");
  return published("SFU-Sim's model, reported equal to an RTX 4060");
}

Evidence evidence_on_sm103(const Instruction& instruction) {
  const bool swept = instruction.type == Type::f64
                         ? instruction.function == Function::rsqrt
                         : !instruction.ftz || instruction.function == Function::ex2;
  if (swept && !instruction.paired) return recorded("digests of sweeps on a GB300, from ptxv");
  return published("ptxv's model of a GB300");
}

Evidence evidence_of_division(const Instruction& instruction, const internal::Gpu& gpu) {
  if (instruction.division == Division::full && !instruction.ftz) {
    if (gpu.name == "sm89") return published("verity's model of an RTX 4090");
    if (gpu.name == "sm103") return published("ptxv's model of a GB300");
  }
  return {Evidence::Level::assumed, "the machine code that ptxas emits; no division has been recorded"};
}

const Instruction& f32_instruction(Function function, Division division, bool ftz) {
  return *std::ranges::find_if(instruction_table, [&](const Instruction& row) {
    return row.type == Type::f32 && row.function == function && row.division == division &&
           (row.ftz == ftz || is_tanh(row));
  });
}

}  // namespace

const Format& Instruction::format() const {
  switch (type) {
    case Type::f16: return formats::f16;
    case Type::bf16: return formats::bf16;
    case Type::f64: return formats::f64;
    case Type::f32: break;
  }
  return formats::f32;
}

int Instruction::operand_count() const {
  return division != Division::none || (routine && routine->kind == Routine::Kind::pow) ? 2 : 1;
}

std::string_view Instruction::exact() const {
  constexpr std::array<std::string_view, 8> names{"exp2", "log2", "rcp", "rsqrt",
                                                  "sqrt", "sin",  "cos", "tanh"};
  if (routine) return routine->exact;
  return division == Division::none ? names[static_cast<std::size_t>(function)] : "div";
}

int Instruction::since_sm() const {
  if (routine) return function == Function::tanh ? 75 : 70;
  if (type == Type::bf16) return 90;
  return type == Type::f16 || function == Function::tanh ? 75 : 70;
}

std::span<const Instruction> instructions() { return instruction_table; }

bool is_approximate(std::string_view name) {
  return name.find(".approx") != std::string_view::npos || name.find(".full") != std::string_view::npos;
}

const Instruction& find_instruction(std::string_view name) {
  const auto* found = std::ranges::find(instruction_table, name, &Instruction::name);
  if (found != instruction_table.end()) return *found;
  if (name == "rsqrt.approx.f64") {
    fail("rsqrt.approx.f64 is a longer routine, which is not modelled; rsqrt.approx.ftz.f64 is");
  }
  const std::string start = std::string(name.substr(0, name.find('.'))) + '.';
  std::vector<std::string> forms;
  for (const Instruction& row : instruction_table) {
    if (row.name.starts_with(start)) forms.emplace_back(row.name);
  }
  fail("'{}' is not an approximate instruction of PTX; {}", internal::printable(name),
       forms.empty() ? "those are forms of ex2, lg2, rcp, rsqrt, sqrt, sin, cos, tanh and div"
                     : "choose from " + internal::join(forms));
}

Evidence evidence(const Instruction& instruction, const internal::Gpu& gpu) {
  if (!gpu.is_nvidia()) {
    fail("{} is NVIDIA's, and the approximate functions of {} are not modelled; name an NVIDIA GPU",
         instruction.name, gpu.name);
  }
  if (gpu.sm() < instruction.since_sm()) {
    fail("{} has no {}; it needs sm{} or later", gpu.name, instruction.name, instruction.since_sm());
  }
  if (instruction.routine) {
    return {Evidence::Level::assumed,
            "the PTX that nvcc 13.0 emits; no result of the intrinsic has been recorded"};
  }
  if (instruction.division != Division::none) return evidence_of_division(instruction, gpu);
  if (gpu.sm() < 80) return evidence_before_sm80(instruction);
  if (gpu.name == "sm80") return evidence_on_sm80(instruction);
  if (gpu.name == "sm89") return evidence_on_sm89(instruction);
  if (gpu.name == "sm103") return evidence_on_sm103(instruction);
  if (gpu.name == "sm120") return published("SFU-Sim's model, reported equal to an RTX PRO 5000");
  return assumed_from_others();
}

Evidence evidence(Function function, bool ftz, std::string_view arch) {
  return evidence(f32_instruction(function, Division::none, ftz), internal::find_gpu(arch));
}

Evidence division_evidence(bool full, bool ftz, std::string_view arch) {
  return evidence(f32_instruction(Function::rcp, full ? Division::full : Division::approx, ftz),
                  internal::find_gpu(arch));
}

}  // namespace lastbit::sfu
