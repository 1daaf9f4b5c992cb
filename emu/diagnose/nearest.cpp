#include "diagnose/nearest.hpp"

#include <limits>

#include "diagnose/candidates.hpp"
#include "diagnose/thresholds.hpp"
#include "unit/loss.hpp"

namespace lastbit::internal::diagnose {
namespace {

class Nearest {
 public:
  Nearest(Problem problem, const OutputPatch& patch)
      : best_(std::move(problem)), patch_(patch), distance_(distance_to(best_)) {}

  void offer(const std::function<void(Problem&)>& change) {
    Problem other = best_;
    change(other);
    const double distance = distance_to(other);
    if (distance >=
        distance_ - std::min(2 * thresholds::clear_gain, thresholds::clear_gain_share * distance_))
      return;
    best_ = other;
    distance_ = distance;
  }

  [[nodiscard]] const Problem& best() const { return best_; }

 private:
  [[nodiscard]] double distance_to(const Problem& model) const {
    const std::optional<Distance> distance = patch_.distance({.alter = [&](Problem& problem) {
      problem.instruction = model.instruction;
      problem.schedule = model.schedule;
    }});
    return distance ? distance->mean : std::numeric_limits<double>::max();
  }

  Problem best_;
  const OutputPatch& patch_;
  double distance_;
};

}  // namespace

Problem nearest_model(const CheckRequest& request, const OutputPatch& patch) {
  Problem problem = request.problem;
  const bool converts =
      !request.stated.tf32 && request.search && problem.instruction.unit->info.a == formats::tf32;
  const bool tells = request.search && patch.mismatches().count >= thresholds::telling_mismatches;
  const bool has_addends =
      tells && request.latitude.epilogue_open && (problem.epilogue.c || problem.epilogue.bias);
  const bool has_scales =
      tells && !request.stated.scale_order && problem.epilogue.scale_a && problem.epilogue.scale_b;
  if (patch.mismatches().count == 0 || !(converts || has_addends || has_scales || request.any_arch))
    return problem;

  std::vector<Family> families;
  if (request.any_arch)
    families = Candidates(request, patch.problem(), Candidates::Breadth::usual).families();
  for (const Family& family : families) {
    if (losses_of(family[0]).term > losses_of(problem.instruction).term) problem.instruction = family[0];
  }
  Nearest nearest(problem, patch);
  for (const Family& family : families) {
    if (losses_of(family[0]).flushes_subnormals)
      nearest.offer([&](Problem& other) { other.instruction = family[0]; });
  }
  for (const auto mode : {Schedule::Tf32::rna, Schedule::Tf32::rne, Schedule::Tf32::split}) {
    // A named kernel fixes the rounding, but its author may have asked for f32's precision.
    if (converts && (!problem.kernel || mode == Schedule::Tf32::split))
      nearest.offer([&](Problem& other) { other.schedule.tf32 = mode; });
  }
  // The product of two small scales underflows, and a kernel that applies them in turn is spared that.
  for (const auto order : {Schedule::ScaleOrder::a_first, Schedule::ScaleOrder::b_first}) {
    if (has_scales) nearest.offer([&](Problem& other) { other.schedule.scale_order = order; });
  }
  if (!has_addends) return nearest.best();
  std::vector<std::optional<Schedule::Epilogue>> forms = starting_forms(problem);
  if (early_casts(problem, request.latitude) > 0) {
    if (problem.epilogue.bias) forms.emplace_back(Schedule::Epilogue::cast_then_bias);
    if (problem.epilogue.c) forms.emplace_back(Schedule::Epilogue::cast_then_add);
  }
  for (const auto& form : forms) nearest.offer([&](Problem& other) { other.schedule.epilogue = form; });
  return nearest.best();
}

bool looks_saturated(const Tensor& got, const Tensor& golden) {
  const Format& format = got.format();
  const std::uint64_t largest = detail::max_finite_magnitude(format);
  std::int64_t balance = 0;
  for_each_chunk(golden, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
      if (decode(codes[i], format).is_finite()) continue;
      const std::uint64_t code = got.bits(first + i);
      if (!decode(code, format).is_finite()) {
        --balance;
      } else if (detail::magnitude_of(code, format) == largest) {
        ++balance;
      }
    }
  });
  return balance > 0;
}

}  // namespace lastbit::internal::diagnose
