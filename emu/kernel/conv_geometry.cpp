#include "kernel/conv_geometry.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

using Direction = Convolution::Direction;

// These keep every product of an extent and a step within 64 bits.
constexpr std::int64_t max_conv_step = 1 << 20;
constexpr std::int64_t max_conv_extent = std::int64_t{1} << 40;

Shape for_each_axis(const Shape& given, std::size_t axes, std::string_view flag, std::int64_t least,
                    std::int64_t most) {
  if (given.size() != 1 && given.size() != axes) {
    fail("{} is {}, but there are {} spatial axes; give one number for each, or one for all", flag,
         bracketed(given), axes);
  }
  for (const std::int64_t value : given) {
    if (value < least || value > most)
      fail("{} is {}; give numbers from {} to {}", flag, bracketed(given), least, grouped(most));
  }
  return given.size() == axes ? given : Shape(axes, given[0]);
}

void read_steps(ConvGeometry& geometry, const Convolution& convolution) {
  const std::size_t axes = geometry.spatial.size();
  const Shape stride = for_each_axis(convolution.stride, axes, "--stride", 1, max_conv_step);
  const Shape dilation = for_each_axis(convolution.dilation, axes, "--dilation", 1, max_conv_step);
  const Shape pad = for_each_axis(convolution.pad, convolution.pad.size() == 2 * axes ? 2 * axes : axes,
                                  "--pad", 0, max_conv_step);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    geometry.spatial[axis] = {.stride = stride[axis],
                              .dilation = dilation[axis],
                              .pad_before = pad[axis],
                              .pad_after = pad[pad.size() - axes + axis]};
  }
}

// Takes the two extents that the operands have, and finds the third unless it is stated.
std::int64_t complete_axis(ConvGeometry::Spatial& axis, Direction direction, std::int64_t first,
                           std::int64_t second, std::optional<std::int64_t> stated) {
  const std::int64_t padding = axis.pad_before + axis.pad_after;
  axis.input = first;
  axis.filter = second;
  if (direction == Direction::dgrad) {
    axis.output = first;
    axis.input = stated.value_or(
        std::max<std::int64_t>((first - 1) * axis.stride + (second - 1) * axis.dilation + 1 - padding, 1));
  } else if (direction == Direction::wgrad) {
    axis.output = second;
    axis.filter = stated.value_or(
        std::max<std::int64_t>((first + padding - 1 - (second - 1) * axis.stride) / axis.dilation + 1, 1));
  }
  const std::int64_t reach = (axis.filter - 1) * axis.dilation + 1;
  if (reach > axis.input + padding) {
    fail(
        "the filter reaches over {} positions, but the padded input has {}; add --pad, lessen --dilation, or "
        "check --layout",
        reach, axis.input + padding);
  }
  const std::int64_t output = (axis.input + padding - reach) / axis.stride + 1;
  if (direction != Direction::fprop && output != axis.output) {
    fail(
        "an input of {} and a filter of {} give {} outputs, but dY has {}; correct --size, --stride, --pad "
        "or --dilation",
        axis.input, axis.filter, output, axis.output);
  }
  axis.output = output;
  return direction == Direction::fprop ? output : direction == Direction::dgrad ? axis.input : axis.filter;
}

// Also starts the result's shape.
void read_channels(ConvGeometry& geometry, const Shape& first, const Shape& second, Direction direction) {
  const std::size_t c = geometry.channel_axis;
  const std::int64_t groups = geometry.groups;
  const auto per_group = [&](std::int64_t count, std::string_view what) {
    if (count % groups != 0)
      fail("--groups {} does not divide the {} {}; correct it, or --layout", groups, count, what);
    return count / groups;
  };
  const auto require_equal = [&](std::int64_t x, std::int64_t y, std::string_view rule) {
    if (x != y)
      fail("mismatched shapes: {} and {} with --groups {}, but {}; correct --layout, --groups or --direction",
           bracketed(first), bracketed(second), groups, rule);
  };
  geometry.images = first[0];
  geometry.result = first;
  if (direction == Direction::wgrad) {
    require_equal(first[0], second[0], "X and dY must have as many images");
    geometry.channels = per_group(first[c], "channels of X");
    geometry.filters = per_group(second[c], "channels of dY");
    geometry.result[0] = second[c];
    geometry.result[c] = geometry.channels;
    return;
  }
  geometry.channels = second[c];
  geometry.filters = per_group(second[0], "filters of W");
  if (direction == Direction::fprop) {
    require_equal(per_group(first[c], "channels of X"), second[c],
                  "W must have the channels of one group of X");
  } else {
    require_equal(first[c], second[0], "dY must have a channel for each filter of W");
  }
  geometry.result[c] = direction == Direction::fprop ? second[0] : second[c] * groups;
}

}  // namespace

ConvGeometry make_geometry(const Shape& first, const Shape& second, const Convolution& convolution) {
  if (first.size() < 3 || first.size() > 5 || second.size() != first.size()) {
    fail(
        "the operands are {} and {}; both need a leading axis, a channel axis, and the same one to three "
        "spatial axes",
        bracketed(first), bracketed(second));
  }
  if (convolution.groups < 1 || convolution.groups > max_conv_step)
    fail("--groups is {}; give 1 to {}", convolution.groups, grouped(max_conv_step));
  const bool channels_last = convolution.layout == Convolution::Layout::nhwc;
  const std::size_t axes = first.size() - 2;
  ConvGeometry geometry{.groups = convolution.groups,
                        .spatial = std::vector<ConvGeometry::Spatial>(axes),
                        .channel_axis = channels_last ? axes + 1 : 1,
                        .first_spatial_axis = channels_last ? 1U : 2U};
  for (const Shape* shape : {&first, &second}) {
    if (std::any_of(shape->begin() + 1, shape->end(),
                    [](std::int64_t extent) { return extent < 1 || extent > max_conv_extent; })) {
      fail("an operand is {}; every axis but the first must have from 1 to 2^40 positions",
           bracketed(*shape));
    }
  }
  read_channels(geometry, first, second, convolution.direction);
  read_steps(geometry, convolution);
  if (!convolution.size.empty() && convolution.direction == Direction::fprop) {
    fail("--size gives the extents of a gradient; leave it out, or give --direction dgrad or wgrad");
  }
  const Shape size = convolution.size.empty()
                         ? Shape{}
                         : for_each_axis(convolution.size, axes, "--size", 1, max_conv_extent);
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const std::size_t at = geometry.first_spatial_axis + axis;
    geometry.result[at] = about(fmt::format("on spatial axis {}", axis), [&] {
      return complete_axis(geometry.spatial[axis], convolution.direction, first[at], second[at],
                           size.empty() ? std::nullopt : std::optional(size[axis]));
    });
  }
  return geometry;
}

}  // namespace lastbit::internal
