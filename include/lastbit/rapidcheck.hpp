// Generators of hard inputs for rapidcheck. Opt-in: link rapidcheck yourself. See docs/testing.md.
#pragma once

#include <rapidcheck.h>

#include <bit>
#include <ostream>
#include <vector>

#include "lastbit/detail/shrinking.hpp"
#include "lastbit/generate.hpp"

namespace lastbit {

// NOLINTBEGIN(readability-identifier-naming): rapidcheck looks for this name.
inline void showValue(const Tensor& tensor, std::ostream& out) { out << detail::describe(tensor); }
inline void showValue(const GemmInputs& inputs, std::ostream& out) {
  out << "A " << detail::describe(inputs.a) << "B " << detail::describe(inputs.b);
}
// NOLINTEND(readability-identifier-naming)

namespace detail {

inline rc::Gen<GenerateOptions> any_generate_options(std::optional<Pattern> pattern) {
  const auto seeds =
      rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>()));
  return rc::gen::map(seeds, [pattern](std::uint64_t seed) {
    return GenerateOptions{.pattern = pattern.value_or(all_patterns()[seed % all_patterns().size()]),
                           .seed = seed};
  });
}

// Runs of elements cleared, the longest first, and then single elements made simpler.
inline rc::Seq<Tensor> simpler_tensors(const Tensor& tensor) {
  struct Edit {
    std::int64_t first, last;
    std::uint64_t code;
  };
  constexpr std::size_t few = 64;
  std::vector<std::int64_t> set;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (tensor.bits(i) != 0) set.push_back(i);
  }
  std::vector<Edit> edits;
  for (std::size_t run = std::bit_ceil(set.size()); run > 0; run /= 2) {
    for (std::size_t i = 0; i < set.size(); i += run) {
      edits.push_back({set[i], set[std::min(i + run, set.size()) - 1], 0});
    }
  }
  for (std::size_t i = 0; i < std::min(set.size(), few); ++i) {
    for (const std::uint64_t code : simpler_codes(tensor.bits(set[i]), tensor.format())) {
      edits.push_back({set[i], set[i], code});
    }
  }
  return rc::seq::map(rc::seq::fromContainer(std::move(edits)), [tensor](const Edit& edit) {
    Tensor simpler = tensor.copy();
    for (std::int64_t i = edit.first; i <= edit.last; ++i) simpler.set_bits(i, edit.code);
    return simpler;
  });
}

// Fewer rows, columns or terms, from either end, and then simpler operands.
inline rc::Seq<GemmInputs> simpler_products(const GemmInputs& inputs) {
  const auto& [a, b] = inputs;
  std::vector<GemmInputs> cropped;
  const auto crop = [&](std::int64_t extent, const auto& part) {
    for (std::int64_t cut = extent / 2; cut > 0; cut /= 2) {
      cropped.push_back(part(0, extent - cut));
      cropped.push_back(part(cut, extent - cut));
    }
  };
  crop(a.shape()[0], [&](auto at, auto count) { return GemmInputs{inputs.a.slice(0, at, count), inputs.b}; });
  crop(b.shape()[1], [&](auto at, auto count) { return GemmInputs{inputs.a, inputs.b.slice(1, at, count)}; });
  crop(b.shape()[0], [&](auto at, auto count) {
    return GemmInputs{inputs.a.slice(1, at, count), inputs.b.slice(0, at, count)};
  });
  return rc::seq::concat(
      rc::seq::map(rc::seq::fromContainer(std::move(cropped)),
                   [](const GemmInputs& part) { return GemmInputs{part.a.copy(), part.b.copy()}; }),
      rc::seq::map(simpler_tensors(a), [inputs](const Tensor& left) { return GemmInputs{left, inputs.b}; }),
      rc::seq::map(simpler_tensors(b),
                   [inputs](const Tensor& right) { return GemmInputs{inputs.a, right}; }));
}

}  // namespace detail

/// Without a pattern, each draws from all of them. Tensors are row-major, and must not be written to.
namespace gen {

/// Shrinks toward zeros, and what is left toward 1.
inline rc::Gen<Tensor> tensor(const Format& format, const Shape& shape, std::optional<Pattern> pattern = {}) {
  const auto draw = [=](const GenerateOptions& options) { return generate(format, shape, options); };
  return rc::gen::shrink(rc::gen::map(detail::any_generate_options(pattern), draw), &detail::simpler_tensors);
}

/// One bit pattern.
inline rc::Gen<std::uint64_t> code(const Format& format, std::optional<Pattern> pattern = {}) {
  return rc::gen::map(tensor(format, {1}, pattern), [](const Tensor& one) { return one.bits(0); });
}

/// Ragged shapes up to `largest`, which is {M, N, K}. The shape shrinks too.
inline rc::Gen<GemmInputs> gemm_inputs(const Format& a, const Format& b, const Shape& largest,
                                       std::optional<Pattern> pattern = {}) {
  const auto draw = [=](const GenerateOptions& options) {
    return generate_gemm(a, b, ragged_shape(largest, options.seed), options);
  };
  return rc::gen::shrink(rc::gen::map(detail::any_generate_options(pattern), draw),
                         &detail::simpler_products);
}

}  // namespace gen
}  // namespace lastbit
