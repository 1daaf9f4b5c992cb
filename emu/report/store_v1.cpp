// Version 1 of a stored report: the fields in their order, without names. These structs are frozen copies of
// those that it was written from, so they must never change.
#include <optional>
#include <string>
#include <vector>

#include "report/store_tree.hpp"

namespace lastbit::internal::store {
namespace v1 {

using Count = std::int64_t;
using Counts = std::vector<Count>;
using Texts = std::vector<std::string>;

enum class Kind : std::uint8_t { floating, signed_integer, unsigned_integer };
enum class Specials : std::uint8_t {
  ieee,
  nan_all_ones,
  nan_negative_zero,
  none,
  inf_nan_negative_zero,
  inf_nan_all_ones
};
enum class Level : std::uint8_t { recorded, published, assumed };
enum class Verdict : std::uint8_t { exact, plausible, wrong };

struct Format {
  std::string name;
  Kind kind;
  Count exponent_bits, fraction_bits, bias;
  Specials specials;
  Count padding_bits;
  bool unsigned_float, has_zero;
};
struct Evidence {
  Level level;
  std::string source;
};
struct Unit {
  std::string name, arch, instruction;
  Format a, b, accumulator;
  Texts shapes;
  std::string arithmetic;
  Evidence evidence;
  Count scale_block;
  Format scale;
  Count sparse_group;
};
struct Bin {
  Count low, high, count;
};
struct Special {
  Count got, golden, mismatches;
};
struct Element {
  Counts index;
  std::uint64_t got, golden;
  std::optional<Count> ulp;
  std::optional<double> exact;
  std::string exact_hex;
  std::optional<double> allowed;
  bool wrong;
};
struct Error {
  double max_abs, relative_rms, median_ulp, max_ulp;
};
struct Accuracy {
  Count sampled, measured;
  Error got, golden;
};
struct Bounds {
  Count beyond_proven, tried, beyond_trials;
};
struct Schedule {
  Count instruction_k, split_k, promote_every;
  std::string flags;
  bool found;
  Texts alike;
  std::string kernel;
  std::optional<Evidence> kernel_evidence;
};
struct Cause {
  std::string id, message;
  bool confirmed;
  std::string flags;
};
struct Sample {
  Count of;
  std::uint64_t seed;
};
struct Window {
  Counts first, shape;
};
struct Profile {
  std::string name;
  Evidence evidence;
};
struct Tolerance {
  std::string name, rule;
  Evidence evidence;
  Count beyond, unpromised;
  double largest_share;
};
struct Point {
  Count index;
  std::uint64_t got, golden;
  double exact;
};
struct Suspect {
  Element element;
  bool beyond_proven;
  double relative_error;
};
struct Details {
  Counts map, folded_map;
  std::vector<double> gap_map;
  std::vector<Point> points;
  std::vector<Element> farthest;
  std::vector<Suspect> suspects;
  Count suspect_limit;
};
struct Report {
  Verdict verdict;
  std::string reason, op;
  Format format;
  Counts shape;
  Count elements, mismatches;
  std::optional<Count> max_ulp;
  Count max_finite_ulp;
  std::vector<Bin> histogram;
  Special nan, infinity, negative_zero;
  Count nan_payload_mismatches;
  std::vector<Element> worst;
  std::optional<Unit> unit;
  std::optional<Schedule> schedule;
  std::optional<Accuracy> accuracy;
  std::optional<Bounds> bounds;
  std::optional<Profile> profile;
  std::optional<Tolerance> tolerance;
  std::vector<Cause> causes;
  Texts warnings;
  std::optional<Sample> sample;
  std::optional<Window> window;
  std::optional<Unit> got_unit;
  Details details;
};

}  // namespace v1

LASTBIT_STORED_VALUES(v1::Kind, floating, signed_integer, unsigned_integer)
LASTBIT_STORED_VALUES(v1::Specials, ieee, nan_all_ones, nan_negative_zero, none, inf_nan_negative_zero,
                      inf_nan_all_ones)
LASTBIT_STORED_VALUES(v1::Level, recorded, published, assumed)
LASTBIT_STORED_VALUES(v1::Verdict, exact, plausible, wrong)
LASTBIT_STORED_FIELDS(v1::Format, name, kind, exponent_bits, fraction_bits, bias, specials, padding_bits,
                      unsigned_float, has_zero)
LASTBIT_STORED_FIELDS(v1::Evidence, level, source)
LASTBIT_STORED_FIELDS(v1::Unit, name, arch, instruction, a, b, accumulator, shapes, arithmetic, evidence,
                      scale_block, scale, sparse_group)
LASTBIT_STORED_FIELDS(v1::Bin, low, high, count)
LASTBIT_STORED_FIELDS(v1::Special, got, golden, mismatches)
LASTBIT_STORED_FIELDS(v1::Element, index, got, golden, ulp, exact, exact_hex, allowed, wrong)
LASTBIT_STORED_FIELDS(v1::Error, max_abs, relative_rms, median_ulp, max_ulp)
LASTBIT_STORED_FIELDS(v1::Accuracy, sampled, measured, got, golden)
LASTBIT_STORED_FIELDS(v1::Bounds, beyond_proven, tried, beyond_trials)
LASTBIT_STORED_FIELDS(v1::Schedule, instruction_k, split_k, promote_every, flags, found, alike, kernel,
                      kernel_evidence)
LASTBIT_STORED_FIELDS(v1::Cause, id, message, confirmed, flags)
LASTBIT_STORED_FIELDS(v1::Sample, of, seed)
LASTBIT_STORED_FIELDS(v1::Window, first, shape)
LASTBIT_STORED_FIELDS(v1::Profile, name, evidence)
LASTBIT_STORED_FIELDS(v1::Tolerance, name, rule, evidence, beyond, unpromised, largest_share)
LASTBIT_STORED_FIELDS(v1::Point, index, got, golden, exact)
LASTBIT_STORED_FIELDS(v1::Suspect, element, beyond_proven, relative_error)
LASTBIT_STORED_FIELDS(v1::Details, map, folded_map, gap_map, points, farthest, suspects, suspect_limit)
LASTBIT_STORED_FIELDS(v1::Report, verdict, reason, op, format, shape, elements, mismatches, max_ulp,
                      max_finite_ulp, histogram, nan, infinity, negative_zero, nan_payload_mismatches, worst,
                      unit, schedule, accuracy, bounds, profile, tolerance, causes, warnings, sample, window,
                      got_unit, details)

namespace v1 {
namespace {

struct Reader {
  // Seven bits to a byte, the lowest first.
  std::uint64_t number() {
    std::uint64_t word = 0;
    for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      word |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return word;
    }
    refuse_damaged();
  }

  template <typename T>
  void read(T& value) {
    if constexpr (std::integral<T> || std::is_enum_v<T>) {
      value = static_cast<T>(number());
    } else if constexpr (std::same_as<T, double>) {
      value = std::bit_cast<double>(number());
    } else if constexpr (std::same_as<T, std::string>) {
      const std::uint64_t size = number();
      if (size > bytes.size()) refuse_damaged();
      value = bytes.substr(0, size);
      bytes.remove_prefix(size);
    } else if constexpr (requires { value.has_value(); }) {
      if (number() != 0) read(value.emplace());
    } else if constexpr (requires { value.begin(); }) {
      // Each item takes bytes, so a false count ends with them, and allocates nothing.
      for (std::uint64_t left = number(); left > 0; --left) read(value.emplace_back());
    } else {
      Stored<T>::each(value, [this](const char* /*name*/, auto& field) { this->read(field); });
    }
  }

  std::string_view bytes;
};

std::optional<double> error_ratio(const Accuracy& accuracy) {
  const double got = accuracy.got.relative_rms;
  const double golden = accuracy.golden.relative_rms;
  if (accuracy.measured == 0) return std::nullopt;
  if (golden == 0) return got == 0 ? std::optional(1.0) : std::nullopt;
  // Both are infinite where every true value is zero.
  return std::isnan(got / golden) ? std::nullopt : std::optional(got / golden);
}

}  // namespace
}  // namespace v1

Json tree_of_version_1(std::string_view bytes) {
  v1::Reader reader{bytes};
  v1::Report report{};
  reader.read(report);
  if (!reader.bytes.empty()) refuse_damaged();
  Json tree = to_tree(report);
  if (report.accuracy) tree["accuracy"]["ratio"] = to_tree(v1::error_ratio(*report.accuracy));
  return tree;
}

}  // namespace lastbit::internal::store
