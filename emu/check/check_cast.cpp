#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "check/difference.hpp"
#include "lastbit/check.hpp"
#include "ops/cast_rule.hpp"
#include "ops/stochastic.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

// Another conversion that a kernel might have made.
struct RivalCast {
  std::string description;
  CastOptions options;
  std::optional<Format> by_way_of{};
};

std::vector<RivalCast> rival_casts(CastOptions stated) {
  if (stated.round == Rounding::stochastic) stated.round.reset();
  stated.stochastic = {};
  std::vector<RivalCast> rivals;
  const auto add = [&](std::string description) -> RivalCast& {
    rivals.push_back({.description = std::move(description), .options = stated});
    return rivals.back();
  };
  for (const char* mode : {"rne", "rz", "rna", "rnz", "ru", "rd", "odd"}) {
    add(fmt::format("--round {}", mode)).options.round = parse_rounding(mode);
  }
  for (const char* policy : {"saturate", "nonfinite", "propagate", "wrap"}) {
    add(fmt::format("--overflow {}", policy)).options.overflow = parse_overflow(policy);
  }
  for (const char* policy : {"canonical", "keep", "zero", "max"}) {
    add(fmt::format("--nan {}", policy)).options.nan = parse_nan_policy(policy);
  }
  for (const char* policy : {"inputs", "outputs", "both"}) {
    add(fmt::format("--flush {}", policy)).options.flush = parse_flush(policy);
  }
  for (const Format& format : {formats::f32, formats::f16, formats::bf16}) {
    add(fmt::format("rounding twice, by way of {},", format.name)).by_way_of = format;
  }
  for (const char* name : {"cuda", "torch", "torch@2.12", "ml_dtypes", "ml_dtypes@0.6", "hip", "hip@2024",
                           "onnx", "onnx@23", "intel"}) {
    add(fmt::format("--like {}", name)).options.like = parse_profile(name);
  }
  return rivals;
}

bool reproduces(const RivalCast& rival, const Tensor& input, const Tensor& got) {
  try {
    const Tensor output =
        cast(rival.by_way_of ? cast(input, *rival.by_way_of) : input, got.format(), rival.options);
    return std::memcmp(output.data(), got.data(), got.size() * got.format().bytes()) == 0;
  } catch (const InputError&) {
    return false;  // It does not make this conversion at all.
  }
}

std::int64_t flat_index_of(const Report::Element& element, const Shape& shape) {
  const Shape strides = row_major_strides(shape);
  return std::inner_product(strides.begin(), strides.end(), element.index.begin(), std::int64_t{0});
}

std::string cause_of_difference(const Tensor& input, const Tensor& got, const CastOptions& options,
                                const Report& report) {
  // The worst elements rule out most rivals, without a pass over the whole tensor.
  Tensor worst_input(input.format(), {std::ssize(report.worst)});
  Tensor worst_got(got.format(), worst_input.shape());
  for (std::int64_t i = 0; i < worst_input.size(); ++i) {
    worst_input.set_bits(i, input.bits(flat_index_of(report.worst[i], got.shape())));
    worst_got.set_bits(i, report.worst[i].got);
  }
  const Tensor whole = got.is_contiguous() ? got : got.copy();
  for (const RivalCast& rival : rival_casts(options)) {
    if (reproduces(rival, worst_input, worst_got) && reproduces(rival, input, whole)) {
      return fmt::format("the bits differ from the stated conversion; {} gives every one of them",
                         rival.description);
    }
  }
  return "the bits differ, and no single change of mode, policy or profile gives them";
}

// Without the random bits, either neighbour may be right: the golden output takes the one that `got` has.
Tensor nearest_stochastic_output(const Tensor& input, const Tensor& got, const CastRule& rule) {
  return map_codes(input, rule.to, [&](std::int64_t index, std::uint64_t code) {
    const std::optional<std::uint64_t> inner = rule.apply(code, 0);
    if (!inner) fail("element {} {}", bracketed(unflatten(index, input.shape())), rule.refusal(code));
    const std::uint64_t output = got.bits(index);
    return rule.apply(code, ~std::uint64_t{0}) == output ? output : *inner;
  });
}

}  // namespace

Report check_cast(const Tensor& input, const Tensor& got, const Format& to, const CastOptions& options) {
  const CastRule rule = make_cast_rule(input.format(), to, options);
  require_comparable(got, input.shape());
  const Tensor output = about("the output under test", [&] { return interpret(got, to); });
  const bool stochastic = rule.round == Rounding::stochastic;
  const bool bits_unknown = stochastic && !options.stochastic.random && !options.stochastic.seed;

  Report report = measure_difference(
      output, bits_unknown ? nearest_stochastic_output(input, output, rule) : cast(input, to, options));
  report.op = "cast";
  if (report.mismatches > 0) {
    report.verdict = Verdict::wrong;
    report.reason = cause_of_difference(input, output, options, report);
  } else if (bits_unknown) {
    report.verdict = Verdict::plausible;
    report.reason =
        "every element is a neighbour of its input; to judge which, give the random bits with --random";
  } else {
    report.verdict = Verdict::exact;
    report.reason = "every bit is equal";
  }
  if (stochastic && !bits_unknown) {
    const Dithers dithers(input, to, options);
    report.profile = {.name = fmt::format("stochastic {}", dithers.variant_name()),
                      .evidence = dithers.evidence()};
  } else if (options.like.vendor != Vendor::none) {
    report.profile = {.name = to_string(options.like), .evidence = rule.evidence};
  }
  for (Report::Element& element : report.worst) {
    const double value = input.value(flat_index_of(element, input.shape()));
    if (holds(formats::f64, input.format()) && std::isfinite(value)) {
      element.exact = value;
      element.exact_hex = fmt::format("{:a}", value);
    }
  }
  return report;
}

}  // namespace lastbit
