#include "norms/survey.hpp"

#include <limits>
#include <numeric>

#include "norms/forecast.hpp"
#include "tensor/codes.hpp"

namespace lastbit::norms {
namespace {

using State = RowSummary::State;

double share_of(const Forecast& forecast, std::int64_t j, double got) {
  const double share = std::abs(got - forecast.value(j)) / forecast.error_unit(j);
  return std::isnan(share) ? std::numeric_limits<double>::infinity() : share;
}

void note_wrong(RowSummary& summary, std::int64_t j, double share, double allowed) {
  if (summary.wrong++ == 0) {
    summary.first_wrong = j;
    summary.worst_share = -1;
  }
  summary.last_wrong = j;
  if (share <= summary.worst_share) return;
  summary.worst = j;
  summary.worst_share = share;
  summary.allowed = allowed;
}

// Few rows of a correct kernel have a suspect, so few pay for the trials.
void judge_suspects(const Problem& problem, const TrueRow& truth, const Values& got,
                    const std::vector<std::int64_t>& suspects, bool proven_only, RowSummary& summary) {
  const Slack proven_slack = slack_of(problem, truth, Rigour::proven);
  const Slack trial_slack = proven_only ? proven_slack : slack_of(problem, truth, Rigour::trials);
  if (!proven_slack.is_bounded && !trial_slack.is_bounded) summary.state = State::unbounded;
  const Forecast proven(problem, truth, proven_slack);
  const Forecast trials(problem, truth, trial_slack);
  for (const std::int64_t j : suspects) {
    if (proven_slack.is_bounded && !proven.allows(j, got[j])) {
      ++summary.beyond_proven;
      note_wrong(summary, j, share_of(proven, j, got[j]), proven.allowed_error(j));
    } else if (trial_slack.is_bounded && !trials.allows(j, got[j])) {
      note_wrong(summary, j, share_of(proven_slack.is_bounded ? proven : trials, j, got[j]),
                 trials.allowed_error(j));
    }
  }
}

void judge_masked_row(const Values& got, RowSummary& summary) {
  summary.state = State::masked;
  for (std::int64_t j = 0; j < std::ssize(got); ++j) {
    if (got[j] != 0 && !std::isnan(got[j]))
      note_wrong(summary, j, std::numeric_limits<double>::infinity(), 0);
  }
  summary.beyond_proven = summary.wrong;
}

RowSummary survey_row(const Problem& problem, const Tensor& output, std::int64_t row, bool proven_only,
                      Tensor& golden) {
  TrueRow truth(problem, row);
  const Values got = read_values(output, row * problem.n, problem.n);
  std::vector<std::uint64_t> codes = round_correctly(problem, truth);
  std::vector<std::uint64_t> got_codes(problem.n);
  internal::read_codes(output, row * problem.n, got_codes);
  for (std::int64_t j = 0; j < problem.n; ++j) {
    if (std::isnan(got[j]) && std::isnan(truth.y[j])) codes[j] = got_codes[j];
  }
  if (truth.is_masked && std::ranges::none_of(got, [](double y) { return std::isnan(y); }))
    std::ranges::fill(codes, 0);
  internal::write_codes(golden, row * problem.n, codes);

  RowSummary summary{.statistics = truth.statistics};
  const Slack slack = slack_of(problem, truth, Rigour::least);
  if (truth.is_masked) {
    judge_masked_row(got, summary);
  } else if (!slack.is_bounded) {
    summary.state = truth.is_finite ? State::unbounded : State::not_finite;
  }
  if (summary.state != State::judged) return summary;

  summary.slack = slack.factor;
  const Forecast forecast(problem, truth, slack);
  std::vector<std::int64_t> suspects;
  for (std::int64_t j = 0; j < problem.n; ++j) {
    if (codes[j] == got_codes[j]) continue;
    const double share = share_of(forecast, j, got[j]);
    if (share > summary.worst_share) {
      summary.worst = j;
      summary.worst_share = share;
    }
    if (!forecast.allows(j, got[j])) suspects.push_back(j);
  }
  if (!suspects.empty()) judge_suspects(problem, truth, got, suspects, proven_only, summary);
  return summary;
}

}  // namespace

Survey survey(const Problem& problem, const Tensor& got, bool proven_only, int threads) {
  Survey found{Tensor(problem.out, got.shape()), std::vector<RowSummary>(problem.rows)};
  for_rows(problem, 0, problem.rows, threads, [&](std::int64_t row) {
    found.rows[row] = survey_row(problem, got, row, proven_only, found.golden);
  });
  return found;
}

std::vector<std::int64_t> worst_rows(const Survey& survey, std::int64_t count) {
  std::vector<std::int64_t> rows(survey.rows.size());
  std::iota(rows.begin(), rows.end(), 0);
  count = std::min(count, std::ssize(rows));
  std::ranges::partial_sort(rows, rows.begin() + count, std::greater(), [&](std::int64_t row) {
    return std::tuple(survey.rows[row].wrong > 0, survey.rows[row].worst_share, -row);
  });
  rows.resize(count);
  return rows;
}

}  // namespace lastbit::norms
