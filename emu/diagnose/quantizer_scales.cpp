// What is wrong with a quantiser's scales: the stored ones, and those that its elements were made with.
#include <fmt/core.h>

#include <map>
#include <set>

#include "diagnose/elementwise/residual.hpp"
#include "diagnose/quantizer_blocks.hpp"
#include "ops/blocks.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

constexpr std::int64_t most_blocks_read = 1 << 13;

template <typename Holds>
double share_of_blocks(const Indices& blocks, const Holds& holds) {
  return static_cast<double>(std::ranges::count_if(blocks, holds)) /
         std::max(static_cast<double>(blocks.size()), 1.0);
}

// Scales are compared as logarithms, since their errors are relative.
Numbers scale_logarithms(const QuantizerBlocks& blocks) {
  std::vector<double> logarithms(blocks.right.scales.size());
  std::ranges::transform(blocks.right.scales, logarithms.begin(),
                         [](double scale) { return std::log2(std::abs(scale)); });
  return as_stack(Tensor::view(logarithms.data(), formats::f64, blocks.input.scale_shape).copy());
}

// Well under the distance between two scales of the format.
double logarithm_error(const Scheme& scheme) {
  return scheme.kind == Scheme::Kind::mx ? 0.1 : scheme.kind == Scheme::Kind::nvfp4 ? 0.02 : 0.003;
}

Sketch scale_sketch(const QuantizerBlocks& blocks, std::int64_t first,
                    const std::function<double(std::int64_t)>& used, std::string title) {
  Sketch sketch{.title = std::move(title), .across = "block", .up = "scale"};
  for (std::int64_t block = first; block < std::min(first + 128, std::ssize(blocks.facts)); ++block) {
    sketch.places.push_back(static_cast<double>(block));
    sketch.used.push_back(used(block));
    sketch.right.push_back(blocks.right.scales[block]);
  }
  return sketch;
}

enum class BlockKind : std::uint8_t { ordinary, not_finite, flat, tiny, huge };

BlockKind kind_of_block(const QuantizerBlocks& blocks, std::int64_t block) {
  const Scheme& scheme = blocks.input.scheme;
  const BlockRange& range = blocks.input.blocked.ranges[block];
  if (!std::isfinite(range.largest())) return BlockKind::not_finite;
  if (range.largest() == 0 || (scheme.zeros == Scheme::Zeros::fitted && range.low == range.high))
    return BlockKind::flat;
  const Format& format = scheme.kind == Scheme::Kind::nvfp4 ? scheme.scale : format_of(blocks.got.stored);
  const double needed = range.largest() / blocks.worth(highest_element(scheme));
  if (std::min(needed, std::abs(blocks.right.scales[block])) < std::ldexp(1, format.min_exponent()))
    return BlockKind::tiny;
  return needed > 1.03 * to_double(detail::max_finite_magnitude(format), format) ? BlockKind::huge
                                                                                 : BlockKind::ordinary;
}

Finding tiny_block_finding(const QuantizerBlocks& blocks, const Indices& members) {
  const std::vector<double>& stored = blocks.got.scales;
  const Scheme::Kind kind = blocks.input.scheme.kind;
  const auto mostly = [&](const auto& holds) { return share_of_blocks(members, holds) > 0.5; };
  if (mostly([&](std::int64_t i) { return stored[i] == 0 && blocks.right.scales[i] != 0; }))
    return {"flushed-subnormals", "subnormal scales become zero"};
  if (mostly([&](std::int64_t i) { return !(stored[i] < 1); }))
    return {"overflow-policy", "the exponents of the smallest scales are not clamped, and wrap around"};
  if (mostly([&](std::int64_t i) { return blocks.facts[i].has_wrong_scale; })) {
    if (kind != Scheme::Kind::nvfp4 ||
        mostly([&](std::int64_t i) { return stored[i] == stored[members[0]]; }))
      return {"rounded-scales", "the smallest scales are raised to a floor that is too high"};
    return {"wrong-format", "subnormal scales are encoded wrongly"};
  }
  if (mostly([&](std::int64_t i) { return blocks.right.scales[i] == 0; }))
    return {"nan-policy", "a block whose scale is 0 is divided by it; put a floor on the scale"};
  if (kind == Scheme::Kind::nvfp4 && mostly([&](std::int64_t i) {
        return blocks.facts[i].least > 0 && std::isfinite(blocks.facts[i].most);
      }))
    return {"wrong-format",
            "subnormal scales are stored rightly, but decoded wrongly when the elements are made"};
  return {"flushed-subnormals", "subnormal scales or inputs count as zero when the elements are made"};
}

std::string located_scale_id(const Misplacement& found, const Place& extents) {
  using enum Misplacement::Kind;
  const bool starts_right = found.source({}, extents) == Place{};
  const bool is_layout = found.kind == transposed || found.kind == layout || found.kind == tiles ||
                         (found.kind == address && starts_right);
  return is_layout ? "scale-layout" : "scale-index";
}

// Whether the output is legal once each scale is back in its place.
bool is_legal_in_place(const QuantizerBlocks& blocks, const Misplacement& found, const Numbers& want) {
  QuantizerOutput undone = blocks.got;
  std::vector<bool> filled(undone.scales.size());
  for (std::int64_t block = 0; block < want.size(); ++block) {
    const Place from = found.source(want.place(block), want.extents());
    if (!want.holds(from) || filled[want.flat(from)]) return false;
    filled[want.flat(from)] = true;
    undone.scales[want.flat(from)] = blocks.got.scales[block];
  }
  return is_legal_output(blocks.input, undone);
}

class StoredScales {
 public:
  StoredScales(const QuantizerBlocks& blocks, bool followed)
      : blocks_(blocks),
        stored_(blocks.got.scales),
        right_(blocks.right.scales),
        followed_(followed),
        mask_(blocks.mask_of([](const BlockFacts& block) { return block.has_wrong_scale; })),
        wrong_(mask_.some(most_blocks_read)) {
    for (const std::int64_t block : wrong_) {
      least_ = std::min(least_, ratio(block));
      most_ = std::max(most_, ratio(block));
    }
  }

  Finding read(bool swizzled, Budget& budget) const {
    if (share([&](std::int64_t i) { return std::abs(stored_[i] * right_[i] - 1) < 0.07; }) == 1 &&
        most_ > least_ * 1.01)
      return {"rounded-scales",
              "the scales are the reciprocals of the right ones; a value is element * scale"};
    // A maximum over more or fewer values errs to one side, where a wrong place errs to both.
    const bool is_one_sided = least_ > 0 && (least_ > 1 || most_ < 1);
    if (is_one_sided && (followed_ || most_ < 1.01 * least_) && wrong_.size() >= 8 && !is_blank())
      return by_wrong_rule();
    if (!followed_ && std::ranges::count(stored_, right_.front()) == std::ssize(stored_))
      return {"scale-index", "the first block's scale is stored for every block"};
    if (is_blank() && region_of_blocks()) return unwritten(region_of_blocks());
    if (auto found = located(budget)) return *found;
    if (followed_) return is_rich() && are_others() ? from_others("scale-index") : by_wrong_rule();
    return read_unlocated(swizzled, is_one_sided);
  }

 private:
  [[nodiscard]] Finding read_unlocated(bool swizzled, bool is_one_sided) const {
    const std::optional<std::string> region = region_of_blocks();
    if (is_blank() && !swizzled) return unwritten(region);
    if (!is_one_sided && are_others())
      return from_others(swizzled || (!region && 4 * mask_.count > std::ssize(stored_)) ? "scale-layout"
                                                                                        : "scale-index");
    if (least_ > 0.25 && most_ < 4 && (is_one_sided || !region)) return by_wrong_rule();
    if (region) return unwritten(region);
    if (4 * mask_.count < std::ssize(stored_) || (least_ > 0 && most_ < 4 * least_)) return by_wrong_rule();
    if (are_unrelated()) return unwritten(region);
    return {"wrong-format",
            fmt::format("the elements are right, but the stored scales are {:.3g} to {:.3g} times the right "
                        "ones, as if their bits were those of another format",
                        least_, most_)};
  }

  [[nodiscard]] double ratio(std::int64_t block) const { return stored_[block] / right_[block]; }

  template <typename Holds>
  [[nodiscard]] double share(const Holds& holds) const {
    return share_of_blocks(wrong_, holds);
  }

  [[nodiscard]] bool is_cleared(std::int64_t block) const { return blocks_.facts[block].has_no_scale; }
  [[nodiscard]] bool is_blank() const {
    return !followed_ && share([&](std::int64_t i) {
                           return is_cleared(i) || (stored_[i] == stored_[wrong_[0]] && most_ > least_);
                         }) == 1;
  }
  // Whether two blocks seldom have one scale by chance.
  [[nodiscard]] bool is_rich() const {
    return blocks_.input.scheme.has_float_scales() && blocks_.input.narrow.empty();
  }

  // Whatever their format, scales are not negative, and those of a byte follow from the right ones alone.
  [[nodiscard]] bool are_unrelated() const {
    if (blocks_.input.scheme.has_float_scales())
      return share([&](std::int64_t i) { return stored_[i] < 0; }) > 0.1;
    std::map<double, double> table;
    return share([&](std::int64_t i) {
             return !std::isnan(right_[i]) &&
                    !same_number(table.emplace(right_[i], stored_[i]).first->second, stored_[i]);
           }) > 0.7;
  }

  [[nodiscard]] bool are_others() const {
    std::set<double> known;
    for (const double scale : right_) {
      if (std::isfinite(scale)) known.insert(scale);
    }
    return share([&](std::int64_t i) {
             if (is_cleared(i)) return true;
             const auto near = known.lower_bound(stored_[i] - std::abs(stored_[i]) * 0x1p-21);
             return near != known.end() && *near <= stored_[i] + std::abs(stored_[i]) * 0x1p-21;
           }) > 0.9;
  }

  [[nodiscard]] std::optional<std::string> region_of_blocks() const {
    const std::optional<std::string> text = region_text(mask_);
    return text && blocks_.input.options.axis != BlockAxis::last
               ? std::optional(*text + " of the transposed scales")
               : text;
  }

  [[nodiscard]] Sketch sketch() const {
    return scale_sketch(
        blocks_, wrong_[0], [&](std::int64_t block) { return stored_[block]; }, "The stored scales");
  }

  [[nodiscard]] Finding by_wrong_rule() const {
    std::string hint;
    if (followed_ && most_ > 1.01 * least_ && least_ > 1)
      hint = "; usually the maximum takes in values from outside the block";
    if (followed_ && most_ > 1.01 * least_ && most_ < 1)
      hint = "; usually the maximum leaves out a part of the block";
    return {.id = "rounded-scales",
            .message = fmt::format("the scales follow no legal rule: those that differ are {:.6g} to {:.6g} "
                                   "times the golden ones{}{}",
                                   least_, most_, followed_ ? ", and the elements fit them" : "", hint),
            .sketch = sketch()};
  }

  [[nodiscard]] Finding from_others(std::string id) const {
    return {.id = std::move(id),
            .message = fmt::format("{} are those of other blocks, by no rule that was tried",
                                   counted(mask_.count, "scale")),
            .sketch = sketch()};
  }

  [[nodiscard]] Finding unwritten(const std::optional<std::string>& region) const {
    return {"bad-region",
            fmt::format("{}{} have nothing to do with their blocks; usually they were never written",
                        counted(mask_.count, "scale"), region ? ", in " + *region + "," : "")};
  }

  [[nodiscard]] std::optional<Finding> located(Budget& budget) const {
    const Numbers want = scale_logarithms(blocks_);
    const IndexNames names = blocks_.names("block");
    // A rule for all of the scales is the surer one, so the right ones are measured too at first.
    for (const Indices& measured :
         {blocks_.mask_of([](const BlockFacts&) { return true; }).some(most_blocks_read), wrong_}) {
      std::vector<Measurement> measurements;
      for (const std::int64_t i : measured) {
        if (!is_cleared(i))
          measurements.push_back(
              {want.place(i), std::log2(std::abs(stored_[i])), logarithm_error(blocks_.input.scheme)});
      }
      const std::optional<Misplacement> found = locate_measured(want, measurements, names, budget);
      if (!found || share([&](std::int64_t i) {
                      return found->source(want.place(i), want.extents()) == want.place(i);
                    }) > 0.1)
        continue;
      if (!followed_ && found->manner == IndexRule::Kind::repeat &&
          share([&](std::int64_t i) { return is_cleared(i); }) > 0.2)
        return Finding{
            "scale-layout",
            "the scales are right, but they are stored with gaps between them, as for a wider row"};
      return Finding{followed_ ? "scale-index" : located_scale_id(*found, want.extents()),
                     fmt::format("the scales are right, but they are {} {}", followed_ ? "taken" : "stored",
                                 found->words),
                     !followed_ && is_legal_in_place(blocks_, *found, want),
                     sketch_of(*found, want.extents(), 0, names, "Whose scale each block has")};
    }
    return std::nullopt;
  }

  const QuantizerBlocks& blocks_;
  const std::vector<double>& stored_;
  const std::vector<double>& right_;
  bool followed_;
  ElementMask mask_;
  Indices wrong_;
  // Of the stored scale over the right one.
  double least_ = HUGE_VAL;
  double most_ = -HUGE_VAL;
};

Finding factor_on_elements(const QuantizerBlocks& blocks, double factor) {
  const Format& element = blocks.input.scheme.element;
  if (element.is_float() && element.bits() == 8 && std::abs(std::abs(std::log2(factor)) - 1) < 0.02) {
    return {"wrong-format",
            fmt::format("the elements are {} the right ones, as in a format with another bias than {}",
                        factor > 1 ? "twice" : "half", element.name)};
  }
  return {"constant-factor",
          fmt::format("the scales are right, but the elements are {:.4g} times the right ones", factor)};
}

}  // namespace

Findings read_special_blocks(const QuantizerBlocks& blocks) {
  const Indices wrong =
      blocks.mask_of([](const BlockFacts& block) { return block.has_wrong_scale || block.stored_misses > 0; })
          .some(most_blocks_read);
  std::map<BlockKind, Indices> kinds;
  for (const std::int64_t block : wrong) kinds[kind_of_block(blocks, block)].push_back(block);
  if (wrong.empty() || kinds[BlockKind::ordinary].size() > wrong.size() / 20) return {};
  const auto& [kind, members] =
      *std::ranges::max_element(kinds, {}, [](const auto& one) { return one.second.size(); });
  // Where every block is of one kind, the kind says nothing.
  if (wrong.size() > 16 &&
      std::ranges::all_of(
          blocks.mask_of([](const BlockFacts&) { return true; }).some(256),
          [&, own = kind](std::int64_t block) { return kind_of_block(blocks, block) == own; }))
    return {};
  Finding finding{"nan-policy", "only blocks with a NaN or an infinity are wrong"};
  if (kind == BlockKind::flat)
    finding.message =
        "only blocks whose values are all the same are wrong; usually they are divided by a scale of 0";
  if (kind == BlockKind::huge)
    finding = {"overflow-policy", "only blocks whose scales should saturate are wrong"};
  if (kind == BlockKind::tiny) finding = tiny_block_finding(blocks, members);
  finding.message +=
      fmt::format("; block {} has the scale {:.6g}",
                  bracketed(unflatten(members[0], blocks.input.scale_shape)), blocks.got.scales[members[0]]);
  return {finding};
}

Finding read_stored_scales(const QuantizerBlocks& blocks, bool followed, bool swizzled, Budget& budget) {
  return StoredScales(blocks, followed).read(swizzled, budget);
}

Findings read_solved_scales(const QuantizerBlocks& blocks, Budget& budget) {
  const std::vector<BlockFacts>& facts = blocks.facts;
  Indices wrong =
      blocks
          .mask_of([](const BlockFacts& block) { return block.stored_misses > 0 && block.right_misses > 0; })
          .some(most_blocks_read);
  // One element near a tie is also put right by a slightly different scale.
  if (share_of_blocks(wrong, [&](std::int64_t i) { return facts[i].has_one_scale(); }) < 0.9 ||
      share_of_blocks(wrong, [&](std::int64_t i) { return facts[i].stored_misses > 1; }) < 0.3)
    return {};
  if (share_of_blocks(wrong, [&](std::int64_t i) { return facts[i].least == 0; }) > 0.9)
    return {{"rounded-scales",
             "the elements saturate, as if made with far too small a scale, or with its reciprocal"}};
  if (share_of_blocks(wrong, [&](std::int64_t i) { return facts[i].shows_its_scale(); }) < 0.25) return {};
  std::erase_if(wrong, [&](std::int64_t i) { return !facts[i].shows_its_scale(); });

  const Numbers want = scale_logarithms(blocks);
  std::vector<Measurement> measurements;
  std::vector<double> factors;
  for (const std::int64_t i : wrong) {
    measurements.push_back({want.place(i), std::log2(facts[i].solved_scale()),
                            std::log2(facts[i].most / facts[i].least) / 5 + 0.002});
    factors.push_back(blocks.got.scales[i] / facts[i].solved_scale());
  }
  const double factor = median_of(factors);
  const auto [least, most] = std::ranges::minmax(factors);
  const bool are_stored_right =
      share_of_blocks(wrong, [&](std::int64_t i) { return facts[i].has_wrong_scale; }) < 0.5;
  const Sketch sketch = scale_sketch(
      blocks, wrong[0],
      [&](std::int64_t i) { return facts[i].shows_its_scale() ? facts[i].solved_scale() : NAN; },
      "The scales that the elements were made with");
  const auto are_made_with = [&](const std::function<double(double)>& scale_from_stored) {
    return share_of_blocks(wrong, [&](std::int64_t i) {
             const double scale = scale_from_stored(blocks.got.scales[i]);
             return scale >= 0.99 * facts[i].least && scale <= 1.01 * facts[i].most;
           }) > 0.95;
  };
  if (most > 1.2 * least && are_made_with([](double) { return 1.0; }))
    return {{"rounded-scales", "the elements are made without their blocks' scales"}};
  if (most > 1.2 * least && are_made_with([](double scale) { return 1 / scale; }))
    return {{"rounded-scales", "the values are multiplied by the scales, where they should be divided"}};
  if (are_stored_right && are_made_with([&](double scale) { return scale / factor; }) &&
      2 * wrong.size() > std::min<std::size_t>(facts.size(), most_blocks_read) / 2 &&
      std::abs(factor - 1) > 0.04)
    return {factor_on_elements(blocks, factor)};
  const IndexNames names = blocks.names("block");
  if (const std::optional<Misplacement> found = locate_measured(want, measurements, names, budget)) {
    return {{.id = "scale-index",
             .message = fmt::format(
                 "the elements are made with the scales of other blocks, which are read {}", found->words),
             .sketch = sketch_of(*found, want.extents(), 0, names, "Whose scale each block was made with")}};
  }
  const bool are_others = are_stored_right && least < 0.8 && most > 1.25 &&
                          (blocks.input.scheme.kind != Scheme::Kind::mx ||
                           share_of_blocks(wrong, [&](std::int64_t i) {
                             return std::ldexp(1, std::ilogb(facts[i].most)) >= facts[i].least;
                           }) > 0.9);
  return {{.id = are_others ? "scale-index" : "rounded-scales",
           .message = fmt::format("the elements are made with other scales than the stored ones, which are "
                                  "{:.3g} to {:.3g} times those",
                                  least, most),
           .sketch = sketch}};
}

}  // namespace lastbit::internal::diagnose::elementwise
