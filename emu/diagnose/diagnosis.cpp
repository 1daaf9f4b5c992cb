#include "diagnose/diagnosis.hpp"

#include <fmt/core.h>

#include "diagnose/candidates.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/legal_orders.hpp"
#include "diagnose/region.hpp"
#include "diagnose/words.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Where two give the same bits, the earlier is named first.
constexpr std::array hypotheses{
    other_schedule,     missing_tail,         output_rounding, overflow_policy,
    flushed_subnormals, wrong_format,         transposed,      swapped_scales,
    wrong_epilogue,     constant_factor,      wrong_padding,   few_narrow_partials,
    narrow_accumulator, many_narrow_partials, missing_terms,   other_arch};

// In bits of surprise. A few thousand faults are tried, so chance alone can meet about 12.
constexpr double convicting_surprise = 24;
constexpr double telling_surprise = 3;
// Fewer elements than this can be fitted by nearly anything, unless every bit must agree.
constexpr std::int64_t fewest_to_fit = 16;

// Every hypothesis, put to one patch.
class Examination {
 public:
  Examination(const CheckRequest& request, OutputPatch patch)
      : request_(request), patch_(std::move(patch)), panel_(patch_) {
    for (Hypothesis* const hypothesis : hypotheses) hypothesis(request, patch_, faults_);
  }

  [[nodiscard]] const OutputPatch& patch() const { return patch_; }
  [[nodiscard]] const LegalOrders& panel() const { return panel_; }

  // One fault of each id that gives the patch and that `holds` accepts.
  [[nodiscard]] Faults exact_fits(const std::function<bool(const Fault&)>& holds) const {
    constexpr std::size_t most_causes = 3;
    Faults fits;
    for (const Fault& fault : faults_) {
      if (std::ranges::count(fits, fault.id, &Fault::id) > 0 || !patch_.is_given_by(fault.variant) ||
          !holds(fault))
        continue;
      fits.push_back(fault);
      if (fault.kind == Fault::Kind::legal || fits.size() == most_causes) break;
    }
    return fits;
  }

  // A fault on top of a schedule that nobody stated.
  [[nodiscard]] Faults fits_with_schedule(const std::function<bool(const Fault&)>& holds) {
    constexpr std::size_t most_searched = 3;
    if (request_.schedule_stated && !request_.any_arch) return {};
    candidates_.emplace(request_, patch_);
    const double before = distance_of(patch_.got(), patch_.golden()).mean;
    for (std::size_t rank = 0; const auto& [distance, fault] : ranked()) {
      const bool promising = rank++ < most_searched && distance < 0.9 * before;
      if (!promising && fault->kind != Fault::Kind::subtle) continue;
      for (const Candidate& candidate : promising&& rank == 1 ? candidates_->all() : candidates_->common()) {
        if (candidate.term_order && fault->variant.reindex) continue;
        Fault both{.variant = followed_by(candidates_->variant(candidate), fault->variant)};
        if (!patch_.is_given_by(both.variant)) continue;
        const std::string flags = candidates_->flags(candidate).front();
        if (flags.empty()) break;  // The fault alone, which has failed elsewhere in the output.
        both.id = fault->id;
        both.message = fmt::format("{}, under a schedule such as {}", fault->message, flags);
        if (!fault->flags.empty()) both.flags = joined_flags({fault->flags, flags});
        if (holds(both)) return {both};
      }
    }
    return {};
  }

  // The fault that leaves no more of the difference than another order of summation does.
  [[nodiscard]] const Fault* near_fit() {
    if (patch_.got().size() < fewest_to_fit || ranked().empty()) return nullptr;
    const double before = distance_of(patch_.got(), patch_.golden()).mean;
    const double noise = panel_.noise().mean;
    const double limit = noise + std::min(noise, 1.0) + 0.02 * before;
    const double least = ranked().front().first;
    if (least > limit || least > before - std::min(0.5, before / 3)) return nullptr;
    // Among those that fit about as well, the earliest is the simplest.
    const Fault* simplest = ranked().front().second;
    for (const auto& [distance, fault] : ranked()) {
      if (distance <= 1.02 * least) simplest = std::min(simplest, fault);
    }
    return simplest;
  }

 private:
  const std::vector<std::pair<double, const Fault*>>& ranked() {
    if (!ranked_.empty()) return ranked_;
    for (const Fault& fault : faults_) {
      if (fault.kind != Fault::Kind::general && fault.kind != Fault::Kind::subtle) continue;
      if (const std::optional<Distance> distance = patch_.distance(fault.variant))
        ranked_.emplace_back(distance->mean, &fault);
    }
    std::ranges::sort(ranked_);
    return ranked_;
  }

  const CheckRequest& request_;
  OutputPatch patch_;
  LegalOrders panel_;
  Faults faults_;
  std::optional<Candidates> candidates_;
  std::vector<std::pair<double, const Fault*>> ranked_;
};

// Reruns a fault that gives the patch on the rest of the output.
class Confirmation {
 public:
  explicit Confirmation(const CheckRequest& request)
      : request_(request), tries_left_(8 + spare_runs(request.problem)) {}

  // The first to hold is run on everything, unless it is far slower than the model. Others get a wide sample.
  bool holds(const Fault& fault) {
    constexpr double wide_sample = 0x1p28;
    if (tries_left_-- <= 0) return false;
    Rerun rerun = run(fault, wide_sample);
    const double products =
        static_cast<double>(request_.got.size()) * static_cast<double>(request_.problem.k + 1);
    if (rerun.mismatches == 0 && rerun.elements < request_.got.size() && causes_.empty()) {
      rerun = run(fault, fault.variant.cost > 1 ? 16 * wide_sample : 2 * products);
      if (rerun.mismatches > 0 && spare_runs(request_.problem) == 1) tries_left_ = 0;
    }
    if (rerun.mismatches > 0) return false;
    const bool sampled = rerun.elements < request_.got.size();
    causes_.push_back(
        {.id = fault.id,
         .message = fault.message +
                    (sampled ? fmt::format("; rerun on {}", counted(rerun.elements, "element")) : ""),
         .confirmed = true,
         .flags = fault.flags});
    return true;
  }

  [[nodiscard]] const std::vector<Report::Cause>& causes() const { return causes_; }

 private:
  [[nodiscard]] Rerun run(const Fault& fault, double products) const {
    return retry(fault.variant, request_.problem, request_.got, request_.execution, products);
  }

  const CheckRequest& request_;
  std::int64_t tries_left_;
  std::vector<Report::Cause> causes_;
};

Report::Cause near_cause(const Fault& fault, const std::string& where) {
  return {
      .id = fault.id,
      .message = fmt::format("{}{}; on a sample, only rounding noise then remains", fault.message, where)};
}

std::vector<Report::Cause> regional_causes(const CheckRequest& request, const Region& region,
                                           bool rest_is_exact) {
  const std::string rest = region.marks.count == request.got.size() ? ""
                           : rest_is_exact                          ? "; every other element is exact"
                                           : "; the others are as near as another order may leave them";
  if (!region.content.empty()) {
    return {{.id = "bad-region",
             .message = fmt::format("there is nothing but {} in {}{}", region.content, region.place, rest),
             .confirmed = rest_is_exact}};
  }
  std::vector<Report::Cause> causes;
  const Problem& problem = request.problem;
  Examination inside(
      request, OutputPatch(problem, request.got, select_around(problem, {}, region.core), request.execution));
  const std::string where = ", but only in " + region.place;
  const Faults fits = inside.exact_fits([](const Fault& fault) { return fault.kind != Fault::Kind::legal; });
  if (!fits.empty() && inside.panel().surprise() >= convicting_surprise / 2) {
    causes.push_back({.id = fits[0].id, .message = fits[0].message + where, .confirmed = true});
  } else if (const Fault* near = inside.near_fit()) {
    causes.push_back(near_cause(*near, where));
  }
  causes.push_back(
      {.id = "bad-region", .message = fmt::format("the errors lie in {}{}", region.place, rest)});
  return causes;
}

// Results that all fit a narrow format have passed through it, in whatever order they were summed.
std::vector<Report::Cause> narrow_values(const OutputPatch& patch) {
  const auto fit = [](const Tensor& output, const Format& format) {
    return std::ranges::none_of(numbers_of(output),
                                [&](double value) { return from_double(value, format).inexact; });
  };
  for (const Format& format : {formats::bf16, formats::f16}) {
    if (patch.got().size() < fewest_to_fit || !fit(patch.got(), format) || fit(patch.golden(), format))
      continue;
    const int spare_bits = patch.got().format().fraction_bits - format.fraction_bits;
    // Only while the error is that of some roundings, and not that of something else.
    if (distance_of(patch.got(), patch.golden()).mean > spare_bits + 4) continue;
    return {{.id = "narrow-accumulator",
             .message = fmt::format(
                 "every result in a sample is exact in {}, and further off than one rounding to it",
                 format.name)}};
  }
  return {};
}

// The marked elements that equal the one at `index`.
ElementMask holding(const Tensor& got, ElementMask marks, std::int64_t index) {
  for_each_chunk(got, [&, code = got.bits(index)](std::int64_t first, std::span<const std::uint64_t> codes) {
    for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
      if (!marks.marked[first + i] || same_code(codes[i], code, got.format())) continue;
      marks.marked[first + i] = false;
      --marks.count;
    }
  });
  return marks;
}

std::vector<Report::Cause> likely_causes(const CheckRequest& request, const Tensor& golden,
                                         const ElementMask& mismatches, Examination& examination) {
  if (const auto region = region_of(request, mismatches)) return regional_causes(request, *region, true);
  if (const Fault* near = examination.near_fit()) {
    // The patch was chosen for its errors, so a local fault fits it too. It would spoil one chosen blindly.
    const OutputPatch blind(request.problem, request.got, select_around(request.problem, {}),
                            request.execution);
    const double before = distance_of(blind.got(), blind.golden()).mean;
    if (blind.distance(near->variant).value_or(Distance{}).mean <= before) return {near_cause(*near, "")};
  }
  const ElementMask far = further_than(request.got, golden, examination.panel().noise().most + 2);
  if (std::optional<Region> region = region_of(request, far)) {
    // Where the golden value happens to lie near what fills the region, the element is bad but not far.
    if (!region->content.empty())
      region = region_of(request, holding(request.got, mismatches, far.some(1)[0])).value_or(*region);
    return regional_causes(request, *region, false);
  }
  return narrow_values(examination.patch());
}

bool is_beyond_chance(const Fault& fault, double surprise, const OutputPatch& patch,
                      std::int64_t mismatches) {
  const std::int64_t seen = patch.mismatches().count;
  // Where few terms matter to each sum, one unit's chain is often another's promotion, element for element.
  if (fault.kind == Fault::Kind::foreign)
    return surprise >= 4 * convicting_surprise && 2 * seen > patch.got().size();
  // The patch holds only some of the differing elements, and the rerun has met them all.
  return surprise >= 2 * telling_surprise &&
         surprise * static_cast<double>(mismatches) >= convicting_surprise * static_cast<double>(seen);
}

}  // namespace

Diagnosis find_causes(const CheckRequest& request, const Tensor& golden,
                      const std::function<bool()>& breaks_bounds) {
  const ElementMask mismatches = mismatches_of(request.got, golden);
  if (mismatches.count == 0) return {};
  Examination examination(request, patch_around(request.problem, request.got, mismatches, request.execution));
  Confirmation confirmation(request);
  const auto holds = [&](const Fault& fault) { return confirmation.holds(fault); };
  Faults fits = examination.exact_fits(holds);
  if (fits.empty()) fits = examination.fits_with_schedule(holds);

  Diagnosis diagnosis{.causes = confirmation.causes()};
  if (!fits.empty() && fits[0].kind == Fault::Kind::legal) return diagnosis;
  const double surprise = fits.empty() ? 0 : examination.panel().surprise();
  diagnosis.convicts =
      !fits.empty() && is_beyond_chance(fits[0], surprise, examination.patch(), mismatches.count);
  if (diagnosis.convicts) return diagnosis;
  if (breaks_bounds()) {
    if (fits.empty()) diagnosis.causes = likely_causes(request, golden, mismatches, examination);
    return diagnosis;
  }
  if (fits.empty()) {
    // The bounds of an fp8 unit are wide enough for a lost term, but no rounding follows one term so closely.
    const Fault* near = examination.near_fit();
    if (near != nullptr && near->id == "missing-terms") diagnosis.causes = {near_cause(*near, "")};
    return diagnosis;
  }
  if (surprise < telling_surprise && mismatches.count < fewest_to_fit) return {};
  for (Report::Cause& cause : diagnosis.causes)
    cause.message += "; but a correct kernel may give the same by chance";
  return diagnosis;
}

}  // namespace lastbit::internal::diagnose
