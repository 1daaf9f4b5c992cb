// Every field of a report, each with a value of its own, as the release stored it.
// `report FOLDER` compares FOLDER/every_field.report with those values, and `report FOLDER write` makes it.
#include "lastbit/report.hpp"

#include <bit>
#include <fstream>
#include <limits>
#include <sstream>

#include "require.hpp"

namespace {

using namespace lastbit;

// Either gives each field its value, or requires that the field has it.
class Walk {
 public:
  explicit Walk(bool sets) : sets_(sets) {}

  template <typename T>
  void is(T& field, const std::type_identity_t<T>& value) const {
    if (sets_) field = value;
    if constexpr (std::is_same_v<T, double>) {
      require(std::bit_cast<std::uint64_t>(field) == std::bit_cast<std::uint64_t>(value));
    } else {
      require(field == value);
    }
  }

  template <typename... Fields>
  void each(Fields&... fields) {
    (visit(fields), ...);
  }

 private:
  void visit(std::integral auto& number) { is(number, ++count_); }
  void visit(double& number) { is(number, -0.1 * ++count_); }
  void visit(std::string& text) { is(text, "text \xff" + std::to_string(++count_)); }
  // Neighbours differ, so that a swap shows.
  void visit(bool& flag) { is(flag, flag_ = !flag_); }

  template <typename T>
  void visit(std::optional<T>& field) {
    if (sets_) field = T{};
    require(field.has_value());
    visit(*field);
  }

  template <typename T>
  void visit(std::vector<T>& items) {
    if (sets_) items.resize(2);
    require(items.size() == 2);
    for (T& item : items) visit(item);
  }

  void visit(Format& format) {
    const std::array rows{formats::tf32,
                          formats::e8m0,
                          formats::s4,
                          formats::e2m1,
                          formats::u8,
                          formats::e4m3fnuz,
                          formats::ue4m3,
                          parse_format("binary8p4se"),
                          parse_format("binary8p3ue")};
    is(format, rows[formats_++ % rows.size()]);
  }

  void visit(Evidence& evidence) {
    using enum Evidence::Level;
    is(evidence.level, std::array{recorded, published, assumed}[levels_++ % 3]);
    each(evidence.source);
  }

  void visit(UnitInfo& unit) {
    each(unit.name, unit.arch, unit.instruction, unit.a, unit.b, unit.accumulator, unit.shapes,
         unit.arithmetic, unit.evidence, unit.scale_block, unit.scale, unit.sparse_group);
  }

  void visit(Report::Bin& x) { each(x.low, x.high, x.count); }
  void visit(Report::Special& x) { each(x.got, x.golden, x.mismatches); }
  void visit(Report::Element& x) {
    each(x.index, x.got, x.golden, x.ulp, x.exact, x.exact_hex, x.allowed, x.wrong);
  }
  void visit(Report::Error& x) { each(x.max_abs, x.relative_rms, x.median_ulp, x.max_ulp); }
  void visit(Report::Accuracy& x) { each(x.sampled, x.measured, x.got, x.golden); }
  void visit(Report::Bounds& x) { each(x.beyond_proven, x.tried, x.beyond_trials); }
  void visit(Report::Schedule& x) {
    each(x.instruction_k, x.split_k, x.promote_every, x.flags, x.found, x.alike, x.kernel, x.kernel_evidence);
  }
  void visit(Report::Cause& x) { each(x.id, x.message, x.confirmed, x.flags); }
  void visit(Report::Sample& x) {
    each(x.of);
    is(x.seed, std::numeric_limits<std::uint64_t>::max());
  }
  void visit(Report::Window& x) { each(x.first, x.shape); }
  void visit(Report::Profile& x) { each(x.name, x.evidence); }
  void visit(Report::Tolerance& x) {
    each(x.name, x.rule, x.evidence, x.beyond, x.unpromised);
    is(x.largest_share, std::numeric_limits<double>::infinity());
  }
  void visit(Report::Details::Point& x) {
    each(x.index, x.got, x.golden);
    is(x.exact, std::bit_cast<double>(0xfff8000000000000 + ++count_));
  }
  void visit(Report::Details::Suspect& x) { each(x.element, x.beyond_proven, x.relative_error); }
  void visit(Report::Details& x) {
    each(x.map, x.folded_map, x.gap_map, x.points, x.farthest, x.suspects, x.suspect_limit);
  }

  void visit(Report& x) {
    is(x.verdict, Verdict::plausible);
    is(x.max_finite_ulp, std::numeric_limits<std::int64_t>::min());
    each(x.reason, x.op, x.format, x.shape, x.elements, x.mismatches, x.max_ulp, x.histogram, x.nan,
         x.infinity, x.negative_zero, x.nan_payload_mismatches, x.worst, x.unit, x.schedule, x.accuracy,
         x.bounds, x.profile, x.tolerance, x.causes, x.warnings, x.sample, x.window, x.got_unit, x.details);
  }

  bool sets_;
  int count_ = 0;
  bool flag_ = false;
  std::size_t formats_ = 0;
  std::size_t levels_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  require(argc >= 2);
  const std::string path = std::string(argv[1]) + "/every_field.report";
  if (argc > 2) {
    Report report;
    Walk(true).each(report);
    std::ofstream(path, std::ios::binary) << serialize(report);
  }
  std::ostringstream stored;
  stored << std::ifstream(path, std::ios::binary).rdbuf();
  Report read = deserialize_report(stored.str());
  Walk(false).each(read);
  Report again = deserialize_report(serialize(read));
  Walk(false).each(again);
}
