// Reports for other programs. docs/verdicts.md lists the fields.
#include "io/json.hpp"

#include "lastbit/report.hpp"
#include "lastbit/rounding.hpp"
#include "report/json_parts.hpp"
#include "support/integer.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace {

using internal::or_null;
using internal::OrderedJson;
using internal::unit_json;

OrderedJson special_json(const Report::Special& special) {
  return {{"got", special.got}, {"golden", special.golden}, {"mismatches", special.mismatches}};
}

OrderedJson value_json(std::uint64_t code, const Format& format) {
  if (format.is_float()) return to_double(code, format);
  if (format.kind == Format::Kind::signed_integer) return internal::sign_extended(code, format.bits());
  return code;
}

// JSON has no NaN or infinity: such a value comes out as null, and its bits tell which it is.
OrderedJson element_json(const Report::Element& element, const Format& format) {
  return {{"index", element.index},
          {"got", "0x" + internal::hex_code(element.got, format)},
          {"golden", "0x" + internal::hex_code(element.golden, format)},
          {"got_value", value_json(element.got, format)},
          {"golden_value", value_json(element.golden, format)},
          {"ulp", or_null(element.ulp)},
          {"exact", or_null(element.exact)},
          {"exact_hex", element.exact_hex.empty() ? OrderedJson() : OrderedJson(element.exact_hex)},
          {"wrong", element.wrong},
          {"allowed", or_null(element.allowed)}};
}

OrderedJson accuracy_json(const Report::Accuracy& accuracy) {
  const auto error_json = [&](const Report::Error& error) -> OrderedJson {
    if (accuracy.measured == 0) return nullptr;
    return {{"max_abs", error.max_abs},
            {"relative_rms", error.relative_rms},
            {"median_ulp", error.median_ulp},
            {"max_ulp", error.max_ulp}};
  };
  return {{"sampled", accuracy.sampled},
          {"measured", accuracy.measured},
          {"got", error_json(accuracy.got)},
          {"golden", error_json(accuracy.golden)},
          {"ratio", or_null(accuracy.ratio)}};
}

OrderedJson evidence_json(const Evidence& evidence) {
  return {{"level", to_string(evidence.level)}, {"source", evidence.source}};
}

OrderedJson schedule_json(const Report::Schedule& schedule) {
  return {{"instruction_k", schedule.instruction_k},
          {"split_k", schedule.split_k},
          {"promote_every", schedule.promote_every},
          {"flags", schedule.flags},
          {"found", schedule.found},
          {"undetermined", schedule.undetermined},
          {"alike", schedule.alike},
          {"kernel", schedule.kernel.empty() ? OrderedJson() : OrderedJson(schedule.kernel)},
          {"kernel_evidence", or_null(schedule.kernel_evidence, evidence_json)}};
}

OrderedJson bounds_json(const Report::Bounds& bounds) {
  return {{"beyond_proven", bounds.beyond_proven},
          {"tried", bounds.tried},
          {"beyond_trials", bounds.beyond_trials},
          {"beyond_pooled", bounds.beyond_pooled}};
}

OrderedJson sample_json(const Report::Sample& sample) { return {{"of", sample.of}, {"seed", sample.seed}}; }

OrderedJson window_json(const Report::Window& window) {
  return {{"first", window.first}, {"shape", window.shape}};
}

OrderedJson profile_json(const Report::Profile& profile) {
  return {{"name", profile.name}, {"evidence", evidence_json(profile.evidence)}};
}

OrderedJson tolerance_json(const Report::Tolerance& tolerance) {
  return {{"name", tolerance.name},
          {"rule", tolerance.rule},
          {"evidence", evidence_json(tolerance.evidence)},
          {"beyond", tolerance.beyond},
          {"unpromised", tolerance.unpromised},
          {"largest_share", tolerance.largest_share}};
}

}  // namespace

std::string to_json(const Report& report) {
  OrderedJson histogram = OrderedJson::array();
  for (const Report::Bin& bin : report.histogram) {
    histogram.push_back({{"low", bin.low}, {"high", bin.high}, {"count", bin.count}});
  }
  OrderedJson worst = OrderedJson::array();
  for (const Report::Element& element : report.worst) worst.push_back(element_json(element, report.format));
  OrderedJson causes = OrderedJson::array();
  for (const Report::Cause& cause : report.causes) {
    causes.push_back({{"id", cause.id},
                      {"message", cause.message},
                      {"confirmed", cause.confirmed},
                      {"flags", cause.flags}});
  }
  return internal::json_text({
      {"schema", "lastbit.report/1"},
      {"verdict", to_string(report.verdict)},
      {"reason", report.reason},
      {"op", report.op},
      {"format", report.format.name},
      {"shape", report.shape},
      {"elements", report.elements},
      {"mismatches", report.mismatches},
      {"mismatch_share", static_cast<double>(report.mismatches) / static_cast<double>(report.elements)},
      {"max_ulp", or_null(report.max_ulp)},
      {"max_finite_ulp", report.max_finite_ulp},
      {"histogram", histogram},
      {"nan", special_json(report.nan)},
      {"infinity", special_json(report.infinity)},
      {"negative_zero", special_json(report.negative_zero)},
      {"nan_payload_mismatches", report.nan_payload_mismatches},
      {"worst", worst},
      {"unit", or_null(report.unit, unit_json)},
      {"got_unit", or_null(report.got_unit, unit_json)},
      {"schedule", or_null(report.schedule, schedule_json)},
      {"causes", causes},
      {"warnings", report.warnings},
      {"sample", or_null(report.sample, sample_json)},
      {"window", or_null(report.window, window_json)},
      {"accuracy", or_null(report.accuracy, accuracy_json)},
      {"bounds", or_null(report.bounds, bounds_json)},
      {"profile", or_null(report.profile, profile_json)},
      {"tolerance", or_null(report.tolerance, tolerance_json)},
  });
}

}  // namespace lastbit
