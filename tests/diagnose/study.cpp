// The seeded study behind docs/diagnosis.md: lastbit_study [FIRST_SEED [CASES_PER_FAULT [PART]]].
// It prints the tables, and each miss on standard error. It fails if a figure falls short of the docs'
// promise.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "diagnose/cases.hpp"

namespace lastbit::study {
namespace {

constexpr double promised_share = 0.95;

// What the usual tests make of an output, against the float64 result. True is a rejection.
std::array<bool, 4> usual_tests(const Case& one) {
  const Format& format = one.got.format();
  // The defaults of torch.testing.assert_close.
  const double rtol = format == formats::f32 ? 1.3e-6 : (format == formats::f16 ? 1e-3 : 1.6e-2);
  std::array<bool, 4> rejects{};
  double dot = 0;
  double got_squares = 0;
  double want_squares = 0;
  for (std::int64_t i = 0; const double truth : reference(one.task)) {
    const double got = one.got.value(i++);
    const double want = to_double(from_double(truth, format).code, format);
    const auto is_close = [&](double relative, double absolute) {
      return got == want || std::abs(got - want) <= absolute + relative * std::abs(want);
    };
    rejects[0] = rejects[0] || !is_close(rtol, 1e-5);
    rejects[1] = rejects[1] || !is_close(1e-2, 1e-2);
    dot += got * want;
    got_squares += got * got;
    want_squares += want * want;
  }
  const double cosine =
      got_squares + want_squares == 0 ? 1 : dot / std::sqrt(got_squares) / std::sqrt(want_squares);
  rejects[2] = std::isnan(cosine) || cosine < 0.9999;
  rejects[3] = std::isnan(cosine) || cosine < 0.99;
  return rejects;
}

struct Tally {
  std::int64_t cases = 0;
  std::int64_t named = 0;
  std::int64_t wrong = 0;
  std::array<std::int64_t, 4> rejected{};

  void add(const Report& report, bool is_named, const std::array<bool, 4>& rejects) {
    ++cases;
    named += is_named ? 1 : 0;
    wrong += report.verdict == Verdict::wrong ? 1 : 0;
    for (std::size_t i = 0; i < rejects.size(); ++i) rejected[i] += rejects[i] ? 1 : 0;
  }

  [[nodiscard]] double share(std::int64_t count) const {
    return static_cast<double>(count) / static_cast<double>(cases);
  }

  void print(std::string_view name) const {
    fmt::print("| {} | {} |", name, cases);
    for (const std::int64_t count : {named, wrong, rejected[0], rejected[1], rejected[2], rejected[3]}) {
      fmt::print(" {:.1f}% |", 100 * share(count));
    }
    fmt::print("\n");
  }
};

void note_miss(std::string_view what, std::uint64_t seed, const Case& one, const Report& report) {
  fmt::print(stderr, "{} {}: {} {} to {}, K = {}, {} of {} differ: {} {} {}\n", what, seed, report.op,
             report.unit->name, report.format.name, one.task.k(), report.mismatches, report.elements,
             to_string(report.verdict), report.schedule->flags,
             report.causes.empty() ? "" : report.causes[0].message);
}

struct Study {
  std::uint64_t first_seed = 0;
  std::uint64_t cases = 0;
  std::string part{};

  [[nodiscard]] bool has(std::string_view name) const { return part.empty() || part == name; }

  [[nodiscard]] bool plant_faults() const {
    fmt::print(
        "| Fault | Cases | First cause right | `wrong` | assert_close | allclose 0.01 | cosine 0.9999 | "
        "cosine 0.99 |\n");
    Tally all;
    std::uint64_t seed = first_seed;
    for (const std::string& id : fault_ids()) {
      Tally tally;
      for (const std::uint64_t end = seed + cases; seed < end; ++seed) {
        if (!has(id) && !has("faults")) continue;
        const Case one = faulty_case(id, seed);
        if (!one.changed) continue;
        const Report report = one.task.check(one.got);
        const bool named = !report.causes.empty() && report.causes[0].id == id;
        if (!named) note_miss(id, seed, one, report);
        const std::array<bool, 4> rejects = usual_tests(one);
        tally.add(report, named, rejects);
        all.add(report, named, rejects);
      }
      if (tally.cases > 0) tally.print(fmt::format("`{}`", id));
    }
    if (all.cases > 0) all.print("All faults");
    return all.cases == 0 || all.share(all.named) >= promised_share;
  }

  [[nodiscard]] bool reorder() const {
    Tally tally;
    for (std::uint64_t seed = first_seed; seed < first_seed + 10 * cases; ++seed) {
      const Case one = correct_case(seed);
      const Report report = one.task.check(one.got);
      if (report.verdict == Verdict::wrong || !report.causes.empty()) note_miss("correct", seed, one, report);
      tally.add(report, !report.causes.empty(), usual_tests(one));
    }
    tally.print("Correct kernels (any cause named)");
    return tally.wrong == 0;
  }

  [[nodiscard]] bool hide_schedules() const {
    Tally tally;
    for (std::uint64_t seed = first_seed; seed < first_seed + 5 * cases; ++seed) {
      const Case one = scheduled_case(seed);
      if (!one.changed) continue;
      const Report report = one.task.check(one.got);
      const bool recovered = is_recovered(one, report);
      if (!recovered) note_miss("schedule", seed, one, report);
      tally.add(report, recovered, usual_tests(one));
    }
    tally.print("Hidden schedules (recovered)");
    return tally.wrong == 0 && tally.share(tally.named) >= promised_share;
  }
};

}  // namespace
}  // namespace lastbit::study

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const lastbit::study::Study study{.first_seed = arguments.empty() ? 2000000 : std::stoull(arguments[0]),
                                      .cases = arguments.size() < 2 ? 100 : std::stoull(arguments[1]),
                                      .part = arguments.size() < 3 ? "" : arguments[2]};
    const bool faults = study.plant_faults();
    const bool correct = !study.has("correct") || study.reorder();
    const bool schedules = !study.has("schedules") || study.hide_schedules();
    return faults && correct && schedules ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lastbit_study: %s\n", error.what());
    return 2;
  }
}
