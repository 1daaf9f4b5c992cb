#include "diagnose/search.hpp"

#include <fmt/core.h>

#include "diagnose/candidates.hpp"
#include "support/text.hpp"
#include "unit/loss.hpp"

namespace lastbit::internal::diagnose {
namespace {

// With fewer differing elements than this, a match may be chance, and is not worth a whole product yet.
constexpr std::int64_t telling_mismatches = 16;
constexpr std::size_t most_alike = 8;

class Search {
 public:
  explicit Search(const CheckRequest& request)
      : request_(request),
        blind_(request.problem, request.got, select_around(request.problem, {}), request.execution),
        runs_left_(spare_runs(request.problem) + 1) {}

  Recovery run() {
    if (blind_.mismatches().count >= telling_mismatches) {
      narrow_down(blind_);
      if (!left_.empty()) adopt(left_.front(), whole_output(left_.front()));
    }
    if (!chosen_) settle_for_nearest();
    while (differing_.count > 0 && runs_left_ > 0 && (!candidates_ || !left_.empty())) {
      narrow_down(around(differing_));
      if (left_.empty()) break;
      const Candidate next = left_.front();
      const Tensor output = whole_output(next);
      const ElementMask differing = mismatches_of(request_.got, output);
      if (differing.count == 0 ||
          (differing_.count >= 4 * telling_mismatches && 10 * differing.count <= differing_.count)) {
        adopt(next, output);
      } else {
        narrow_down(around(differing));
      }
    }
    if (request_.any_arch && differing_.count == 0 && !candidates_) {
      narrow_down(blind_);
      adopt(left_.front(), result_.golden);
    }
    describe();
    return result_;
  }

 private:
  [[nodiscard]] OutputPatch around(const ElementMask& marks) const {
    return patch_around(request_.problem, request_.got, marks, request_.execution);
  }

  // Keeps the candidates that give this patch and all before it.
  void narrow_down(const OutputPatch& patch) {
    if (!candidates_) {
      candidates_.emplace(request_, blind_);
      left_ = candidates_->all();
    }
    patches_.insert(patches_.begin(), patch);
    verified_ = 0;
    std::erase_if(left_, [&](const Candidate& candidate) {
      // Where the data tells little apart, thousands would pass; the rest wait for a sharper patch.
      if (verified_ > 3 * most_alike) return false;
      const Variant variant = candidates_->variant(candidate);
      const bool gives =
          std::ranges::all_of(patches_, [&](const OutputPatch& one) { return one.is_given_by(variant); });
      verified_ += gives ? 1 : 0;
      return !gives;
    });
  }

  [[nodiscard]] Problem variant_problem(const Candidate& candidate) const {
    const Variant variant = candidates_->variant(candidate);
    Problem problem = request_.problem;
    if (variant.reindex) variant.reindex(problem);
    variant.alter(problem);
    return problem;
  }

  Tensor whole_output(const Candidate& candidate) {
    --runs_left_;
    return solve(variant_problem(candidate), request_.execution);
  }

  void adopt(const Candidate& candidate, const Tensor& output) {
    chosen_ = candidate;
    is_guess_ = false;
    result_.problem = variant_problem(candidate);
    result_.golden = output;
    differing_ = mismatches_of(request_.got, output);
  }

  // With no match, the verdict still needs the conversion of f32 inputs and the unit, which no bound covers.
  void settle_for_nearest() {
    result_.problem = request_.problem;
    const bool converts = request_.problem.instruction.unit->info.a == formats::tf32;
    if (blind_.mismatches().count > 0 && (converts || request_.any_arch)) {
      if (!candidates_) narrow_down(blind_);
      if (const std::optional<Candidate> nearest = nearest_chain()) {
        adopt(*nearest, solve(variant_problem(*nearest), request_.execution));
        is_guess_ = request_.any_arch;
        return;
      }
    }
    result_.golden = solve(result_.problem, request_.execution);
    differing_ = mismatches_of(request_.got, result_.golden);
  }

  // Of the units, that which loses most, so that a kernel is called wrong only if it is so on any.
  [[nodiscard]] std::optional<Candidate> nearest_chain() const {
    const auto distance = [&](const Candidate& candidate) {
      return blind_.distance(candidates_->variant(candidate)).value_or(Distance{.mean = 64}).mean;
    };
    Candidate best = candidates_->all().front();
    const auto offer_if_far_nearer = [&](const Candidate& other) {
      const double before = distance(best);
      if (distance(other) < before - std::min(1.0, before / 3)) best = other;
    };
    const std::vector<Family>& families = candidates_->families();
    const auto loss = [&](std::size_t family) { return losses_of(families[family][0]); };
    for (std::size_t family = 1; request_.any_arch && family < families.size(); ++family) {
      if (loss(family).term > loss(best.family).term) best.family = family;
    }
    for (std::size_t family = 0; request_.any_arch && family < families.size(); ++family) {
      if (loss(family).flushes_subnormals) offer_if_far_nearer({family, best.schedule});
    }
    if (!request_.schedule_stated && !best.schedule.tf32 &&
        request_.problem.instruction.unit->info.a == formats::tf32) {
      for (const auto mode : {Schedule::Tf32::rna, Schedule::Tf32::rne, Schedule::Tf32::split}) {
        Candidate converted = best;
        converted.schedule.tf32 = mode;
        offer_if_far_nearer(converted);
      }
    }
    if (best.family == 0 && best.schedule == request_.problem.schedule) return std::nullopt;
    return best;
  }

  void describe() {
    if (differing_.count > 0 && candidates_ && candidates_->is_cut_short()) {
      result_.warnings.push_back(fmt::format("the search stopped after the {} commonest schedules",
                                             grouped(std::ssize(candidates_->all()))));
    }
    if (differing_.count > 0 && request_.any_arch) {
      result_.warnings.push_back(fmt::format("no architecture gives every bit, so it is judged as {}",
                                             result_.problem.instruction.unit->info.name));
    }
    if (!chosen_ || (is_guess_ && differing_.count > 0)) return;
    result_.found = true;
    const std::vector<std::string> own = candidates_->flags(*chosen_);
    result_.flags = own.front();
    if (differing_.count > 0) return;
    result_.alike.assign(own.begin() + 1, own.end());
    add_alike();
  }

  void add_alike() {
    std::size_t listed = 0;
    std::vector<bool> family_listed(candidates_->families().size());
    family_listed[chosen_->family] = true;
    for (const Candidate& candidate : std::span(left_).first(verified_)) {
      const std::vector<std::string> flags = candidates_->flags(candidate);
      const bool new_unit = request_.any_arch && !family_listed[candidate.family];
      if (flags.front() == result_.flags || (listed >= most_alike && !new_unit)) continue;
      if (!blind_.is_whole() &&
          retry(candidates_->variant(candidate), request_.problem, request_.got, request_.execution, 0x1p27)
                  .mismatches > 0)
        continue;
      result_.alike.insert(result_.alike.end(), flags.begin(), new_unit ? flags.end() : flags.begin() + 1);
      family_listed[candidate.family] = true;
      ++listed;
    }
  }

  const CheckRequest& request_;
  OutputPatch blind_;
  std::int64_t runs_left_;
  std::optional<Candidates> candidates_;
  std::vector<OutputPatch> patches_;
  std::vector<Candidate> left_;
  std::size_t verified_ = 0;  // How many of them, from the first, gave every patch.
  std::optional<Candidate> chosen_;
  bool is_guess_ = false;  // The unit was chosen for its loose bound, and not for its bits.
  Recovery result_;
  ElementMask differing_;  // From the golden output so far.
};

}  // namespace

Recovery recover(const CheckRequest& request) { return Search(request).run(); }

}  // namespace lastbit::internal::diagnose
