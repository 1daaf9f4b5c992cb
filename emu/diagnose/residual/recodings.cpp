// Tensors whose numbers were each changed by some function before they were used.
#include <fmt/core.h>

#include "diagnose/residual/scene.hpp"
#include "diagnose/words.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

struct Recoding {
  std::string id;
  std::string words;  // What follows `is` or `are`.
  std::function<double(double)> change;
};

using Recodings = std::vector<Recoding>;

void add_other_formats(Recodings& recodings, const Format& own) {
  const auto read_as = [&](const Format& other) {
    recodings.push_back({"wrong-format", fmt::format("read as {}, not {}", other.name, own.name),
                         [=](double value) { return number_of(from_double(value, own).code, other); }});
  };
  for (const Format& other : lookalikes_of(own)) read_as(other);
  if (own.bytes() > 1) return;
  if (!own.is_float()) {
    recodings.push_back(
        {"wrong-format", "read with the top bit flipped, as between two's complement and offset codes",
         [=](double value) {
           return number_of(from_double(value, own).code ^ (std::uint64_t{1} << (own.bits() - 1)), own);
         }});
  }
  if (own.is_float()) read_as(own.bits() == 4 ? formats::u4 : formats::u8);
  if (own == formats::e2m1) read_as(formats::s4);
  if (own == formats::ue4m3) read_as(formats::e8m0);
  if (own == formats::e8m0) read_as(formats::e4m3);
}

void add_narrow_values(Recodings& recodings, const Ingredient& ingredient) {
  const Format own = ingredient.numbers().format();
  if (!own.is_float()) return;
  for (const Format& format : {formats::f32, formats::bf16, formats::f16, formats::e4m3, formats::e5m2}) {
    if (holds(format, own) || (format.bytes() == 1 && ingredient.is_addend())) continue;
    recodings.push_back({ingredient.is_factor() ? "rounded-scales" : "wrong-format",
                         fmt::format("first rounded to {}", format.name),
                         [=](double value) { return number_of(from_double(value, format).code, format); }});
  }
  if (own.fraction_bits > formats::tf32.fraction_bits && ingredient.role == Ingredient::Role::operand) {
    for (const NamedMode& how : std::span(named_modes).first(2)) {
      recodings.push_back(
          {"wrong-format", fmt::format("first cast to tf32, rounding {}", how.words), [=](double value) {
             return number_of(from_double(value, formats::tf32, how.mode).code, formats::tf32);
           }});
    }
  }
  const double least = own == formats::e8m0 ? 0x1p-126 : std::ldexp(1, own.min_exponent());
  recodings.push_back({"flushed-subnormals", "read with zero in place of each subnormal",
                       [=](double value) { return std::abs(value) < least ? 0 : value; }});
}

void add_factor_changes(Recodings& recodings) {
  const auto to_power = [&](std::string_view how, double (*whole)(double)) {
    recodings.push_back({"rounded-scales", fmt::format("rounded {} power of two", how), [=](double value) {
                           return std::copysign(std::exp2(whole(std::log2(std::abs(value)))), value);
                         }});
  };
  recodings.push_back({"wrong-epilogue", "not applied", [](double) { return 1.0; }});
  recodings.push_back(
      {"wrong-epilogue", "divided by, and not multiplied by", [](double value) { return 1 / value; }});
  recodings.push_back({"wrong-epilogue", "applied twice", [](double value) { return value * value; }});
  to_power("up to a", std::ceil);
  to_power("down to a", std::floor);
  to_power("to the nearest", std::round);
  recodings.push_back({"rounded-scales", "rounded to the nearest power of two, by value", [](double value) {
                         return std::copysign(std::exp2(std::floor(std::log2(std::abs(value) / 0.75))),
                                              value);
                       }});
  recodings.push_back(
      {"rounded-scales", "cut to whole numbers", [](double value) { return std::trunc(value); }});
}

Recodings recodings_of(const Ingredient& ingredient) {
  Recodings recodings;
  if (ingredient.is_factor()) add_factor_changes(recodings);
  if (ingredient.is_addend())
    recodings.push_back({"wrong-epilogue", "not added", [](double) { return 0.0; }});
  add_other_formats(recodings, ingredient.numbers().format());
  add_narrow_values(recodings, ingredient);
  if (ingredient.role == Ingredient::Role::zero) {
    for (Recoding& recoding : recodings) recoding.id = "zero-point";
  }
  return recodings;
}

// The bytes of the tensor, in the order of its memory, are read as a format of another size.
Ingredient with_other_width(const Ingredient& own, const Format& format) {
  return own.read_by([=](std::int64_t slab, std::int64_t line, std::int64_t entry) -> std::optional<double> {
    const Tensor& tensor = own.numbers().tensor();
    const Place at = own.place(slab, line, entry);
    const Place extents = own.numbers().extents();
    if (!own.numbers().holds(at) || own.numbers().is_padding(at)) return own.at(slab, line, entry);
    const std::int64_t first = own.numbers().offset(at) * format.bytes();
    const std::int64_t last = own.numbers().offset({extents.matrix - 1, extents.row - 1, extents.entry - 1});
    if (first < 0 || first + format.bytes() > std::min(last + 1, tensor.size()) * tensor.format().bytes())
      return std::nullopt;
    std::uint64_t code = 0;
    std::memcpy(&code, tensor.data() + first, format.bytes());
    return number_of(code, format);
  });
}

void add_other_widths(const Formula& formula, std::size_t index, Proposals& proposals) {
  const Ingredient& own = formula.ingredients[index];
  const Format& stated = own.numbers().format();
  const Shape& strides = own.numbers().tensor().strides();
  if (stated.bytes() < 2 || !stated.is_float() ||
      std::ranges::any_of(strides, [](std::int64_t step) { return step < 0; }))
    return;
  for (const Format& format : {formats::f32, formats::bf16, formats::f16, formats::e8m0}) {
    if (format.bytes() == stated.bytes() || (format == formats::e8m0 && !own.is_factor())) continue;
    proposals.push_back(
        {{{"wrong-format"},
          fmt::format("the bytes of {} are read as {}, not {}", own.name, format.name, stated.name)},
         formula.with(index, with_other_width(own, format))});
  }
}

}  // namespace

void recoded_tensors(Scene& scene, Proposals& proposals) {
  const Formula& formula = scene.formula();
  std::vector<std::vector<std::size_t>> sets;
  for (std::size_t index = formula.ingredients.size(); index-- > 0;) {
    if (!formula.ingredients[index].given) continue;
    sets.push_back({index});
    add_other_widths(formula, index, proposals);
  }
  if (formula.factors().size() > 1) sets.push_back(formula.factors());
  if (formula.ingredients[0].numbers().format() == formula.ingredients[1].numbers().format())
    sets.push_back({0, 1});
  for (const std::vector<std::size_t>& set : sets) {
    const Ingredient& first = formula.ingredients[set.front()];
    for (const Recoding& recoding : recodings_of(first)) {
      Formula other = formula;
      std::vector<std::string> names;
      for (const std::size_t index : set) {
        other.ingredients[index] = formula.ingredients[index].recoded(recoding.change);
        add_once(names, formula.ingredients[index].name);
      }
      proposals.push_back({{{recoding.id},
                            fmt::format("{} {} {}", join(names, " and "),
                                        names.size() > 1 ? "are" : first.verb(), recoding.words)},
                           other});
    }
  }
}

}  // namespace lastbit::internal::diagnose
