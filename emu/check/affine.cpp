#include "check/affine.hpp"

#include <cmath>

#include "exact/value.hpp"

namespace lastbit::internal {
namespace {

std::optional<BlockView> view_if_given(const Problem& problem, const Block& block,
                                       const std::optional<Tensor>& tensor) {
  return tensor ? std::optional(BlockView(problem, block, *tensor)) : std::nullopt;
}

}  // namespace

BlockAffine::BlockAffine(const Problem& problem, const Block& block)
    : problem_(problem),
      init_(view_if_given(problem, block, problem.acc_init)),
      scale_a_(view_if_given(problem, block, problem.epilogue.scale_a)),
      scale_b_(view_if_given(problem, block, problem.epilogue.scale_b)),
      c_(view_if_given(problem, block, problem.epilogue.c)),
      bias_(view_if_given(problem, block, problem.epilogue.bias)) {}

Affine BlockAffine::at(std::int64_t row, std::int64_t column) const {
  const Epilogue& epilogue = problem_.epilogue;
  const auto value = [&](const std::optional<BlockView>& view, double absent) {
    return view ? value_of(decode(view->at(row, column), view->format())) : absent;
  };
  const double out_scale = epilogue.out_scale.value_or(1);
  const double c = out_scale * epilogue.beta * value(c_, 0);
  const double bias = out_scale * value(bias_, 0);
  const auto weight = [](double x) { return std::isfinite(x) ? std::abs(x) : 0; };
  Affine affine{.addend = c + bias, .addend_weight = weight(c) + weight(bias), .bias = bias};
  if (!scale_a_ && !scale_b_ && !epilogue.alpha && !epilogue.out_scale) return affine;
  affine.gain = 1;
  for (const double factor :
       {out_scale, epilogue.alpha.value_or(1), value(scale_a_, 1), value(scale_b_, 1)}) {
    affine.factor *= factor;
    affine.gain *= std::max(1.0, weight(factor));
  }
  return affine;
}

std::uint64_t BlockAffine::init(std::int64_t row, std::int64_t column) const {
  return init_ ? init_->at(row, column) : 0;
}

bool is_clamped(const Epilogue& epilogue, double value) {
  return epilogue.relu && value * epilogue.out_scale.value_or(1) < 0;
}

}  // namespace lastbit::internal
