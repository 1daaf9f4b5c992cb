#include "diagnose/residual/reading.hpp"

#include <fmt/core.h>

#include "diagnose/region.hpp"
#include "diagnose/residual/confirm.hpp"
#include "diagnose/residual/moved_results.hpp"
#include "diagnose/words.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Pieces that explain less than this share of the bad elements yield to a symptom of them all.
constexpr double telling_share = 0.45;

// The first ids of all findings come before their other names.
Explanation explanation_of(const std::vector<Finding>& findings, bool confirmed, const std::string& remark) {
  Explanation explanation;
  for (const bool first_ids : {true, false}) {
    for (const Finding& finding : findings) {
      for (const std::string& id :
           first_ids ? std::span(finding.ids).first(1) : std::span(finding.ids).subspan(1)) {
        if (std::ranges::count(explanation.causes, id, &Report::Cause::id) > 0) continue;
        explanation.causes.push_back({id, finding.message + remark + usual_origin(id), confirmed});
      }
      if (first_ids && finding.sketch) explanation.sketches.push_back(*finding.sketch);
    }
  }
  return explanation;
}

std::string remark_on(const Confirmation& confirmation) {
  std::string remark =
      confirmation.schedule.empty() ? "" : ", under a schedule such as " + confirmation.schedule;
  if (confirmation.undetermined > 0)
    remark += fmt::format("; {} of the results rest on memory that was not given",
                          grouped(confirmation.undetermined));
  return remark;
}

}  // namespace

class ResidualReader::Work {
 public:
  Work(const CheckRequest& request, const Tensor& golden)
      : golden_(golden), residual_(request, golden, *request.budget), is_linear_(residual_.is_linear()) {}

  [[nodiscard]] bool has_bad_elements() const { return is_linear_ && residual_.bad().count > 0; }

  [[nodiscard]] bool leaves_most_open() const { return leaves_most_open_; }

  Explanation solved_causes(bool may_restore) {
    if (!has_bad_elements()) return {};
    search_.emplace(residual_);
    // Results from other places have nothing in common with the right ones, but for an addend.
    const bool may_be_moved = scene().likeness().weight < 0.7 + 3 * scene().likeness().error;
    if (may_be_moved) moved_ = find_moved_results(residual_, false);
    if (moved_ && moved_->explained <= 0.95) {
      const std::optional<Relocation> table = find_moved_results(residual_, true);
      if (table && table->explained > moved_->explained + 0.1) moved_ = table;
    }
    if (moved_ && moved_->explained + moved_->unwritten > 0.95 && moved_->explained > 0.25)
      return of_relocation();
    pieces_ = search_->single_faults();
    const bool is_one_rule = pieces_.pieces.size() == 1 && pieces_.share > 0.95 &&
                             pieces_.pieces[0].findings[0].ids[0] != "permuted-operand";
    if (may_be_moved && !is_one_rule && !moved_) moved_ = find_moved_results(residual_, true);
    if (moved_ && moved_->source && !is_one_rule &&
        moved_->explained + moved_->unwritten > std::min(pieces_.share, 0.95))
      return of_relocation();
    if (pieces_.share >= telling_share) return of_pieces();
    if (moved_) return of_relocation();
    const Pieces both = search_->two_faults();
    if (both.share >= telling_share) {
      pieces_ = both;
      // A tensor that is solved for may yet leave nothing at all.
      const bool can_do_better =
          both.pieces[0].leftover > 0 && (free_tensors(scene()) || free_lines(scene()));
      return can_do_better ? Explanation{} : of_pieces();
    }
    pieces_.partial = both.partial;
    return may_be_moved && may_restore ? of_restored_output() : Explanation{};
  }

  Explanation symptoms(bool is_weak) {
    if (!has_bad_elements()) return is_linear_ ? of_faint_errors(is_weak) : Explanation{};
    if (Explanation special = is_weak ? Explanation{} : first_symptom(std::array{special_values}, scene());
        !special.causes.empty() || holds_one_value())
      return special;
    // A few bad elements may be only the largest of many faint errors.
    const bool is_sparse = 2 * scene().area().size() < residual_.slab_at(scene().sheet().place(0)).size();
    if (Explanation faint = !is_weak && is_sparse ? of_faint_errors(false) : Explanation{};
        !faint.causes.empty())
      return faint;
    if (!is_weak) {
      return first_symptom(std::array{other_layout, bad_border, narrow_roundings, free_tensors, free_lines,
                                      function_of_result, weighted_terms, free_blocks, code_table},
                           scene());
    }
    Explanation found = first_symptom(
        std::array{other_matrices, replaced_terms, uncorrelated_tensors, repeated_lines, scattered_operand},
        scene());
    if (found.causes.empty() && !pieces_.pieces.empty()) return of_pieces();
    if (found.causes.empty() && pieces_.partial)
      return explanation_of({*pieces_.partial}, false, "; that explains only a part of the error");
    for (const Area& area : found.causes.empty() && scene().likeness().weight > 0.2 ? search_->main_tiles()
                                                                                    : std::vector<Area>{}) {
      if (!residual_.budget().allows_more()) break;
      Scene tile(residual_, residual_.formula(), area);
      found = first_symptom(std::array{free_tensors, replaced_terms}, tile);
      if (!found.causes.empty()) break;
    }
    if (found.causes.empty()) found = first_symptom(std::array{first_line_alone, added_noise}, scene());
    return found.causes.empty() && is_sparse ? of_faint_errors(true) : found;
  }

  [[nodiscard]] std::vector<Report::Cause> scattered_errors() const {
    constexpr std::int64_t shown = 3;
    const ElementMask& bad = residual_.bad();
    if (bad.count == 0 || 4 * bad.count > residual_.got().size() ||
        residual_
            .sheet(residual_.formula(),
                   residual_.slab_at(residual_.got().place(bad.some(1)[0])).thinned_to(1024, 64))
            .has_errors_everywhere())
      return {};
    std::vector<std::string> places;
    for (const std::int64_t index : bad.some(shown)) {
      const Place at = residual_.got().place(index);
      places.push_back(bracketed(residual_.problem().locate(at.matrix, at.row, at.entry)));
    }
    return {{"bad-region",
             fmt::format("{} in no regular pattern, such as {}, {} far off, and the others are not",
                         counted(bad.count, "element"), join(places), bad.count == 1 ? "is" : "are")}};
  }

  [[nodiscard]] std::string ruled_out() const {
    if (!search_ || residual_.budget().ran_out()) return "";
    std::vector<std::string> names;
    for (const Ingredient& ingredient : residual_.formula().ingredients) add_once(names, ingredient.name);
    return fmt::format(
        "ruled out: terms that are lost, doubled or taken from past K; right results in other places; "
        "another factor, "
        "offset or function of the right sums; and the usual wrong indices, strides, layouts and formats for "
        "{}",
        join(names));
  }

 private:
  Scene& scene() { return search_->main_scene(); }

  // As what was never written does. A clamp does too, but its elements are scattered.
  [[nodiscard]] bool holds_one_value() {
    const std::vector<double>& got = scene().sheet().got();
    const double middle = got[got.size() / 2];
    const auto same = std::ranges::count_if(
        got, [&](double value) { return value == middle || (std::isnan(value) && std::isnan(middle)); });
    return got.size() >= 8 && 10 * same >= 9 * std::ssize(got) && (middle == 0 || got.size() >= 64);
  }

  [[nodiscard]] std::string place_of(const Area& area) const {
    return crossing_text(residual_.request(), {{area.batch}, area.rows, area.columns});
  }

  Explanation first_symptom(std::span<Symptom* const> symptoms, Scene& where) {
    for (Symptom* const symptom : symptoms) {
      std::optional<Finding> finding = symptom(where);
      if (!finding) continue;
      const bool is_part = 2 * residual_.bad().count <= residual_.got().size() || &where != &scene();
      const std::int64_t marks = where.sheet().misfit_of(where.sheet().predicted()).bad;
      const bool has_place = is_part && 10 * marks > 8 * where.sheet().size() && where.area().size() >= 8;
      return explanation_of({*finding}, false, has_place ? "; seen in " + place_of(where.area()) : "");
    }
    return {};
  }

  // No element is bad by itself, but together they are.
  Explanation of_faint_errors(bool is_weak) {
    Scene all(residual_, residual_.formula(),
              residual_.slab_at(search_ ? scene().sheet().place(0) : Place{}));
    const bool is_faint = all.likeness().leftover < 0.05;
    const std::optional<Finding> finding =
        !is_weak ? narrow_roundings(all)
                 : (is_faint && all.sheet().has_errors_everywhere() ? added_noise(all) : std::nullopt);
    return finding ? explanation_of({*finding}, false, "") : Explanation{};
  }

  Explanation of_relocation() {
    const Confirmation confirmation = confirm(residual_, golden_, *moved_);
    std::vector<Finding> findings{{{moved_->id}, moved_->message}};
    if (moved_->source) findings[0].sketch = moved_->sketch;
    if (confirmation.on_top) findings.push_back(*confirmation.on_top);
    Explanation explanation = explanation_of(findings, confirmation.gives_every_bit, remark_on(confirmation));
    explanation.decides_verdict = confirmation.gives_every_bit;
    return explanation;
  }

  // Results that are in the wrong places, and wrong in another way too.
  Explanation of_restored_output() {
    const std::optional<RestoredOutput> restored = restore_output(residual_);
    if (!restored) return {};
    CheckRequest request = residual_.request();
    request.got = restored->got;
    Work rest(request, golden_);
    Explanation others = rest.solved_causes(false);
    if (others.causes.empty()) others = rest.symptoms(false);
    Explanation explanation =
        explanation_of({restored->finding}, !others.causes.empty() && others.causes[0].confirmed, "");
    std::ranges::copy(others.causes, std::back_inserter(explanation.causes));
    std::ranges::copy(others.sketches, std::back_inserter(explanation.sketches));
    return explanation;
  }

  // Pieces of one kind make one cause.
  [[nodiscard]] std::vector<Finding> findings_by_kind() const {
    constexpr std::size_t most_described = 3;
    std::map<std::string, std::vector<const Piece*>> kinds;
    for (const Piece& piece : pieces_.pieces) kinds[piece.findings[0].ids[0]].push_back(&piece);
    std::multimap<std::int64_t, Finding, std::greater<>> ranked;
    for (const auto& [id, pieces] : kinds) {
      Finding finding = pieces[0]->findings[0];
      std::int64_t explained = 0;
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        const std::string& own = pieces[i]->findings[0].message;
        explained += pieces[i]->explained;
        if (pieces[i]->is_global || i > most_described) continue;
        if (i == most_described) {
          finding.message += "; and so in " + counted(std::ssize(pieces) - i, "more place");
        } else if (i == 0) {
          finding.message += (pieces.size() == 1 && 10 * pieces[0]->area.size() >= 9 * pieces[0]->explained
                                  ? ", but only in "
                                  : ", in places such as ") +
                             place_of(pieces[i]->area);
        } else {
          finding.message += fmt::format("; in {}, {}", place_of(pieces[i]->area),
                                         own == pieces[0]->findings[0].message ? "the same" : own);
        }
      }
      ranked.emplace(explained, finding);
    }
    std::vector<Finding> findings;
    for (const auto& entry : ranked) findings.push_back(entry.second);
    std::ranges::copy(std::span(pieces_.pieces[0].findings).subspan(1), std::back_inserter(findings));
    return findings;
  }

  Explanation of_pieces() {
    const Piece& first = pieces_.pieces[0];
    const Confirmation confirmation =
        pieces_.share > 0.95 ? confirm(residual_, pieces_.pieces) : Confirmation{};
    leaves_most_open_ = !confirmation.gives_every_bit && 2 * confirmation.undetermined > golden_.size();
    std::vector<Finding> findings = findings_by_kind();
    if (!first.is_global && findings[0].ids[0] != "wrong-padding" && bad_border(scene()))
      findings[0].ids.insert(findings[0].ids.begin(), "wrong-padding");
    if (confirmation.on_top) findings.push_back(*confirmation.on_top);
    std::string remark = remark_on(confirmation);
    if (first.findings.size() > 1 || confirmation.on_top) remark += "; it is one of two faults at once";
    if (pieces_.share <= 0.95) {
      remark += fmt::format("; that explains {:.0f}% of the bad elements", 100 * pieces_.share);
    } else if (first.leftover > 0 && !confirmation.gives_every_bit) {
      remark += fmt::format("; that explains all but {:.2g}% of the squared error", 100 * first.leftover);
    } else if (!confirmation.gives_every_bit && confirmation.undetermined == 0) {
      remark += "; only rounding noise then remains";
    }
    Explanation explanation =
        explanation_of(findings, confirmation.gives_every_bit && !first.is_named_by_guess, remark);
    explanation.decides_verdict = confirmation.gives_every_bit;
    if (!first.is_global) {
      if (const std::optional<Region> region = region_of(residual_.request(), residual_.bad()))
        explanation.causes.push_back({"bad-region", "the errors lie in " + region->place});
    }
    return explanation;
  }

  const Tensor& golden_;
  Residual residual_;
  bool is_linear_;
  bool leaves_most_open_ = false;
  std::optional<PieceSearch> search_;
  std::optional<Relocation> moved_;
  Pieces pieces_;
};

ResidualReader::ResidualReader(const CheckRequest& request, const Tensor& golden)
    : work_(std::make_unique<Work>(request, golden)) {}
ResidualReader::~ResidualReader() = default;

Explanation ResidualReader::solved_causes() { return work_->solved_causes(true); }

bool ResidualReader::leaves_most_open() const { return work_->leaves_most_open(); }
Explanation ResidualReader::symptoms(bool is_weak) { return work_->symptoms(is_weak); }
std::vector<Report::Cause> ResidualReader::scattered_errors() const { return work_->scattered_errors(); }
std::string ResidualReader::ruled_out() const { return work_->ruled_out(); }

}  // namespace lastbit::internal::diagnose
