#include <numeric>

#include "inputs/generate.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"
#include "tensor/codes.hpp"
#include "unit/dot.hpp"
#include "unit/select.hpp"

namespace lastbit::test {
namespace {

using Direction = Convolution::Direction;
using internal::unflatten;

// Shapes and indices are in the order of NCHW, whatever the layout.
struct ConvCase {
  Convolution conv;
  Shape x;
  Shape w;
  Shape y;

  [[nodiscard]] Shape stored(Shape axes) const {
    if (conv.layout == Convolution::Layout::nhwc) std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
    return axes;
  }

  [[nodiscard]] std::int64_t flat(const Shape& index, const Shape& shape) const {
    const Shape at = stored(index);
    const Shape strides = internal::row_major_strides(stored(shape));
    return std::inner_product(at.begin(), at.end(), strides.begin(), std::int64_t{0});
  }

  [[nodiscard]] Convolution toward(Direction direction) const {
    Convolution chosen = conv;
    chosen.direction = direction;
    const Shape& result = direction == Direction::dgrad ? x : w;
    if (direction != Direction::fprop) chosen.size.assign(result.begin() + 2, result.end());
    if (direction == Direction::wgrad) chosen.k_order.reset();
    return chosen;
  }
};

ConvCase draw_conv_case() {
  const std::int64_t axes = draw(1, 3);
  const std::int64_t groups = draw(1, 3);
  const std::int64_t channels = draw(0, 2) == 0 ? 1 : draw(1, axes == 1 ? 40 : 5);
  const std::int64_t filters = groups * draw(1, axes == 1 ? 20 : 3);
  const std::int64_t images = draw(1, 2);
  ConvCase one{.conv = {.layout = static_cast<Convolution::Layout>(draw(0, 1)),
                        .stride = {},
                        .pad = Shape(2 * axes),
                        .dilation = {},
                        .groups = groups,
                        .k_order = static_cast<Convolution::Order>(draw(0, 2))},
               .x = {images, groups * channels},
               .w = {filters, channels},
               .y = {images, filters}};
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    one.conv.stride.push_back(draw(1, 3));
    one.conv.dilation.push_back(draw(1, 2));
    const std::int64_t padding = (one.conv.pad[axis] = draw(0, 2)) + (one.conv.pad[axes + axis] = draw(0, 2));
    one.w.push_back(draw(1, axes == 3 ? 2 : 3));
    const std::int64_t reach = (one.w.back() - 1) * one.conv.dilation.back() + 1;
    one.x.push_back(std::max<std::int64_t>(reach - padding, 1) + draw(0, 8 / axes / axes + 1));
    one.y.push_back((one.x.back() + padding - reach) / one.conv.stride.back() + 1);
  }
  return one;
}

// The two factors of one term, as flat indices; the first is -1 in the padding.
using Factors = std::pair<std::int64_t, std::int64_t>;

Factors forward_term(const ConvCase& one, const Shape& out, const Shape& tap) {
  Shape in{out[0], out[1] / (one.w[0] / one.conv.groups) * one.w[1] + tap[1]};
  bool inside = true;
  for (std::size_t axis = 2; axis < out.size(); ++axis) {
    in.push_back(out[axis] * one.conv.stride[axis - 2] + tap[axis] * one.conv.dilation[axis - 2] -
                 one.conv.pad[axis - 2]);
    inside = inside && in.back() >= 0 && in.back() < one.x[axis];
  }
  return {inside ? one.flat(in, one.x) : -1, one.flat(tap, one.w)};
}

// The terms of one output element in the order of k, with tiles of 16 channels.
std::vector<Factors> forward_terms(const ConvCase& one, const Shape& out) {
  const std::int64_t tile =
      std::array<std::int64_t, 3>{one.w[1], 1, 16}.at(static_cast<int>(*one.conv.k_order));
  Shape taps = one.w;
  taps[0] = taps[1] = 1;
  std::vector<Factors> terms;
  for (std::int64_t first = 0; first < one.w[1]; first += tile) {
    for (std::int64_t t = 0; t < internal::element_count(taps); ++t) {
      Shape tap = unflatten(t, taps);
      tap[0] = out[1];
      for (tap[1] = first; tap[1] < first + tile; ++tap[1])
        terms.push_back(tap[1] < one.w[1] ? forward_term(one, out, tap) : Factors(-1, 0));
    }
  }
  return terms;
}

std::uint64_t sum_of_terms(const Tensor& a, const Tensor& b, const std::vector<Factors>& terms) {
  std::vector<Number> x;
  std::vector<Number> y;
  for (const auto& [i, j] : terms) {
    x.push_back(i < 0 ? Number{} : decode(a.bits(i), bf16));
    y.push_back(decode(b.bits(j), bf16));
  }
  static const internal::Instruction unit = internal::select_instruction("sm80", "", bf16, bf16, {});
  return internal::run_chain(unit, x, y, 0);
}

Tensor small_whole_numbers(const Shape& shape) {
  Tensor tensor(bf16, shape);
  internal::Random random(draw_seed());
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set_bits(i, from_double(static_cast<double>(random.below(19) - 9), bf16).code);
  return tensor;
}

double inner_product_of(const Tensor& a, const Tensor& b) {
  RC_ASSERT(a.shape() == b.shape());
  double sum = 0;
  for (std::int64_t i = 0; i < a.size(); ++i) sum += a.value(i) * b.value(i);
  return sum;
}

RC_GTEST_PROP(Conv, EqualsADirectLoop, ()) {
  const ConvCase one = draw_conv_case();
  const Tensor x = internal::normal_tensor(bf16, one.stored(one.x), draw_seed());
  const Tensor w = internal::normal_tensor(bf16, one.stored(one.w), draw_seed());
  const GemmOptions options{
      .arch = "sm80", .schedule = {.k_tile = 16}, .path = static_cast<Path>(draw(0, 1))};
  const Tensor y = conv(x, w, one.conv, options);
  RC_ASSERT(y.shape() == one.stored(one.y));
  for (std::int64_t i = 0; i < y.size(); ++i) {
    const Shape out = unflatten(i, one.y);
    RC_ASSERT(y.bits(one.flat(out, one.y)) == sum_of_terms(x, w, forward_terms(one, out)));
  }

  const Tensor dy = internal::normal_tensor(bf16, y.shape(), draw_seed());
  const Tensor dw = conv(x, dy, one.toward(Direction::wgrad), options);
  Shape pixels = one.y;
  pixels[1] = 1;
  const Shape tap = unflatten(draw(0, dw.size() - 1), one.w);
  std::vector<Factors> terms;
  for (std::int64_t k = 0; k < internal::element_count(pixels); ++k) {
    Shape out = unflatten(k, pixels);
    out[1] = tap[0];
    terms.emplace_back(forward_term(one, out, tap).first, one.flat(out, one.y));
  }
  RC_ASSERT(dw.bits(one.flat(tap, one.w)) == sum_of_terms(x, dy, terms));
}

RC_GTEST_PROP(Conv, GradientsAreItsAdjoints, ()) {
  const ConvCase one = draw_conv_case();
  const Tensor x = small_whole_numbers(one.stored(one.x));
  const Tensor w = small_whole_numbers(one.stored(one.w));
  const Tensor dy = small_whole_numbers(one.stored(one.y));
  const GemmOptions options{
      .arch = "sm90", .schedule = {.k_tile = 16, .promote_every = 16 * draw(0, 2), .split_k = draw(1, 3)}};
  const double forward = inner_product_of(conv(x, w, one.conv, options), dy);
  RC_ASSERT(inner_product_of(conv(dy, w, one.toward(Direction::dgrad), options), x) == forward);
  RC_ASSERT(inner_product_of(conv(x, dy, one.toward(Direction::wgrad), options), w) == forward);
}

RC_GTEST_PROP(Conv, WindowsAndChecksAgreeWithTheWhole, ()) {
  const ConvCase one = draw_conv_case();
  const auto direction = static_cast<Direction>(draw(0, 2));
  const Convolution convolution = one.toward(direction);
  const Tensor a =
      internal::normal_tensor(bf16, one.stored(direction == Direction::dgrad ? one.y : one.x), 1);
  const Tensor b =
      internal::normal_tensor(bf16, one.stored(direction == Direction::wgrad ? one.y : one.w), 2);
  const std::int64_t channels = direction == Direction::dgrad ? one.x[1] : one.w[0];
  GemmOptions options{.arch = "sm90", .bias = internal::normal_tensor(f32, {channels}, 3)};
  Tensor whole = conv(a, b, convolution, options);
  const CheckOptions verdict_only{.search = false, .diagnose = false};
  RC_ASSERT(check_conv(a, b, whole, convolution, options, verdict_only).verdict == Verdict::exact);

  Tensor faulty = whole.copy();
  const std::int64_t bad = draw(0, whole.size() - 1);
  faulty.set_bits(bad, from_double(whole.value(bad) + 1, f32).code);
  const Report report = check_conv(a, b, faulty, convolution, options, verdict_only);
  RC_ASSERT(report.verdict == Verdict::wrong);
  RC_ASSERT(report.worst[0].index == unflatten(bad, whole.shape()));

  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    const std::int64_t first = draw(0, whole.shape()[axis] - 1);
    const std::int64_t end = draw(first + 1, whole.shape()[axis]);
    options.window.push_back({first, end});
    whole = whole.slice(axis, first, end - first);
  }
  RC_ASSERT(codes_of(conv(a, b, convolution, options)) == codes_of(whole));
}

// X is a view whose rows overlap, so that it takes little memory.
TEST(Conv, AWindowBeyondTwoToThe31OutputsIsRight) {
  const ConvCase one{
      .conv = {.stride = {1, 1}, .pad = {1, 1, 1, 1}, .dilation = {1, 1}, .k_order = Convolution::Order::rsc},
      .x = {3, 4, 40000, 40000},
      .w = {8, 4, 3, 3},
      .y = {3, 8, 40000, 40000}};
  const Tensor words = internal::normal_tensor(bf16, {170000}, 1);
  const Tensor x = Tensor::view(words.data(), bf16, one.x, {1009, 101, 3, 1});
  const Tensor w = internal::normal_tensor(bf16, one.w, 2);
  const GemmOptions options{.arch = "sm80", .window = {{2}, {5}, {39997}, {39990}}};
  const Tensor y = conv(x, w, one.conv, options);
  ASSERT_EQ(y.shape(), (Shape{1, 3, 3, 10}));
  for (std::int64_t i = 0; i < y.size(); ++i) {
    const Shape out{2, 5 + i / 30, 39997 + i / 10 % 3, 39990 + i % 10};
    EXPECT_EQ(y.bits(i), sum_of_terms(x, w, forward_terms(one, out)));
  }
  EXPECT_EQ(check_conv(x, w, y, one.conv, options).verdict, Verdict::exact);
}

TEST(Conv, ImpossibleGeometryIsRefused) {
  const Tensor x(f16, {1, 4, 5, 5});
  const Tensor w(f16, {6, 4, 3, 3});
  const GemmOptions options{.arch = "sm90"};
  EXPECT_REFUSED(conv(x, w, {.dilation = {3}}, options), "reaches over 7 positions");
  EXPECT_REFUSED(conv(x, w, {.stride = {0}}, options), "--stride is [0]");
  EXPECT_REFUSED(conv(x, w, {.pad = {1, 1, 1}}, options), "2 spatial axes");
  EXPECT_REFUSED(conv(x, w, {.groups = 4}, options), "does not divide the 6 filters");
  EXPECT_REFUSED(conv(x, w, {.groups = 2}, options), "channels of one group");
  EXPECT_REFUSED(conv(x, w, {.layout = Convolution::Layout::nhwc}, options), "--layout");
  EXPECT_REFUSED(conv(x, Tensor(f16, {6, 4, 3}), {}, options), "spatial axes");
  EXPECT_REFUSED(conv(Tensor(f16, {1, 6, 3, 3}), w, {.direction = Direction::dgrad, .size = {9}}, options),
                 "but dY has 3");
  EXPECT_REFUSED(conv(x, w, {}, {.arch = "sm90", .bias = Tensor(f32, {3})}), "6 channels");
}

}  // namespace
}  // namespace lastbit::test
