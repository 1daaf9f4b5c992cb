// What a legal attention kernel may lose. docs/attention.md derives the bounds from these.
#pragma once

#include <optional>

#include "attention/problem.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::internal::sdpa {

struct Precision {
  std::optional<UnitInfo> unit{};  ///< None for f32 inputs.
  double step = 0;                 ///< For each term of a sum, as a share of the largest.
  double operand = 0;              ///< As a share of an input: tf32 may be cut or rounded.
  double least_operand = 0;        ///< The same, for subnormal inputs, as a value.
  double weight = 0;               ///< As a share of p: its exponential and its cast.
  double least_weight = 0;         ///< The same, where p underflows, as a value.
  /// p may be divided by the row's sum before it is cast. In fp8 too little of it would be left.
  bool casts_normalised = true;
  double output = 0;  ///< As a share of an output: its cast.
};

[[nodiscard]] Precision precision_of(const Problem& problem);

}  // namespace lastbit::internal::sdpa
