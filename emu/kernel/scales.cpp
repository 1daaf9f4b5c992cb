#include "kernel/scales.hpp"

#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {
namespace {

// The size of `count` blocks that cover `extent`, the last perhaps in part; 0 if no usual size does.
std::int64_t block_size_for(std::int64_t extent, std::int64_t count, std::int64_t preferred = 128) {
  if (count == extent) return 1;
  for (const std::int64_t size : {preferred, std::int64_t{128}}) {
    if (size > 0 && ceil_div(extent, size) == count) return size;
  }
  if (count == 0 || count > extent) return 0;
  const auto power =
      static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(extent, count))));
  if (ceil_div(extent, power) == count) return power;
  return extent % count == 0 ? extent / count : 0;
}

// The lines that share a scale: one, all, 128, or an equal power of two. 0 for any other count.
std::int64_t line_block_for(std::int64_t lines, std::int64_t count) {
  if (count == lines) return 1;
  if (count == ceil_div(lines, 128)) return 128;
  if (count == 1) return std::max<std::int64_t>(lines, 1);
  const bool even =
      count > 0 && lines % count == 0 && std::has_single_bit(static_cast<std::uint64_t>(lines / count));
  return even ? lines / count : 0;
}

// How well [batch, line blocks, k blocks] suits an operand; 0 if not at all. A scale for each line is best.
int fit_of(const Shape& shape, std::int64_t lines, std::int64_t k) {
  const std::int64_t line_block = line_block_for(lines, shape[1]);
  if (line_block == 0 || (shape[2] != 1 && block_size_for(k, shape[2]) == 0)) return 0;
  // A scale for each line, turned the wrong way, could pass for blocks along k.
  if (shape[1] == 1 && shape[2] == lines && lines > 1 && block_size_for(k, lines) != 128) return 0;
  return line_block == 1 ? 3 : line_block == 128 ? 2 : 1;
}

Tensor with_batch_axis(const Tensor& tensor) {
  if (tensor.rank() == 3) return tensor;
  return restrided(tensor, {1, tensor.shape()[0], tensor.shape()[1]},
                   {0, tensor.strides()[0], tensor.strides()[1]});
}

}  // namespace

GemmScales::GemmScales(const GemmOptions& options, std::int64_t m, std::int64_t n, std::int64_t k,
                       std::int64_t batch)
    : k_(k),
      batch_(batch),
      a_{.flag = "--scale-a", .lines = m, .scales = Tensor::from_bits(formats::f32, {1, 1, 1}, {0x3f800000})},
      b_{.flag = "--scale-b", .lines = n, .scales = a_.scales} {
  if (options.scale_a)
    a_ = orient(a_, *options.scale_a, false, options.transpose_a ? options.transpose_scales : false);
  if (options.scale_b)
    b_ = orient(b_, *options.scale_b, true, options.transpose_b ? options.transpose_scales : false);
}

std::string GemmScales::expected_shape(bool is_b, const std::string& blocks) const {
  return is_b ? fmt::format("[{},{}]", blocks, b_.lines) : fmt::format("[{},{}]", a_.lines, blocks);
}

GemmScales::Side GemmScales::orient(Side side, const Tensor& given, bool is_b,
                                    std::optional<bool> transposed) const {
  const auto refuse = [&] {
    fail(
        "mismatched shapes: {} is {}; give one scale, one for each of the {} {}, or blocks as {} with K = {}",
        side.flag, bracketed(given.shape()), side.lines, is_b ? "columns" : "rows",
        expected_shape(is_b, "K/block"), k_);
  };
  side.given = true;
  if (given.size() == 1 || given.rank() == 1) {
    if (given.size() != 1 && given.size() != side.lines) refuse();
    side.scales = restrided(given, {1, given.size(), 1}, {0, given.size() == 1 ? 0 : given.strides()[0], 0});
    return side;
  }
  if (given.rank() > 3 || (given.rank() == 3 && given.shape()[0] != 1 && given.shape()[0] != batch_))
    refuse();

  const Tensor as_stated = with_batch_axis(is_b ? given.transposed() : given);
  const auto fit = [&](const Tensor& scales) { return fit_of(scales.shape(), side.lines, k_); };
  if (!transposed && fit(as_stated) > 0 && fit(as_stated) == fit(as_stated.transposed()) &&
      as_stated.shape()[1] * as_stated.shape()[2] > 1) {
    fail(
        "{} is {}, and its operand is transposed, so it could be {} or the transpose of that; say which with "
        "--transpose-scales no or yes",
        side.flag, bracketed(given.shape()), is_b ? "[K/block,N]" : "[M,K/block]");
  }
  side.scales =
      transposed.value_or(fit(as_stated.transposed()) > fit(as_stated)) ? as_stated.transposed() : as_stated;
  if (fit(side.scales) == 0) refuse();
  return side;
}

bool GemmScales::has_blocks() const { return k_blocks() != 1 || a_.blocks_lines() || b_.blocks_lines(); }

std::int64_t GemmScales::block_under(const Schedule& schedule) const {
  if (k_blocks() == 1) return round_up(std::max<std::int64_t>(k_, 1), max_instruction_k);
  return block_size_for(k_, k_blocks(), schedule.promote_every.value_or(0));
}

std::int64_t GemmScales::promoted_block(const Schedule& schedule) const {
  return has_blocks() && !for_unit(schedule) ? block_under(schedule) : 0;
}

ScaleLayout GemmScales::layout(const Schedule& schedule) const {
  if (has_blocks() && for_unit(schedule)) return ScaleLayout::tensor;
  if (has_blocks()) return block_scale_layout(a_.lines, a_.line_blocks(), b_.lines, b_.line_blocks());
  return a_.line_blocks() > 1 || b_.line_blocks() > 1 ? ScaleLayout::lines : ScaleLayout::tensor;
}

std::optional<GivenScales> GemmScales::for_unit(const Schedule& schedule) const {
  const Side& side = a_.given ? a_ : b_;
  const Format& format = side.scales.format();
  // Blocks this short are an instruction's, even if the scales were saved as wider floats.
  const bool short_blocks = side.k_blocks() > 1 && block_size_for(k_, side.k_blocks()) <= 32;
  if ((format.bytes() > 1 && !short_blocks) || schedule.promote_every > 0) return std::nullopt;
  const bool names_format = format.is_float() && format.bytes() == 1;
  return GivenScales{
      .format = names_format ? std::optional(format) : std::nullopt, .k = k_, .count = side.k_blocks()};
}

void GemmScales::attach(Problem& problem) const {
  if (problem.instruction.is_scaled()) {
    attach_to_unit(problem);
  } else if (has_blocks()) {
    attach_to_promotion(problem);
  } else {
    const auto fitted = [&](const Tensor& scales) {
      if (problem.whole.size() == 3) return scales;
      return restrided(scales, {scales.shape()[1], scales.shape()[2]},
                       {scales.strides()[1], scales.strides()[2]});
    };
    if (a_.given) problem.epilogue.scale_a = fitted(a_.scales);
    if (b_.given) problem.epilogue.scale_b = fitted(b_.scales.transposed());
  }
}

void GemmScales::attach_to_unit(Problem& problem) const {
  const UnitInfo& unit = problem.instruction.unit->info;
  const std::int64_t blocks = ceil_div(k_, unit.scale_block);
  const auto operand = [&](const Side& side, bool is_b) {
    if (!side.given || side.line_blocks() != side.lines || side.k_blocks() != blocks) {
      fail("{} takes one scale for every {} of k; give {} with the shape {}", unit.name, unit.scale_block,
           side.flag, expected_shape(is_b, std::to_string(blocks)));
    }
    // NVFP4's scales are stored as e4m3, whose sign the unit ignores.
    if (unit.scale == formats::ue4m3 &&
        (side.scales.format() == formats::e4m3 || side.scales.format() == formats::u8)) {
      return Operand::of(
          map_codes(side.scales, unit.scale, [](std::int64_t, std::uint64_t code) { return code & 0x7f; }));
    }
    return Operand::of(
        about(fmt::format("{}, for {} (scales for a promotion need --promote-every)", side.flag, unit.name),
              [&] { return interpret(side.scales, unit.scale); }));
  };
  problem.scales = {
      .a = operand(a_, false), .b = operand(b_, true), .block = unit.scale_block, .in_unit = true};
}

void GemmScales::attach_to_promotion(Problem& problem) const {
  const std::int64_t blocks = k_blocks();
  const auto operand = [&](const Side& side) {
    if (!side.scales.format().is_float()) {
      fail(
          "{} holds integers or bit patterns but does not say which float format they are; name it, for "
          "example --scale-format e8m0",
          side.flag);
    }
    Shape shape = side.scales.shape();
    Shape strides = side.scales.strides();
    if (side.k_blocks() != blocks) {
      if (side.line_blocks() * side.k_blocks() != 1) {
        fail(
            "mismatched shapes: --scale-a has {} blocks along k and --scale-b has {}; give them as "
            "[M,K/block] and [K/block,N]",
            a_.k_blocks(), b_.k_blocks());
      }
      shape[2] = blocks;
      strides[2] = 0;
    }
    return Operand::of(restrided(side.scales, shape, strides),
                       line_block_for(side.lines, side.line_blocks()));
  };
  const std::int64_t block = block_under(problem.schedule);
  problem.scales = {.a = operand(a_), .b = operand(b_), .block = block};
  if (!problem.schedule.promote_every && block % problem.instruction.k == 0)
    problem.schedule.promote_every = block;
}

}  // namespace lastbit::internal
