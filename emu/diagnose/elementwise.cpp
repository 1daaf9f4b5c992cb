#include "diagnose/elementwise.hpp"

#include <fmt/core.h>

#include <numeric>

#include "diagnose/elementwise/explain.hpp"
#include "diagnose/subject.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace elementwise {
namespace {

std::vector<std::int64_t> worst_indices(const Report& report) {
  const Shape strides = row_major_strides(report.shape);
  std::vector<std::int64_t> indices;
  indices.reserve(report.worst.size());
  for (const Report::Element& element : report.worst) {
    indices.push_back(
        std::inner_product(strides.begin(), strides.end(), element.index.begin(), std::int64_t{0}));
  }
  return indices;
}

class ElementwiseSubject : public Subject {
 public:
  ElementwiseSubject(const Computation& computation, const Changes& changes, const Report& report)
      : all_(computation),
        changes_(changes),
        worst_(gathered(computation, worst_indices(report))),
        any_nan_(report.mismatches > report.nan_payload_mismatches) {}

  // Each element has one right result.
  bool breaks_bounds() override { return true; }

  void propose(Round round, const Offer& offer) override {
    for (auto first = changes_.begin(); first != changes_.end(); ++first) {
      if (round == Round::alone && !offer(guess({&*first}))) return;
      for (auto second = first + 1; round == Round::combined && second != changes_.end(); ++second) {
        if (first->id != second->id && !offer(guess({&*first, &*second}))) return;
      }
    }
  }

 private:
  [[nodiscard]] Guess guess(std::initializer_list<const Change*> changes) const {
    Recipe recipe = all_.stated;
    std::vector<std::string> ids;
    std::vector<std::string> messages;
    std::vector<std::string> flags;
    for (const Change* change : changes) {
      change->apply(recipe);
      ids.push_back(change->id);
      messages.push_back(change->message);
      flags.push_back(change->flags);
    }
    return {.ids = ids,
            .message = join(messages, ", and "),
            .flags = std::ranges::count(flags, "") == 0 ? join(flags, " ") : "",
            // The worst elements rule out most changes, without a pass over the whole tensor.
            .rerun =
                [this, recipe] {
                  return gives(worst_, recipe, any_nan_) && gives(all_, recipe, any_nan_) ? Fit::everything
                                                                                          : Fit::none;
                },
            // No legal choice changes an element, so none can meet the change by chance.
            .weigh = [](std::int64_t) { return Weight::telling; }};
  }

  const Computation& all_;
  const Changes& changes_;
  Computation worst_;
  bool any_nan_;
};

void add_warnings(Report& report, const Computation& computation, const Changes& settings) {
  constexpr std::int64_t most_probed = 1 << 18;
  const std::int64_t size = computation.got.size();
  std::vector<std::int64_t> indices(std::min(size, most_probed));
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i * (size / std::ssize(indices));
  Computation probed = gathered(computation, indices);
  probed.got = probed.run(probed.stated, probed.inputs);
  for (const Change& change : settings) {
    Recipe recipe = computation.stated;
    change.apply(recipe);
    if (change.needs.empty() || !gives(probed, recipe, false)) continue;
    report.warnings.push_back(fmt::format(
        "{} does not change if {}; add {}",
        size > most_probed ? fmt::format("a sample of {} results", grouped(most_probed)) : "the result",
        change.message, change.needs));
  }
}

void add_setting_causes(Report& report, const Computation& computation, const Changes& settings) {
  ElementwiseSubject subject(computation, settings, report);
  report.causes = find_causes(subject).causes;
}

void add_read_causes(Report& report, const Computation& computation, const Changes& settings,
                     const Tensor& golden) {
  const DefaultFloatEnvironment environment;
  const Residual residual(computation, computation.stated, golden);
  if (residual.mask.count == 0) return;
  Budget budget = budget_for(golden.size());
  report_findings(
      report, explain(residual, settings, budget),
      "other modes, policies and formats; special, huge or tiny values alone; a factor, an offset or old "
      "data; and wrong places. For example, " +
          residual.example(residual.wrong.front()));
  if (report.causes.empty() && budget.ran_out())
    report.warnings.emplace_back("the search for misplaced elements ran out of its budget");
}

// `fixes_nans` if their bits count.
void add_causes(Report& report, const Computation& computation, const Changes& settings, const Tensor& golden,
                bool fixes_nans) {
  if (report.mismatches == 0) return;
  add_setting_causes(report, computation, settings);
  if (!report.causes.empty()) return;
  if (report.mismatches > report.nan_payload_mismatches) {
    add_read_causes(report, computation, settings, golden);
  } else if (fixes_nans) {
    report.causes.push_back({.id = "nan-policy", .message = "only the signs or the payloads of NaNs differ"});
  }
}

}  // namespace
}  // namespace elementwise

void diagnose_cast(Report& report, const Tensor& input, const Tensor& got, const Tensor& golden,
                   const CastOptions& options) {
  const CastRule rule = make_cast_rule(input.format(), got.format(), options);
  const elementwise::Computation computation = elementwise::cast_computation(input, got, options);
  const elementwise::Changes settings = elementwise::cast_settings(input.format(), got.format(), rule);
  elementwise::add_causes(report, computation, settings, golden, true);
  if (report.causes.empty() && rule.round != Rounding::stochastic)
    elementwise::add_warnings(report, computation, settings);
}

void diagnose_op(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                 const OpOptions& options) {
  const elementwise::Computation computation = elementwise::op_computation(plan, got, options);
  const elementwise::Changes settings = elementwise::op_settings(plan.rule);
  elementwise::add_causes(report, computation, settings, golden, options.like.vendor == Vendor::cuda);
  if (report.causes.empty()) elementwise::add_warnings(report, computation, settings);
}

void diagnose_instruction(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                          const OpOptions& options) {
  const elementwise::Computation computation = elementwise::op_computation(plan, got, options);
  const elementwise::Changes forms = elementwise::other_forms(plan);
  if (report.mismatches > report.nan_payload_mismatches) {
    elementwise::add_setting_causes(report, computation, forms);
    if (!report.causes.empty()) return;
    if (const auto cause = elementwise::other_approximation(plan, got, golden)) {
      report.causes.push_back(*cause);
      return;
    }
    elementwise::add_read_causes(report, computation, forms, golden);
  } else {
    elementwise::add_causes(report, computation, {}, golden, true);
  }
  if (report.causes.empty()) elementwise::add_warnings(report, computation, forms);
}

void diagnose_approximation(Report& report, const OpPlan& plan, const Tensor& got, const Tensor& golden,
                            const OpOptions& options, const Tolerates& tolerates) {
  // An approximation gives each neighbour of a true value at times, but not always the same one.
  constexpr std::int64_t telling_mismatches = 32;
  elementwise::Computation computation = elementwise::op_computation(plan, got, options);
  const elementwise::Changes settings = elementwise::op_settings(plan.rule);
  if (report.mismatches - report.nan_payload_mismatches >= telling_mismatches) {
    elementwise::Changes modes = settings;
    std::erase_if(modes, [](const elementwise::Change& change) { return change.id != "output-rounding"; });
    elementwise::add_setting_causes(report, computation, modes);
  }
  computation.tolerates = tolerates;
  if (report.causes.empty()) elementwise::add_read_causes(report, computation, settings, golden);
}

}  // namespace lastbit::internal::diagnose
