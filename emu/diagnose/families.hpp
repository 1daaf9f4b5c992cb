// Units, grouped by the bits that they give.
#pragma once

#include <string>
#include <vector>

#include "kernel/problem.hpp"

namespace lastbit::internal::diagnose {

/// Instructions that give the same bits for every input. The first stands for them all.
using Family = std::vector<Instruction>;

/// Those for the problem's formats, on one architecture or, if `arch` is empty, on all. Its own comes first.
[[nodiscard]] std::vector<Family> families_of(const Problem& problem, std::string_view arch);

/// Puts the instruction into its family, which may be a new one, and returns that family's place.
std::size_t join_family(std::vector<Family>& families, const Instruction& instruction);

/// `--arch sm90 --instruction mma.m16n8k8`, with or without the architecture.
[[nodiscard]] std::string instruction_flags(const Instruction& instruction, bool with_arch);

/// The non-empty ones, with spaces between.
[[nodiscard]] std::string joined_flags(std::vector<std::string> flags);

}  // namespace lastbit::internal::diagnose
