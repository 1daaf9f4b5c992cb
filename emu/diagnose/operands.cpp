// Hypotheses: the right arithmetic, on operands that were read in the wrong way.
#include <fmt/core.h>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/words.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

struct Sides {
  bool a;
  bool b;
};

// A kernel usually treats both operands alike.
constexpr std::array<Sides, 3> all_sides{{{true, true}, {true, false}, {false, true}}};

std::string sides_text(const CheckRequest& request, Sides sides) {
  if (sides.a && sides.b) return "both operands";
  if (!request.conv) return sides.a ? "A" : "B";
  const bool is_first =
      (sides.a ? request.problem.a : request.problem.b).tensor.data() == request.conv->x.data();
  return is_first ? "the first operand" : "the second operand";
}

Variant on_sides(Sides sides, const std::function<void(Operand&)>& change) {
  return {.alter = [=](Problem& problem) {
    if (sides.a) change(problem.a);
    if (sides.b) change(problem.b);
  }};
}

std::uint64_t flushed(std::uint64_t code, const Format& format) {
  return is_subnormal(code, format) ? detail::pack(decode(code, format).negative, 0, format) : code;
}

void flush_operand(Operand& operand) {
  change_codes(operand, [format = operand.format()](std::uint64_t code) { return flushed(code, format); });
}

// The unit that reads these formats: on the same architecture if it can be, and then of the same kind.
std::optional<Instruction> unit_for(const Problem& problem, const Format& a, const Format& b) {
  const UnitInfo& own = problem.instruction.unit->info;
  std::optional<Instruction> best;
  int best_rank = -1;
  for (const Unit& unit : unit_table()) {
    const UnitInfo& info = unit.info;
    if (info.a != a || info.b != b || info.accumulator != own.accumulator || !is_same_kind(info, own))
      continue;
    const int rank = info.arch != own.arch ? 0 : (info.instruction != own.instruction ? 1 : 2);
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = deepest(unit);
  }
  return best;
}

void add_misreadings(const CheckRequest& request, Sides sides, Faults& faults) {
  const Problem& problem = request.problem;
  const Format& stated = sides.a ? problem.a.format() : problem.b.format();
  if ((sides.a && sides.b && problem.b.format() != stated) || (sides.b && problem.b.widening)) return;
  for (const Format& format : lookalikes_of(stated)) {
    const auto instruction =
        unit_for(problem, sides.a ? format : problem.a.format(), sides.b ? format : problem.b.format());
    if (!instruction) continue;
    faults.push_back(
        {"wrong-format",
         fmt::format("the bits of {} are read as {}, not {}", sides_text(request, sides), format.name,
                     stated.name),
         followed_by(
             on_sides(sides,
                      [format](Operand& operand) { operand.tensor = operand.tensor.reinterpreted(format); }),
             {.alter = [instruction](Problem& other) { other.instruction = *instruction; }})});
  }
}

// Whether the operand holds a value that the format lacks.
bool loses_in(const Operand& dense, const Format& format) {
  bool loses = false;
  for_each_chunk(dense.tensor, [&](std::int64_t, std::span<const std::uint64_t> codes) {
    loses = loses || std::ranges::any_of(codes, [&](std::uint64_t code) {
              return encode(decode(code, dense.format()), format).inexact;
            });
  });
  return loses;
}

void add_narrowings(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  const Format stated = request.problem.a.format();
  if (stated != request.problem.b.format() || stated.bytes() < 2 || !stated.is_float()) return;
  // A tf32 operand still has the f32 word that the kernel would have rounded.
  const Format words = stated == formats::tf32 ? formats::f32 : stated;
  for (const Format& format : {formats::tf32, formats::bf16, formats::f16, formats::e4m3, formats::e5m2}) {
    if (format == stated || (!loses_in(patch.problem().a, format) && !loses_in(patch.problem().b, format)))
      continue;
    for (const auto& [mode, how] : std::span(named_modes).first(2)) {
      const auto narrow = [=, chosen = mode](std::uint64_t code) {
        return encode(decode(encode(decode(code, words), format, chosen).code, format), words).code;
      };
      for (const Sides sides :
           std::span(all_sides).first(mode == Rounding::nearest_even ? all_sides.size() : 1)) {
        faults.push_back({"wrong-format",
                          fmt::format("the values of {} are first cast to {}, rounding {}",
                                      sides_text(request, sides), format.name, how),
                          on_sides(sides, [narrow](Operand& operand) { change_codes(operand, narrow); })});
      }
    }
  }
}

void add_remade(const ConvInputs& inputs, std::string id, std::string message, Faults& faults) {
  try {
    const Problem other = make_problem(inputs.x, inputs.w, inputs.convolution, inputs.options);
    faults.push_back({std::move(id), std::move(message), {.reindex = [other](Problem& problem) {
                        if (other.whole != problem.whole) throw InputError("the result has another shape");
                        take_operands(problem, other);
                      }}});
  } catch (const InputError&) {
    return;  // No such convolution exists.
  }
}

// Its row-major elements, read again from `start` by other strides.
Tensor rearranged(const Tensor& tensor, const Shape& strides, std::int64_t start = 0) {
  const auto dense = std::make_shared<Tensor>(tensor.is_contiguous() ? tensor : tensor.copy());
  return Tensor::view(dense->data() + start * tensor.format().bytes(), tensor.format(), tensor.shape(),
                      strides, dense);
}

// The memory of a channels-first tensor read as channels-last, or the reverse.
Tensor with_channels_moved(const Tensor& tensor, bool channels_first) {
  Shape shape = tensor.shape();
  const auto turn = [](Shape& list, bool left) {
    std::rotate(list.begin() + 1, left ? list.begin() + 2 : list.end() - 1, list.end());
  };
  turn(shape, channels_first);
  Shape strides = row_major_strides(shape);
  turn(strides, !channels_first);
  return rearranged(tensor, strides);
}

void add_conv_layouts(const ConvInputs& stated, Faults& faults) {
  const bool channels_first = stated.convolution.layout == Convolution::Layout::nchw;
  for (const Sides sides : all_sides) {
    if (sides.a && !stated.x.is_contiguous()) continue;
    ConvInputs inputs = stated;
    if (sides.a) inputs.x = with_channels_moved(inputs.x, channels_first);
    if (sides.b) inputs.w = with_channels_moved(inputs.w, channels_first);
    const char* which =
        sides.a ? (sides.b ? "both operands are" : "the first operand is") : "the second operand is";
    add_remade(inputs, "transposed",
               fmt::format("{} read with the channels {}", which, channels_first ? "last" : "first"), faults);
  }
  if (stated.convolution.direction == Convolution::Direction::wgrad) return;
  const Shape& shape = stated.w.shape();
  const std::size_t first = channels_first ? 2 : 1;
  Shape strides = row_major_strides(shape);
  ConvInputs inputs = stated;
  if (shape.size() == 4) {
    Shape turned = strides;
    turned[first] = strides[first + 1];
    turned[first + 1] = strides[first + 1] * shape[first];
    inputs.w = rearranged(stated.w, turned);
    add_remade(inputs, "transposed", "the filter's rows and columns are swapped", faults);
  }
  std::int64_t start = 0;
  for (std::size_t axis = first; axis < first + shape.size() - 2; ++axis) {
    start += (shape[axis] - 1) * strides[axis];
    strides[axis] = -strides[axis];
  }
  inputs.w = rearranged(stated.w, strides, start);
  add_remade(inputs, "transposed", "the filter is flipped, as in a convolution and not a cross-correlation",
             faults);
}

}  // namespace

Variant with_flushed_operands() { return on_sides(all_sides[0], flush_operand); }

std::int64_t count_subnormals(const Tensor& tensor) {
  std::int64_t count = 0;
  for_each_chunk(tensor, [&, format = tensor.format()](std::int64_t, std::span<const std::uint64_t> codes) {
    count += std::ranges::count_if(codes, [&](std::uint64_t code) { return is_subnormal(code, format); });
  });
  return count;
}

void flushed_subnormals(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  const bool in_a = count_subnormals(patch.problem().a.tensor) > 0;
  const bool in_b = count_subnormals(patch.problem().b.tensor) > 0;
  const auto flush_results = [](const Problem& problem, const Execution& execution) {
    return map_codes(solve(problem, execution), problem.out_format,
                     [&](std::int64_t, std::uint64_t code) { return flushed(code, problem.out_format); });
  };
  if (in_a || in_b) {
    const std::int64_t of_a = count_subnormals(request.problem.a.tensor);
    const std::int64_t of_b = count_subnormals(request.problem.b.tensor);
    for (const Sides sides : all_sides) {
      if ((sides.a && of_a == 0) || (sides.b && of_b == 0)) continue;
      const std::string message = fmt::format(
          "the {} of {} count as zero", counted((sides.a ? of_a : 0) + (sides.b ? of_b : 0), "subnormal"),
          sides_text(request, sides));
      Variant variant = on_sides(sides, flush_operand);
      faults.push_back({"flushed-subnormals", message, variant, Fault::Kind::subtle});
      variant.run = flush_results;
      faults.push_back({"flushed-subnormals", message + ", and so do subnormal results", variant,
                        Fault::Kind::exact_only});
    }
  }
  if (count_subnormals(patch.golden()) > 0) {
    faults.push_back({"flushed-subnormals", "subnormal results are written as zero", {.run = flush_results}});
  }
}

void wrong_format(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  for (const Sides sides : all_sides) add_misreadings(request, sides, faults);
  add_narrowings(request, patch, faults);
  const Format out = request.problem.out_format;
  for (const Format& format : lookalikes_of(out)) {
    faults.push_back({"wrong-format",
                      fmt::format("the output is in {}, not {}", format.name, out.name),
                      {.run = [=](Problem problem, const Execution& execution) {
                        problem.out_format = format;
                        return solve(problem, execution).reinterpreted(out);
                      }}});
  }
}

void transposed(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  if (request.conv) return add_conv_layouts(*request.conv, faults);
  const Problem& problem = request.problem;
  const bool is_all = problem.shape == problem.whole && !problem.rows.picks && !problem.columns.picks;
  if (is_all && in_other_layout(request.got)) {
    faults.push_back({"transposed",
                      "the output is stored transposed, with its other axis fastest",
                      {.view = [](const Tensor& got) { return *in_other_layout(got); }}});
  }
  const std::optional<Tensor> a = in_other_layout(problem.a.tensor);
  const std::optional<Tensor> b = in_other_layout(problem.b.tensor);
  for (const Sides sides : all_sides) {
    if ((sides.a && !a) || (sides.b && !b)) continue;
    faults.push_back({"transposed",
                      fmt::format("{} {} read transposed, with the other axis fastest",
                                  sides_text(request, sides), sides.a && sides.b ? "are" : "is"),
                      {.reindex = [=](Problem& other) {
                        if (sides.a) other.a = Operand::of(*a);
                        if (!sides.b) return;
                        const auto widening = other.b.widening;
                        other.b = Operand::of(*b);
                        other.b.widening = widening;
                      }}});
    if (!is_all || !in_other_layout(request.got)) continue;
    faults.push_back(faults.back());
    faults.back().message += ", and so is the output";
    faults.back().variant.view = [](const Tensor& got) { return *in_other_layout(got); };
  }
  if (problem.a.tensor.shape() != problem.b.tensor.shape() || problem.a.format() != problem.b.format() ||
      problem.b.widening) {
    return;
  }
  if (!problem.epilogue.empty() && !problem.scales) {
    faults.push_back({"transposed",
                      "the product is transposed before the epilogue",
                      {.reindex = [](Problem& other) { std::swap(other.a, other.b); }}});
  }
  if (problem.k != problem.size.n) return;
  faults.push_back(
      {"transposed", "the operands are swapped, which gives B times A", {.reindex = [](Problem& other) {
         const Tensor first = other.a.tensor;
         other.a = Operand::of(other.b.tensor.transposed());
         other.b = Operand::of(first.transposed());
       }}});
}

void wrong_padding(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  if (!request.conv) return;
  const Shape& stated = request.conv->convolution.pad;
  const std::size_t axes = request.conv->x.rank() - 2;
  // Bit i of `moved` stands for axis i, whose window starts one place earlier or later.
  for (unsigned moved = (1U << axes) - 1; moved > 0; --moved) {
    for (const std::int64_t shift : {-1, 1}) {
      ConvInputs inputs = *request.conv;
      Shape& pad = inputs.convolution.pad;
      pad.resize(2 * axes);
      for (std::size_t i = 0; i < pad.size(); ++i) {
        pad[i] = stated[i % stated.size()] + ((moved >> (i % axes)) & 1U) * (i < axes ? shift : -shift);
      }
      const std::string list = bracketed(pad);
      add_remade(
          inputs, "wrong-padding",
          fmt::format("the window is off by one place, as with --pad {}", list.substr(1, list.size() - 2)),
          faults);
    }
  }
}

}  // namespace lastbit::internal::diagnose
