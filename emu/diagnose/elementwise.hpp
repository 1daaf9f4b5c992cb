// Why a cast or an elementwise operation gave other bits. docs/diagnosis.md lists the causes.
#pragma once

#include "lastbit/cast.hpp"
#include "lastbit/report.hpp"
#include "ops/op_plan.hpp"

namespace lastbit::internal::diagnose {

// Each takes a report that has its counts and its worst elements, and adds the causes and the warnings.
// `got` is in the result's format.

void diagnose_cast(Report& report, const Tensor& input, const Tensor& got, const CastOptions& options);
void diagnose_op(Report& report, const OpPlan& plan, const Tensor& got, const OpOptions& options);

}  // namespace lastbit::internal::diagnose
