// A report as bytes: a tag, the fields in their order, and a CRC-32. A change of the fields needs a new
// version, and a reader for the old one.
#include <algorithm>
#include <bit>
#include <mutex>
#include <set>

#include "case/case.hpp"
#include "format/spelled.hpp"
#include "lastbit/report.hpp"
#include "support/fail.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace internal::store {

constexpr std::string_view family = "lastbit.stored-report/";
constexpr std::string_view tag = "lastbit.stored-report/1\n";
constexpr std::size_t digest_size = 8;

// The binding stops the build if a struct gains a field that is not listed here.
#define LASTBIT_FIELDS(Type, ...)                              \
  template <typename Archive, typename T>                      \
    requires std::same_as<std::remove_const_t<T>, Type>        \
  void fields(Archive& archive, T& value) {                    \
    auto& [__VA_ARGS__] = value;                               \
    [&](auto&... each) { (archive(each), ...); }(__VA_ARGS__); \
  }

LASTBIT_FIELDS(Format, name, kind, exponent_bits, fraction_bits, bias, specials, padding_bits, unsigned_float,
               has_zero)
LASTBIT_FIELDS(Evidence, level, source)
LASTBIT_FIELDS(UnitInfo, name, arch, instruction, a, b, accumulator, shapes, arithmetic, evidence,
               scale_block, scale, sparse_group)
LASTBIT_FIELDS(Report::Bin, low, high, count)
LASTBIT_FIELDS(Report::Special, got, golden, mismatches)
LASTBIT_FIELDS(Report::Element, index, got, golden, ulp, exact, exact_hex, allowed, wrong)
LASTBIT_FIELDS(Report::Error, max_abs, relative_rms, median_ulp, max_ulp)
LASTBIT_FIELDS(Report::Cause, id, message, confirmed, flags)
LASTBIT_FIELDS(Report::Sample, of, seed)
LASTBIT_FIELDS(Report::Window, first, shape)
LASTBIT_FIELDS(Report::Profile, name, evidence)
LASTBIT_FIELDS(Report::Tolerance, name, rule, evidence, beyond, unpromised, largest_share)
LASTBIT_FIELDS(Report::Details::Point, index, got, golden, exact)
LASTBIT_FIELDS(Report::Details::Suspect, element, beyond_proven, relative_error)
LASTBIT_FIELDS(Report::Details, map, folded_map, gap_map, points, farthest, suspects, suspect_limit)
LASTBIT_FIELDS(Report, verdict, reason, op, format, shape, elements, mismatches, max_ulp, max_finite_ulp,
               histogram, nan, infinity, negative_zero, nan_payload_mismatches, worst, unit, schedule,
               accuracy, bounds, profile, tolerance, causes, warnings, sample, window, got_unit, details)
#undef LASTBIT_FIELDS

template <typename Archive, typename T>
  requires std::same_as<std::remove_const_t<T>, Report::Accuracy>
void fields(Archive& archive, T& value) {
  [&](auto&... each) { (archive(each), ...); }(value.sampled, value.measured, value.got, value.golden);
}

template <typename Archive, typename T>
  requires std::same_as<std::remove_const_t<T>, Report::Bounds>
void fields(Archive& archive, T& value) {
  [&](auto&... each) { (archive(each), ...); }(value.beyond_proven, value.tried, value.beyond_trials);
}

template <typename Archive, typename T>
  requires std::same_as<std::remove_const_t<T>, Report::Schedule>
void fields(Archive& archive, T& value) {
  [&](auto&... each) { (archive(each), ...); }(value.instruction_k, value.split_k, value.promote_every,
                                               value.flags, value.found, value.alike, value.kernel,
                                               value.kernel_evidence);
}

template <typename T>
concept Whole = std::integral<T> || std::is_enum_v<T>;

struct Writer {
  // Seven bits to a byte, the lowest first.
  void number(std::uint64_t word) {
    for (; word >= 0x80; word >>= 7) bytes += static_cast<char>(word | 0x80);
    bytes += static_cast<char>(word);
  }

  template <typename T>
  void operator()(const T& value) {
    if constexpr (Whole<T>) {
      number(static_cast<std::uint64_t>(value));
    } else if constexpr (std::same_as<T, double>) {
      number(std::bit_cast<std::uint64_t>(value));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      number(value.size());
      bytes += value;
    } else if constexpr (requires { value.has_value(); }) {
      number(value ? 1 : 0);
      if (value) (*this)(*value);
    } else if constexpr (requires { value.begin(); }) {
      number(value.size());
      for (const auto& item : value) (*this)(item);
    } else {
      fields(*this, value);
    }
  }

  std::string bytes;
};

[[noreturn]] void refuse_damaged() { fail("the stored report is damaged; store or copy it again"); }

// A format holds a view of its name, which must outlive every report.
std::string_view lasting_name(const std::string& name) {
  static std::mutex mutex;
  static std::set<std::string> names;
  const std::scoped_lock lock(mutex);
  return *names.insert(name).first;
}

struct Reader {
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

  std::string text() {
    const std::uint64_t size = number();
    if (size > bytes.size()) refuse_damaged();
    std::string result(bytes.substr(0, size));
    bytes.remove_prefix(size);
    return result;
  }

  template <typename T>
  void operator()(T& value) {
    if constexpr (Whole<T>) {
      value = static_cast<T>(number());
    } else if constexpr (std::same_as<T, double>) {
      value = std::bit_cast<double>(number());
    } else if constexpr (std::same_as<T, std::string>) {
      value = text();
    } else if constexpr (std::same_as<T, std::string_view>) {
      value = lasting_name(text());
    } else if constexpr (requires { value.has_value(); }) {
      if (number() != 0) (*this)(value.emplace(typename T::value_type{}));
    } else if constexpr (requires { value.begin(); }) {
      // Each item takes bytes, so a false count ends with them, and allocates nothing.
      for (std::uint64_t left = number(); left > 0; --left) (*this)(value.emplace_back());
    } else {
      fields(*this, value);
    }
  }

  std::string_view bytes;
};

std::string digest_of(std::string_view bytes) {
  return crc32_of(Tensor::view(bytes.data(), formats::u8, {std::ssize(bytes)}));
}

}  // namespace internal::store

std::string serialize(const Report& report) {
  internal::store::Writer writer{std::string(internal::store::tag)};
  writer(report);
  return writer.bytes + internal::store::digest_of(writer.bytes);
}

Report deserialize_report(std::string_view bytes) {
  namespace store = internal::store;
  if (!bytes.starts_with(store::family))
    internal::fail("these bytes are no stored report; make them with serialize");
  if (bytes.size() < store::tag.size() + store::digest_size) store::refuse_damaged();
  if (!bytes.starts_with(store::tag))
    internal::fail("the report was stored by a newer lastbit; upgrade this one");
  const std::string_view content = bytes.substr(0, bytes.size() - store::digest_size);
  if (!bytes.ends_with(store::digest_of(content))) store::refuse_damaged();
  store::Reader reader{content.substr(store::tag.size())};
  Report report;
  reader(report);
  if (!reader.bytes.empty() || report.verdict > Verdict::wrong) store::refuse_damaged();
  if (report.elements > 0) internal::require_valid(report.format);
  return report;
}

}  // namespace lastbit
