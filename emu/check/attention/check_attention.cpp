// `check attention`: which rows are judged, and the report on them.
#include <cmath>
#include <numbers>
#include <numeric>

#include "check/accuracy_summary.hpp"
#include "check/attention/judge.hpp"
#include "check/decide.hpp"
#include "check/difference.hpp"
#include "check/worst.hpp"
#include "diagnose/attention/diagnose.hpp"
#include "kernel/setup.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/integer.hpp"
#include "support/random.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal::sdpa {
namespace {

// The first and the last row of each head, and one from each run of at most 64, so that no tile is missed.
Queries sample_of(const Queries& all, std::int64_t wanted, std::uint64_t seed) {
  const std::int64_t run = std::clamp<std::int64_t>(std::ssize(all) / wanted, 1, 64);
  Random random(seed);
  Queries chosen;
  for (auto first = all.begin(); first != all.end();) {
    const auto end = std::find_if(first, all.end(), [&](const Query& query) {
      return query.batch != first->batch || query.head != first->head;
    });
    for (std::int64_t start = 0, count = end - first; start < count; start += run) {
      const std::int64_t drawn = start + random.below(std::min(run, count - start));
      if (start == 0 && drawn > 0) chosen.push_back(*first);
      chosen.push_back(first[drawn]);
      if (start + run >= count && drawn < count - 1) chosen.push_back(end[-1]);
    }
    first = end;
  }
  return chosen;
}

// `given` is [B,H,S,columns], of the whole result or of the window.
Tensor gather_rows(const Problem& problem, const Tensor& given, bool is_whole, const Queries& queries,
                   Span columns) {
  const auto start = [&](std::size_t axis) { return is_whole ? 0 : problem.window[axis].first; };
  Tensor rows(given.format(), {std::ssize(queries), columns.count});
  std::vector<std::uint64_t> codes(columns.count);
  for (std::int64_t i = 0; i < std::ssize(queries); ++i) {
    matrix_at(given, queries[i].batch - start(0), queries[i].head - start(1))
        .window(queries[i].row - start(2), is_whole ? columns.first : 0, 1, columns.count)
        .read_row(0, std::span(codes), std::identity());
    write_codes(rows, i * columns.count, codes);
  }
  return rows;
}

Tensor gather_lse(const Problem& problem, const Tensor& lse, const Queries& queries) {
  const Tensor given = with_rank(about("--lse", [&] { return interpret(lse, formats::f32); }), 3);
  const Shape whole{problem.q.shape()[0], problem.q.shape()[1], problem.rows()};
  if (given.shape() != whole &&
      given.shape() != Shape{problem.window[0].count, problem.window[1].count, problem.window[2].count})
    fail("mismatched shapes: --lse is {}, but must be [B,H,S], which is {}", bracketed(lse.shape()),
         bracketed(whole));
  Shape shape = given.shape();
  Shape strides = given.strides();
  shape.push_back(1);
  strides.push_back(1);
  return gather_rows(problem, restrided(given, shape, strides), given.shape() == whole, queries, {0, 1});
}

class AttentionCheck {
 public:
  AttentionCheck(const Problem& problem, const AttentionOptions& options, const CheckOptions& check)
      : problem_(problem),
        options_(options),
        check_(check),
        execution_{.threads = options.threads, .path = options.path, .progress = options.progress},
        columns_(problem.window[3]) {
    if (check.sample < 0) fail("--sample is {}; give a count of elements, or 0 for all", check.sample);
    if (check.effort < 1) fail("--effort is {}, but must be at least 1", check.effort);
  }

  Report run(const Tensor& got, const std::optional<Tensor>& lse) {
    observe(got, lse);
    find_golden();
    points_.resize(std::min<std::int64_t>(golden_.size(), 4096));
    if (match_ && !lse_differs_) {
      sample_truth();
    } else {
      judge();
    }
    Report report = measure();
    describe_model(report);
    Findings findings{.causes_sought = check_.diagnose, .pooled_reason = ruling_.pooled_reason};
    if (!match_ || lse_differs_) explain(report, findings);
    warn(report);
    conclude(report, findings);
    return report;
  }

 private:
  void observe(const Tensor& got, const std::optional<Tensor>& lse) {
    const bool is_whole = got.shape() == problem_.whole_shape();
    require_comparable(got, is_whole ? got.shape() : problem_.window_shape());
    got_ = problem_.heads_first(
        about("the output under test", [&] { return interpret(got, problem_.out_format); }));
    observed_.queries = window_queries(problem_);
    if (observed_.queries.empty())
      fail("no row lies in the window and within --q-lengths, so there is nothing to judge");
    all_elements_ = std::ssize(observed_.queries) * columns_.count;
    if (check_.sample > 0 && check_.sample < all_elements_)
      observed_.queries = sample_of(observed_.queries, ceil_div(check_.sample, columns_.count), check_.seed);
    observed_.output = gather_rows(problem_, got_, is_whole, observed_.queries, columns_);
    if (lse) observed_.lse = gather_lse(problem_, *lse, observed_.queries);
  }

  [[nodiscard]] std::optional<Match> search(const Problem& problem, const AttentionOptions& options) const {
    std::vector<Order> orders = open_orders(problem, options);
    if (!check_.search && !orders.empty()) orders.resize(1);
    return find_order(problem, orders, observed_, execution_);
  }

  void find_golden() {
    const std::vector<Order> orders = open_orders(problem_, options_);
    if (orders.empty()) {
      golden_ = Tensor(problem_.out_format, observed_.output.shape());
      return;
    }
    match_ = search(problem_, options_);
    if (!match_ && observed_.lse) {
      const std::optional<Tensor> lse = std::exchange(observed_.lse, std::nullopt);
      match_ = search(problem_, options_);
      observed_.lse = lse;
      lse_differs_ = match_.has_value();
    }
    order_ = match_ ? match_->order : orders.front();
    found_ = order_->flags() != orders.front().flags() || (match_ && options_.kernel.empty());
    golden_ = (match_ ? match_->rows : solve(problem_, *order_, observed_.queries, execution_)).output;
    const bool is_stated =
        !options_.kernel.empty() || options_.block_n || options_.block_m || options_.split_kv;
    if (!match_ && is_stated && check_.search) other_ = search(problem_, {});
  }

  [[nodiscard]] std::int64_t place_of(std::int64_t row, std::int64_t column) const {
    const Shape index = index_of(row, column);
    const Shape strides = row_major_strides(problem_.whole_shape());
    return std::inner_product(index.begin(), index.end(), strides.begin(), std::int64_t{0});
  }

  [[nodiscard]] Shape index_of(std::int64_t row, std::int64_t column) const {
    const Query& query = observed_.queries[row];
    return problem_.in_layout({query.batch, query.head, query.row, columns_.first + column});
  }

  // Each of `rows` rows has its share of the points, and `turn` says which this one is.
  void keep_points(std::int64_t row, std::int64_t turn, std::int64_t rows, const RowTruth& truth) {
    const std::int64_t first = turn * std::ssize(points_) / rows;
    const std::int64_t count = (turn + 1) * std::ssize(points_) / rows - first;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t column = (i * columns_.count / count + turn) % columns_.count;
      const std::int64_t at = row * columns_.count + column;
      points_[first + i] = {place_of(row, column), observed_.output.bits(at), golden_.bits(at),
                            truth.values[columns_.first + column]};
    }
  }

  void sample_truth() {
    const Shape rows =
        spread_indices(std::ssize(observed_.queries), std::max<std::int64_t>(64, 4096 / columns_.count + 1));
    for_each_truth(
        problem_, part_of(observed_, rows).queries, Detail::quick, options_.threads,
        [&](std::int64_t i, const RowTruth& truth) { keep_points(rows[i], i, std::ssize(rows), truth); });
  }

  void judge() {
    const auto visit = [&](std::int64_t row, const RowTruth& truth) {
      for (std::int64_t i = 0; !order_ && i < columns_.count; ++i)
        golden_.set_bits(row * columns_.count + i,
                         from_double(truth.values[columns_.first + i], golden_.format()).code);
      keep_points(row, row, std::ssize(observed_.queries), truth);
    };
    ruling_ = judge_rows(problem_, observed_, check_.proven_only, options_.threads, {}, visit);
    // What a known kernel gives is legal, whatever the tests say.
    if (match_ || other_) {
      ruling_.beyond_proven = 0;
      ruling_.pooled_reason.clear();
    }
    if (!ruling_.output_is_wrong() && ruling_.wrong_lse == 0) return;
    std::optional<Ruling> scaled =
        judge_with_scaled_queries(problem_, observed_, ruling_, check_.proven_only, options_.threads);
    scales_queries_ = scaled && (ruling_.output_is_wrong() || scaled->wrong_lse == 0);
    if (scales_queries_) ruling_ = std::move(*scaled);
  }

  [[nodiscard]] Report measure() const {
    Placement placement{problem_.whole_shape(), {0}, Shape(observed_.queries.size()), Shape(columns_.count)};
    for (std::int64_t row = 0; row < std::ssize(placement.rows); ++row)
      placement.rows[row] = place_of(row, 0);
    std::iota(placement.columns.begin(), placement.columns.end(), 0);
    Report report = measure_difference(observed_.output, golden_, &placement);
    report.op = "attention";
    report.shape = placement.whole;
    report.details.points = points_;
    summarise_accuracy(report);
    if (report.elements < all_elements_) report.sample = {all_elements_, check_.seed};
    if (!options_.window.empty()) {
      const auto& [batches, heads, rows, columns] = problem_.window;
      report.window = {problem_.in_layout({batches.first, heads.first, rows.first, columns.first}),
                       problem_.window_shape()};
    }
    describe_worst(report);
    return report;
  }

  [[nodiscard]] bool is_wrong(const RowTest& row) const {
    return ruling_.beyond_proven > 0 ? row.beyond_proven > 0
                                     : !ruling_.pooled_reason.empty() && row.largest_excess > excess_limit;
  }

  void describe_worst(Report& report) const {
    Shape rows(report.worst.size());
    std::ranges::transform(report.worst, rows.begin(),
                           [](const Report::Element& element) { return element.index[0]; });
    for_each_truth(problem_, part_of(observed_, rows).queries, Detail::quick, options_.threads,
                   [&](std::int64_t i, const RowTruth& truth) {
                     report.worst[i].exact = truth.values[columns_.first + report.worst[i].index[1]];
                   });
    for (Report::Element& element : report.worst)
      element.index = index_of(element.index[0], element.index[1]);
    report.details.farthest = report.worst;
    for (std::int64_t row = 0;
         row < std::ssize(ruling_.rows) && report.details.suspects.size() < worst_shown / 2; ++row) {
      const RowTest& test = ruling_.rows[row];
      if (!is_wrong(test)) continue;
      Report::Element element =
          element_at(observed_.output, golden_, row * columns_.count + test.worst_column);
      element.index = index_of(row, test.worst_column);
      element.exact = test.worst_value;
      if (test.beyond_proven > 0) element.allowed = test.worst_allowed;
      element.wrong = true;
      report.details.suspects.push_back({element, test.beyond_proven > 0});
    }
    list_worst(report);
  }

  void describe_model(Report& report) const {
    report.unit = order_ ? order_->instruction.unit->info : precision_of(problem_).unit;
    if (!order_) return;
    report.schedule = {.instruction_k = order_->instruction.k,
                       .flags = order_->flags(),
                       .found = found_,
                       .kernel = order_->name(),
                       .kernel_evidence = order_->evidence()};
    for (const Order& order : match_ ? match_->alike : std::vector<Order>())
      report.schedule->alike.push_back(order.flags());
    const bool shows_kernel = match_ && std::ranges::all_of(match_->alike, [&](const Order& order) {
                                return order.is_flash() == order_->is_flash();
                              });
    report.schedule->undetermined = options_.kernel.empty() && !shows_kernel;
    report.schedule->found = found_ && !report.schedule->undetermined;
    report.profile = {
        order_->has_fast_math() || order_->kernel == Kernel::triton ? "ex2.approx.ftz.f32" : "ex2.approx.f32",
        sfu::evidence(sfu::Function::ex2, order_->has_fast_math() || order_->kernel == Kernel::triton,
                      problem_.gpu->name)};
  }

  void explain(Report& report, Findings& findings) const {
    report.bounds = {.beyond_proven = ruling_.beyond_proven,
                     .beyond_pooled = !ruling_.pooled_reason.empty() || ruling_.wrong_lse > 0};
    report.details.causes_sought = check_.diagnose;
    findings.lse_differs = lse_differs_;
    if (other_) {
      report.causes.push_back({"other-schedule",
                               "the output has the bits of another order than the stated one", true,
                               other_->order.flags()});
    }
    if (ruling_.output_is_wrong() && check_.diagnose) {
      Symptoms symptoms{.problem = problem_,
                        .observed = observed_,
                        .got = got_,
                        .lean = ruling_.lean,
                        .effort = check_.effort};
      for (const RowTest& row : ruling_.rows) {
        symptoms.badness.push_back(
            row.judged == 0 ? -1
                            : std::max(std::sqrt(row.squared_excess / static_cast<double>(row.judged)),
                                       row.largest_excess / excess_limit));
      }
      symptoms.confirm = [&](const Problem& faulty) { return search(faulty, options_).has_value(); };
      diagnose_attention(symptoms, report);
    }
    if (ruling_.wrong_lse == 0) return;
    const Query& query = observed_.queries[ruling_.first_wrong_lse];
    if (!ruling_.output_is_wrong())
      findings.pooled_reason = "no legal kernel gives the LSE of " + counted(ruling_.wrong_lse, "row");
    report.causes.push_back(
        {"wrong-lse",
         fmt::format("the LSE of row {} is {:.7g}, but the true one is {:.7g}, or {:.7g} in base 2",
                     bracketed({query.batch, query.head, query.row}),
                     observed_.lse->value(ruling_.first_wrong_lse), ruling_.true_lse,
                     ruling_.true_lse / std::numbers::ln2)});
  }

  void warn(Report& report) const {
    std::vector<std::string>& warnings = report.warnings;
    if (!order_) {
      warnings.push_back(
          fmt::format("no kernel's order is known for {} inputs on {}, so the golden output is the true "
                      "value, rounded once",
                      problem_.format().name, problem_.gpu->name));
    }
    if (scales_queries_) {
      warnings.push_back(
          fmt::format("the kernel seems to scale Q and round it to {} before the product, which is allowed "
                      "but adds error",
                      problem_.format().name));
    }
    std::int64_t judged = 0;
    for (const RowTest& row : ruling_.rows) judged += row.judged;
    if (!ruling_.rows.empty() && judged < report.elements) {
      warnings.push_back(
          fmt::format("{} were not judged: infinities, NaNs or scores too large for f32 leave them open",
                      counted(report.elements - judged, "element")));
    }
    const bool loses_rows = std::ranges::any_of(points_, [&](const SampledPoint& point) {
      return std::isfinite(point.exact) && decode(point.golden, report.format).is_nan();
    });
    if (match_ && loses_rows)
      warnings.emplace_back(
          "this order gives NaN where the true value is finite; a fused exponent overflows when scores are "
          "huge");
  }

  const Problem& problem_;
  const AttentionOptions& options_;
  const CheckOptions& check_;
  Execution execution_;
  Span columns_;
  Tensor got_;
  Observed observed_;
  std::int64_t all_elements_ = 0;
  std::optional<Order> order_;  // That of the golden output.
  std::optional<Match> match_;
  std::optional<Match> other_;  // An order that gives the output, but not as it was stated.
  bool found_ = false;
  bool lse_differs_ = false;  // But the output has the bits of `match_`.
  Tensor golden_;
  std::vector<SampledPoint> points_;
  Ruling ruling_;
  bool scales_queries_ = false;
};

}  // namespace
}  // namespace lastbit::internal::sdpa

namespace lastbit {

Report check_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& got,
                       const AttentionOptions& options, const CheckOptions& check,
                       const std::optional<Tensor>& lse) {
  const internal::DefaultFloatEnvironment environment;
  AttentionOptions stated = options;
  if (!stated.out_format && got.format().is_float()) stated.out_format = got.format();
  const internal::sdpa::Problem problem = internal::sdpa::make_problem(q, k, v, stated);
  return internal::sdpa::AttentionCheck(problem, stated, check).run(got, lse);
}

}  // namespace lastbit
