// The cases that tools/capture runs by default.
#pragma once

#include <vector>

#include "recording/case.hpp"

namespace lastbit::internal {

/// With their seeds and digests.
[[nodiscard]] std::vector<Case> capture_suite();

// Its parts. An input gets its seed from the case's name, so adding a case changes no other.
void add_matrix_cases(std::vector<Case>& suite);
void add_elementwise_cases(std::vector<Case>& suite);
void add_kernel_cases(std::vector<Case>& suite);
void add_preset_cases(std::vector<Case>& suite);
void add_attention_cases(std::vector<Case>& suite);
void add_launch_cases(std::vector<Case>& suite);

/// Every choice from each list in braces: `add.{rn,rz}.f32` gives two, and `{,.ftz}` may leave a part out.
/// Spaces separate patterns.
[[nodiscard]] std::vector<std::string> expand_braces(std::string_view patterns);

}  // namespace lastbit::internal
