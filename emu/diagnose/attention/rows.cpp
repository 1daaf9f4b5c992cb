// What can be read from single rows, where no one fault fits them all.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "diagnose/attention/trial.hpp"
#include "diagnose/words.hpp"
#include "exact/value_reader.hpp"
#include "kernel/setup.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::sdpa {
namespace {

using diagnose::dot;
using diagnose::rms_of;
using Cause = Report::Cause;

class RowReader {
 public:
  RowReader(Trials& trials, Report::Details& details)
      : trials_(trials), details_(details), problem_(trials.problem()), anchors_(trials.anchors(12)) {}

  std::optional<Cause> read() {
    for (const auto reading : {&RowReader::empty_rows, &RowReader::unwritten, &RowReader::other_heads,
                               &RowReader::moved_rows, &RowReader::moved_columns, &RowReader::some_columns,
                               &RowReader::row_factors, &RowReader::block_weights, &RowReader::some_rows}) {
      if (anchors_.empty() || !trials_.budget().allows_more()) break;
      if (std::optional<Cause> cause = (this->*reading)()) return cause;
    }
    return std::nullopt;
  }

 private:
  // The words for the first anchor, if `describe` has some for most of them.
  [[nodiscard]] std::optional<Cause> mostly(
      const std::function<std::optional<Cause>(const Witness&)>& describe) const {
    std::optional<Cause> first;
    std::size_t misses = 0;
    for (const Witness* anchor : anchors_) {
      std::optional<Cause> cause = describe(*anchor);
      if (!cause && ++misses > anchors_.size() / 3) return std::nullopt;
      if (!first) first = std::move(cause);
    }
    return first;
  }

  [[nodiscard]] bool fits(const Witness& witness, std::vector<double> output) const {
    return explains(trials_.misfit(witness, {.output = std::move(output)}), witness);
  }

  std::optional<Cause> empty_rows() {
    return mostly([](const Witness& one) -> std::optional<Cause> {
      if (one.right.sum > 0) return std::nullopt;
      return Cause{"masked-row", fmt::format("row {} sees no key, so it must be zero, but it is not",
                                             row_name(one.right.query))};
    });
  }

  std::optional<Cause> unwritten() {
    const bool spares_low_rows = std::ranges::any_of(trials_.witnesses(), [](const Witness& one) {
      return !one.is_bad && one.right.sum > 0 && one.right.maximum < -20;
    });
    return mostly([&](const Witness& one) -> std::optional<Cause> {
      if (one.got.size() < 4 || std::ranges::min(one.got) != std::ranges::max(one.got)) return std::nullopt;
      const double reach = one.right.maximum;
      if (one.got[0] == 0 && reach < -17 && !spares_low_rows) {
        return Cause{"missing-maximum", fmt::format("row {}, whose largest score is {:.4g}, is zero: its "
                                                    "maximum is not subtracted, or starts from 0",
                                                    row_name(one.right.query), reach)};
      }
      return Cause{"bad-region",
                   fmt::format("whole rows, such as {}, hold {:g}, as if they were never written",
                               row_name(one.right.query), one.got[0])};
    });
  }

  // A problem in which every batch and head has the matrix of one.
  static Tensor only(const Tensor& tensor, std::int64_t batch, std::int64_t head) {
    const Tensor one = tensor.slice(0, batch, 1).slice(1, head, 1);
    return restrided(one, tensor.shape(), {0, 0, one.strides()[2], one.strides()[3]});
  }

  std::optional<Cause> other_heads() {
    const std::int64_t heads = problem_.k.shape()[1];
    return mostly([&](const Witness& one) -> std::optional<Cause> {
      const Query& query = one.right.query;
      for (std::int64_t at = 0;
           at < std::min<std::int64_t>(problem_.k.shape()[0] * heads, 256) && trials_.budget().allows_more();
           ++at) {
        for (const auto& [set, names] : {std::pair(3, "K and V"), std::pair(1, "K"), std::pair(2, "V")}) {
          Fault fault = trials_.fault("", "");
          if ((set & 1) != 0) fault.problem.k = only(problem_.k, at / heads, at % heads);
          if ((set & 2) != 0) fault.problem.v = only(problem_.v, at / heads, at % heads);
          if (!fits(one, trials_.run(fault, query).output)) continue;
          const bool same_head = at % heads == problem_.kv_heads[query.head];
          return Cause{
              same_head ? "wrong-stride" : "wrong-head",
              fmt::format(
                  "row {} reads {} of batch {} and KV head {}, in place of KV head {} of its own batch",
                  row_name(query), names, at / heads, at % heads, problem_.kv_heads[query.head])};
        }
      }
      return std::nullopt;
    });
  }

  // Looks for each anchor's true row among all the rows of the output.
  std::optional<Cause> moved_rows() {
    const Tensor& got = trials_.symptoms().got;
    if (got.shape() !=
            Shape{problem_.q.shape()[0], problem_.q.shape()[1], problem_.rows(), problem_.columns()} ||
        problem_.window[3].count < std::max<std::int64_t>(problem_.columns(), 4)) {
      return std::nullopt;
    }
    const ValueReader reader(got.format());
    std::optional<Cause> moved = mostly([&](const Witness& one) -> std::optional<Cause> {
      Witness elsewhere = one;
      trials_.budget().spend(6 * static_cast<double>(got.size()));
      for (std::int64_t at = 0; at < got.size() / problem_.columns() && trials_.budget().allows_more();
           ++at) {
        const Query place{at / problem_.rows() / got.shape()[1], at / problem_.rows() % got.shape()[1],
                          at % problem_.rows()};
        reader.read(matrix_at(got, place.batch, place.head), place.row, elsewhere.got);
        if (one.right.sum > 0 && explains(trials_.misfit(elsewhere, one.right), one))
          return Cause{"permuted-output", fmt::format("rows are stored in other places: row {} is at {}",
                                                      row_name(one.right.query), row_name(place))};
      }
      return std::nullopt;
    });
    return moved ? moved : transposed_output();
  }

  std::optional<Cause> transposed_output() {
    const Tensor& got = trials_.symptoms().got;
    return mostly([&](const Witness& one) -> std::optional<Cause> {
      const Query& query = one.right.query;
      const Matrix head = matrix_at(got, query.batch, query.head);
      Witness turned = one;
      for (std::int64_t d = 0; d < head.columns; ++d) {
        const std::int64_t at = d * head.rows + query.row;
        turned.got[d] = to_double(head.at(at / head.columns, at % head.columns), head.format);
      }
      if (!explains(trials_.misfit(turned, one.right), one)) return std::nullopt;
      return Cause{"transposed", "each head of the output is stored transposed, as [D,S]"};
    });
  }

  // A row that has the right numbers in another order.
  std::optional<Cause> moved_columns() {
    return mostly([&](const Witness& one) -> std::optional<Cause> {
      if (one.got.size() < 8 || one.got.size() != one.right.output.size() || one.misfit < 10)
        return std::nullopt;
      Witness sorted = one;
      Terms right{.output = one.right.output};
      std::ranges::sort(sorted.got);
      std::ranges::sort(right.output);
      const double misfit = trials_.misfit(sorted, right);
      if (!explains(misfit, one) || misfit > one.misfit / 20) return std::nullopt;
      const auto gap = [&](std::int64_t d, std::int64_t e) {
        return std::abs(one.got[d] - one.right.output[e]);
      };
      Shape columns(one.got.size());
      std::iota(columns.begin(), columns.end(), 0);
      const std::int64_t place = std::ranges::max(columns, {}, [&](std::int64_t d) { return gap(d, d); });
      const std::int64_t source =
          std::ranges::min(columns, {}, [&](std::int64_t e) { return gap(place, e); });
      return Cause{
          "permuted-output",
          fmt::format("the columns are in another order, in V or in the output: column {} holds column {}",
                      place, source)};
    });
  }

  std::optional<Cause> some_columns() {
    return mostly([&](const Witness& one) -> std::optional<Cause> {
      const std::span<const double> right = trials_.shown(one.right.output);
      std::vector<double> gaps(right.size());
      for (std::size_t d = 0; d < gaps.size(); ++d) gaps[d] = std::abs(one.got[d] - right[d]);
      const double noise = rms_of(gaps) / one.misfit;
      Shape wrong;
      std::int64_t unclear = 0;
      for (std::int64_t d = 0; d < std::ssize(gaps); ++d) {
        if (gaps[d] > 20 * noise) wrong.push_back(problem_.window[3].first + d);
        unclear += gaps[d] > 4 * noise && gaps[d] <= 20 * noise ? 1 : 0;
      }
      if (wrong.empty() || 4 * unclear > std::ssize(wrong) || 5 * wrong.size() > 4 * gaps.size())
        return std::nullopt;
      return Cause{"bad-region", fmt::format("only some columns are wrong: in row {}, {}",
                                             row_name(one.right.query), diagnose::runs_text(wrong))};
    });
  }

  // The last resort: a few runs of rows have nothing to do with their true values.
  std::optional<Cause> some_rows() {
    const Symptoms& symptoms = trials_.symptoms();
    const auto is_bad = [](double badness) { return badness > 10; };
    if (2 * std::ranges::count_if(symptoms.badness, is_bad) > std::ssize(symptoms.badness))
      return std::nullopt;
    return mostly([&](const Witness& one) -> std::optional<Cause> {
      const std::span<const double> right = trials_.shown(one.right.output);
      const Query& query = one.right.query;
      Shape rows;
      for (std::size_t i = 0; i < symptoms.badness.size(); ++i) {
        const Query& other = symptoms.observed.queries[i];
        if (other.batch == query.batch && other.head == query.head && is_bad(symptoms.badness[i]))
          rows.push_back(other.row);
      }
      const bool is_one_run = !rows.empty() && rows.back() - rows.front() < std::ssize(rows);
      if (!is_one_run ||
          dot(one.got, right) > 0.5 * rms_of(one.got) * rms_of(right) * static_cast<double>(right.size()))
        return std::nullopt;
      return Cause{
          "bad-region",
          fmt::format(
              "in batch {} and head {}, rows {} hold unrelated numbers, as if they were never written",
              query.batch, query.head, diagnose::runs_text(rows))};
    });
  }

  std::optional<Cause> row_factors() {
    std::vector<double> factors;
    const std::optional<Cause> found = mostly([&](const Witness& one) -> std::optional<Cause> {
      const std::span<const double> right = trials_.shown(one.right.output);
      const double factor = dot(one.got, right) / dot(right, right);
      std::vector<double> scaled = one.right.output;
      for (double& value : scaled) value *= factor;
      if (!fits(one, scaled)) return std::nullopt;
      factors.push_back(factor);
      return Cause{
          "", fmt::format("row {} is {:.4g} times what it should be", row_name(one.right.query), factor)};
    });
    if (!found) return std::nullopt;
    const auto [least, most] = std::ranges::minmax(factors);
    const std::string lead = "each row's sum is wrong, but not its weights: " + found->message;
    // A narrow sum errs to both sides, or too low once it has stopped growing.
    const double reach = std::max(most - 1, 1 - least);
    const double rounding =
        std::max(trials_.precision().weight, 0x1p-9) * std::sqrt(static_cast<double>(problem_.keys()));
    if (most > 1 && reach < 2 * rounding)
      return Cause{"narrow-accumulator", lead + ", as if it were kept in 16 bits"};
    if (least > 1)
      return Cause{"missing-terms", lead + ", as if the sum left out some keys or some threads' parts"};
    return Cause{"missing-rescale",
                 lead + ", as if the sum were not rescaled, or counted keys that the row does not see"};
  }

  // Regresses a row on its blocks' parts of it.
  [[nodiscard]] std::optional<std::vector<double>> weights_of_blocks(const Witness& one, std::int64_t size) {
    const std::int64_t columns = problem_.columns();
    RowValues values(problem_.values_of(one.right.query));
    diagnose::Doubles parts(ceil_div(problem_.keys(), size), std::ssize(one.got));
    for (std::int64_t block = 0; block < parts.rows; ++block) {
      const std::vector<double> part = part_of_row(one.right, values, {block * size, size});
      std::ranges::copy(trials_.shown(part), parts[block].begin());
    }
    trials_.budget().spend(static_cast<double>(problem_.keys() * columns));
    const diagnose::NormalEquations::Solution solution = diagnose::NormalEquations(parts).solve(one.got);
    std::vector<double> output(columns);
    for (std::int64_t d = 0; d < parts.columns; ++d)
      output[problem_.window[3].first + d] = one.got[d] - solution.leftover[d];
    // Each block that is fitted takes away some of any error.
    const double misfit = trials_.misfit(one, {.output = output}) /
                          std::sqrt(1 - static_cast<double>(parts.rows) / static_cast<double>(parts.columns));
    if (!explains(misfit, one) || misfit > one.misfit / 2) return std::nullopt;
    std::vector<double> factors = solution.coefficients;
    for (std::size_t block = 0; block < factors.size(); ++block) {
      if (!(solution.errors[block] < 0.25 * std::max(1.0, std::abs(factors[block]))))
        factors[block] = std::nan("");
    }
    return factors;
  }

  [[nodiscard]] Cause describe_blocks(const Witness& one, std::int64_t size,
                                      const std::vector<double>& factors) {
    const double top =
        factors[(std::ranges::max_element(one.right.scores) - one.right.scores.begin()) / size];
    Report::Details::Sketch sketch{"The weight of each block of keys in row " + row_name(one.right.query),
                                   "first key", "weight, over the right one"};
    for (std::size_t block = 0; block < factors.size(); ++block) {
      if (std::isnan(factors[block])) continue;
      sketch.places.push_back(static_cast<double>(block) * static_cast<double>(size));
      sketch.used.push_back(factors[block]);
      sketch.right.push_back(1);
    }
    if (sketch.used.empty())
      return {"missing-rescale", fmt::format("blocks of {} keys have the wrong weights", size)};
    const auto odd = std::ranges::max_element(
        sketch.used, {}, [&](double factor) { return std::abs(factor - (std::isnan(top) ? 1 : top)); });
    const auto first = static_cast<std::int64_t>(sketch.places[odd - sketch.used.begin()]);
    const std::string lead = fmt::format("in row {}, keys {} to {}", row_name(one.right.query), first,
                                         std::min(first + size, problem_.keys()) - 1);
    const bool is_lost = std::abs(std::ranges::min(sketch.used)) < 0.02;
    Cause cause =
        is_lost ? Cause{"missing-terms", lead + " or another block of as many count for nothing"}
                : Cause{"missing-rescale", fmt::format("{} weigh {:.3g} times what they should, as when a "
                                                       "rescale is skipped or splits are merged wrongly",
                                                       lead, *odd)};
    if (details_.sketches.empty()) details_.sketches.push_back(std::move(sketch));
    return cause;
  }

  std::optional<Cause> block_weights() {
    for (const std::int64_t size : {512, 256, 128, 64, 32, 16}) {
      if (size >= problem_.keys() || 2 * ceil_div(problem_.keys(), size) > problem_.window[3].count) continue;
      std::optional<Cause> cause = mostly([&](const Witness& one) -> std::optional<Cause> {
        const std::optional<std::vector<double>> factors = weights_of_blocks(one, size);
        return factors ? std::optional(describe_blocks(one, size, *factors)) : std::nullopt;
      });
      if (cause) return cause;
      details_.sketches.clear();
    }
    return std::nullopt;
  }

  Trials& trials_;
  Report::Details& details_;
  const Problem& problem_;
  std::vector<const Witness*> anchors_;
};

}  // namespace

std::optional<Report::Cause> read_rows(Trials& trials, Report::Details& details) {
  return RowReader(trials, details).read();
}

}  // namespace lastbit::internal::sdpa
