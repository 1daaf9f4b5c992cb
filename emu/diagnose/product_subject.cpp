#include "diagnose/product_subject.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "diagnose/likely_causes.hpp"
#include "diagnose/thresholds.hpp"
#include "diagnose/true_sums.hpp"
#include "unit/loss.hpp"
#include "unit/select.hpp"

namespace lastbit::internal::diagnose {
namespace {

// What it takes to write down the differing elements, in bits. A zero, a NaN or a repeated value is a result
// of many faults, so there only the pattern of places counts.
double bits_in_errors(const OutputPatch& patch) {
  const Format& format = patch.got().format();
  std::set<std::uint64_t> seen;
  double bits = 0;
  for (const std::int64_t index : patch.mismatches().some(patch.got().size())) {
    const std::uint64_t code = patch.got().bits(index);
    const Number number = decode(code, format);
    if (!number.is_finite() || number.is_zero() || !seen.insert(code).second) continue;
    const std::uint64_t want = patch.golden().bits(index);
    bits += std::bit_width(code > want ? code - want : want - code);
  }
  const auto size = static_cast<double>(patch.got().size());
  const auto differing = static_cast<double>(patch.mismatches().count);
  for (const double count : {differing, size - differing})
    bits += count == 0 ? 0 : count * std::log2(size / count);
  return bits;
}

// The patch holds only some of the differing elements, and a rerun meets them all.
double over_all(double bits, const OutputPatch& patch, const ElementMask& mismatches) {
  if (bits < thresholds::telling_bits) return bits;
  return bits * static_cast<double>(mismatches.count) / static_cast<double>(patch.mismatches().count);
}

Weight weight_of_fit(const Fault& fault, const OutputPatch& patch, double patch_bits,
                     const ElementMask& mismatches, double naming_bits) {
  const double bits = over_all(patch_bits, patch, mismatches);
  const bool decisive = fault.kind == Fault::Kind::foreign
                            ? patch_bits >= thresholds::foreign_deciding_bits &&
                                  2 * patch.mismatches().count > patch.got().size()
                            : bits >= thresholds::deciding_bits;
  if (decisive) return Weight::decisive;
  // Short of that, a correct kernel must not be given a fault; only another sound one, or a legal choice.
  const bool is_sound = fault.kind == Fault::Kind::foreign || fault.kind == Fault::Kind::legal;
  return is_sound && bits >= std::max(naming_bits, thresholds::deciding_bits) ? Weight::telling
                                                                              : Weight::chance;
}

// Where a unit loses next to nothing, its bits are those of any f32 kernel with the same slices, such as a
// BLAS.
bool is_like_scalar_sums(const Fault& fault, const OutputPatch& patch) {
  const Variant scalar{.alter = [](Problem& problem) {
    problem.instruction =
        select_instruction(problem.instruction.unit->info.arch, "fma", formats::f32, formats::f32, {});
    problem.schedule.widen = formats::f32;
  }};
  const Problem& problem = patch.problem();
  if (problem.a.format().bytes() > 2 || problem.instruction.is_scaled() ||
      problem.instruction.accumulator() != formats::f32)
    return false;
  const std::optional<Tensor> output = patch.rerun(followed_by(fault.variant, scalar));
  return output && mismatches_of(patch.got(), *output).count < thresholds::telling_mismatches;
}

// To refute a guess on one element. Another schedule alone finds its chains in a cache.
double guess_steps(const Problem& problem, const Fault& fault) {
  const bool is_cached = !fault.flags.empty() || fault.id == "rounded-scales";
  return static_cast<double>(problem.k) * (fault.variant.cost > 1 ? 60 : (is_cached ? 4 : 40)) + 6000;
}

void mention_schedule(Fault& fault, const std::string& flags) {
  fault.message += ", under a schedule such as " + (flags.empty() ? "one chain" : flags);
  // A flag of the fault's own would come twice.
  const bool clashes =
      fault.flags.empty() || flags.find(fault.flags.substr(0, fault.flags.find(' '))) != std::string::npos;
  fault.flags = clashes ? "" : joined_flags({fault.flags, flags});
}

}  // namespace

ProductSubject::ProductSubject(const CheckRequest& request, const Tensor& golden)
    : request_(request),
      golden_(golden),
      mismatches_(mismatches_of(request.got, golden)),
      reruns_left_(8 + spare_runs(request.problem)) {}

FaultSearch& ProductSubject::search() {
  if (!search_)
    search_.emplace(request_, patch_around(request_.problem, request_.got, mismatches_, request_.execution));
  return *search_;
}

bool ProductSubject::is_worth_every_guess() { return spare_runs(request_.problem) == 1 || breaks_bounds(); }

void ProductSubject::propose(Round round, const Offer& offer) {
  if (mismatches_.count == 0) return;  // Only the bits of NaNs differ.
  if (!is_worth_every_guess()) {
    // No fit could be told from chance, so none would be named.
    if (mismatches_.count < thresholds::telling_bits) return;
    const double most = search().legal_orders().most_evidence_bits();
    if (over_all(most, search().patch(), mismatches_) < thresholds::deciding_bits) return;
  }
  if (round == Round::alone) {
    propose_alone(offer);
  } else if ((request_.search || request_.any_arch) && propose_on_true_sums(offer)) {
    propose_with_schedules(offer);
  }
}

// In a narrow output, every accurate order looks like the true sum, whether or not a flag can state it.
bool ProductSubject::propose_on_true_sums(const Offer& offer) {
  if (!has_narrow_output(request_.problem) || !request_.problem.instruction.accumulator().is_float())
    return true;
  for (Fault fault : search().faults()) {
    const bool changes_sum = fault.id == "narrow-accumulator" || fault.variant.run || fault.variant.view;
    if (fault.kind != Fault::Kind::subtle || changes_sum) continue;
    fault.variant = followed_by(fault.variant, with_true_sums());
    fault.variant.cost = 2;
    fault.message += ", on sums that are as good as exact";
    fault.flags.clear();
    if (!offer(guess_of(fault, std::nullopt))) return false;
  }
  return true;
}

void ProductSubject::propose_alone(const Offer& offer) {
  // A running sum in 16 bits is slow to rerun, and only a unit that keeps about as few could hide it.
  const bool tries_slow = is_worth_every_guess() ||
                          losses_of(request_.problem.instruction).result > 0x1p-16 ||
                          request_.problem.out_format.bytes() == 1;
  const bool is_gross = search().legal_orders().is_gross();
  // The residual must keep most of the budget.
  const double reserve = request_.budget->left() * 0.6;
  for (const Fault& fault : search().faults()) {
    const bool is_rare_rounding = fault.kind == Fault::Kind::foreign ||
                                  (fault.kind == Fault::Kind::exact_only && fault.id == "narrow-partials");
    if ((!tries_slow && fault.variant.cost > 1) || (is_gross && is_rare_rounding)) continue;
    if (fault.kind == Fault::Kind::arguable && !breaks_bounds()) continue;
    if (!request_.budget->allows_more(reserve)) return;
    request_.budget->spend(guess_steps(request_.problem, fault));
    if (!offer(guess_of(fault, std::nullopt))) return;
  }
}

std::vector<ProductSubject::ScheduledFault> ProductSubject::faults_to_schedule() {
  using enum Candidates::Breadth;
  constexpr std::size_t most_promising = 3;
  std::vector<ScheduledFault> tries;
  if (!is_worth_every_guess()) {
    for (const Fault& fault : search().faults()) {
      if (fault.kind == Fault::Kind::subtle) tries.push_back({&fault, usual});
    }
    return tries;
  }
  const OutputPatch& patch = search().patch();
  const double before = distance_of(patch.got(), patch.golden()).mean;
  for (std::size_t rank = 0; const auto& [distance, fault] : search().ranked()) {
    // A fault that leaves a gross error does so under every schedule.
    if (search().legal_orders().is_gross() &&
        distance > search().legal_orders().noise().mean + thresholds::gross_gap &&
        fault->id != "narrow-accumulator")
      continue;
    const bool promising = rank++ < most_promising && distance < thresholds::promising_share * before;
    if (promising || fault->kind == Fault::Kind::subtle)
      tries.push_back({fault, promising && rank == 1 ? all : common});
  }
  return tries;
}

void ProductSubject::propose_with_schedules(const Offer& offer) {
  const OutputPatch& patch = search().patch();
  for (std::optional<Candidates::Breadth> made; const auto& [fault, breadth] : faults_to_schedule()) {
    if (made != breadth) candidates_.emplace(request_, patch.problem(), *(made = breadth));
    for (std::size_t order = 1; order < candidates_->orders().size(); ++order) {
      if (candidates_->orders()[order].term_order && fault->variant.reindex) continue;
      if (!request_.budget->allows_more()) return;
      request_.budget->spend(guess_steps(request_.problem, *fault));
      const Variant schedule = candidates_->variant({order, 0});
      Fault both = *fault;
      both.variant = followed_by(schedule, fault->variant);
      const bool fits = patch.is_given_by(both.variant);
      if (fits) mention_schedule(both, candidates_->flags({order, 0}).front());
      if (!offer(fits ? guess_of(both, schedule) : Guess{.rerun = [] { return Fit::none; }})) return;
    }
  }
}

Guess ProductSubject::guess_of(const Fault& fault, const std::optional<Variant>& schedule) {
  std::vector ids{fault.id};
  if (!fault.other_id.empty()) ids.push_back(fault.other_id);
  return {.ids = ids,
          .message = fault.message,
          .flags = fault.flags,
          .is_legal = fault.kind == Fault::Kind::legal,
          .rerun = [this, variant = fault.variant] { return fit_of(variant); },
          .weigh = [this, fault, schedule](std::int64_t guesses) { return weigh(fault, schedule, guesses); }};
}

// The first to fit is run on everything, unless it is far slower than the model. Others get a wide sample.
Fit ProductSubject::fit_of(const Variant& variant) {
  constexpr double wide_sample = 0x1p28;
  if (reruns_left_ <= 0 || !search().patch().is_given_by(variant)) return Fit::none;
  --reruns_left_;
  const std::int64_t size = request_.got.size();
  const auto run = [&](double products) {
    if (search().patch().is_whole()) return Rerun{.elements = size};
    return retry(variant, request_.problem, request_.got, request_.execution, products);
  };
  Rerun rerun = run(wide_sample);
  if (rerun.mismatches == 0 && rerun.elements < size && !has_fit_) {
    const double everything = 2 * static_cast<double>(size) * static_cast<double>(request_.problem.k + 1);
    rerun = run(variant.cost > 1 ? 64 * wide_sample : everything);
    if (rerun.mismatches > 0 && spare_runs(request_.problem) == 1) reruns_left_ = 0;
  }
  if (rerun.mismatches > 0) return Fit::none;
  has_fit_ = true;
  return rerun.elements == size ? Fit::everything : Fit::sample;
}

Weight ProductSubject::weigh(const Fault& fault, const std::optional<Variant>& schedule,
                             std::int64_t guesses) {
  if (fault.kind == Fault::Kind::foreign && is_like_scalar_sums(fault, search().patch()))
    return Weight::chance;
  const double naming_bits = std::log2(static_cast<double>(guesses)) + thresholds::naming_bits;
  const auto weigh_on = [&](const OutputPatch& patch, const LegalOrders& legal,
                            const ElementMask& mismatches) {
    const Weight weight = weight_of_fit(fault, patch, legal.evidence_bits(), mismatches, naming_bits);
    // In an output that is wrong anyway, no correct kernel is the rival, but another fault.
    const bool tells = weight == Weight::chance && bits_in_errors(patch) >= naming_bits && breaks_bounds();
    return tells ? Weight::telling : weight;
  };
  if (!schedule) return weigh_on(search().patch(), search().legal_orders(), mismatches_);

  // The schedule's share of the fit is no evidence of the fault.
  Problem faultless = request_.problem;
  if (schedule->reindex) schedule->reindex(faultless);
  schedule->alter(faultless);
  const Selection wide = select_around(faultless, {}, {}, 8 * patch_side(faultless));
  const bool is_large = spare_runs(faultless) == 1;
  const Tensor got = is_large ? part_of(request_.got, wide) : request_.got;
  if (is_large) faultless = part_of(faultless, wide);
  const std::optional<Tensor> output = output_with({}, faultless, request_.execution);
  const ElementMask mismatches = output ? mismatches_of(got, *output) : ElementMask{};
  if (mismatches.count == 0) return Weight::chance;
  const OutputPatch patch = patch_around(faultless, got, mismatches, request_.execution);
  return weigh_on(patch, LegalOrders(patch), mismatches);
}

Explanation ProductSubject::solve_residual() {
  // Each line of an operand is held in doubles, and a few elements show nothing.
  constexpr std::int64_t longest_sum = 1 << 21;
  const std::int64_t k = request_.problem.k;
  if (mismatches_.count == 0 || k == 0 || k > longest_sum || request_.got.size() < 3 ||
      !is_worth_every_guess())
    return {};
  Explanation solved = reader_.emplace(request_, golden_).solved_causes();
  // A guess that leaves only rounding noise says more.
  if (reader_->leaves_most_open() && search().near_fit() != nullptr) return {};
  // Only the bounds, or every bit, can say that there is a fault at all.
  return solved.decides_verdict || solved.causes.empty() || breaks_bounds() ? solved : Explanation{};
}

std::vector<Report::Cause> ProductSubject::estimate_causes() {
  if (mismatches_.count == 0) return {};
  std::vector<Report::Cause> likely =
      likely_causes(request_, golden_, mismatches_, search(), [this] { return pooled_cause(); });
  if (!reader_ || (!likely.empty() && likely[0].id != "bad-region")) return likely;
  Explanation shown = reader_->symptoms(false);
  if (shown.causes.empty() && (likely.empty() || !likely[0].message.starts_with(uniform_region_text)))
    shown = reader_->symptoms(true);
  sketches_ = shown.sketches;
  std::ranges::copy(likely, std::back_inserter(shown.causes));
  return shown.causes.empty() ? reader_->scattered_errors() : shown.causes;
}

}  // namespace lastbit::internal::diagnose
