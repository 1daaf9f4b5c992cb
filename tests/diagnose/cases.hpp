// The cases of the study. A seed fixes all of one.
#pragma once

#include "diagnose/kernels.hpp"

namespace lastbit::study {

struct Case {
  Task task{};
  Tensor got{};
  bool changed =
      false;  ///< The output differs from that of the same kernel without the fault or the schedule.
};

/// The ids of the causes that can be planted.
[[nodiscard]] std::vector<std::string> fault_ids();

/// A third of these kernels also have a split-K or promotion schedule that the check is not told of.
[[nodiscard]] Case faulty_case(const std::string& id, std::uint64_t seed);

/// A right kernel with an arbitrary order of k.
[[nodiscard]] Case correct_case(std::uint64_t seed);

/// A right kernel that splits K, promotes or both, with an f32 output.
[[nodiscard]] Case scheduled_case(std::uint64_t seed);

[[nodiscard]] bool same_bits(const Tensor& x, const Tensor& y);

/// Whether the verdict is exact, and the flags that the report names give the output when they are stated.
[[nodiscard]] bool is_recovered(const Case& one, const Report& report);

}  // namespace lastbit::study
