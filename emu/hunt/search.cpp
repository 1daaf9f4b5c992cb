#include "check/difference.hpp"
#include "hunt/target.hpp"
#include "inputs/patterns.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {
namespace {

// Shrinking stops at a local minimum. While that has more terms than this, a later find may do better.
constexpr std::int64_t few_terms = 3;
constexpr int most_finds = 8;
// Enough for two shapes in the narrowest formats.
constexpr std::int64_t probing_calls = 1000;

class Hunter {
 public:
  Hunter(const HuntTarget& target, const HuntOptions& options)
      : target_(target),
        options_(options),
        multiple_(options.multiple.empty() ? Shape(target.largest.size(), 1) : options.multiple),
        patterns_(options.patterns.empty() ? all_patterns() : std::span(options.patterns)) {
    if (options.trials < 1) fail("a hunt needs at least one trial, not {}", options.trials);
    if (options.accept == Verdict::wrong) fail("a hunt cannot accept wrong; choose exact or plausible");
    const Shape& largest = options.largest.empty() ? target.largest : options.largest;
    for (const Shape& extents : {largest, multiple_}) {
      if (extents.size() != target.largest.size() || std::ranges::min(extents) < 1) {
        fail("this hunt's extents are {}, each at least 1, not {}", target.extent_names, bracketed(extents));
      }
    }
    for (std::size_t i = 0; i < largest.size(); ++i) {
      if (!options.largest.empty() && largest[i] < multiple_[i]) {
        fail("no multiple of {} fits in {}; raise the largest extents", bracketed(multiple_),
             bracketed(largest));
      }
      tiles_.push_back(std::max<std::int64_t>(largest[i] / multiple_[i], 1));
    }
  }

  HuntResult run() {
    int finds = 0;
    while (result_.trials < options_.trials && finds < most_finds) {
      const int trial = result_.trials++;
      const Pattern pattern = patterns_[trial % patterns_.size()];
      const FailingInput failing = draw(pattern, part_seed(options_.seed, trial));
      if (!disagrees(failing.inputs)) continue;
      if (finds++ == 0) drawn_extents_ = failing.extents;
      shrink_and_keep(failing, pattern, shrink_calls_left_ / 4);
      if (result_.counterexample->terms <= few_terms) break;
    }
    if (auto& found = result_.counterexample) {
      last_disagreement_ = found->got;
      // Probing comes last, since a kernel that it crashes may take no more calls.
      const bool probes = options_.probe && target_.probe_options;
      const std::int64_t spared = probes ? std::min(shrink_calls_left_ / 2, probing_calls) : 0;
      shrink_and_keep({kept_extents_, found->inputs}, found->pattern, shrink_calls_left_ - spared);
      found->report = target_.check(found->inputs, found->got);
      if (probes)
        follow_up(target_, {drawn_extents_, kept_extents_, in_elements(tiles_)}, shrink_calls_left_, result_);
    }
    return result_;
  }

 private:
  [[nodiscard]] Shape in_elements(Shape tiles) const {
    for (std::size_t i = 0; i < tiles.size(); ++i) tiles[i] *= multiple_[i];
    return tiles;
  }

  [[nodiscard]] FailingInput draw(Pattern pattern, std::uint64_t seed) const {
    const Shape extents = in_elements(ragged_shape(tiles_, seed));
    Tensors inputs = target_.generate(target_.shapes(extents), {.pattern = pattern, .seed = seed});
    // A fault that takes a coincidence does not shrink, since every term is part of it. Look again among
    // inputs that have few terms from the start.
    if (result_.counterexample) {
      Random random(seed);
      const std::int64_t kept_one_in = 1 + random.below(result_.counterexample->terms);
      inputs[0] = map_codes(inputs[0], inputs[0].format(), [&](std::int64_t, std::uint64_t code) {
        return random.below(kept_one_in) == 0 ? code : 0;
      });
    }
    return {extents, inputs};
  }

  bool disagrees(const Tensors& inputs) {
    if (target_.admits && !target_.admits(inputs)) return false;
    // The function may write to its arguments, or return one buffer every time.
    Tensors arguments;
    for (const Tensor& input : inputs) arguments.push_back(input.copy());
    ++result_.calls;
    const Tensor got = target_.function(arguments).copy();
    const Tensor golden = target_.model(inputs, got);
    require_comparable(got, golden.shape());
    const Tensor bits =
        about("the function's result", [&] { return interpret(got, golden.format()).copy(); });
    if (std::memcmp(bits.data(), golden.data(), golden.size() * golden.format().bytes()) == 0) return false;
    if (options_.accept == Verdict::plausible && target_.check(inputs, got).verdict != Verdict::wrong) {
      return false;
    }
    last_disagreement_ = got;
    return true;
  }

  void shrink_and_keep(FailingInput failing, Pattern pattern, std::int64_t calls) {
    const std::int64_t calls_before = result_.calls;
    shrink(failing, target_, multiple_,
           {.disagrees = [&](const Tensors& inputs) { return disagrees(inputs); },
            .may_go_on = [&] { return result_.calls - calls_before < calls; }});
    shrink_calls_left_ -= result_.calls - calls_before;

    const Tensors& inputs = failing.inputs;
    std::int64_t terms = 0;
    for (const Tensor& input : std::span(inputs).first(inputs.size() - target_.scale_inputs)) {
      std::int64_t count = 0;
      for (std::int64_t i = 0; i < input.size(); ++i) count += input.bits(i) != 0 ? 1 : 0;
      terms = std::max(terms, count);
    }
    if (result_.counterexample && result_.counterexample->terms < terms) return;
    result_.counterexample = {
        .inputs = inputs, .got = last_disagreement_, .terms = terms, .pattern = pattern};
    kept_extents_ = failing.extents;
  }

  const HuntTarget& target_;
  const HuntOptions& options_;
  Shape multiple_;
  std::span<const Pattern> patterns_;
  Shape tiles_;
  std::int64_t shrink_calls_left_ = std::max(options_.shrink_calls, 0);
  Tensor last_disagreement_;
  Shape drawn_extents_;
  Shape kept_extents_;
  HuntResult result_;
};

}  // namespace

HuntResult run_hunt(const HuntTarget& target, const HuntOptions& options) {
  return Hunter(target, options).run();
}

}  // namespace lastbit::internal
