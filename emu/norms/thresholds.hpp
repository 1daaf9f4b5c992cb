// Every margin of the checks of softmax and norms, with its reason. A rounding is one of the working format.
#pragma once

#include <cstdint>

namespace lastbit::norms::thresholds {

/// An exponential may be off by 24 ULP. PyTorch's fast one for CPUs allows itself 20, and `ex2.approx` has 2.
inline constexpr double exp_roundings = 48;
/// `sqrt.approx` followed by `div.approx`, or `rsqrt.approx`, and the products that follow.
inline constexpr double root_roundings = 12;
/// An argument of exp that is this uncertain may overflow: the maximum times log2(e) is rounded too coarsely.
inline constexpr double widest_argument_error = 20;

/// A chain of n terms is off by about sqrt(n) / 4 roundings by chance, so this is three deviations.
inline constexpr double chance_roundings = 0.75;
/// Over the worst of at least 18 trials, which is itself about two deviations.
inline constexpr double trial_margin = 2.5;

/// The pooled tests and the diagnosis look at this many elements, in a number of rows between these.
inline constexpr std::int64_t sampled_elements = 1 << 16;
inline constexpr std::int64_t fewest_sampled_rows = 4;
inline constexpr std::int64_t most_sampled_rows = 256;

/// A harmless cast that we do not know could match some fault on fewer distinct elements than this.
inline constexpr std::int64_t fewest_strays = 12;
/// One more cast than the worst legal form has raises the RMS error by less than this factor.
inline constexpr double noise_margin = 1.5;
/// Of an output as wide as the working format. A rare cast that rounds the other way moves fewer elements.
inline constexpr double stray_share = 0.25;

/// The common error of the rows' factors: the rows that it takes, the standard errors that it must exceed,
/// and the roundings that a reciprocal of n or an approximate root may put into every row alike.
inline constexpr std::int64_t fewest_drift_rows = 3;
inline constexpr double drift_errors = 6;
inline constexpr double drift_roundings = 6;
/// Over the largest common error of any trial, which is about two standard errors above a chain's bias.
inline constexpr double drift_margin = 1.5;

}  // namespace lastbit::norms::thresholds
