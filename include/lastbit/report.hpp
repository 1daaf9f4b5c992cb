// The outcome of a check, and its printed forms. docs/reports.md describes them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/tensor.hpp"
#include "lastbit/unit.hpp"

namespace lastbit {

enum class Verdict : std::uint8_t {
  exact,      ///< Every bit equals the golden output.
  plausible,  ///< Not identical, but explained by another order of summation or within a stated bound.
  wrong,
};

struct Report {
  /// Finite pairs whose signed distance, got minus golden, lies from `low` to `high` ULP. The ULP of an
  /// integer format is 1.
  struct Bin {
    std::int64_t low = 0;
    std::int64_t high = 0;
    std::int64_t count = 0;
  };

  /// One kind of special value: how often each side has it, and in how many elements they disagree on it.
  struct Special {
    std::int64_t got = 0;
    std::int64_t golden = 0;
    std::int64_t mismatches = 0;
  };

  struct Element {
    Shape index{};
    std::uint64_t got = 0;
    std::uint64_t golden = 0;
    std::optional<std::int64_t> ulp{};  ///< Absent unless both are finite.
    std::optional<double> exact{};      ///< The true value, rounded to a double.
    std::string exact_hex{};            ///< The true value in full, as a hexadecimal float.
    std::optional<double> allowed{};    ///< The error that a legal order may leave before the output cast.
    bool wrong = false;
  };

  /// Distances from the true value.
  struct Error {
    double max_abs = 0;
    double relative_rms = 0;  ///< The norm of the error over the norm of the true values.
    double median_ulp = 0;
    double max_ulp = 0;
  };

  struct Accuracy {
    std::int64_t sampled = 0;   ///< All elements, or a seeded sample of this many.
    std::int64_t measured = 0;  ///< Those of them where the true value and both outputs are finite.
    Error got{};
    Error golden{};
    /// The output's relative RMS error over the golden output's. Absent if only the output has an error.
    std::optional<double> ratio{};
  };

  struct Bounds {
    std::int64_t beyond_proven = 0;  ///< Elements that no order of summation can give.
    std::int64_t tried = 0;          ///< The most suspect elements, summed again in trial orders.
    std::int64_t beyond_trials = 0;  ///< Those of them far outside what the trials gave.
    /// Taken together, the elements have a larger or another kind of error than legal orders leave.
    bool beyond_pooled = false;
  };

  /// The order of summation that made the golden output.
  struct Schedule {
    int instruction_k = 0;
    std::int64_t split_k = 1;
    std::int64_t promote_every = 0;  ///< 0: never.
    std::string flags{};             ///< Those that state it; none for one chain.
    bool found = false;              ///< A search found some of the flags, and the output shows them.
    /// The flags of other schedules or units that the data cannot tell from this one.
    std::vector<std::string> alike{};
    std::string kernel{};  ///< The library kernel that was named, if any.
    std::optional<Evidence> kernel_evidence{};
    /// The golden output comes from a search, but the output does not show that the kernel used that order.
    bool undetermined = false;
  };

  /// A fault that explains the difference.
  struct Cause {
    std::string id{};        ///< `missing-terms`
    std::string message{};   ///< One sentence: which terms, which region or which mode.
    bool confirmed = false;  ///< The model, run with this fault, gave every judged bit that it determines.
    std::string flags{};     ///< Those that reproduce it, if any do.
  };

  /// Only a seeded sample was judged. `elements` and every other count are then the sample's.
  struct Sample {
    std::int64_t of = 0;  ///< The elements that it was drawn from.
    std::uint64_t seed = 0;
  };

  /// Only this part of the result was judged. Indices are still those of the whole.
  struct Window {
    Shape first{};
    Shape shape{};
  };

  /// Whose conversions or operations the golden output follows, and how we know them.
  struct Profile {
    std::string name{};
    Evidence evidence{};
  };

  /// The error that a vendor allows an approximate function.
  struct Tolerance {
    std::string name{};
    std::string rule{};  ///< In words, with the vendor's own measure.
    Evidence evidence{};
    std::int64_t beyond = 0;      ///< Elements that break it.
    std::int64_t unpromised = 0;  ///< Elements outside its domain, which are not judged.
    double largest_share = 0;     ///< The largest error, over what is allowed there.
  };

  /// What the HTML page and `merge` need. No part of the interface.
  struct Details {
    /// One element of the accuracy sample.
    struct Point {
      std::int64_t index = 0;  ///< Flat, in the whole result.
      std::uint64_t got = 0;
      std::uint64_t golden = 0;
      double exact = 0;
    };

    struct Suspect {
      Element element{};
      bool beyond_proven = false;
      double relative_error = 0;
    };

    /// What the diagnosis solved for: the number that the kernel used at each place, beside the right one.
    struct Sketch {
      std::string title{};
      std::string across{};  ///< What a place is: `k`.
      std::string up{};      ///< What a number is: `times that the term is summed`.
      std::vector<double> places{};
      std::vector<double> used{};
      std::vector<double> right{};
    };

    std::vector<std::int64_t> map{};  ///< The mismatches in each cell of a grid; empty if there are none.
    std::vector<std::int64_t> folded_map{};
    std::vector<double> gap_map{};  ///< The largest absolute difference in each cell.
    std::vector<Point> points{};
    std::vector<Element> farthest{};
    std::vector<Suspect> suspects{};
    std::int64_t suspect_limit = 0;
    bool causes_sought = false;
    std::vector<Sketch> sketches{};
  };

  Verdict verdict = Verdict::wrong;
  std::string reason{};  ///< One sentence.
  std::string op{};      ///< `gemm`, `conv`, `op`, `cast` or `compare`.
  Format format{};
  Shape shape{};
  std::int64_t elements = 0;
  std::int64_t mismatches = 0;  ///< Elements whose bits differ.
  /// Absent if a NaN or an infinity faces something else, since no count of steps joins them.
  std::optional<std::int64_t> max_ulp{};
  std::int64_t max_finite_ulp = 0;
  std::vector<Bin> histogram{};  ///< Ascending, without the empty bins.
  Special nan{};                 ///< Mismatches: one side alone is NaN.
  Special infinity{};            ///< Mismatches: an infinity faces a finite value or its opposite.
  Special negative_zero{};       ///< Mismatches: two zeros of unlike sign.
  std::int64_t nan_payload_mismatches = 0;
  std::vector<Element> worst{};
  std::optional<UnitInfo> unit{};
  std::optional<Schedule> schedule{};
  std::optional<Accuracy> accuracy{};
  std::optional<Bounds> bounds{};
  std::optional<Profile> profile{};
  std::optional<Tolerance> tolerance{};
  std::vector<Cause> causes{};          ///< Likeliest first.
  std::vector<std::string> warnings{};  ///< What these inputs could not have shown.
  std::optional<Sample> sample{};
  std::optional<Window> window{};
  std::optional<UnitInfo> got_unit{};  ///< The model that made `got`, where two architectures are compared.
  Details details{};
};

[[nodiscard]] std::string_view to_string(Verdict verdict);
[[nodiscard]] std::string to_text(const Report& report);
[[nodiscard]] std::string to_json(const Report& report);

/// One page that needs no other file, no network and no script. `title` is shown as text.
[[nodiscard]] std::string to_html(const Report& report, std::string_view title = {});
/// The same as one element, whose styles touch nothing else: for a notebook.
[[nodiscard]] std::string to_html_fragment(const Report& report, std::string_view title = {});
/// One test case, which fails if the verdict is weaker than `accept`.
[[nodiscard]] std::string to_junit(const Report& report, std::string_view name,
                                   Verdict accept = Verdict::exact);

/// Every field, as versioned bytes. `deserialize_report` throws InputError if they are damaged.
[[nodiscard]] std::string serialize(const Report& report);
[[nodiscard]] Report deserialize_report(std::string_view bytes);

/// Joins the reports on windows of one check, which must fill a box without overlap. The result is the report
/// on that box, but for what each window inferred by itself: see docs/reports.md.
[[nodiscard]] Report merge(std::span<const Report> parts);

}  // namespace lastbit
