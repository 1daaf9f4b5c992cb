// The hunts for GEMMs and convolutions.
#include "hunt/target.hpp"
#include "inputs/patterns.hpp"
#include "isa/spelling.hpp"
#include "lastbit/check.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "unit/select.hpp"

namespace lastbit {
namespace internal::hunted {

GemmOptions options_for(GemmOptions options, const Tensors& inputs, const Tensor& got) {
  if (!options.out_format && got.format().is_float()) options.out_format = got.format();
  if (inputs.size() == 4) {
    options.scale_a = inputs[2];
    options.scale_b = inputs[3];
  }
  return options;
}

// Ties in the output cast and ties in the accumulator take different inputs, so trials aim at either.
GenerateOptions aimed(GenerateOptions generation, const GemmOptions& options) {
  generation.target =
      options.out_format && generation.seed % 3 == 0 ? options.out_format : options.acc_format;
  return generation;
}

// The shapes of A and B as they are stored.
std::vector<Shape> stored_shapes(std::int64_t m, std::int64_t n, std::int64_t k, const GemmOptions& options) {
  return {options.transpose_a ? Shape{k, m} : Shape{m, k}, options.transpose_b ? Shape{n, k} : Shape{k, n}};
}

HuntTarget gemm_target(const Format& a, const Format& b, const GemmOptions& options) {
  HuntTarget target{.extent_names = "M, N and K", .largest = {40, 40, 520}};
  int sparse_group = 0;
  if (parse_lenient_spelling(options.instruction).sparse) {
    sparse_group = select_instruction(options.arch, options.instruction, a, b, options.acc_format)
                       .unit->info.sparse_group;
    // Cutting terms off the front can put too many into one group.
    target.admits = [&options](const Tensors& inputs) {
      return has_result([&](const Tensors& in) { return gemm(in[0], in[1], options); }, inputs);
    };
  }
  target.shapes = [&options](const Shape& mnk) { return stored_shapes(mnk[0], mnk[1], mnk[2], options); };
  target.generate = [=, &options](const std::vector<Shape>& shapes, const GenerateOptions& generation) {
    const std::size_t k_of_a = options.transpose_a ? 0 : 1;
    const std::size_t k_of_b = options.transpose_b ? 1 : 0;
    auto [left, right] =
        generate_factors({a, shapes[0], k_of_a}, {b, shapes[1], k_of_b}, aimed(generation, options));
    make_sparse(left, k_of_a, sparse_group, generation.seed);
    return Tensors{left, right};
  };
  target.model = [&options](const Tensors& in, const Tensor& got) {
    return gemm(in[0], in[1], options_for(options, in, got));
  };
  target.check = [&options](const Tensors& in, const Tensor& got) {
    return check_gemm(in[0], in[1], got, options_for(options, in, got));
  };
  target.probe_options = [=, &options](const Shape& mnk) {
    return ProbeOptions{.shape = mnk,
                        .format = a,
                        .b_format = b,
                        .transpose_a = options.transpose_a,
                        .transpose_b = options.transpose_b};
  };
  return target;
}

// A list that has the wrong length is left for the model to refuse.
std::int64_t setting_at(const Shape& list, std::size_t position) {
  constexpr std::int64_t most = 1 << 20;
  return list.empty() ? 1 : std::clamp<std::int64_t>(list[position % list.size()], 0, most);
}

std::vector<Shape> conv_shapes(const Shape& extents, const Convolution& convolution) {
  const std::size_t axes = (extents.size() - 3) / 2;
  Shape x{extents[0]};
  Shape w{extents[2] * convolution.groups};
  Shape y{extents[0]};
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t taps = extents[3 + axes + axis];
    const std::int64_t reach = setting_at(convolution.dilation, axis) * (taps - 1) + 1;
    const std::int64_t padding = setting_at(convolution.pad, axis) + setting_at(convolution.pad, axes + axis);
    const std::int64_t stride = std::max<std::int64_t>(setting_at(convolution.stride, axis), 1);
    x.push_back(std::max({extents[3 + axis], reach - padding, stride}));
    w.push_back(taps);
    y.push_back((x.back() + padding - reach) / stride + 1);
  }
  const auto with_channels = [&](Shape shape, std::int64_t channels) {
    shape.insert(convolution.layout == Convolution::Layout::nchw ? shape.begin() + 1 : shape.end(), channels);
    return shape;
  };
  y = with_channels(y, w[0]);
  x = with_channels(x, extents[1] * convolution.groups);
  w = with_channels(w, extents[1]);
  return {convolution.direction == Convolution::Direction::dgrad ? y : x,
          convolution.direction == Convolution::Direction::wgrad ? y : w};
}

}  // namespace internal::hunted

HuntResult hunt_gemm(const BinaryFunction& function, const Format& a, const Format& b,
                     const GemmOptions& options, const HuntOptions& hunt) {
  internal::HuntTarget target = internal::hunted::gemm_target(a, b, options);
  target.function = [&](const std::vector<Tensor>& in) { return function(in[0], in[1]); };
  return run_hunt(target, hunt);
}

HuntResult hunt_scaled_gemm(const TensorFunction& function, const Format& a, const Format& b,
                            const Format& scale, std::int64_t block, const GemmOptions& options,
                            const HuntOptions& hunt) {
  using namespace internal;
  if (block < 1 || block > 1 << 20) fail("a scale cannot serve {} terms; give 1 to 2^20", block);
  HuntTarget target = hunted::gemm_target(a, b, options);
  target.function = function;
  target.scale_inputs = 2;
  target.shapes = [&](const Shape& mnk) {
    const std::int64_t blocks = ceil_div(mnk[2], block);
    std::vector<Shape> shapes = hunted::stored_shapes(mnk[0], mnk[1], blocks * block, options);
    std::ranges::copy(hunted::stored_shapes(mnk[0], mnk[1], blocks, options), std::back_inserter(shapes));
    return shapes;
  };
  target.generate = [&, factors = target.generate](const std::vector<Shape>& shapes,
                                                   GenerateOptions generation) {
    Tensors inputs = factors(shapes, generation);
    for (const Shape& shape : {shapes[2], shapes[3]}) {
      generation.seed = part_seed(generation.seed, 3);
      inputs.push_back(generate_scales(scale, shape, generation));
    }
    return inputs;
  };
  target.probe_options = [&, unscaled = target.probe_options](const Shape& mnk) {
    ProbeOptions scaled = unscaled({mnk[0], mnk[1], round_up(mnk[2], block)});
    scaled.scale_format = scale;
    scaled.scale_block = block;
    return scaled;
  };
  return run_hunt(target, hunt);
}

HuntResult hunt_conv(const BinaryFunction& function, const Format& x, const Format& w,
                     const Convolution& convolution, const GemmOptions& options, const HuntOptions& hunt) {
  using namespace internal;
  if (convolution.groups < 1 || convolution.groups > 1 << 20) {
    fail("cannot hunt with {} groups; give 1 to 2^20", convolution.groups);
  }
  HuntTarget target{.extent_names = "N, C, K, H, W, R and S", .largest = {2, 40, 10, 9, 9, 3, 3}};
  if (hunt.largest.size() == 5 || hunt.largest.size() == 9) target.largest = hunt.largest;
  target.shapes = [&](const Shape& extents) { return hunted::conv_shapes(extents, convolution); };
  target.generate = [&](const std::vector<Shape>& shapes, const GenerateOptions& generation) {
    // The patterns run along one axis of the sum: the channels, or for wgrad the pixels of a row.
    const bool channels_first = convolution.layout == Convolution::Layout::nchw;
    const std::size_t last = shapes[0].size() - 1;
    std::size_t axis = channels_first ? 1 : last;
    if (convolution.direction == Convolution::Direction::wgrad) axis = channels_first ? last : last - 1;
    const std::size_t other_axis = convolution.direction == Convolution::Direction::dgrad ? 0 : axis;
    const auto [first, second] = generate_factors({x, shapes[0], axis}, {w, shapes[1], other_axis},
                                                  hunted::aimed(generation, options));
    return Tensors{first, second};
  };
  target.function = [&](const Tensors& in) { return function(in[0], in[1]); };
  target.model = [&](const Tensors& in, const Tensor& got) {
    return conv(in[0], in[1], convolution, hunted::options_for(options, in, got));
  };
  target.check = [&](const Tensors& in, const Tensor& got) {
    return check_conv(in[0], in[1], got, convolution, hunted::options_for(options, in, got));
  };
  target.probe_options = [&](const Shape& extents) {
    const std::vector<Shape> shapes = target.shapes(extents);
    return ProbeOptions{.op = "conv",
                        .shape = shapes[0],
                        .format = x,
                        .b_format = w,
                        .w_shape = shapes[1],
                        .convolution = convolution};
  };
  return run_hunt(target, hunt);
}

}  // namespace lastbit
