#include "check/difference.hpp"

#include <array>
#include <limits>

#include "check/best.hpp"
#include "check/decide.hpp"
#include "check/map.hpp"
#include "lastbit/check.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace internal {
namespace {

constexpr std::int64_t farthest = std::numeric_limits<std::int64_t>::max();

struct Distant {
  std::int64_t distance;
  std::int64_t index;
  std::int64_t place;  // In the whole result.

  [[nodiscard]] auto rank() const { return std::pair(distance, -place); }
};

// For a picture, and quick: exponents beyond those of normal doubles are clamped.
double rough_value(const Number& number) {
  const auto field = static_cast<std::uint64_t>(std::clamp(number.exponent, -1022, 971) + 1023);
  const double magnitude = static_cast<double>(number.significand) * std::bit_cast<double>(field << 52);
  return number.negative ? -magnitude : magnitude;
}

// Bin n holds the distances of n bits, and bin -n their negatives.
class Histogram {
 public:
  void add(std::int64_t distance, std::int64_t count = 1) {
    const auto width = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(std::abs(distance))));
    counts_[63 + (distance < 0 ? -width : width)] += count;
  }

  [[nodiscard]] std::vector<Report::Bin> bins() const {
    std::vector<Report::Bin> list;
    for (int width = -63; width <= 63; ++width) {
      const std::int64_t count = counts_[63 + width];
      if (count == 0) continue;
      const auto far = static_cast<std::int64_t>(detail::low_bits(std::abs(width)));
      const std::int64_t near = far - far / 2;
      list.push_back({.low = width < 0 ? -far : near, .high = width < 0 ? -near : far, .count = count});
    }
    return list;
  }

 private:
  std::array<std::int64_t, 127> counts_{};
};

class DifferenceCounter {
 public:
  DifferenceCounter(Report& report, const Placement* placement)
      : report_(report),
        format_(report.format),
        placement_(placement),
        grid_(placement != nullptr ? placement->whole : report.shape) {}

  void add(std::int64_t first, std::span<const std::uint64_t> got, std::span<const std::uint64_t> want) {
    if (!format_.is_float()) {
      for (std::int64_t i = 0; i < std::ssize(got); ++i) add_integers(first + i, got[i], want[i]);
      return;
    }
    const Format format = format_;
    const std::uint64_t largest = detail::max_finite_magnitude(format);
    std::int64_t ordinary = 0;
    for (std::int64_t i = 0; i < std::ssize(got); ++i) {
      const std::uint64_t magnitude = detail::magnitude_of(got[i], format);
      if (got[i] == want[i] && magnitude != 0 && magnitude <= largest) {
        ++ordinary;
      } else {
        add_pair(first + i, got[i], want[i]);
      }
    }
    histogram_.add(0, ordinary);
  }

  [[nodiscard]] const Histogram& histogram() const { return histogram_; }
  [[nodiscard]] const std::vector<Distant>& worst() const { return worst_.items(); }

 private:
  void add_mismatch(std::int64_t index, std::int64_t badness, double gap) {
    const std::int64_t place = placement_ != nullptr ? placement_->place(index) : index;
    ++report_.mismatches;
    grid_.add(place, gap, report_.details);
    worst_.offer({.distance = badness, .index = index, .place = place});
  }

  void add_integers(std::int64_t index, std::uint64_t got, std::uint64_t want) {
    const std::int64_t distance = *ulp_distance(got, want, format_);
    histogram_.add(distance);
    if (distance == 0) return;
    report_.max_finite_ulp = std::max(report_.max_finite_ulp, std::abs(distance));
    add_mismatch(index, std::abs(distance), static_cast<double>(std::abs(distance)));
  }

  void add_pair(std::int64_t index, std::uint64_t got_code, std::uint64_t want_code) {
    const Number got = decode(got_code, format_);
    const Number want = decode(want_code, format_);
    const auto count = [&](Report::Special& special, const auto& is_kind) {
      special.got += is_kind(got) ? 1 : 0;
      special.golden += is_kind(want) ? 1 : 0;
    };
    count(report_.nan, [](const Number& x) { return x.is_nan(); });
    count(report_.infinity, [](const Number& x) { return x.is_infinite(); });
    count(report_.negative_zero, [](const Number& x) { return x.is_zero() && x.negative; });

    const std::optional<std::int64_t> distance = ulp_distance(got_code, want_code, format_);
    if (distance) histogram_.add(*distance);
    if (got_code == want_code) return;

    std::int64_t badness = farthest;
    if (distance) {
      badness = std::abs(*distance);
      report_.max_finite_ulp = std::max(report_.max_finite_ulp, badness);
      if (got.is_zero() && want.is_zero() && got.negative != want.negative)
        ++report_.negative_zero.mismatches;
    } else if (got.is_nan() && want.is_nan()) {
      badness = 0;
      ++report_.nan_payload_mismatches;
    } else if (got.is_infinite() && want.is_infinite() && got.negative == want.negative) {
      badness = 0;  // They differ in the padding of tf32.
    } else {
      ++(got.is_nan() || want.is_nan() ? report_.nan : report_.infinity).mismatches;
    }
    const double beyond_finite = badness == 0 ? 0 : std::numeric_limits<double>::infinity();
    add_mismatch(index, badness, distance ? std::abs(rough_value(got) - rough_value(want)) : beyond_finite);
  }

  Report& report_;
  Format format_;
  const Placement* placement_;
  MapGrid grid_;
  Histogram histogram_;
  Best<Distant> worst_{worst_shown};
};

}  // namespace

Report::Element element_at(const Tensor& got, const Tensor& want, std::int64_t index) {
  return {.index = unflatten(index, got.shape()),
          .got = got.bits(index),
          .golden = want.bits(index),
          .ulp = ulp_distance(got.bits(index), want.bits(index), got.format())};
}

std::int64_t badness_of(const Report::Element& element, const Format& format) {
  if (element.ulp) return std::abs(*element.ulp);
  const Number got = decode(element.got, format);
  const Number want = decode(element.golden, format);
  return got.kind == want.kind && (got.is_nan() || got.negative == want.negative) ? 0 : farthest;
}

Report measure_difference(const Tensor& got, const Tensor& want, const Placement* placement) {
  Report report{.format = got.format(), .shape = got.shape(), .elements = got.size()};
  if (got.size() == 0) return report;
  DifferenceCounter counter(report, placement);
  std::array<std::uint64_t, chunk_size> wanted{};
  for_each_chunk(got, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    read_codes(want, first, std::span(wanted).first(codes.size()));
    counter.add(first, codes, wanted);
  });
  report.histogram = counter.histogram().bins();
  for (const Distant& distant : counter.worst()) report.worst.push_back(element_at(got, want, distant.index));
  if (report.nan.mismatches + report.infinity.mismatches == 0) report.max_ulp = report.max_finite_ulp;
  return report;
}

void require_comparable(const Tensor& got, const Shape& shape) {
  if (got.shape() != shape) {
    fail(
        "mismatched shapes: the output under test is {}, but the golden one is {}; check the files and any "
        "transposes",
        bracketed(got.shape()), bracketed(shape));
  }
  if (got.size() == 0) fail("shape {} has no elements, so there is nothing to judge", bracketed(shape));
}

}  // namespace internal

Report compare(const Tensor& got, const Tensor& want) {
  const internal::DefaultFloatEnvironment environment;
  // Bare bit patterns are read in the other side's format.
  const auto is_bare = [](const Format& format) {
    return format == internal::unsigned_format(format.bytes());
  };
  const Format format = is_bare(got.format()) ? want.format() : got.format();
  if (!is_bare(want.format()) && want.format() != format) {
    internal::fail(
        "cannot compare {} with {}; name the format of both with --format, or round one with lastbit cast",
        format.name, want.format().name);
  }
  internal::require_comparable(got, want.shape());
  Report report = internal::measure_difference(got.reinterpreted(format), want.reinterpreted(format));
  report.op = "compare";
  internal::conclude(report, {.basis = internal::Findings::Basis::two_files});
  return report;
}

}  // namespace lastbit
