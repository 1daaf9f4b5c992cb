// A convolution that reads the wrong pixels or taps, or the wrong padding.
#include <fmt/core.h>

#include <set>
#include <utility>

#include "diagnose/alter.hpp"
#include "diagnose/residual/axis_orders.hpp"
#include "diagnose/residual/scene.hpp"
#include "kernel/conv_geometry.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

class WindowSolver {
 public:
  WindowSolver(Scene& scene, Proposals& proposals)
      : scene_(scene),
        inputs_(*scene.residual().request().conv),
        geometry_(make_geometry(inputs_.x.shape(), inputs_.w.shape(), inputs_.convolution)),
        index_(scene.problem().operands_swapped ? 1 : 0),
        image_(scene.formula().ingredients[index_]),
        proposals_(proposals) {}

  void run() {
    if (scene_.formula().terms() != scene_.problem().k) return;
    add_fills();
    add_geometries();
    if (scene_.likeness().weight > 0.9 ||
        scene_.problem().k != make_problem(inputs_.x, inputs_.w, inputs_.convolution, inputs_.options).k)
      return;
    for (const std::size_t index : {0, 1}) add_axis_orders(index);
    add_moved_taps();
  }

 private:
  // The number at a pixel that may lie outside the image, or nothing if it is unknown.
  using Fill = std::function<std::optional<double>(const Numbers&, const Place&)>;

  void add(const std::string& message, const Ingredient& image, double evidence = 0) {
    proposals_.push_back({{{"wrong-padding"}, message}, scene_.formula().with(index_, image), evidence});
  }

  [[nodiscard]] Ingredient filled(const Fill& fill) const {
    return image_.read_by([own = image_, fill](std::int64_t slab, std::int64_t line, std::int64_t k) {
      const Place at = own.place(slab, line, k);
      const Numbers::Offsets& offsets = own.numbers().offsets();
      const bool is_outside =
          own.numbers().is_padding(at) && offsets.row_sites[at.row].phase == offsets.entry_sites[k].phase;
      return is_outside ? fill(own.numbers(), at) : own.at(slab, line, k);
    });
  }

  // Each coordinate of the pixel goes through `move`. One that stays outside gives a zero, unless its axis is
  // among the `unchecked` bits.
  [[nodiscard]] Fill moved(const std::function<std::int64_t(std::size_t, std::int64_t, std::int64_t)>& move,
                           unsigned unchecked = 0) const {
    return [=, first = geometry_.first_spatial_axis, axes = geometry_.spatial.size()](
               const Numbers& numbers, const Place& at) -> std::optional<double> {
      const Numbers::Offsets& offsets = numbers.offsets();
      std::int64_t offset = numbers.offset(at);
      for (std::size_t axis = 0; axis < axes; ++axis) {
        const std::int64_t own =
            offsets.row_sites[at.row].place[axis] + offsets.entry_sites[at.entry].place[axis];
        const std::int64_t used = move(axis, own, offsets.bounds[axis]);
        if ((used < 0 || used >= offsets.bounds[axis]) && (unchecked >> axis) % 2 == 0) return 0;
        offset += (used - own) * numbers.tensor().strides()[first + axis];
      }
      if (unchecked != 0 && (offset < 0 || offset >= numbers.tensor().size())) return std::nullopt;
      return numbers.at_offset(offset);
    };
  }

  void add_fills() {
    const Sheet& sheet = scene_.small_sheet();
    const auto constant = [&](double value) {
      return filled([value](const Numbers&, const Place&) { return value; });
    };
    Doubles features;
    features.add_row(sheet.change_by(scene_.formula().with(index_, constant(1))));
    const NormalEquations::Solution fit = sheet.regress(features, sheet.noise() / 2);
    if (std::abs(fit.coefficients[0]) > 6 * fit.errors[0]) {
      const double value = simplest_near(fit.coefficients[0], fit.errors[0]);
      add(fmt::format("the padding counts as {:.6g}, and not as 0", value), constant(value), 1);
    }
    using Move = std::int64_t (*)(std::size_t, std::int64_t, std::int64_t);
    const std::array<std::pair<const char*, Move>, 4> modes{
        {{"repeats the edge", [](std::size_t, std::int64_t at,
                                 std::int64_t end) { return std::clamp<std::int64_t>(at, 0, end - 1); }},
         {"reflects the image",
          [](std::size_t, std::int64_t at, std::int64_t end) {
            return at < 0 ? -at : std::min(at, 2 * end - 2 - at);
          }},
         {"mirrors the image",
          [](std::size_t, std::int64_t at, std::int64_t end) {
            return at < 0 ? -at - 1 : std::min(at, 2 * end - 1 - at);
          }},
         {"wraps around",
          [](std::size_t, std::int64_t at, std::int64_t end) { return (at % end + end) % end; }}}};
    for (const auto& [words, move] : modes)
      add(fmt::format("the padding {}, and is not zero", words), filled(moved(move)));
    for (unsigned unchecked = 1;
         image_.numbers().tensor().is_contiguous() && unchecked < 1U << geometry_.spatial.size();
         ++unchecked) {
      std::vector<std::string> axes;
      for (std::size_t axis = 0; axis < geometry_.spatial.size(); ++axis) {
        if ((unchecked >> axis) % 2 == 1)
          axes.emplace_back(std::array{"depth", "height", "width"}.at(3 - geometry_.spatial.size() + axis));
      }
      add(fmt::format(
              "pixels are not checked against the image's {}, so the padding reads its neighbours in memory",
              join(axes, " and ")),
          filled(moved([](std::size_t, std::int64_t at, std::int64_t) { return at; }, unchecked)));
    }
  }

  void add_geometry(const Convolution& convolution, const std::string& words) {
    try {
      const Problem other = make_problem(inputs_.x, inputs_.w, convolution, inputs_.options);
      if (other.k != scene_.problem().k) return;
      const Numbers numbers = operand_numbers(index_ == 0 ? other.a : other.b, scene_.problem(), image_.side);
      scene_.budget().spend(60 * static_cast<double>(numbers.extents().row + numbers.extents().entry) + 1e5);
      add("the window moves as with " + words,
          image_.read_by([numbers, own = image_](std::int64_t slab, std::int64_t line, std::int64_t k) {
            return numbers(own.place(slab, line, k));
          }));
    } catch (const InputError&) {
      return;  // No such convolution exists.
    }
  }

  void add_geometries() {
    using Spatial = ConvGeometry::Spatial;
    const std::vector<Spatial>& stated = geometry_.spatial;
    const auto try_axes = [&](const std::vector<Spatial>& axes) {
      Convolution convolution = inputs_.convolution;
      convolution.stride = convolution.dilation = convolution.pad = {};
      Shape after;
      for (const Spatial& axis : axes) {
        convolution.stride.push_back(axis.stride);
        convolution.dilation.push_back(axis.dilation);
        convolution.pad.push_back(axis.pad_before);
        after.push_back(std::max<std::int64_t>((axis.output - 1) * axis.stride +
                                                   (axis.filter - 1) * axis.dilation + 1 - axis.input -
                                                   axis.pad_before,
                                               0));
      }
      const std::string words = fmt::format(
          "the strides {}, the dilations {} and the padding {} before the image",
          bracketed(convolution.stride), bracketed(convolution.dilation), bracketed(convolution.pad));
      std::ranges::copy(after, std::back_inserter(convolution.pad));
      add_geometry(convolution, words);
    };
    for (const auto field : {&Spatial::stride, &Spatial::dilation, &Spatial::pad_before}) {
      const std::int64_t least = field == &Spatial::pad_before ? 0 : 1;
      for (unsigned changed = 1; changed < 1U << stated.size(); ++changed) {
        for (std::int64_t value = least; value <= stated[0].*field + stated.back().*field + 1 && value < 8;
             ++value) {
          std::vector<Spatial> axes = stated;
          bool differs = false;
          for (std::size_t axis = 0; axis < axes.size(); ++axis) {
            if ((changed >> axis) % 2 == 1)
              differs = std::exchange(axes[axis].*field, value) != value || differs;
          }
          if (differs) try_axes(axes);
        }
      }
      std::vector<Spatial> axes = stated;
      std::swap(axes.front().*field, axes.back().*field);
      if (axes[0].*field != stated[0].*field) try_axes(axes);
    }
  }

  void add_axis_orders(std::size_t index) {
    constexpr std::size_t most_kept = 3;
    const Ingredient& own = scene_.formula().ingredients[index];
    const Numbers dense = dense_numbers(own);
    const std::vector<AxisOrder> orders = orders_of(dense.tensor().shape(), index != index_);
    const auto source = [dense](const AxisOrder& order, const Place& at) -> std::optional<double> {
      if (dense.is_padding(at)) return 0;
      const std::int64_t from = order.source(dense.offset(at));
      return from < 0 ? std::nullopt : std::optional(dense.at_offset(from));
    };
    const Estimate& estimate = scene_.estimate(index);
    std::vector<std::pair<double, const AxisOrder*>> best;
    double steps = 0;
    for (const AxisOrder& order : orders) {
      const Estimate::Score score = Estimate::score(
          estimate.sample(), [&](const Estimate::Cell& cell, bool&) { return source(order, cell.place); },
          steps);
      if (score.gain > 0 && score.evidence > 2) best.emplace_back(score.evidence, &order);
    }
    scene_.budget().spend(5 * steps);
    std::ranges::stable_sort(best, std::greater{}, [](const auto& one) { return one.first; });
    for (const auto& [evidence, order] : std::span(best).first(std::min(best.size(), most_kept))) {
      proposals_.push_back(
          {{{order->is_stride ? "wrong-stride" : "transposed"},
            fmt::format("{} is read {}", own.name, order->words)},
           scene_.formula().with(
               index, own.read_by([=, chosen = *order](std::int64_t slab, std::int64_t line, std::int64_t k) {
                 return source(chosen, own.place(slab, line, k));
               })),
           evidence});
    }
  }

  // The groups count as an axis of their own, and a filter may be flipped.
  [[nodiscard]] std::vector<AxisOrder> orders_of(const Shape& shape, bool is_filter) const {
    std::vector<AxisOrder> orders = axis_orders(shape);
    std::ranges::copy(axis_paddings(shape), std::back_inserter(orders));
    const std::size_t shared = is_filter ? 0 : geometry_.channel_axis;
    if (geometry_.groups > 1 && shape[shared] % geometry_.groups == 0) {
      Shape split = shape;
      split[shared] /= geometry_.groups;
      split.insert(split.begin() + static_cast<std::ptrdiff_t>(shared), geometry_.groups);
      std::ranges::copy(axis_orders(split), std::back_inserter(orders));
    }
    for (unsigned flipped = 1; is_filter && flipped < 1U << geometry_.spatial.size(); ++flipped) {
      Shape strides = row_major_strides(shape);
      std::int64_t start = 0;
      std::vector<std::string> axes;
      for (std::size_t i = 0, axis = geometry_.first_spatial_axis; i < geometry_.spatial.size();
           ++i, ++axis) {
        if ((flipped >> i) % 2 == 0) continue;
        start += (shape[axis] - 1) * strides[axis];
        strides[axis] *= -1;
        axes.push_back("axis " + std::to_string(axis));
      }
      orders.push_back({"flipped along " + join(axes, " and "), by_strides(shape, strides, start)});
    }
    return orders;
  }

  // Its offsets are then row-major indices.
  [[nodiscard]] Numbers dense_numbers(const Ingredient& operand) const {
    if (operand.numbers().tensor().is_contiguous()) return operand.numbers();
    const Problem dense =
        make_problem(inputs_.x.copy(), inputs_.w.copy(), inputs_.convolution, inputs_.options);
    return operand_numbers(operand.side == Side::rows ? dense.a : dense.b, scene_.problem(), operand.side);
  }

  // Each tap finds the pixel that it really read, or none.
  void add_moved_taps() {
    const std::int64_t reach = geometry_.spatial.size() == 3 ? 2 : 5;
    const Numbers& numbers = image_.numbers();
    const bool taps_are_rows = !scene_.problem().sums_taps;
    const auto tap_of = [numbers, taps_are_rows](const Place& at) {
      return taps_are_rows ? numbers.offsets().row_sites[at.row].place
                           : numbers.offsets().entry_sites[at.entry].place;
    };
    const Estimate& estimate = scene_.estimate(index_);
    std::map<Site::Place, std::vector<Estimate::Cell>> taps;
    for (const Estimate::Cell& cell : estimate.cells()) {
      std::vector<Estimate::Cell>& cells = taps[tap_of(cell.place)];
      if (cells.size() < std::max<std::size_t>(estimate.cells_for(60), 64)) cells.push_back(cell);
    }
    std::map<Site::Place, Fill> fills;
    std::string example;
    double steps = 0;
    for (const auto& [tap, cells] : taps) {
      double most = 6;
      const std::int64_t width = 2 * reach + 1;
      for (std::int64_t option = 0; option < std::llround(std::pow(width, geometry_.spatial.size())) &&
                                    steps < scene_.budget().left() / 16;
           ++option) {
        Shape shift = unflatten(option, Shape(geometry_.spatial.size(), width));
        for (std::int64_t& step : shift) step -= reach;
        const Fill fill =
            moved([shift](std::size_t axis, std::int64_t at, std::int64_t) { return at + shift[axis]; });
        const double gain =
            Estimate::score(
                cells, [&](const Estimate::Cell& cell, bool&) { return fill(numbers, cell.place); }, steps)
                .gain;
        if (gain <= most) continue;
        most = gain;
        fills[tap] = fill;
        example =
            fmt::format("the tap at {} reads the pixel {} away from its own",
                        bracketed(Shape(tap.begin(), tap.begin() + std::ssize(shift))), bracketed(shift));
      }
    }
    scene_.budget().spend(3 * steps);
    if (fills.empty() || inputs_.convolution.direction == Convolution::Direction::dgrad) return;
    add(fmt::format("{} of {} taps read other pixels: {}", fills.size(), taps.size(), example),
        image_.read_by([own = image_, fills, tap_of](std::int64_t slab, std::int64_t line, std::int64_t k) {
          const Place at = own.place(slab, line, k);
          const auto fill = fills.find(tap_of(at));
          return fill == fills.end() ? own.at(slab, line, k) : fill->second(own.numbers(), at);
        }),
        1);
  }

  Scene& scene_;
  const ConvInputs& inputs_;
  ConvGeometry geometry_;
  std::size_t index_;
  const Ingredient& image_;
  Proposals& proposals_;
};

}  // namespace

void wrong_window(Scene& scene, Proposals& proposals) {
  if (scene.residual().request().conv) WindowSolver(scene, proposals).run();
}

std::optional<Finding> other_layout(Scene& scene) {
  const Residual& residual = scene.residual();
  const Problem& problem = residual.problem();
  if (!residual.request().conv || scene.likeness().weight > 0.5 || problem.shape != problem.whole ||
      spare_runs(problem) == 1)
    return std::nullopt;
  ConvInputs inputs = *residual.request().conv;
  const bool is_planar = inputs.convolution.layout == Convolution::Layout::nchw;
  inputs.convolution.layout = is_planar ? Convolution::Layout::nhwc : Convolution::Layout::nchw;
  const auto relabelled = [](const Tensor& tensor, const Shape& shape) {
    const auto dense = std::make_shared<Tensor>(tensor.copy());
    return Tensor::view(dense->data(), tensor.format(), shape, {}, dense);
  };
  const auto turned = [&](const Tensor& tensor) {
    Shape shape = tensor.shape();
    std::rotate(shape.begin() + 1, is_planar ? shape.begin() + 2 : shape.end() - 1, shape.end());
    return relabelled(tensor, shape);
  };
  try {
    const Tensor result = conv(turned(inputs.x), turned(inputs.w), inputs.convolution, inputs.options);
    const Numbers other(elements_of(problem, relabelled(result, problem.shape)));
    const double tolerance = spread_of(other).deviation / 32;
    const Indices some = residual.bad().some(256);
    const auto near = std::ranges::count_if(some, [&](std::int64_t index) {
      return std::abs(other(other.place(index)) - residual.got()(other.place(index))) < tolerance;
    });
    if (10 * near < 9 * std::ssize(some) || near < 16) return std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;  // The epilogue's tensors do not fit the other layout.
  }
  return Finding{{"transposed"},
                 fmt::format("both operands and the output are taken to have their channels {}",
                             is_planar ? "last" : "first")};
}

std::optional<Finding> bad_border(Scene& scene) {
  const Residual& residual = scene.residual();
  if (!residual.request().conv || !scene.problem().sums_taps) return std::nullopt;
  const Ingredient& image = residual.formula().ingredients[scene.problem().operands_swapped ? 1 : 0];
  const Numbers::Offsets& offsets = image.numbers().offsets();
  std::vector<Site> taps;
  for (const Site& site : offsets.entry_sites) {
    if (std::ranges::count(taps, site.place, &Site::place) == 0) taps.push_back(site);
  }
  const auto is_border = [&](const Site& pixel) {
    return std::ranges::any_of(taps, [&](const Site& tap) {
      return tap.phase == pixel.phase && !meet_inside(pixel, tap, offsets.bounds);
    });
  };
  const double share = static_cast<double>(std::ranges::count_if(offsets.row_sites, is_border)) /
                       static_cast<double>(offsets.row_sites.size());
  std::set<std::int64_t> pixels;
  for (const std::int64_t index : residual.bad().some(1 << 12)) {
    const Place at = residual.got().place(index);
    pixels.insert(image.side == Side::rows ? at.row : at.entry);
  }
  const bool never_written =
      std::ranges::count(scene.sheet().got(), scene.sheet().got()[0]) == scene.sheet().size();
  if (never_written || std::pow(share, pixels.size()) > 1e-3 ||
      !std::ranges::all_of(pixels, [&](std::int64_t pixel) { return is_border(offsets.row_sites[pixel]); }))
    return std::nullopt;
  return Finding{{"wrong-padding"}, "only pixels whose window reaches into the padding are wrong"};
}

}  // namespace lastbit::internal::diagnose
