// Where no candidate gives every bit, the model to judge by.
#pragma once

#include "diagnose/patch.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

/// The request's problem, with the open choices that bring it far nearer to the patch: the conversion of f32
/// inputs, and the place of C and the bias. With `--arch auto` it has the unit that loses most, so that a
/// kernel is called wrong only if it is so on any.
[[nodiscard]] Problem nearest_model(const CheckRequest& request, const OutputPatch& patch);

/// Whether `got` mostly has the largest finite value where `golden` has overflowed.
[[nodiscard]] bool looks_saturated(const Tensor& got, const Tensor& golden);

}  // namespace lastbit::internal::diagnose
