// A report as bytes: a tag with the version, the fields by name as CBOR, and a CRC-32.
//
// A new field needs only its name in a list below: a report that was stored without it gets its default.
// To rename a field or change its meaning takes a new version, and a step that updates the older tree.
#include <limits>
#include <mutex>
#include <set>
#include <utility>

#include "format/spelled.hpp"
#include "io/cbor.hpp"
#include "lastbit/report.hpp"
#include "recording/case.hpp"
#include "report/store_tree.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"

namespace lastbit {
namespace internal::store {

LASTBIT_STORED_VALUES(Format::Kind, floating, signed_integer, unsigned_integer)
LASTBIT_STORED_VALUES(Specials, ieee, nan_all_ones, nan_negative_zero, none, inf_nan_negative_zero,
                      inf_nan_all_ones)
LASTBIT_STORED_VALUES(Evidence::Level, recorded, published, assumed)
LASTBIT_STORED_VALUES(Verdict, exact, plausible, wrong)
LASTBIT_STORED_FIELDS(Format, name, kind, exponent_bits, fraction_bits, bias, specials, padding_bits,
                      unsigned_float, has_zero)
LASTBIT_STORED_FIELDS(Evidence, level, source)
LASTBIT_STORED_FIELDS(UnitInfo, name, arch, instruction, a, b, accumulator, shapes, arithmetic, evidence,
                      scale_block, scale, sparse_group)
LASTBIT_STORED_FIELDS(Report::Bin, low, high, count)
LASTBIT_STORED_FIELDS(Report::Special, got, golden, mismatches)
LASTBIT_STORED_FIELDS(Report::Element, index, got, golden, ulp, exact, exact_hex, allowed, wrong)
LASTBIT_STORED_FIELDS(Report::Error, max_abs, relative_rms, median_ulp, max_ulp)
LASTBIT_STORED_FIELDS(Report::Accuracy, sampled, measured, got, golden, ratio)
LASTBIT_STORED_FIELDS(Report::Bounds, beyond_proven, tried, beyond_trials, beyond_pooled)
LASTBIT_STORED_FIELDS(Report::Schedule, instruction_k, split_k, promote_every, flags, found, alike, kernel,
                      kernel_evidence, undetermined)
LASTBIT_STORED_FIELDS(Report::Cause, id, message, confirmed, flags)
LASTBIT_STORED_FIELDS(Report::Sample, of, seed)
LASTBIT_STORED_FIELDS(Report::Window, first, shape)
LASTBIT_STORED_FIELDS(Report::Profile, name, evidence)
LASTBIT_STORED_FIELDS(Report::Tolerance, name, rule, evidence, beyond, unpromised, largest_share)
LASTBIT_STORED_FIELDS(Report::Details::Point, index, got, golden, exact)
LASTBIT_STORED_FIELDS(Report::Details::Suspect, element, beyond_proven, relative_error)
LASTBIT_STORED_FIELDS(Report::Details::Sketch, title, across, up, places, used, right)
LASTBIT_STORED_FIELDS(Report::Details, map, folded_map, gap_map, points, farthest, suspects, suspect_limit,
                      causes_sought, sketches)
LASTBIT_STORED_FIELDS(Report, verdict, reason, op, format, shape, elements, mismatches, max_ulp,
                      max_finite_ulp, histogram, nan, infinity, negative_zero, nan_payload_mismatches, worst,
                      unit, schedule, accuracy, bounds, profile, tolerance, causes, warnings, sample, window,
                      got_unit, details)

void refuse_damaged() { fail("the stored report is damaged; store or copy it again"); }

namespace {

constexpr std::string_view family = "lastbit.stored-report/";
constexpr std::string_view first_tag = "lastbit.stored-report/1\n";
constexpr std::string_view tag = "lastbit.stored-report/2\n";
constexpr std::size_t digest_size = 8;

[[noreturn]] void refuse_newer() { fail("the report was stored by a newer lastbit; upgrade this one"); }

// A format holds a view of its name, which must outlive every report.
std::string_view lasting_name(const std::string& name) {
  static std::mutex mutex;
  static std::set<std::string> names;
  const std::scoped_lock lock(mutex);
  return *names.insert(name).first;
}

std::string text_of(const Json& tree) {
  if (tree.is_binary()) return {tree.get_binary().begin(), tree.get_binary().end()};
  if (!tree.is_string()) refuse_damaged();
  return tree.get<std::string>();
}

template <typename T>
T integer_of(const Json& tree) {
  const bool fits = tree.is_number_unsigned()
                        ? std::in_range<T>(tree.get<std::uint64_t>())
                        : tree.is_number_integer() && std::in_range<T>(tree.get<std::int64_t>());
  if (!fits) refuse_damaged();
  return tree.get<T>();
}

template <typename T>
T enumerator_of(const Json& tree) {
  const std::string name = text_of(tree);
  if (name.empty()) refuse_damaged();
  for (int number = 0; number <= std::numeric_limits<std::underlying_type_t<T>>::max(); ++number) {
    if (Stored<T>::name(static_cast<T>(number)) == name) return static_cast<T>(number);
  }
  refuse_newer();
}

template <typename T>
void from_tree(const Json& tree, T& value);

template <typename T>
void fields_from_tree(const Json& tree, T& value) {
  if (!tree.is_object()) refuse_damaged();
  std::size_t known = 0;
  Stored<T>::each(value, [&](const char* name, auto& field) {
    if (const auto found = tree.find(name); found != tree.end()) {
      from_tree(*found, field);
      ++known;
    }
  });
  // To pass over a field would lose it.
  if (known != tree.size()) refuse_newer();
}

template <typename T>
void from_tree(const Json& tree, T& value) {
  if constexpr (std::same_as<T, bool>) {
    if (!tree.is_boolean()) refuse_damaged();
    value = tree.get<bool>();
  } else if constexpr (std::integral<T>) {
    value = integer_of<T>(tree);
  } else if constexpr (std::is_enum_v<T>) {
    value = enumerator_of<T>(tree);
  } else if constexpr (std::same_as<T, double>) {
    value =
        tree.is_number_float() ? tree.get<double>() : std::bit_cast<double>(integer_of<std::uint64_t>(tree));
    if (!tree.is_number_float() && !std::isnan(value)) refuse_damaged();
  } else if constexpr (std::same_as<T, std::string>) {
    value = text_of(tree);
  } else if constexpr (std::same_as<T, std::string_view>) {
    value = lasting_name(text_of(tree));
  } else if constexpr (requires { value.has_value(); }) {
    if (!tree.is_null()) from_tree(tree, value.emplace(typename T::value_type{}));
  } else if constexpr (requires { value.begin(); }) {
    if (!tree.is_array()) refuse_damaged();
    for (const Json& item : tree) from_tree(item, value.emplace_back());
  } else {
    fields_from_tree(tree, value);
  }
}

std::string digest_of(std::string_view bytes) {
  return crc32_of(Tensor::view(bytes.data(), formats::u8, {std::ssize(bytes)}));
}

Json tree_of(std::string_view bytes) {
  if (!bytes.starts_with(family)) fail("these bytes are no stored report; make them with serialize");
  if (bytes.size() < tag.size() + digest_size) refuse_damaged();
  if (!bytes.starts_with(tag) && !bytes.starts_with(first_tag)) refuse_newer();
  const std::string_view content = bytes.substr(0, bytes.size() - digest_size);
  if (!bytes.ends_with(digest_of(content))) refuse_damaged();
  if (bytes.starts_with(first_tag)) return tree_of_version_1(content.substr(first_tag.size()));
  return about("the stored report", [&] { return parse_cbor_map(content.substr(tag.size())); });
}

}  // namespace
}  // namespace internal::store

std::string serialize(const Report& report) {
  namespace store = internal::store;
  // CBOR keeps a double as a float where that is exact, which flushing to zero would misjudge.
  const internal::DefaultFloatEnvironment environment;
  std::string bytes(store::tag);
  internal::Json::to_cbor(store::to_tree(report), bytes);
  return bytes + store::digest_of(bytes);
}

Report deserialize_report(std::string_view bytes) {
  const internal::DefaultFloatEnvironment environment;
  Report report;
  internal::store::from_tree(internal::store::tree_of(bytes), report);
  if (report.elements > 0) internal::require_valid(report.format);
  return report;
}

}  // namespace lastbit
