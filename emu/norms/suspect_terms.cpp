// Faults in which terms the statistics take. Running sums give the effect of any such change in a few steps,
// so every range of columns and every amount of padding is screened against the fits of the rows.
#include <fmt/core.h>

#include <limits>

#include "norms/suspects.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::norms {
namespace {

using Scope = Fault::Scope;

constexpr std::size_t screened_rows = 12;
constexpr std::size_t kept_changes = 4;

struct TermChange {
  enum class Type : std::uint8_t { dropped, kept_alone, doubled, zeros, next_row, last_again, divisor };

  Type type{};
  std::int64_t first = 0;  // Columns from here up to `end`; or `end` terms that are added.
  std::int64_t end = 0;
  std::int64_t period = 0;  // If not 0, the columns recur.
  bool recounts = false;    // The divisor is the number of terms, and not n.
  Scope scope = Scope::both;
  bool one_pass = false;

  // Kernels cut at round columns, so a cut is likelier the more factors of two it has.
  [[nodiscard]] int freedom(std::int64_t n) const {
    const auto bits = [](std::int64_t count) {
      return static_cast<int>(std::bit_width(std::uint64_t(count)));
    };
    const auto odd_part = [](std::int64_t count) { return count == 0 ? 0 : count / (count & -count); };
    if (type > Type::doubled)
      return 4 + std::min(bits(odd_part(std::abs(end))), bits(odd_part(n + end))) +
             (type == Type::zeros ? 0 : 2);
    if (period > 0) return 3 + bits(period / (end - first)) + (end - first == 32 ? 0 : 2);
    return 3 + (end == n ? std::min(bits(odd_part(first)), 2 * bits(n - first))
                         : bits(odd_part(end)) + (first > 0 ? 4 : 1));
  }

  [[nodiscard]] bool covers(std::int64_t j) const {
    const std::int64_t place = period > 0 ? j % period : j;
    return place >= first && place < end;
  }
};

// Of some terms, about the row's true centre: their number, their sum, and the sum of their squares or
// exponentials.
struct TermSums {
  double count = 0;
  double first = 0;
  double second = 0;

  [[nodiscard]] TermSums plus(const TermSums& other, double times = 1) const {
    return {count + times * other.count, first + times * other.first, second + times * other.second};
  }
};

std::string statistics_name(const Problem& problem, Scope scope) {
  if (problem.kind != Kind::layer_norm || scope == Scope::spread)
    return fmt::format("the {}", problem.spread_name());
  return scope == Scope::centre ? "the mean" : "the mean and the variance";
}

std::string place_of(const Problem& problem, const TermChange& change) {
  std::string columns = columns_text(change.first, change.end - 1);
  if (change.period > 0) return fmt::format("{} of every {}", columns, change.period);
  if (change.end < problem.n || change.first == 0) return columns;
  const std::int64_t tile = change.first & -change.first;
  const bool is_tail = tile >= 4 && change.end - change.first < tile;
  return fmt::format("{}, the last {}{}", columns, internal::grouped(change.end - change.first),
                     is_tail ? ", after the last whole tile" : "");
}

std::string change_message(const Problem& problem, const TermChange& change, std::int64_t count) {
  using enum TermChange::Type;
  const std::string what = statistics_name(problem, change.scope);
  const std::string added = internal::counted(change.end, "element");
  const std::string divided =
      problem.is_softmax() ? "" : fmt::format("; the divisor is {}", change.recounts ? count : problem.n);
  switch (change.type) {
    case dropped: return fmt::format("left out of {}: {}{}", what, place_of(problem, change), divided);
    case kept_alone:
      return fmt::format("only {} went into {}, as if partial sums were never merged{}",
                         place_of(problem, change), what, divided);
    case doubled: return fmt::format("summed twice for {}: {}{}", what, place_of(problem, change), divided);
    case next_row:
      return fmt::format("the kernel reads {} past the end of each row into {}{}", added, what, divided);
    case last_again:
      return fmt::format("the last column stands in for {} of padding in {}{}", added, what, divided);
    case divisor:
      return fmt::format("the divisor of {} is {}, not the row's {} columns", what, count, problem.n);
    case zeros: break;
  }
  if (problem.is_softmax())
    return fmt::format("the row is padded with {} of 0, which count in the sum; pad it with -inf", added);
  return fmt::format("the row is padded to {} columns with zeros, which count in {}{}",
                     problem.n + change.end, what, divided);
}

Values changed_terms(const Problem& problem, const TermChange& change, std::int64_t row, const Values& x) {
  using enum TermChange::Type;
  if (change.type == next_row) return read_values(problem.x, row * problem.n, problem.n + change.end);
  Values terms = change.type <= kept_alone ? Values() : x;
  if (change.type > doubled) {
    terms.resize(problem.n + change.end, change.type == zeros ? 0 : x.back());
    return terms;
  }
  for (std::int64_t j = 0; j < problem.n; ++j) {
    if (change.covers(j) != (change.type == dropped)) terms.push_back(x[j]);
  }
  return terms;
}

Fault fault_of(const Problem& problem, const TermChange& change) {
  using enum TermChange::Type;
  Fault fault{.scope = change.scope};
  if (change.type != divisor) {
    fault.terms = [&problem, change](std::int64_t row, Values& terms) {
      terms = changed_terms(problem, change, row, terms);
    };
  }
  Values terms(problem.n + (fault.terms ? 0 : change.end));
  if (fault.terms) fault.terms(0, terms);
  const std::int64_t count = std::ssize(terms);
  if (change.recounts) fault.divisor = static_cast<double>(count);
  if (change.type == next_row)
    fault.is_blind = [&problem](std::int64_t row) { return row == problem.rows - 1; };
  if (problem.kind == Kind::layer_norm)
    fault.form = change.one_pass ? Sums::Form::one_pass : Sums::Form::two_pass;
  const bool is_padding = change.type == zeros || change.type == last_again ||
                          (change.type == divisor && change.end > 0 && count % 8 == 0);
  fault.id = is_padding                  ? "wrong-padding"
             : change.type == divisor    ? "wrong-statistic"
             : change.type <= kept_alone ? "missing-terms"
                                         : "extra-terms";
  fault.message = change_message(problem, change, count);
  return fault;
}

// The change under each divisor, and in each statistic that it can affect.
std::vector<TermChange> variants_of(const Problem& problem, TermChange change) {
  std::vector<TermChange> variants;
  const bool is_divisor = change.type == TermChange::Type::divisor;
  for (const bool recounts : {false, true}) {
    if (recounts ? problem.is_softmax() : is_divisor) continue;
    change.recounts = recounts;
    for (const auto& [scope, one_pass] : {std::pair(Scope::both, false),
                                          {Scope::both, true},
                                          {Scope::spread, false},
                                          {Scope::centre, false},
                                          {Scope::spread, true}}) {
      change.scope = scope;
      change.one_pass = one_pass;
      variants.push_back(change);
      if (problem.kind != Kind::layer_norm) break;
    }
  }
  return variants;
}

class TermScreen {
 public:
  explicit TermScreen(const Scene& scene) : problem_(scene.problem), shapes_(variants_of(problem_, {})) {
    for (const SampledRow& row : scene.bad_rows()) {
      if (rows_.size() == screened_rows || !row.fit.fits || !std::isfinite(row.fit.gain_error)) continue;
      rows_.push_back({.row = &row});
      for (const double x : row.truth.x) rows_.back().total = rows_.back().total.plus(term(row, x));
    }
  }

  [[nodiscard]] bool is_empty() const { return rows_.empty(); }

  void screen_columns(std::int64_t period) {
    using enum TermChange::Type;
    const std::int64_t length = period > 0 ? period : problem_.n;
    for (Row& row : rows_) accumulate(row, row.row->truth.x, length);
    const auto screen = [&](std::int64_t first, std::int64_t end, bool is_aligned) {
      if (end - first == length) return;
      const auto range = [&](const Row& row) { return row.running[end].plus(row.running[first], -1); };
      offer({dropped, first, end, period}, [&](const Row& row) { return row.total.plus(range(row), -1); });
      offer({doubled, first, end, period}, [&](const Row& row) { return row.total.plus(range(row)); });
      if (is_aligned && (period > 0 || first > 0)) offer({kept_alone, first, end, period}, range);
    };
    for (std::int64_t cut = length - 1; period == 0 && cut > 0; --cut) {
      screen(cut, length, false);
      screen(0, length - cut, false);
    }
    for (auto size = std::int64_t(std::bit_floor(std::uint64_t(length))); size > 0; size /= 2) {
      for (std::int64_t first = 0; first < length; first += size) {
        const std::int64_t end = std::min(first + size, length);
        if (period > 0 || (first > 0 && end < length)) screen(first, end, true);
      }
    }
  }

  void screen_additions() {
    using enum TermChange::Type;
    const std::int64_t n = problem_.n;
    for (Row& row : rows_) accumulate(row, problem_.row(row.row->index + 1), n);
    for (std::int64_t added = 1; added <= std::max<std::int64_t>(n, 4096); ++added) {
      const auto times = static_cast<double>(added);
      offer({zeros, 0, added}, [&](const Row& row) { return row.total.plus(term(*row.row, 0), times); });
      offer({last_again, 0, added},
            [&](const Row& row) { return row.total.plus(term(*row.row, row.row->truth.x.back()), times); });
      if (added <= n)
        offer({next_row, 0, added}, [&](const Row& row) { return row.total.plus(row.running[added]); });
      if (problem_.is_softmax()) continue;
      offer({divisor, 0, added}, [&](const Row& row) { return row.total; });
      if (added < n) offer({divisor, 0, -added}, [&](const Row& row) { return row.total; });
    }
  }

  void add_best(Faults& faults) const {
    for (const auto& [cost, change] : best_) {
      faults.push_back(fault_of(problem_, change));
      faults.back().freedom = change.freedom(problem_.n);
    }
  }

 private:
  struct Row {
    const SampledRow* row = nullptr;
    TermSums total{};
    std::vector<TermSums> running{};
  };

  [[nodiscard]] TermSums term(const SampledRow& row, double x) const {
    const double apart = x - row.truth.statistics.centre;
    return problem_.is_softmax() ? TermSums{1, 0, std::exp(apart)} : TermSums{1, apart, apart * apart};
  }

  void accumulate(Row& row, const Values& x, std::int64_t length) const {
    row.running.assign(length + 1, {});
    for (std::size_t j = 0; j < x.size(); ++j)
      row.running[j % length + 1] = row.running[j % length + 1].plus(term(*row.row, x[j]));
    for (std::int64_t j = 0; j < length; ++j) row.running[j + 1] = row.running[j + 1].plus(row.running[j]);
  }

  // How far the gain and the shift that a change gives lie from those that were fitted, in squared errors.
  [[nodiscard]] double cost(const Row& screened, const TermChange& change, const TermSums& changed) const {
    const SampledRow& row = *screened.row;
    const auto n = static_cast<double>(problem_.n);
    const bool is_divisor = change.type == TermChange::Type::divisor;
    const double divisor = is_divisor        ? n + static_cast<double>(change.end)
                           : change.recounts ? changed.count
                                             : n;
    const auto part = [&](Scope other) {
      return change.scope == other ? std::pair(screened.total, n) : std::pair(changed, divisor);
    };
    double gain = screened.total.second / changed.second;
    double shift_cost = 0;
    if (!problem_.is_softmax()) {
      const double mean = row.truth.statistics.centre;
      const auto [of_mean, mean_divisor] = part(Scope::spread);
      const auto [sums, spread_divisor] = part(Scope::centre);
      const bool centred = problem_.kind == Kind::layer_norm;
      const double used = centred ? (of_mean.first + of_mean.count * mean) / mean_divisor : 0;
      const double origin = (change.one_pass ? 0 : used) - mean;
      double spread = (sums.second - 2 * origin * sums.first + sums.count * origin * origin) / spread_divisor;
      if (change.one_pass) spread -= used * used;
      const double factor = 1 / std::sqrt(spread + problem_.eps);
      gain = factor / row.truth.factor;
      if (centred)
        shift_cost = ((mean - used) * factor - row.fit.shift) /
                     (row.fit.shift_error + row.slack.centre * row.truth.factor);
    }
    const double gain_cost =
        (gain - row.fit.gain) / (row.fit.gain_error + row.slack.factor * std::abs(row.fit.gain));
    return gain_cost * gain_cost + shift_cost * shift_cost;
  }

  template <typename Changed>
  void offer(TermChange change, const Changed& changed) {
    // Beyond this, a change does not fit.
    const double most = 64 + 400.0 * static_cast<double>(rows_.size());
    for (const TermChange& shape : shapes_) {
      if (change.type == TermChange::Type::divisor && !shape.recounts) continue;
      change.recounts = shape.recounts;
      change.scope = shape.scope;
      change.one_pass = shape.one_pass;
      const double limit = best_.size() < kept_changes ? most : best_.back().first;
      double total = change.freedom(problem_.n);
      for (std::size_t i = 0; i < rows_.size() && total < limit; ++i) {
        const bool is_blind =
            change.type == TermChange::Type::next_row && rows_[i].row->index == problem_.rows - 1;
        total += is_blind ? 1 : cost(rows_[i], change, changed(rows_[i]));
      }
      if (!(total < limit)) continue;
      best_.emplace(std::ranges::upper_bound(best_, total, {}, &std::pair<double, TermChange>::first), total,
                    change);
      if (best_.size() > kept_changes) best_.pop_back();
    }
  }

  const Problem& problem_;
  std::vector<TermChange> shapes_;
  std::vector<Row> rows_;
  std::vector<std::pair<double, TermChange>> best_;
};

}  // namespace

std::vector<std::int64_t> padded_lengths(std::int64_t n) {
  std::vector<std::int64_t> lengths;
  for (std::int64_t tile = 4; tile < std::max<std::int64_t>(2 * n, 2048); tile *= 2) {
    const std::int64_t length = internal::ceil_div(n, tile) * tile;
    if (length > n && std::ranges::count(lengths, length) == 0) lengths.push_back(length);
  }
  return lengths;
}

std::string columns_text(std::int64_t first, std::int64_t last) {
  return first == last ? fmt::format("column {}", first) : fmt::format("columns {} to {}", first, last);
}

void add_padding_faults(const Scene& scene, Faults& faults) {
  using enum TermChange::Type;
  const Problem& problem = scene.problem;
  const auto add = [&](const TermChange& change) {
    for (const TermChange& variant : variants_of(problem, change))
      faults.push_back(fault_of(problem, variant));
  };
  for (const std::int64_t length : padded_lengths(problem.n)) {
    if (problem.kind != Kind::softmax) add({divisor, 0, length - problem.n});
    if (problem.kind != Kind::rms_norm) add({zeros, 0, length - problem.n});
    if (problem.kind != Kind::layer_norm) continue;
    // The squares may be summed about the true mean, as Welford's are, before either sum is divided.
    const double share = static_cast<double>(problem.n) / static_cast<double>(length);
    faults.push_back({.id = "wrong-padding",
                      .message = change_message(problem, {.type = divisor}, length),
                      .statistics = [share](std::int64_t, const Values&, Statistics& s) {
                        s = {s.centre * share, s.spread * share};
                      }});
  }
  // Dropping the largest score may leave results that overflow, and so a row that cannot be fitted.
  for (std::int64_t tile = 2, before = 0; tile < problem.n; tile *= 2) {
    const std::int64_t whole = problem.n / tile * tile;
    if (whole < problem.n && whole != before) add({dropped, whole, problem.n});
    before = whole;
  }
  if (problem.n > 1) add({dropped, problem.n - 1, problem.n});
}

void add_term_faults(const Scene& scene, Faults& faults) {
  TermScreen screen(scene);
  if (screen.is_empty()) return;
  screen.screen_columns(0);
  for (std::int64_t period = 2; period < scene.problem.n && period <= 8192; period *= 2)
    screen.screen_columns(period);
  screen.screen_additions();
  screen.add_best(faults);
}

}  // namespace lastbit::norms
