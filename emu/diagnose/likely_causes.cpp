#include "diagnose/likely_causes.hpp"

#include <fmt/core.h>

#include "diagnose/region.hpp"
#include "diagnose/thresholds.hpp"

namespace lastbit::internal::diagnose {
namespace {

Report::Cause near_cause(const Fault& fault, const std::string& where) {
  return {
      .id = fault.id,
      .message = fmt::format("{}{}; on a sample, only rounding noise then remains", fault.message, where)};
}

bool gives_marked(const Fault& fault, const CheckRequest& request, const ElementMask& marks) {
  if (fault.variant.view || fault.variant.cost > 1) return false;
  const std::optional<Tensor> output = output_with(fault.variant, request.problem, request.execution);
  if (!output) return false;
  const ElementMask differing = mismatches_of(request.got, *output);
  for (std::size_t i = 0; i < marks.marked.size(); ++i) {
    if (marks.marked[i] && differing.marked[i]) return false;
  }
  return true;
}

std::vector<Report::Cause> regional_causes(const CheckRequest& request, const Region& region,
                                           bool rest_is_exact) {
  const bool is_all = region.marks.count == request.got.size();
  const std::string rest = is_all          ? ""
                           : rest_is_exact ? "; every other element is exact"
                                           : "; the others are as near as another order may leave them";
  if (!region.content.empty()) {
    return {{.id = "bad-region",
             .message = fmt::format("{} {} in {}{}", uniform_region_text, region.content, region.place, rest),
             .confirmed = rest_is_exact && 2 * region.marks.count <= request.got.size()}};
  }
  std::vector<Report::Cause> causes;
  const Problem& problem = request.problem;
  FaultSearch inside(
      request, OutputPatch(problem, request.got, select_around(problem, {}, region.core), request.execution));
  const std::string where = ", but only in " + region.place;
  const auto fit = std::ranges::find_if(inside.faults(), [&](const Fault& fault) {
    return fault.kind != Fault::Kind::legal && inside.patch().is_given_by(fault.variant);
  });
  if (fit != inside.faults().end() &&
      inside.legal_orders().evidence_bits() >= thresholds::deciding_bits / 2) {
    causes.push_back({.id = fit->id,
                      .message = fit->message + where,
                      .confirmed = rest_is_exact && gives_marked(*fit, request, region.marks)});
  } else if (const Fault* near = inside.near_fit()) {
    causes.push_back(near_cause(*near, where));
  }
  causes.push_back(
      {.id = "bad-region", .message = fmt::format("the errors lie in {}{}", region.place, rest)});
  return causes;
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

// Whether the marks are only the largest errors of a fault that is everywhere.
bool has_strays(const ElementMask& far, const ElementMask& beyond_noise) {
  const std::int64_t n = far.shape[2];
  std::vector<bool> rows(far.shape[0] * far.shape[1]);
  std::vector<bool> columns(n);
  for (std::int64_t i = 0; i < std::ssize(far.marked); ++i) {
    if (far.marked[i]) rows[i / n] = columns[i % n] = true;
  }
  double outside = 0;
  double strays = 0;
  for (std::int64_t i = 0; i < std::ssize(far.marked); ++i) {
    if (rows[i / n] && columns[i % n]) continue;
    ++outside;
    strays += beyond_noise.marked[i] ? 1 : 0;
  }
  return strays > thresholds::stray_share * outside;
}

}  // namespace

std::vector<Report::Cause> likely_causes(const CheckRequest& request, const Tensor& golden,
                                         const ElementMask& mismatches, FaultSearch& search,
                                         const std::function<std::optional<Report::Cause>()>& pooled_cause) {
  const std::optional<Region> exact_region = region_of(request, mismatches);
  // In a single row or column, any elements at all make a region.
  const bool is_line = request.problem.m == 1 || request.problem.n == 1;
  if (!exact_region || (is_line && exact_region->content.empty())) {
    if (const std::optional<Report::Cause> pooled = pooled_cause()) return {*pooled};
  }
  const auto beyond_noise = [&](double gap) {
    return further_than(request.got, golden, search.legal_orders().noise().most + gap);
  };
  if (exact_region && exact_region->content.empty() && has_narrow_output(request.problem)) {
    if (const auto region = region_without_strays(request, mismatches, beyond_noise(thresholds::region_gap)))
      return regional_causes(request, *region, false);
  }
  if (exact_region) return regional_causes(request, *exact_region, true);
  if (const Fault* near = search.near_fit()) {
    // The patch was chosen for its errors, so a local fault fits it too. It would spoil one chosen blindly.
    const OutputPatch blind(request.problem, request.got, select_around(request.problem, {}),
                            request.execution);
    const double before = distance_of(blind.got(), blind.golden()).mean;
    if (blind.distance(near->variant).value_or(Distance{}).mean <= before) return {near_cause(*near, "")};
  }
  const ElementMask far = beyond_noise(thresholds::region_gap);
  std::optional<Region> region = region_of(request, far);
  if (region && !region->content.empty()) {
    // Where the golden value happens to lie near what fills the region, the element is bad but not far.
    region = region_of(request, holding(request.got, mismatches, far.some(1)[0])).value_or(*region);
  } else if (region && has_strays(far, beyond_noise(thresholds::clear_gain))) {
    region.reset();
  }
  return region ? regional_causes(request, *region, false) : std::vector<Report::Cause>{};
}

}  // namespace lastbit::internal::diagnose
