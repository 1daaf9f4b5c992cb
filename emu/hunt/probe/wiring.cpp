#include "hunt/probe/wiring.hpp"

#include "hunt/probe/probe_set.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::probing {
namespace {

Side matrix_side(std::string name, Shape shape, std::vector<std::string> axes, const Format& format,
                 bool transposed) {
  if (transposed) {
    std::ranges::reverse(shape);
    std::ranges::reverse(axes);
  }
  require_probed_size(shape, name);
  return {.name = std::move(name), .shape = std::move(shape), .axes = std::move(axes), .format = format};
}

}  // namespace

Wiring Wiring::of_gemm(const ProbeOptions& options, int gate) {
  if (options.shape.size() != 3) fail("the shape of a GEMM is M, N and K, not {}", bracketed(options.shape));
  const std::int64_t m = options.shape[0];
  const std::int64_t n = options.shape[1];
  const std::int64_t k = options.shape[2];
  const Format of_b = options.b_format.value_or(*options.format);
  Wiring wiring;
  wiring.sides = {matrix_side("A", {m, k}, {"row", "k"}, *options.format, options.transpose_a),
                  matrix_side("B", {k, n}, {"k", "column"}, of_b, options.transpose_b),
                  matrix_side("D", {m, n}, {"row", "column"}, formats::f32, false)};
  wiring.gate = gate;
  wiring.w = gate;
  wiring.x = 1 - gate;
  wiring.lines = gate == 0 ? m : n;
  wiring.terms = k;
  wiring.geometry = {.images = gate == 0 ? n : m, .channels = k, .filters = wiring.lines};
  const auto in_order = [](bool kept) {
    return kept ? std::vector<std::size_t>{0, 1} : std::vector<std::size_t>{1, 0};
  };
  wiring.lay_out(0, in_order(!options.transpose_a));
  wiring.lay_out(1, in_order(options.transpose_b));
  wiring.lay_out(output_side, in_order(gate == 1));
  return wiring;
}

Wiring Wiring::of_conv(const ProbeOptions& options) {
  using enum Convolution::Direction;
  const Convolution::Direction direction = options.convolution.direction;
  require_probed_size(options.shape, "the first operand");
  require_probed_size(options.w_shape, "the second operand");
  Wiring wiring;
  wiring.geometry = make_geometry(options.shape, options.w_shape, options.convolution);
  const ConvGeometry& geometry = wiring.geometry;
  require_probed_size(geometry.result, "the output");
  if (direction == dgrad) std::swap(wiring.x, wiring.y);
  if (direction == wgrad) std::swap(wiring.w, wiring.y);
  wiring.sides = {Side{.shape = options.shape, .format = *options.format},
                  Side{.shape = options.w_shape, .format = options.b_format.value_or(*options.format)},
                  Side{.shape = geometry.result, .format = formats::f32}};

  const std::size_t spatial = geometry.spatial.size();
  std::vector<std::size_t> axes{0, geometry.channel_axis};
  for (std::size_t i = 0; i < spatial; ++i) axes.push_back(geometry.first_spatial_axis + i);
  const auto describe = [&](int side, const char* name, std::string_view words) {
    std::vector<std::string> names = split(words, ' ');
    names.erase(names.begin() + 2, names.end() - static_cast<std::ptrdiff_t>(spatial));
    wiring.sides[side].name = name;
    wiring.sides[side].axes.resize(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) wiring.sides[side].axes[axes[i]] = names[i];
    wiring.lay_out(side, axes);
  };
  describe(wiring.x, direction == dgrad ? "dX" : "X", "image channel d h w");
  describe(wiring.w, direction == wgrad ? "dW" : "W", "filter channel t r s");
  describe(wiring.y, direction == fprop ? "Y" : "dY", "image channel o p q");
  wiring.lines = geometry.groups * (direction == dgrad ? geometry.channels : geometry.filters);
  wiring.terms = wiring.sides[1].size() / wiring.lines;
  return wiring;
}

void Wiring::lay_out(int side, const std::vector<std::size_t>& axes) {
  const Shape& shape = sides[side].shape;
  const Shape strides = row_major_strides(shape);
  extents_[side].fill(1);
  strides_[side].fill(1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    extents_[side][i] = shape[axes[i]];
    strides_[side][i] = strides[axes[i]];
  }
}

Spot Wiring::spot(int side, std::int64_t index) const {
  Spot spot{};
  for (std::size_t i = 0; i < 2 + geometry.spatial.size(); ++i)
    spot[i] = index / strides_[side][i] % extents_[side][i];
  return spot;
}

std::int64_t Wiring::offset(int side, const Spot& spot) const {
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < spot.size(); ++i) sum += spot[i] * strides_[side][i];
  return sum;
}

std::int64_t Wiring::index(int side, const Spot& spot) const {
  for (std::size_t i = 0; i < spot.size(); ++i) {
    if (spot[i] < 0 || spot[i] >= extents_[side][i]) return -1;
  }
  return offset(side, spot);
}

std::int64_t Wiring::gate_index(std::int64_t line, std::int64_t term) const {
  if (is_gemm()) return line * strides_[gate][0] + term * strides_[gate][1];
  const bool backward = x == output_side;
  const std::int64_t summed = gate == y ? geometry.images : backward ? geometry.filters : geometry.channels;
  const std::int64_t channel = term % summed;
  Spot at{line, channel};
  if (gate == y) at = {channel, line};
  if (backward) at = {line / geometry.channels * geometry.filters + channel, line % geometry.channels};
  term /= summed;
  for (std::size_t i = 2 + geometry.spatial.size(); i-- > 2; term /= extents_[gate][i])
    at[i] = term % extents_[gate][i];
  return offset(gate, at);
}

std::int64_t Wiring::line_of(std::int64_t output) const {
  return spot(output_side, output)[w == output_side ? 0 : 1];
}

Spot Wiring::input_spot(const Spot& in_w, const Spot& in_y) const {
  Spot at{in_y[0], in_w[0] / geometry.filters * geometry.channels + in_w[1]};
  for (std::size_t i = 0; i < geometry.spatial.size(); ++i) {
    const ConvGeometry::Spatial& axis = geometry.spatial[i];
    at[2 + i] = in_y[2 + i] * axis.stride + in_w[2 + i] * axis.dilation - axis.pad_before;
  }
  return at;
}

std::int64_t Wiring::completion(int side, const Term& term) const {
  const Spot in_x = spot(x, term[x]);
  Spot in_w = spot(w, term[w]);
  Spot in_y = spot(y, term[y]);
  if (side == x) return in_w[0] == in_y[1] ? index(x, input_spot(in_w, in_y)) : -1;

  Spot& sought = side == w ? in_w : in_y;
  sought = side == w ? Spot{in_y[1], in_x[1] % geometry.channels} : Spot{in_x[0], in_w[0]};
  const Spot start = input_spot(in_w, in_y);
  for (std::size_t i = 0; i < geometry.spatial.size(); ++i) {
    const ConvGeometry::Spatial& axis = geometry.spatial[i];
    sought[2 + i] = (in_x[2 + i] - start[2 + i]) / (side == w ? axis.dilation : axis.stride);
  }
  return input_spot(in_w, in_y) == in_x ? index(side, sought) : -1;
}

void Wiring::find_links(std::int64_t element, std::vector<Links>& links) const {
  links.clear();
  const Spot of_gate = spot(gate, element);
  // The side that is neither the gate nor X has one axis along which the links run.
  const int free = gate == w ? y : w;
  const std::size_t along = gate == w ? 0 : 1;
  const Spot& extents = extents_[free];
  Spot at = gate == w ? Spot{0, of_gate[0]} : Spot{of_gate[1], 0};
  for (std::int64_t place = 0; place < extents[2] * extents[3] * extents[4]; ++place) {
    at[2] = place % extents[2];
    at[3] = place / extents[2] % extents[3];
    at[4] = place / extents[2] / extents[3];
    const std::int64_t in_x = index(x, gate == w ? input_spot(of_gate, at) : input_spot(at, of_gate));
    if (in_x < 0) continue;
    Links run{offset(free, at), strides_[free][along], in_x, strides_[x][along], extents[along]};
    if (x == output_side) run = {run.coded, run.coded_step, run.output, run.output_step, run.count};
    links.push_back(run);
  }
}

}  // namespace lastbit::internal::probing
