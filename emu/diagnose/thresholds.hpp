// The thresholds behind verdicts and causes, each with what it protects against. docs/verdicts.md and
// docs/diagnosis.md say where they apply.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lastbit::internal::thresholds {

// Trial orders.

/// A suspect is the worst of perhaps 10^9 elements, some 7 deviations out, and the largest of 14 blind trials
/// is above half a deviation all but always.
inline constexpr double blind_margin = 16;
/// What all blind trials lose alike, as truncation does on terms of one sign, needs no such margin.
inline constexpr double bias_margin = 2;
/// Sorting is already far worse than any order that does not look at the data.
inline constexpr double sorted_margin = 2;

// Pooled tests.

/// Fewer elements than this can be fitted by nearly anything, unless every bit must agree.
inline constexpr std::int64_t fewest_to_fit = 16;
/// A kernel's order may lose this much more than the worst of those that were tried.
inline constexpr double order_margin = 1.5;
/// The RMS of n elements strays by about 1 / sqrt(n), and more if their errors have long tails.
inline constexpr double sampling_margin = 6;
/// In deviations. Clipped there, a few wild elements cannot decide a pooled test; the bounds judge those.
inline constexpr double largest_deviation = 12;
/// In deviations. Legal orders may all happen to be exact on data where another is not.
inline constexpr double least_legal_rms = 0.6;
/// Of a self-normalised sum, which noise of either sign exceeds less than once in three million times.
inline constexpr double pattern_score = 5.5;
/// The same with each row or column as one observation, since a tile's elements share its order.
inline constexpr double clustered_pattern_score = 4;
/// An order may follow a pattern this much more closely than one with as much noise that was tried.
inline constexpr double pattern_margin = 1.25;
/// An order that leaves over this many times the output's noise cannot excuse the output's bias.
inline constexpr double noise_margin = 2;
/// In roundings of the work format: what another arrangement of the same epilogue may lose in every element.
inline constexpr double epilogue_roundings = 6;
/// In deviations: the distance between the quartiles of a normal distribution.
inline constexpr double quartile_range = 1.35;
/// In deviations: a pattern is named as the cause only if it leaves no more than this.
inline constexpr double explained_rms = 2;

// Evidence, in bits: minus the logarithm of the chance that an innocent output fits a guess.

/// Beyond the logarithm of the number of guesses, so that under one name in a hundred is chance.
inline constexpr double naming_bits = 7;
/// A few thousand faults are tried, so chance alone can meet about 12.
inline constexpr double deciding_bits = 24;
/// A patch must show this much by itself before the rest of the output is taken to be like it.
inline constexpr double telling_bits = 6;
/// Where few terms matter to each sum, one unit's chain is often another's promotion, element for element.
inline constexpr double foreign_deciding_bits = 96;
/// With fewer differing elements than this, a match may be chance, and is not worth a whole product yet.
inline constexpr std::int64_t telling_mismatches = 16;
/// Stream-K has tens of thousands of forms, and fewer differing elements than this tell none from chance.
inline constexpr std::int64_t fewest_to_stream = 6;
/// A handful of f32 elements is met by some one of thousands of orders, whatever the kernel did.
inline constexpr std::int64_t fewest_to_show_order = 100;

// Near fits, in the logarithmic ULP of a Distance.

/// A fault must leave only rounding noise: at most this much above that of legal orders,
inline constexpr double max_noise_margin = 1;
/// and this share of what it was to explain.
inline constexpr double unexplained_share = 0.02;
/// A guess must clearly improve on the model without it: by this much, or by this share if that is less.
inline constexpr double clear_gain = 0.5;
inline constexpr double clear_gain_share = 1.0 / 3;
/// Faults within this factor of the best fit equally well, and then the simplest is named.
inline constexpr double equal_fit = 1.02;
/// A fault is tried under every schedule only if it leaves at most this share of the distance.
inline constexpr double promising_share = 0.9;
/// An element lies in a bad region if it is this much further off than any legal order leaves one.
inline constexpr double region_gap = 2;
/// A region is only the tip of a wider fault if this share of the other elements is also beyond the noise.
inline constexpr double stray_share = 0.05;

/// No search is made for an output that is usually off by 2^-this of its size,
inline constexpr double gross_bits = 5.5;
/// and this much further than any of the orders that were tried. Hard inputs make those differ too.
inline constexpr double gross_gap = 1.5;

// Warnings.

/// An fp8 sum is taken to lack promotion if its error is this many times a promoted one's.
inline constexpr double unpromoted_ratio = 1.25;
/// Where the bits show that it does, a smaller cost than this is not worth a warning.
inline constexpr double notable_cost = 1.02;

inline constexpr std::size_t most_causes = 3;
inline constexpr std::size_t most_alike = 8;

}  // namespace lastbit::internal::thresholds
