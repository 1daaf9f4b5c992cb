#include "diagnose/search.hpp"

#include <fmt/core.h>

#include <cmath>

#include "diagnose/legal_orders.hpp"
#include "diagnose/nearest.hpp"
#include "diagnose/sieve.hpp"
#include "diagnose/stream_search.hpp"
#include "diagnose/thresholds.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// The same sums before the output cast, where orders differ most.
Variant unrounded(const Variant& variant) {
  return followed_by(variant,
                     {.alter = [](Problem& problem) { problem.out_format = problem.work_format(); }});
}

class Search {
 public:
  explicit Search(const CheckRequest& request)
      : request_(request),
        blind_(request.problem, request.got, select_around(request.problem, {}), request.execution),
        runs_left_(spare_runs(request.problem) + 1) {}

  Recovery run() {
    if (!request_.any_arch && is_far_off(blind_) && LegalOrders(blind_).is_gross()) {
      settle_for_nearest();
      if (differing_.count == 0 ||
          mismatches_of(blind_.got(), part_of(result_.golden, blind_.selection())).count >
              blind_.got().size() / 2) {
        describe();
        return result_;
      }
    }
    if (blind_.mismatches().count >= thresholds::telling_mismatches) {
      if (const std::optional<Candidate> first = sieve().next()) adopt(*first, whole_output(*first));
    }
    if (!chosen_) settle_for_nearest();
    if (differing_.count > 0 && !blind_.is_whole() && !sieve().has_refuted_all())
      sieve().add(around(differing_));
    while (differing_.count > 0 && runs_left_ > 0) {
      const std::optional<Candidate> next = sieve().next();
      if (!next) break;
      const Tensor output = whole_output(*next);
      const ElementMask differing = mismatches_of(request_.got, output);
      const bool far_fewer =
          differing_.count >= 4 * thresholds::telling_mismatches && 10 * differing.count <= differing_.count;
      if (differing.count == 0 || far_fewer) adopt(*next, output);
      if (differing.count > 0) sieve().add(around(differing));
    }
    if (differing_.count > 0 && request_.search && !request_.any_arch) {
      if (const auto streamed = recover_stream_k(request_, result_.problem, differing_, blind_))
        return *streamed;
    }
    if (request_.any_arch && differing_.count == 0 && !chosen_) {
      if (const std::optional<Candidate> first = sieve().next(); first && first->order == 0)
        adopt(*first, result_.golden);
    }
    describe();
    return result_;
  }

 private:
  [[nodiscard]] OutputPatch around(const ElementMask& marks) const {
    return patch_around(request_.problem, request_.got, marks, request_.execution);
  }

  // Made on first use, since most outputs are exact as stated.
  Sieve& sieve() {
    if (sieve_) return *sieve_;
    candidates_.emplace(request_, blind_.problem(), Candidates::Breadth::all);
    sieve_.emplace(*candidates_).add(blind_);
    return *sieve_;
  }

  Tensor whole_output(const Candidate& candidate) {
    --runs_left_;
    return solve(candidates_->problem_of(candidate), request_.execution);
  }

  void set_golden(const Tensor& output) {
    result_.golden = output;
    differing_ = mismatches_of(request_.got, output);
  }

  void adopt(const Candidate& candidate, const Tensor& output) {
    chosen_ = candidate;
    result_.problem = candidates_->problem_of(candidate);
    set_golden(output);
  }

  void settle_for_nearest() {
    Problem& problem = result_.problem = nearest_model(request_, blind_);
    set_golden(solve(problem, request_.execution));
    if (differing_.count > 0 && request_.search && request_.latitude.overflow_open &&
        looks_saturated(request_.got, result_.golden)) {
      problem.out_overflow = Overflow::saturate;
      set_golden(solve(problem, request_.execution));
    }
    settle_tf32_ties();
  }

  // One word in 8,192 is a tie, so a patch seldom shows which way they go.
  void settle_tf32_ties() {
    using enum Schedule::Tf32;
    const std::optional<Schedule::Tf32> mode = result_.problem.schedule.tf32;
    if (differing_.count == 0 || request_.stated.tf32 || request_.problem.kernel) return;
    if (mode != rna && mode != rne) return;
    Problem other = result_.problem;
    other.schedule.tf32 = mode == rna ? rne : rna;
    const Tensor output = solve(other, request_.execution);
    if (distance_of(request_.got, output).mean >= distance_of(request_.got, result_.golden).mean) return;
    result_.problem = other;
    set_golden(output);
  }

  void describe() {
    if (differing_.count > 0 && candidates_ && candidates_->is_cut_short()) {
      result_.warnings.push_back(fmt::format("the search stopped after the {} commonest orders",
                                             grouped(std::ssize(candidates_->orders()))));
    }
    if (differing_.count > 0 && request_.any_arch) {
      result_.warnings.push_back(fmt::format("no architecture gives every bit, so it is judged as {}",
                                             result_.problem.instruction.unit->info.name));
    }
    if (!chosen_) return name_finish();
    const std::vector<std::string> own = candidates_->flags(*chosen_);
    result_.flags = own.front();
    result_.found = true;
    const Order& order = candidates_->orders()[chosen_->order];
    result_.names_order = request_.any_arch || order.family != 0 || order.term_order ||
                          order_of(result_.problem.schedule) != order_of(request_.problem.schedule);
    if (differing_.count > 0) return;
    result_.alike.assign(own.begin() + 1, own.end());
    const bool has_rival = add_alike();
    const bool by_chance = is_chance();
    // Where nearly every order is exact, one that gives many whole sums is worth showing, if not naming.
    const bool shows_sums =
        !has_narrow_output(request_.problem) && request_.got.size() >= thresholds::fewest_to_show_order;
    if (by_chance && !shows_sums) return withhold();
    result_.undetermined =
        (result_.names_order && (has_rival || by_chance || has_rival_start())) || add_rival_finish();
  }

  // A narrow output hides most of an epilogue, so flags that fit it may still miss the kernel's f32 sums.
  bool add_rival_finish() {
    const std::vector<Finish>& finishes = candidates_->finishes();
    const Finish& own = finishes[chosen_->finish];
    const bool names_scales = own.scale_order != finishes[0].scale_order;
    if (!has_narrow_output(request_.problem) || !(result_.names_order || names_scales)) return false;
    for (Candidate other{chosen_->order, 0}; other.finish < finishes.size(); ++other.finish) {
      const Finish& finish = finishes[other.finish];
      if ((candidates_->finishes_for(other.order) >> other.finish) % 2 == 0 ||
          finish.overflow != own.overflow ||
          (!result_.names_order && finish.scale_order == own.scale_order)) {
        continue;
      }
      const Variant variant = candidates_->variant(other);
      if (!blind_.is_given_by(variant) || !has_other_sums(variant) || !gives_wide_sample(variant)) continue;
      result_.alike.insert(result_.alike.begin(), candidates_->flags(other).front());
      return result_.names_order = true;
    }
    return false;
  }

  // Nor need it show whether C or the bias started the accumulator.
  bool has_rival_start() {
    if (!has_narrow_output(request_.problem) || !request_.latitude.epilogue_open) return false;
    auto forms = starting_forms(request_.problem);
    if (!forms.empty()) forms.emplace_back(Schedule::Epilogue::fma_alpha);
    return std::ranges::any_of(forms, [&](const auto& form) {
      const Variant variant =
          followed_by(candidates_->variant(*chosen_),
                      {.alter = [form](Problem& problem) { problem.schedule.epilogue = form; }});
      return blind_.is_given_by(variant) && has_other_sums(variant) && gives_wide_sample(variant);
    });
  }

  // Whether an f32 output would tell this variant from the chosen one.
  bool has_other_sums(const Variant& variant) {
    if (!chosen_sums_) chosen_sums_ = blind_.rerun(unrounded(candidates_->variant(*chosen_)));
    const std::optional<Tensor> sums = blind_.rerun(unrounded(variant));
    return !sums || !chosen_sums_ || mismatches_of(*chosen_sums_, *sums).count > 0;
  }

  [[nodiscard]] bool gives_wide_sample(const Variant& variant) const {
    return blind_.is_whole() ||
           retry(variant, request_.problem, request_.got, request_.execution, 0x1p26).mismatches == 0;
  }

  // Without what the nearest model may choose as well.
  [[nodiscard]] static Schedule order_of(Schedule schedule) {
    schedule.epilogue.reset();
    schedule.scale_order.reset();
    schedule.tf32.reset();
    return schedule;
  }

  void name_finish() {
    result_.flags = flags_of(result_.problem, request_.latitude);
    result_.found = result_.flags != flags_of(request_.problem, request_.latitude);
    // Without the sums, an output shows that the scales came in turn, but not which came first.
    result_.undetermined = result_.problem.schedule.scale_order != request_.problem.schedule.scale_order;
  }

  [[nodiscard]] double needed_bits() const {
    return std::log2(static_cast<double>(candidates_->orders().size())) + thresholds::naming_bits;
  }

  [[nodiscard]] bool is_chance() {
    order_bits_ = bits_against_unrelated_orders(result_.problem, request_.got, request_.execution);
    return order_bits_ < needed_bits();
  }

  // The order could be any. What follows the sum is still named where the output shows it by itself.
  void withhold() {
    const Problem fitting = result_.problem;
    const std::string fitting_flags = result_.flags;
    Problem& named = result_.problem = request_.problem;
    named.out_overflow = fitting.out_overflow;
    if (fitting.schedule.epilogue == Schedule::Epilogue::fma_alpha_zero)
      named.schedule.epilogue = fitting.schedule.epilogue;
    if (request_.any_arch) named.instruction = fitting.instruction;
    if (shows_finish(fitting)) {
      named.schedule.tf32 = fitting.schedule.tf32;
      named.schedule.scale_order = fitting.schedule.scale_order;
      if (!fitting.schedule.scale_at) named.schedule.epilogue = fitting.schedule.epilogue;
    }
    name_finish();
    result_.names_order = false;
    if (result_.flags == fitting_flags) return;
    result_.undetermined = true;
    result_.withheld_instruction = fitting.instruction;
    result_.alike.insert(result_.alike.begin(), fitting_flags);
  }

  [[nodiscard]] bool shows_finish(Problem fitting) const {
    Schedule& schedule = fitting.schedule;
    const Schedule before = schedule;
    schedule.tf32 = request_.problem.schedule.tf32;
    schedule.epilogue = request_.problem.schedule.epilogue;
    schedule.scale_order = request_.problem.schedule.scale_order;
    if (schedule == before) return false;
    const double bits = bits_against_unrelated_orders(fitting, request_.got, request_.execution);
    return bits - order_bits_ >=
           std::log2(static_cast<double>(candidates_->finishes().size())) + thresholds::naming_bits;
  }

  // Lists what else gives the output. Returns whether an f32 output would have told any from the chosen one.
  bool add_alike() {
    const bool narrow = has_narrow_output(request_.problem);
    bool has_rival = false;
    std::size_t listed = 0;
    std::size_t seen = 0;
    std::vector<bool> family_listed(candidates_->families().size());
    family_listed[candidates_->orders()[chosen_->order].family] = true;
    const auto after = [&](const Candidate& one) { return sieve().next(one.order + 1); };
    for (auto other = after(*chosen_); other && ++seen <= 3 * thresholds::most_alike; other = after(*other)) {
      const std::size_t family = candidates_->orders()[other->order].family;
      const bool new_unit = request_.any_arch && !family_listed[family];
      const bool full = listed >= thresholds::most_alike && !new_unit;
      if (full && (has_rival || !narrow) && !request_.any_arch) break;
      const std::vector<std::string> flags = candidates_->flags(*other);
      if (flags.front() == result_.flags || std::ranges::count(result_.alike, flags.front()) > 0) continue;
      const Variant variant = candidates_->variant(*other);
      if (!gives_wide_sample(variant)) continue;
      has_rival = has_rival || (narrow && has_other_sums(variant));
      if (full) continue;
      result_.alike.insert(result_.alike.end(), flags.begin(), new_unit ? flags.end() : flags.begin() + 1);
      family_listed[family] = true;
      ++listed;
    }
    return has_rival;
  }

  const CheckRequest& request_;
  OutputPatch blind_;
  std::int64_t runs_left_;
  std::optional<Candidates> candidates_;
  std::optional<Sieve> sieve_;
  std::optional<Candidate> chosen_;
  std::optional<Tensor> chosen_sums_;
  double order_bits_ = 0;
  Recovery result_;
  ElementMask differing_;  // From the golden output so far.
};

}  // namespace

Recovery recover(const CheckRequest& request) { return Search(request).run(); }

}  // namespace lastbit::internal::diagnose
