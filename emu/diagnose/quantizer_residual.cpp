#include "diagnose/quantizer_residual.hpp"

#include <fmt/core.h>

#include "diagnose/elementwise/explain.hpp"
#include "diagnose/quantizer_blocks.hpp"
#include "diagnose/words.hpp"
#include "ops/blocks.hpp"

namespace lastbit::internal::diagnose {
namespace elementwise {
namespace {

// The input, rounded to 16 bits or taken for the other format of that size, and then quantised rightly.
Findings read_input_formats(const QuantizerInput& input, const QuantizerOutput& got) {
  const Tensor values = oriented(input.blocked.values, input.options.axis);
  const auto fits = [&](const Tensor& read) {
    try {
      // Values that all vanish in 16 bits would fit any scales.
      const QuantizerInput changed(read, input.scheme, input.options);
      return changed.blocked.largest > 0 && is_legal_output(changed, got);
    } catch (const InputError&) {
      return false;  // The scheme has no scale for what the values became.
    }
  };
  for (const Precision precision : {Precision::bf16, Precision::f16}) {
    const Format& format = format_of(precision);
    const Tensor narrow = cast(values, format);
    const Format other = lookalikes_of(format).front();
    if (std::ranges::count(input.narrow, precision) == 0) {
      if (fits(narrow))
        return {{"double-rounding", fmt::format("the input is rounded to {} first", format.name), true}};
    } else if (fits(narrow.reinterpreted(other))) {
      return {
          {"wrong-format", fmt::format("the input is read as {}, not {}", other.name, format.name), true}};
    }
  }
  return {};
}

// Under given scales, the elements are a cast of the scaled input, and have the faults of one.
Findings read_elements(const QuantizerBlocks& blocks, bool by_stored, Budget& budget) {
  const QuantizerInput& input = blocks.input;
  const Format& format = input.scheme.element;
  const Shape& shape = input.blocked.values.shape();
  const CastOptions options{.overflow = Overflow::saturate, .nan = NanPolicy::zero, .threads = 1};
  std::vector<float> scaled(blocks.got.elements.size());
  for (const BlockRun& run : input.runs) {
    const BlockFacts& facts = blocks.facts[run.block];
    const bool is_right = std::min(facts.stored_misses, facts.right_misses) == 0;
    const QuantizerOutput& basis =
        (is_right ? facts.stored_misses == 0 : by_stored) ? blocks.got : blocks.right;
    for (std::int64_t i = run.first; i < run.end; ++i) {
      scaled[i] = static_cast<float>(blocks.scaled(i, basis, run.block));
      // Where a legal order of operations gives the element, it is its own input.
      if ((is_right || blocks.is_nearest(i, basis, run.block)) && std::isfinite(blocks.element(i)) &&
          (std::isnan(scaled[i]) ||
           from_double(scaled[i], format, Rounding::nearest_even, Overflow::saturate).code !=
               blocks.got.elements[i]))
        scaled[i] = static_cast<float>(blocks.element(i));
    }
  }
  const auto laid_out = [&](const Tensor& tensor) {
    return contiguous(oriented(tensor, input.options.axis));
  };
  const Tensor values = laid_out(Tensor::view(scaled.data(), formats::f32, shape));
  const Computation computation =
      cast_computation(values, laid_out(Tensor::view(blocks.got.elements.data(), format, shape)), options);
  const Residual residual(computation, computation.stated, cast(values, format, options));
  if (residual.mask.count == 0) return {};
  Changes settings = cast_settings(formats::f32, format, make_cast_rule(formats::f32, format, options));
  std::erase_if(settings, [](const Change& change) { return change.id == "other-profile"; });
  Findings findings = explain(residual, settings, budget);
  for (Finding& finding : findings) {
    finding.message = "in the cast of the scaled values to elements, " + finding.message;
    // The scaled values are ours, so no recipe was rerun.
    finding.confirmed = false;
    finding.flags.clear();
  }
  return findings;
}

// In each wrong block, the elements are the rounded quotients plus one number that is not its zero point.
Findings read_zero_points(const QuantizerBlocks& blocks) {
  const Scheme& scheme = blocks.input.scheme;
  if (scheme.kind != Scheme::Kind::integer) return {};
  const std::int64_t levels = std::int64_t{1} << scheme.element.bits();
  std::int64_t judged = 0;
  std::int64_t shifted = 0;
  const std::size_t step = blocks.input.runs.size() / 1024 + 1;
  for (std::size_t number = 0; number < blocks.input.runs.size(); number += step) {
    const BlockRun& run = blocks.input.runs[number];
    if (blocks.facts[run.block].stored_misses == 0) continue;
    Indices counts(levels);
    std::int64_t inside = 0;
    for (std::int64_t i = run.first; i < run.end; ++i) {
      const double shift = blocks.element(i) - blocks.scaled(i, blocks.got, run.block);
      if (!std::isfinite(blocks.cell_width(i)) || !(std::abs(shift) < 0x1p30)) continue;
      ++counts[std::llround(shift) & (levels - 1)];
      ++inside;
    }
    if (inside < 6) continue;
    const auto commonest = std::ranges::max_element(counts);
    ++judged;
    shifted += commonest != counts.begin() && 10 * *commonest >= 8 * inside ? 1 : 0;
  }
  if (shifted == 0 || 10 * shifted < 8 * judged) return {};
  return {{"zero-point",
           "the elements of a block are off by one number, so they were made with another zero point "
           "than the stored one"}};
}

// The output gives back values that the input has in other places.
Findings read_moved_input(const QuantizerBlocks& blocks, Budget& budget) {
  const std::vector<std::uint8_t>& elements = blocks.got.elements;
  if (std::ranges::count(elements, elements.front()) == std::ssize(elements)) return {};
  const QuantizerInput& input = blocks.input;
  const Numbers want = as_stack(input.blocked.values);
  const std::int64_t step = (want.size() >> 13) | 1;
  std::vector<Measurement> measurements;
  for (const BlockRun& run : input.runs) {
    const BlockFacts& facts = blocks.facts[run.block];
    const double unit = blocks.worth(blocks.got.scales[run.block]);
    if (facts.stored_misses == 0 || !std::isnormal(unit) || std::abs(unit) < 0x1p-126) continue;
    for (std::int64_t i = round_up(run.first, step); i < run.end; i += step) {
      const double error = std::abs(unit) * blocks.cell_width(i) / 4;
      if (std::isfinite(error))
        measurements.push_back(
            {want.place(i), (blocks.element(i) - blocks.got.zeros[run.block]) * unit, error});
    }
  }
  const IndexNames names = blocks.names("");
  const std::optional<Misplacement> found = locate_measured(want, measurements, names, budget);
  if (!found) return {};
  std::string id = misplacement_id(*found, want.extents(), "permuted-operand");
  if (id == "transposed" && !input.is_contiguous) id = "wrong-stride";
  return {{.id = id,
           .message = fmt::format("the output is a sound quantisation, but of an input that is read {}",
                                  found->words),
           .sketch = sketch_of(*found, want.extents(), 0, names, "Where the input was read")}};
}

// Each element has its value's sign, yet no one scale gives those of a block.
Findings read_mixed_scales(const QuantizerBlocks& blocks) {
  double signs = 0;
  double same = 0;
  for (const BlockRun& run : blocks.input.runs) {
    if (blocks.facts[run.block].has_one_scale()) continue;
    for (std::int64_t i = run.first; i < run.end; ++i) {
      const double product = (blocks.element(i) - blocks.got.zeros[run.block]) * blocks.input.value(i);
      signs += product != 0 ? 1 : 0;
      same += product > 0 ? 1 : 0;
    }
  }
  if (signs < 256 || same < 0.995 * signs) return {};
  return {{"scale-index",
           "the elements have the right signs, but those of a block do not share one scale; usually the "
           "blocks have another size, or run along another axis"}};
}

bool says_more_than_where(const Findings& findings) {
  return !findings.empty() && findings[0].id != "bad-region";
}

// Sums over the blocks whose scales are wrong.
struct WrongScales {
  double elements = 0;
  double stored_misses = 0;
  double right_misses = 0;
  double without_scale = 0;
};

class QuantizerReading {
 public:
  QuantizerReading(const QuantizerBlocks& blocks, bool swizzled)
      : blocks_(blocks), swizzled_(swizzled), budget_(budget_for(std::ssize(blocks.got.elements))) {
    for (const BlockFacts& block : blocks.facts) {
      misses_ += static_cast<double>(std::min(block.stored_misses, block.right_misses));
      if (!block.has_wrong_scale) continue;
      wrong_.elements += static_cast<double>(block.elements);
      wrong_.without_scale += block.has_no_scale ? static_cast<double>(block.elements) : 0;
      wrong_.stored_misses += static_cast<double>(block.stored_misses);
      wrong_.right_misses += static_cast<double>(block.right_misses);
    }
  }

  Findings run(const QuantizerBounds& bounds) {
    if (Findings found = read_special_blocks(blocks_); !found.empty()) return found;
    if (bounds.scales && !bounds.zeros)
      return {{"zero-point", "the zero points do not fit the ends of their blocks"}};
    if (wrong_.elements == 0) return of_elements();
    if (wrong_.without_scale > 0.9 * wrong_.elements) return {of_scales(false)};
    const bool followed =
        (bounds.elements && wrong_.without_scale == 0) || wrong_.stored_misses < 0.7 * wrong_.right_misses;
    if ((bounds.elements && followed) || misses_ <= 0.002 * wrong_.elements) return {of_scales(followed)};

    if (Findings found = read_solved_scales(blocks_, budget_); !found.empty()) return found;
    const Findings first = read_elements(blocks_, followed, budget_);
    // Scales that have moved with their elements are no second fault.
    if (says_more_than_where(first)) return is_of_place(first[0]) ? first : with_scales(first, followed);
    if (Findings found = read_moved_input(blocks_, budget_); !found.empty()) return found;
    if (Findings found = followed ? Findings{} : read_elements(blocks_, true, budget_);
        says_more_than_where(found))
      return with_scales(found, true);
    if (std::min(wrong_.stored_misses, wrong_.right_misses) < 0.1 * wrong_.elements)
      return with_scales(first, followed);
    return first.empty() ? read_mixed_scales(blocks_) : first;
  }

 private:
  static bool is_of_place(const Finding& finding) {
    return finding.id == "wrong-stride" || finding.id == "transposed" || finding.id.starts_with("permuted");
  }

  Finding of_scales(bool followed) { return read_stored_scales(blocks_, followed, swizzled_, budget_); }

  Findings of_elements() {
    if (Findings found = read_zero_points(blocks_); !found.empty()) return found;
    if (Findings found = read_solved_scales(blocks_, budget_); !found.empty()) return found;
    Findings found = read_elements(blocks_, true, budget_);
    if (says_more_than_where(found)) return found;
    if (Findings moved = read_moved_input(blocks_, budget_); !moved.empty()) return moved;
    return found.empty() ? read_mixed_scales(blocks_) : found;
  }

  // The fault that touches more elements comes first.
  Findings with_scales(Findings findings, bool followed) {
    Finding scales = of_scales(followed);
    scales.confirmed = false;
    findings.insert(wrong_.elements >= misses_ ? findings.begin() : findings.end(), scales);
    return findings;
  }

  const QuantizerBlocks& blocks_;
  bool swizzled_;
  Budget budget_;
  WrongScales wrong_;
  double misses_ = 0;  // Of elements, under whichever scale suits their block better.
};

}  // namespace
}  // namespace elementwise

void read_quantizer_residual(Report& report, const QuantizerInput& input, const QuantizerOutput& got,
                             const QuantizerOutput& golden, const QuantizerBounds& bounds, bool swizzled) {
  elementwise::Findings findings = elementwise::read_input_formats(input, got);
  if (findings.empty()) {
    const elementwise::QuantizerBlocks blocks(input, got, golden, bounds);
    findings = elementwise::QuantizerReading(blocks, swizzled).run(bounds);
  }
  report_findings(
      report, findings,
      "scales by another rule or from other blocks; other zero points; elements that are rounded, clamped, "
      "coded or placed otherwise; and an input that is read from other places");
}

}  // namespace lastbit::internal::diagnose
