#include "norms/search.hpp"

#include <map>

#include "norms/model.hpp"
#include "support/interrupt.hpp"
#include "support/text.hpp"

namespace lastbit::norms {
namespace {

// Terms that are summed to sift the recipes by one row. Long rows get only the plainest orders.
constexpr std::int64_t sifting_budget = 1 << 24;
// Each attempt that fails gives a row that sifts the rest.
constexpr int most_attempts = 32;
// Elements that are compared, in all, to tell apart the recipes that remain.
constexpr std::int64_t telling_budget = 1 << 21;

bool goes_with(const Problem& problem, const Fault& fault, const Sums& sums, const Finish& finish) {
  using enum Finish::Inverse;
  if (sums.of_cast_terms && !finish.casts.normalized) return false;
  if (fault.normalized && (finish.inverse != reciprocal || finish.form > Finish::Form::fused)) return false;
  return !sums.wide || problem.work == formats::f64 ||
         (finish.inverse == reciprocal && finish.form == Finish::Form::stepwise);
}

// A fault that fixes a part of the recipe leaves fewer to try.
bool is_open(const Fault& fault, const Sums& sums) {
  const bool is_first_order = sums.order == Order{.lanes = 0};
  if (fault.normalized) return is_first_order && sums.form == Sums::Form::two_pass;
  if (fault.narrow.order && !is_first_order) return false;
  if (fault.form && sums.form != *fault.form && !sums.wide) return false;
  return sums.form != Sums::Form::online || (fault.scope == Fault::Scope::both && !fault.narrow.order);
}

// A row without a score has no softmax, and kernels write NaNs or zeros.
bool is_masked_and_zero(const Problem& problem, const RowModel& model, const Values& got) {
  return problem.is_softmax() && std::ranges::all_of(got, [](double y) { return same_value(y, 0); }) &&
         std::ranges::all_of(model.x(), [](double x) { return std::isinf(x) && x < 0; });
}

class RecipeSearch {
 public:
  RecipeSearch(const Problem& problem, const Fault& fault, const Tensor& got, std::span<const Casts> casts)
      : problem_(problem), fault_(fault), got_(got), finishes_(known_finishes(problem, casts)) {
    for (const Sums& sums : known_sums(problem)) {
      if (!is_open(fault, sums)) continue;
      const bool is_affordable =
          candidates_.size() < 16 || std::ssize(candidates_) * problem.n < sifting_budget;
      if (!is_affordable && !(sums.wide && problem.work != formats::f64)) continue;
      Candidate& candidate = candidates_.emplace_back(Candidate{sums, {}});
      for (std::size_t i = 0; i < finishes_.size(); ++i) {
        if (goes_with(problem, fault, sums, finishes_[i])) candidate.finishes.push_back(i);
      }
    }
  }

  [[nodiscard]] std::int64_t orders_left() const { return std::ssize(candidates_); }

  // Many orders give the same statistics, and many inverses the same scale, so each outcome is tried once.
  void sift(std::int64_t row) {
    if (is_blind(row)) return;
    RowModel model(problem_, fault_, row);
    const Values got = read_values(got_, row * problem_.n, problem_.n);
    if (is_masked_and_zero(problem_, model, got)) return;
    std::map<std::array<std::uint64_t, 3>, bool> outcomes;
    for (Candidate& candidate : candidates_) {
      internal::Interruptible::poll();
      const Sums& sums = candidate.sums;
      const Statistics statistics = model.statistics(sums);
      std::erase_if(candidate.finishes, [&](std::size_t i) {
        const Recipe recipe{sums, finishes_[i]};
        const std::uint64_t choices =
            (i * 8 + static_cast<std::uint64_t>(sums.exp)) * 2 + (sums.wide ? 1 : 0);
        const auto [outcome, is_new] =
            outcomes.try_emplace({std::bit_cast<std::uint64_t>(statistics.centre),
                                  std::bit_cast<std::uint64_t>(model.scale(recipe, statistics)), choices});
        if (is_new) outcome->second = model.gives(recipe, statistics, got);
        return !outcome->second;
      });
    }
    std::erase_if(candidates_, [](const Candidate& candidate) { return candidate.finishes.empty(); });
  }

  // The first row that the first candidate does not give.
  [[nodiscard]] std::optional<std::int64_t> counterexample(int threads) const {
    const Recipe recipe{candidates_[0].sums, finishes_[candidates_[0].finishes[0]]};
    for (std::int64_t first = 0, count = 1; first < problem_.rows; first += count, count *= 2) {
      std::vector<char> differs(std::min(count, problem_.rows - first));
      for_rows(problem_, first, std::ssize(differs), threads, [&](std::int64_t row) {
        if (is_blind(row)) return;
        RowModel model(problem_, fault_, row);
        const Values got = read_values(got_, row * problem_.n, problem_.n);
        differs[row - first] = static_cast<char>(!model.gives(recipe, model.statistics(recipe.sums), got) &&
                                                 !is_masked_and_zero(problem_, model, got));
      });
      if (const auto found = std::ranges::find(differs, 1); found != differs.end())
        return first + (found - differs.begin());
    }
    return std::nullopt;
  }

  [[nodiscard]] std::vector<Recipe> recipes() const {
    std::vector<Recipe> list;
    for (const Candidate& candidate : candidates_) {
      for (const std::size_t i : candidate.finishes) list.push_back({candidate.sums, finishes_[i]});
    }
    return list;
  }

 private:
  struct Candidate {
    Sums sums;
    std::vector<std::size_t> finishes;
  };

  [[nodiscard]] bool is_blind(std::int64_t row) const { return fault_.is_blind && fault_.is_blind(row); }

  const Problem& problem_;
  const Fault& fault_;
  const Tensor& got_;
  std::vector<Finish> finishes_;
  std::vector<Candidate> candidates_;
};

std::string sentence_of(std::vector<std::string> phrases) {
  std::erase(phrases, "");
  return internal::join(phrases);
}

}  // namespace

std::vector<Recipe> search_recipes(const Problem& problem, const Fault& fault, const Tensor& got,
                                   std::span<const Casts> casts, std::span<const std::int64_t> telling_rows,
                                   int threads) {
  RecipeSearch search(problem, fault, got, casts);
  search.sift(telling_rows.empty() ? 0 : telling_rows.front());
  std::int64_t spent = 0;
  for (int attempt = 0; attempt < most_attempts && search.orders_left() > 0; ++attempt) {
    if (const std::optional<std::int64_t> row = search.counterexample(threads)) {
      search.sift(*row);
      continue;
    }
    for (const std::int64_t row : telling_rows) {
      spent += (search.orders_left() + 16) * problem.n;
      if (spent > telling_budget || !fault.id.empty()) break;
      search.sift(row);
    }
    return search.recipes();
  }
  return {};
}

Report::Schedule schedule_of(const Problem& problem, std::span<const Recipe> recipes) {
  constexpr std::size_t most_alike = 8;
  const std::vector<std::string> first = phrases_of(problem, recipes.front());
  std::vector<std::string> shown = first;
  Report::Schedule schedule{
      .kernel_evidence = Evidence{.source = "no order of a softmax or a norm has been compared with a GPU"}};
  for (const Recipe& recipe : recipes) {
    const std::vector<std::string> phrases = phrases_of(problem, recipe);
    for (std::size_t i = 0; i < shown.size(); ++i) {
      if (phrases[i] != first[i]) shown[i].clear();
    }
    if (recipes.size() <= most_alike && phrases != first) schedule.alike.push_back(sentence_of(phrases));
  }
  schedule.undetermined = shown[1].empty();  // The order of the sum.
  schedule.flags = sentence_of(shown);
  schedule.found = !schedule.undetermined;
  if (schedule.undetermined) schedule.alike.clear();
  return schedule;
}

}  // namespace lastbit::norms
