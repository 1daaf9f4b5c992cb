// Faults in how memory is addressed, for which the tensors' own strides and sizes give the guesses.
#include <fmt/core.h>

#include <numeric>
#include <set>
#include <utility>

#include "diagnose/alter.hpp"
#include "diagnose/elementwise/residual.hpp"
#include "ops/blocks.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

std::int64_t offset_of(std::int64_t index, const Shape& shape, const Shape& strides) {
  std::int64_t offset = 0;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    offset += index % shape[axis] * strides[axis];
  return offset;
}

// The flat index of the element that lies at an offset, or -1. The gaps of a view are not ours to read.
std::int64_t index_at(const Tensor& tensor, std::int64_t offset) {
  const Shape& shape = tensor.shape();
  const Shape& strides = tensor.strides();
  std::int64_t index = 0;
  for (std::int64_t above = std::numeric_limits<std::int64_t>::max(); offset > 0;) {
    std::size_t widest = shape.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const bool moves = shape[axis] > 1 && strides[axis] > 0 && strides[axis] < above;
      if (moves && (widest == shape.size() || strides[axis] > strides[widest])) widest = axis;
    }
    if (widest == shape.size() || offset / strides[widest] >= shape[widest]) return -1;
    above = strides[widest];
    index += offset / above *
             std::reduce(shape.begin() + static_cast<std::ptrdiff_t>(widest) + 1, shape.end(),
                         std::int64_t{1}, std::multiplies{});
    offset %= above;
  }
  return offset == 0 ? index : -1;
}

// Without the axes along which it is broadcast.
Shape own_shape(const Tensor& tensor) {
  Shape shape = tensor.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (tensor.strides()[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

Shape dense_strides(const Tensor& tensor, const Indices& order) {
  const Shape shape = own_shape(tensor);
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t i = order.size(); i-- > 0; stride *= shape[order[i]])
    strides[order[i]] = shape[order[i]] > 1 ? stride : 0;
  return strides;
}

class StrideSearch {
 public:
  explicit StrideSearch(const Residual& residual)
      : residual_(residual), inputs_(residual.computation.inputs), shape_(residual.model.shape()) {}

  Findings run() {
    const std::size_t sets = inputs_.size() + (inputs_.size() > 1 ? 1 : 0);
    for (which_ = 0; which_ < sets; ++which_) try_own_layouts();
    for (which_ = 0; which_ < inputs_.size(); ++which_) try_broadcasts();
    for (which_ = 0; which_ < sets && shape_.size() <= 4; ++which_) try_axis_orders();
    return found_;
  }

 private:
  using Address = std::function<std::int64_t(const Tensor&, std::int64_t)>;

  [[nodiscard]] const Tensor& input() const { return inputs_[which_ % inputs_.size()]; }

  void consider(std::string id, const std::string& words, const Address& address) {
    if (!found_.empty()) return;
    const std::string name =
        which_ == inputs_.size() ? "each operand" : residual_.computation.name_of(which_);
    found_ =
        if_misread(residual_, which_,
                   [&](const Tensor& tensor, std::int64_t i) { return index_at(tensor, address(tensor, i)); },
                   {std::move(id), fmt::format("{} is read {}", name, words)});
  }

  void try_strides(std::string id, const Shape& strides, std::string_view reason) {
    consider(std::move(id),
             fmt::format("with the strides {} in place of {}{}", bracketed(strides),
                         bracketed(input().strides()), reason),
             [&](const Tensor&, std::int64_t i) { return offset_of(i, shape_, strides); });
  }

  void try_own_layouts() {
    const Indices plain = ascending(std::ssize(shape_));
    consider("wrong-stride",
             fmt::format("as if it were contiguous, though its strides are {}", bracketed(input().strides())),
             [&](const Tensor& tensor, std::int64_t i) {
               return offset_of(i, shape_, dense_strides(tensor, plain));
             });
    if (which_ == inputs_.size()) return;
    for (const Tensor& other : inputs_) {
      if (other.strides() != input().strides())
        try_strides("wrong-stride", other.strides(), ", which are those of another operand");
    }
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      Shape strides = input().strides();
      if (std::exchange(strides[axis], 0) != 0) try_strides("wrong-stride", strides, ", so it is broadcast");
      strides[axis] = row_major_strides(shape_)[axis];
      if (strides != input().strides()) try_strides("wrong-stride", strides, "");
    }
  }

  void try_broadcasts() {
    const std::int64_t count = element_count(own_shape(input()));
    const std::int64_t size = input().size();
    consider("wrong-stride", "at its first element alone, as if it were a scalar",
             [](const Tensor&, std::int64_t) { return 0; });
    if (count == size) return;
    std::set<std::int64_t> runs{size / count, count};
    for (std::size_t axis = 0; axis < shape_.size(); ++axis)
      runs.insert({row_major_strides(shape_)[axis], shape_[axis]});
    for (const std::int64_t run : runs) {
      for (const std::int64_t period : std::set{count, shape_.back(), shape_.front(), size}) {
        consider("wrong-stride",
                 fmt::format(
                     "at i / {} mod {} for the result's flat index i, so it is broadcast along a wrong axis",
                     run, period),
                 [=](const Tensor&, std::int64_t i) { return i / run % period; });
      }
    }
  }

  void try_axis_orders() {
    const std::string id = own_shape(input()) == shape_ ? "transposed" : "wrong-stride";
    Indices order = ascending(std::ssize(shape_));
    while (std::ranges::next_permutation(order).found) {
      consider(id, fmt::format("as if its axes lay in the order {}", bracketed(order)),
               [&](const Tensor& tensor, std::int64_t i) {
                 return offset_of(i, shape_, dense_strides(tensor, order));
               });
      const auto permuted = [&](const Shape& numbers) {
        Shape result(numbers.size());
        for (std::size_t axis = 0; axis < order.size(); ++axis) result[axis] = numbers[order[axis]];
        return result;
      };
      consider(id,
               fmt::format("along its axes in the order {}, or the output is stored so", bracketed(order)),
               [&](const Tensor& tensor, std::int64_t i) {
                 return offset_of(i, permuted(shape_), permuted(tensor.strides()));
               });
    }
  }

  const Residual& residual_;
  const Inputs& inputs_;
  const Shape& shape_;
  std::size_t which_ = 0;
  Findings found_;
};

// The first elements of the tensor's bytes, if they are taken to be of another format.
Tensor bytes_as(const Tensor& tensor, const Format& format, std::int64_t count) {
  const Tensor start =
      gathered(tensor, ascending(ceil_div(count * format.bytes(), std::int64_t{tensor.format().bytes()})));
  return Tensor::view(start.data(), format, {count}).copy();
}

// Whether nearly all agree, in too many values for chance.
bool mostly_same(const Tensor& one, const Tensor& other) {
  std::set<std::uint64_t> seen;
  for (std::int64_t i = 0; i < one.size(); ++i) seen.insert(one.bits(i));
  return seen.size() >= 6 && 10 * mismatches_of(one, other).count <= one.size();
}

Findings read_other_sizes(const Residual& residual) {
  using namespace formats;
  const Computation& computation = residual.computation;
  const std::int64_t count = std::min<std::int64_t>(computation.got.size() / 8, 128);
  const Computation start = gathered(computation, ascending(count));
  const Tensor model = gathered(residual.model, ascending(count));
  if (count < 8 || mostly_same(start.got, model)) return {};
  for (const Format& format : {f32, f16, bf16, f64, s32, s64, s16, s8, u8, e4m3, e5m2}) {
    const CastOptions lenient{.overflow = format.is_float() ? Overflow::nonfinite : Overflow::wrap,
                              .threads = 1};
    try {
      if (format != model.format() &&
          mostly_same(bytes_as(computation.got, format, count), cast(model, format, lenient)))
        return {{"wrong-format", fmt::format("the output's memory holds the results as {}, not {}",
                                             format.name, model.format().name)}};
      for (std::size_t which = 0; which <= start.inputs.size(); ++which) {
        Computation misread = start;
        for (std::size_t i = 0; i < start.inputs.size(); ++i) {
          if (which == i || which == start.inputs.size())
            misread.inputs[i] = cast(bytes_as(computation.inputs[i], format, count), start.inputs[i].format(),
                                     {.threads = 1});
        }
        const std::optional<Tensor> output = output_of(misread, residual.recipe);
        if (output && mostly_same(start.got, *output)) {
          return {{"wrong-format",
                   fmt::format("the memory of {} is read as {}",
                               which == start.inputs.size() ? "each operand" : computation.name_of(which),
                               format.name)}};
        }
      }
    } catch (const InputError&) {
      continue;  // A value that this format lacks shows that it was not used.
    }
  }
  return {};
}

// A negative element that is packed without a mask fills those above it with ones.
bool has_spilt_signs(const Residual& residual) {
  const Tensor& got = residual.computation.got;
  const int bits = got.format().bits();
  Specimens firsts = residual.wrong;
  std::erase_if(firsts,
                [&](const Specimen& one) { return one.index == 0 || residual.mask.marked[one.index - 1]; });
  return bits <= 16 && firsts.size() >= 16 && share_of(firsts, [&](const Specimen& one) {
                                                return one.got_code == detail::low_bits(bits) &&
                                                       got.bits(one.index - 1) >> (bits - 1) != 0;
                                              }) == 1;
}

}  // namespace

Findings if_misread(const Residual& residual, std::size_t which,
                    const std::function<std::int64_t(const Tensor&, std::int64_t)>& source, Finding finding) {
  const Computation& computation = residual.computation;
  const auto is_misread = [&](std::size_t i) { return which == i || which == computation.inputs.size(); };
  // Of the places whose sources are all known.
  const auto misread_at = [&](Indices places) {
    for (std::size_t i = 0; i < computation.inputs.size(); ++i) {
      if (is_misread(i))
        std::erase_if(places, [&](std::int64_t place) { return source(computation.inputs[i], place) < 0; });
    }
    Computation misread = gathered(computation, places);
    for (std::size_t i = 0; i < computation.inputs.size(); ++i) {
      if (!is_misread(i)) continue;
      Indices sources = places;
      for (std::int64_t& place : sources) place = source(computation.inputs[i], place);
      misread.inputs[i] = gathered(computation.inputs[i], sources);
    }
    return misread;
  };
  const auto agrees = [&](const Computation& misread) {
    const std::optional<Tensor> output = output_of(misread, residual.recipe);
    return output && 20 * wrong_elements(misread, *output).count <= output->size();
  };
  const Computation few = misread_at(indices_of(residual.wrong, 16));
  if (few.got.size() > 8 && !agrees(few)) return {};
  const Computation sample = misread_at(indices_of(residual.wrong, 512));
  std::set<std::uint64_t> seen;
  for (std::int64_t i = 0; i < sample.got.size(); ++i) seen.insert(sample.got.bits(i));
  if ((seen.size() < 6 && sample.got.size() < 48) || !agrees(sample)) return {};
  // One value may as well be a part that was never written, unless the right elements follow the rule too.
  if (seen.size() == 1 && (*seen.begin() == 0 || !agrees(misread_at(indices_of(residual.right, 512)))))
    return {};
  if (!computation.tolerates && computation.got.size() <= most_confirmed) {
    const Computation all = misread_at(ascending(computation.got.size()));
    finding.confirmed = all.got.size() == computation.got.size() && gives(all, residual.recipe);
  }
  return {finding};
}

Findings read_strides(const Residual& residual) {
  return residual.model.rank() == 0 ? Findings{} : StrideSearch(residual).run();
}

Findings read_raw_bits(const Residual& residual) {
  const Computation& computation = residual.computation;
  if (Findings found = read_other_sizes(residual); !found.empty()) return found;
  if (has_spilt_signs(residual))
    return {
        {"wrong-format",
         "elements that follow a negative one hold all ones, so a sign is extended when they are packed"}};
  const Tensor& input = computation.inputs[0];
  const int width = 8 * computation.got.format().bytes();
  if (distinct_outputs(residual.wrong) < 12 || width < 16) return {};
  const auto is_reversed = [&](const Specimen& one) {
    return __builtin_bswap64(one.model_code) >> (64 - width) == one.got_code;
  };
  if (share_of(residual.wrong, is_reversed) > 0.9)
    return {{"wrong-format", "the bytes of each result are in reverse order"}};
  const auto is_copied = [&](const Specimen& one) {
    for (std::int64_t i = std::max<std::int64_t>(one.index - 3, 0); i < std::min(one.index + 4, input.size());
         ++i) {
      for (int shift = 0; shift < 8 * input.format().bytes(); shift += width) {
        if ((input.bits(i) >> shift & detail::low_bits(width)) == one.got_code) return true;
      }
    }
    return false;
  };
  if (computation.operation || input.format() == computation.got.format() ||
      share_of(residual.wrong, is_copied) < 0.9)
    return {};
  return {
      {"wrong-format", "the output holds the input's own bits, which are reinterpreted and not converted"}};
}

}  // namespace lastbit::internal::diagnose::elementwise
