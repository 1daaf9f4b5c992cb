// The right sums, stored through another function: a clamp, a wrap, a narrow format or an activation.
#include <fmt/core.h>

#include "diagnose/residual/pairs.hpp"

namespace lastbit::internal::diagnose {
namespace {

// The narrowest of the usual formats that holds every result, if the stated one is wider.
std::optional<Format> narrow_format_of(const std::vector<Pair>& all, const Format& stated) {
  for (const Format& format :
       {formats::e5m2, formats::e4m3, formats::bf16, formats::f16, formats::tf32, formats::f32}) {
    const bool is_narrower = !stated.is_float() || format.fraction_bits < stated.fraction_bits;
    if (is_narrower &&
        std::ranges::none_of(all, [&](const Pair& one) { return from_double(one.used, format).inexact; }))
      return format;
  }
  return std::nullopt;
}

// Steps and wraps, which are too rough to pass for a smooth function.
std::optional<Finding> coarse_function(const std::vector<Pair>& all, const std::vector<Pair>& wrong,
                                       const Problem& problem) {
  const auto all_wrong = [&](const auto& test) { return std::ranges::all_of(wrong, test); };
  for (const int bits : {32, 16, 8}) {
    if (!problem.instruction.accumulator().is_float() &&
        all_wrong([&](const Pair& one) { return std::fmod(one.used - one.right, std::ldexp(1, bits)) == 0; }))
      return Finding{{"narrow-accumulator"}, fmt::format("the sum wraps around at {} bits", bits)};
  }
  if (problem.out_format.is_float() &&
      std::ranges::all_of(all,
                          [](const Pair& one) {
                            return one.used == std::round(one.used) && std::abs(one.used - one.right) < 1.01;
                          }) &&
      std::ranges::any_of(all, [](const Pair& one) { return one.used != 0; }))
    return Finding{{"output-rounding"}, "the results are rounded to whole numbers"};
  const std::optional<Format> narrow = narrow_format_of(all, problem.out_format);
  if (!narrow || wrong.size() < 16) return std::nullopt;
  std::vector<double> steps;
  steps.reserve(wrong.size());
  double size = 0;
  for (const Pair& one : all) size += std::abs(one.right) / static_cast<double>(all.size());
  for (const Pair& one : wrong)
    steps.push_back(
        std::ldexp((one.used - one.right) / std::max(std::abs(one.right), size / 4), narrow->fraction_bits));
  if (std::ranges::all_of(steps, [](double step) { return std::abs(step) <= 1; }))
    return Finding{{"output-rounding"}, fmt::format("the results pass through {}", narrow->name)};
  if (rms_of(steps) > std::sqrt(static_cast<double>(problem.k)) * 4 ||
      std::ldexp(rms_of(steps), -narrow->fraction_bits) > 0.25)
    return std::nullopt;
  return Finding{
      {"narrow-accumulator"},
      fmt::format("every result is exact in {}, and further off than one rounding to it", narrow->name)};
}

// Whether each wrong result has about the error of its neighbours in size.
bool errors_are_smooth(std::vector<Pair> all, const std::vector<Pair>& wrong) {
  std::ranges::sort(all, {}, &Pair::right);
  const auto smooth = std::ranges::count_if(wrong, [&](const Pair& one) {
    const auto own = std::ranges::lower_bound(all, one.right, {}, &Pair::right);
    const Pair& next = own + 1 == all.end() ? own[-1] : own[1];
    return std::abs(next.used - next.right - one.used + one.right) < std::abs(one.used - one.right) / 3 ||
           next.used == one.used;
  });
  return 10 * smooth >= 8 * std::ssize(wrong) && all.size() >= 24;
}

std::string function_id(const std::vector<Pair>& all, const std::vector<Pair>& wrong, bool is_integer_sum) {
  const double limit =
      std::abs(std::ranges::max(all, {}, [](const Pair& one) { return std::abs(one.used); }).used);
  const bool is_clamp = std::ranges::all_of(wrong, [&](const Pair& one) {
    return std::abs(one.used) > limit * 63 / 64 && std::abs(one.right) > std::abs(one.used);
  });
  if (!is_clamp) return "wrong-epilogue";
  return is_integer_sum && limit > 32000 ? "narrow-accumulator" : "overflow-policy";
}

}  // namespace

std::optional<Finding> function_of_result(Scene& scene) {
  const Residual& residual = scene.residual();
  const std::int64_t elements = std::clamp<std::int64_t>((1 << 22) / scene.problem().k, 256, 2048);
  const Sheet sheet =
      residual.sheet(scene.formula(), residual.slab_at(scene.sheet().place(0)).thinned_to(elements, 512));
  for (const bool addend_last : {false, true}) {
    std::vector<Pair> all;
    std::vector<Pair> wrong;
    for (std::int64_t i = 0; i < sheet.size(); ++i) {
      const Predicted& element = sheet.predicted()[i];
      const double late = addend_last ? element.addend : 0;
      if (!std::isfinite(sheet.got()[i] + element.linear())) continue;
      all.push_back(
          {(addend_last || !sheet.formula().problem.epilogue.relu ? element.linear() : element.value) - late,
           sheet.got()[i] - late,
           0,
           {0, 0, i}});
      if (sheet.is_bad(i)) wrong.push_back(all.back());
    }
    if (wrong.size() < 4) return std::nullopt;
    if (const auto coarse = addend_last ? std::nullopt : coarse_function(all, wrong, scene.problem()))
      return coarse;
    if (scene.is_blank() || !errors_are_smooth(all, wrong)) continue;
    if (addend_last)
      return Finding{{"wrong-epilogue"},
                     "the bias or C is added after the activation, or after another function of the sum",
                     sketch_of_pairs("each sum", all)};
    const Pair worst =
        std::ranges::max(wrong, {}, [](const Pair& one) { return std::abs(one.used - one.right); });
    return Finding{
        {function_id(
            all, wrong,
            !scene.problem().instruction.accumulator().is_float() && scene.problem().epilogue.empty())},
        fmt::format(
            "the sums are right, but another function of them is stored, which gives {:.7g} for {:.7g}",
            worst.used, worst.right),
        sketch_of_pairs("each result", all)};
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::diagnose
