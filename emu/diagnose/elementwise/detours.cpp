#include <fmt/core.h>

#include <cmath>

#include "diagnose/elementwise/changes.hpp"
#include "diagnose/words.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

using namespace formats;
constexpr std::array float_stages{f64, f32, f16, bf16, tf32};
constexpr std::array integer_stages{s32, u32, s16, u16, s8, u8};

Tensor through(const Tensor& tensor, const Format& stage, Rounding mode, Overflow policy) {
  const Format& own = tensor.format();
  const Tensor narrow = cast(tensor, stage, {.round = mode, .overflow = policy, .threads = 1});
  const Overflow back = stage.is_float() ? Overflow::saturate : Overflow::wrap;
  return cast(narrow, own, {.overflow = own.is_float() ? Overflow::nonfinite : back, .threads = 1});
}

std::string_view verb_of(Rounding mode) { return mode == Rounding::toward_zero ? "truncated" : "rounded"; }

// Those of its size with the other signedness, or with other fields.
std::vector<Format> twins_of(const Format& format) {
  if (format == e2m1) return {s4, u4};
  if (format == e8m0) return {u8};
  if (format.is_float() || format.bits() <= 8) return lookalikes_of(format);
  std::vector<Format> twins;
  for (const Format& other : {s16, u16, s32, u32, s64, u64}) {
    if (other.bits() == format.bits() && other != format) twins.push_back(other);
  }
  return twins;
}

void append(Changes& changes, std::string id, std::string message, std::function<void(Recipe&)> apply,
            bool is_sweeping = false) {
  changes.push_back({.id = std::move(id),
                     .message = std::move(message),
                     .apply = std::move(apply),
                     .is_sweeping = is_sweeping});
}

std::function<void(Recipe&)> on_inputs(const std::function<void(Inputs&)>& step) {
  return [step](Recipe& recipe) { recipe.before.push_back(step); };
}

std::function<void(Recipe&)> results_through(const Format& stage, Rounding mode, Overflow policy) {
  return [=](Recipe& recipe) {
    recipe.after.emplace_back(
        [=](const Tensor& output, const Inputs&) { return through(output, stage, mode, policy); });
  };
}

void add_cast_stages(Changes& changes, const Format& from, const Format& to) {
  const auto by_way_of = [](const Format& stage, Rounding mode) {
    return [=](Recipe& recipe) {
      recipe.by_way_of = stage;
      recipe.first_round = mode;
    };
  };
  for (const Rounding mode : {Rounding::nearest_even, Rounding::toward_zero, Rounding::nearest_away}) {
    for (const Format& stage : float_stages) {
      if (stage == to || holds(stage, from)) continue;
      append(changes, "double-rounding",
             fmt::format("it is {} to {} first, and then rounded again", verb_of(mode), stage.name),
             by_way_of(stage, mode));
    }
  }
  if (!to.is_float() || to.fraction_bits > 23) return;
  const auto with_fraction = [](int bits) {
    return Format{.exponent_bits = 11, .fraction_bits = bits, .bias = 1023};
  };
  append(changes, "double-rounding",
         "a subnormal result is rounded to the full precision first, and then again",
         by_way_of(with_fraction(to.fraction_bits), Rounding::nearest_even));
  for (int guards = 1; guards <= 4; ++guards) {
    append(changes, "output-rounding",
           fmt::format("the rounding sees only {} of the dropped bits, so a sticky bit is missing", guards),
           by_way_of(with_fraction(to.fraction_bits + guards), Rounding::toward_zero));
  }
}

void add_cast_formats(Changes& changes, const Format& from, const Format& to) {
  for (const Format& twin : twins_of(from)) {
    append(changes, "wrong-format", fmt::format("the input is read as {}, not {}", twin.name, from.name),
           [twin](Recipe& recipe) { recipe.read_as = twin; });
  }
  for (const Format& twin : twins_of(to)) {
    append(changes, "wrong-format", fmt::format("the output is in {}, not {}", twin.name, to.name),
           [twin](Recipe& recipe) { recipe.written_as = twin; });
  }
  if (from.is_float() && !to.is_float()) {
    for (const Format& stage : {s32, s64, s16}) {
      if (stage.bits() <= to.bits()) continue;
      append(changes, "overflow-policy",
             fmt::format("it is converted to {}, whose low bits are kept", stage.name), [=](Recipe& recipe) {
               recipe.by_way_of = stage;
               recipe.first_round = recipe.cast.round.value_or(Rounding::nearest_even);
               recipe.cast.overflow = Overflow::wrap;
             });
    }
  }
}

void add_misread_inputs(Changes& changes, const Format& own, const std::string& name, std::size_t which,
                        std::size_t count) {
  for (const Format& twin : twins_of(own)) {
    append(changes, "wrong-format", fmt::format("{} is read as {}, not {}", name, twin.name, own.name),
           on_inputs([=](Inputs& inputs) {
             for (std::size_t i = 0; i < count; ++i) {
               if (which == count || which == i)
                 inputs[i] = cast(inputs[i].reinterpreted(twin), own, {.threads = 1});
             }
           }));
  }
}

// `which` is one input, or their count for all of them.
void add_narrowed_inputs(Changes& changes, const Computation& computation, std::size_t which) {
  const std::size_t count = computation.inputs.size();
  const Format own = computation.inputs[which % count].format();
  const std::string name = which == count ? "each operand" : computation.name_of(which);
  const auto narrow = [&](const Format& stage, Rounding mode, Overflow policy, std::string_view verb) {
    if (holds(stage, own) || (!stage.is_float() && stage.bits() >= own.bits())) return;
    append(changes, "wrong-format", fmt::format("{} is {} to {} first", name, verb, stage.name),
           on_inputs([=](Inputs& inputs) {
             for (std::size_t i = 0; i < count; ++i) {
               if (which == count || which == i) inputs[i] = through(inputs[i], stage, mode, policy);
             }
           }));
  };
  for (const Format& stage : integer_stages) {
    if (!own.is_float()) narrow(stage, Rounding::nearest_even, Overflow::wrap, "cut");
  }
  if (!computation.operation) return;
  for (const Format& stage : float_stages) {
    for (const Rounding mode : {Rounding::nearest_even, Rounding::toward_zero})
      narrow(stage, mode, Overflow::nonfinite, verb_of(mode));
  }
  if (own.is_float() && count > 1)
    narrow(
        Format{.name = "an integer", .kind = Format::Kind::signed_integer, .fraction_bits = own.bits() - 2},
        Rounding::toward_zero, Overflow::saturate, "truncated");
  add_misread_inputs(changes, own, name, which, count);
}

void add_narrowed_results(Changes& changes, const Format& format) {
  for (const Format& stage : integer_stages) {
    if (format.is_float() || stage.bits() >= format.bits()) continue;
    append(changes, "overflow-policy", fmt::format("the result wraps around at the limits of {}", stage.name),
           results_through(stage, Rounding::nearest_even, Overflow::wrap));
  }
}

void add_op_stages(Changes& changes, const Computation& computation) {
  const Format& format = computation.stated.rule.format;
  for (const Format& twin : twins_of(format)) {
    if (twin.is_float() != format.is_float()) continue;
    append(changes, "wrong-format", fmt::format("it is computed as {}, not {}", twin.name, format.name),
           [twin](Recipe& recipe) { recipe.read_as = twin; });
  }
  for (const Format& stage : float_stages) {
    if (computation.operation->takes == Takes::integers || stage == tf32 || holds(stage, format)) continue;
    append(changes, "double-rounding", fmt::format("it is computed in {}, not {}", stage.name, format.name),
           [stage](Recipe& recipe) { recipe.computed_in = stage; });
    for (const Rounding mode : {Rounding::nearest_even, Rounding::toward_zero}) {
      append(changes, "double-rounding",
             fmt::format("the result is {} to {} on its way", verb_of(mode), stage.name),
             results_through(stage, mode, Overflow::nonfinite));
    }
  }
}

void add_whole_roundings(Changes& changes, const Computation& computation) {
  using enum Opcode;
  const auto instead = [&](Opcode code, std::string message) {
    if (computation.is({code})) return;
    append(changes, "output-rounding", std::move(message),
           [code](Recipe& recipe) { recipe.rule.operation.code = code; });
  };
  if (computation.is({floor, ceil, trunc, roundeven})) {
    instead(trunc, "it is rounded toward zero");
    instead(floor, "it is rounded down");
    instead(ceil, "it is rounded up");
    instead(roundeven, "it is rounded to nearest, ties to even");
    append(changes, "output-rounding", "it is rounded to nearest, ties away, as by C's round",
           [](Recipe& recipe) {
             recipe.before.emplace_back([](Inputs& inputs) {
               const Format own = inputs[0].format();
               inputs[0] = map_codes(inputs[0], own, [&](std::int64_t, std::uint64_t code) {
                 return from_double(std::round(to_double(code, own)), own).code;
               });
             });
           });
  }
  const bool is_float = computation.stated.rule.format.is_float();
  if (computation.is({div}) && !is_float)
    instead(floordiv, "the quotient is rounded down, and not toward zero");
  if (computation.is({rem, remainder, floormod})) {
    instead(floormod, "the remainder is that of a quotient which is rounded down");
    instead(rem, "the remainder is that of a quotient which is rounded toward zero");
    if (is_float) instead(remainder, "the remainder is that of a quotient which is rounded to nearest");
  }
}

void add_wrong_parts(Changes& changes, const Computation& computation) {
  using enum Opcode;
  const std::size_t count = computation.inputs.size();
  for (std::size_t one = 0; one < count && !computation.operation->is_shift(); ++one) {
    for (std::size_t other = 0; other < count; ++other) {
      const std::string first = computation.name_of(one);
      const std::string second = computation.name_of(other);
      if (one < other) {
        append(changes, "permuted-operand", fmt::format("{} and {} are exchanged", first, second),
               on_inputs([=](Inputs& inputs) { std::swap(inputs[one], inputs[other]); }), true);
      }
      if (one == other) continue;
      append(changes, "permuted-operand", fmt::format("{} is read in place of {}", second, first),
             on_inputs([=](Inputs& inputs) { inputs[one] = inputs[other]; }), true);
    }
    if (!computation.is({add, sub, fma, muladd}) || (count == 3 && one == 1)) continue;
    append(
        changes, "missing-terms",
        fmt::format("{} is left out of the sum",
                    count == 3 && one == 0 ? "the product" : computation.name_of(one)),
        on_inputs([=](Inputs& inputs) { inputs[one] = Tensor(inputs[one].format(), inputs[one].shape()); }),
        true);
  }
}

// An output that is one of the operands, and is added to or is worked on twice.
void add_stale_outputs(Changes& changes, const Computation& computation) {
  for (std::size_t i = 0; i < computation.inputs.size(); ++i) {
    if (computation.inputs[i].format() != computation.got.format()) continue;
    append(
        changes, "stale-terms",
        fmt::format("{} is added to the result, as if an output that holds it were added to, not overwritten",
                    computation.name_of(i)),
        [i](Recipe& recipe) {
          recipe.after.emplace_back([i](const Tensor& output, const Inputs& inputs) {
            return op("add", {output, inputs[i]}, {.threads = 1});
          });
        },
        true);
  }
}

}  // namespace

std::function<void(Recipe&)> on_results(std::function<double(double)> change) {
  return [step = std::move(change)](Recipe& recipe) {
    recipe.after.emplace_back([step](const Tensor& output, const Inputs&) {
      return map_codes(output, output.format(), [&](std::int64_t, std::uint64_t code) {
        const double value = number_of(code, output.format());
        const double changed = step(value);
        return changed == value || std::isnan(value) ? code : from_double(changed, output.format()).code;
      });
    });
  };
}

Changes detours(const Computation& computation) {
  Changes changes;
  const Format& from = computation.inputs[0].format();
  const Format& to = computation.got.format();
  const std::size_t count = computation.inputs.size();
  if (!computation.operation) {
    add_cast_formats(changes, from, to);
    add_narrowed_results(changes, to);
    add_cast_stages(changes, from, to);
    add_narrowed_inputs(changes, computation, 0);
    return changes;
  }
  add_whole_roundings(changes, computation);
  add_narrowed_results(changes, to);
  add_op_stages(changes, computation);
  const bool shifts = computation.operation->is_shift();
  if (count > 1 && !shifts) add_narrowed_inputs(changes, computation, count);
  for (std::size_t i = 0; i < (shifts ? 1 : count); ++i) add_narrowed_inputs(changes, computation, i);
  add_wrong_parts(changes, computation);
  add_stale_outputs(changes, computation);
  return changes;
}

}  // namespace lastbit::internal::diagnose::elementwise
