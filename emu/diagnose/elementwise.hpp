// Why a cast or an elementwise operation gave other bits. docs/diagnosis-elementwise.md lists the causes.
#pragma once

#include <functional>

#include "lastbit/cast.hpp"
#include "lastbit/report.hpp"
#include "ops/op_plan.hpp"

namespace lastbit::internal::diagnose {

// Each takes a report that has its counts and its worst elements, and adds the causes and the warnings.
// `got` is in the result's format.

void diagnose_cast(Report& report, const Tensor& input, const Tensor& got, const Tensor& golden,
                   const CastOptions& options);
void diagnose_op(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                 const OpOptions& options);

/// For an approximate instruction or an intrinsic.
void diagnose_instruction(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                          const OpOptions& options);

/// The one cause that is no fault.
inline constexpr std::string_view constant_divisor = "constant-divisor";

/// Whether an approximation may give `got` for these operands, where the correctly rounded result is `model`.
using Tolerates = std::function<bool(const ElementCodes&, std::uint64_t got, std::uint64_t model)>;

/// For a function, or an operation that breaks a bound.
void diagnose_approximation(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                            const OpOptions& options, const Tolerates& tolerates);

}  // namespace lastbit::internal::diagnose
