#include "hunt/probe/plan.hpp"

#include <cmath>
#include <numeric>

#include "inputs/patterns.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::probing {
namespace {

constexpr Fill zero_fill{.value = 0};

int whole_numbers_needed(const Format& format, int least) {
  const int count = whole_numbers_in(format);
  if (count < least)
    fail("cannot probe in {}, which lacks a whole number from 0 to {}; choose another format", format.name,
         least);
  return count;
}

int coin_at(int seed, std::int64_t element) {
  return static_cast<int>(Random((static_cast<std::uint64_t>(seed) << 32) + element).next() >> 63);
}

// Each round leaves a term for every output, and they are all kept.
std::int64_t rounds_in_memory(const Side& output) {
  return std::max<std::int64_t>((1 << 21) / output.size(), 2);
}

// The codes of whole numbers, or of powers of two, which take long to encode.
class SmallCodes {
 public:
  explicit SmallCodes(const Format& format) : format_(format) {}

  std::uint64_t operator()(int value) {
    if (value < 0 || value >= std::ssize(known_)) return from_double(value, format_).code;
    if (!known_[value]) known_[value] = from_double(value, format_).code;
    return *known_[value];
  }

 private:
  Format format_;
  std::array<std::optional<std::uint64_t>, 257> known_{};
};

}  // namespace

Plan::Plan(const ProbeOptions& options) {
  if (options.op == "gemm") {
    const int gate = options.shape.size() == 3 && options.shape[0] > options.shape[1] ? 0 : 1;
    wirings = {Wiring::of_gemm(options, gate), Wiring::of_gemm(options, 1 - gate)};
  } else {
    wirings = {Wiring::of_conv(options)};
  }
  const std::int64_t terms = wiring().terms;
  if (terms * output().size() > std::int64_t{1} << 32)
    fail("the product has more than the 2^32 terms that can be probed; choose a smaller shape");
  const Format out = options.out_format.value_or(formats::bf16);
  largest_sum = whole_numbers_needed(out, 2);
  if (options.scale_format || options.scale_block != 0) add_scales(options, out);

  // Steps of the golden ratio spread any few terms over the whole sum, and reach each term once.
  term_step_ = terms * 618 / 1000;
  while (std::gcd(term_step_, terms) != 1) ++term_step_;

  add_opening();
  add_multiples(out);
  add_windows();
  add_rounds(0, 240);
  if (wirings.size() > 1) add_rounds(1, 100);
  if (!scales.empty()) add_scale_rounds();
  require_probed_volume(std::ssize(calls), wiring().sides[0].size() + wiring().sides[1].size(),
                        output().size());
}

void Plan::add_scales(const ProbeOptions& options, const Format& out) {
  scale_block = options.scale_block;
  if (!wiring().is_gemm() || !options.scale_format || scale_block < 1 || scale_block > 1 << 20)
    fail("block scales are for a GEMM, and need both --scale-format and a --scale-block from 1 to 2^20");
  const Format& format = *options.scale_format;
  // An accumulator or a widened weight may be f16.
  const int largest_digit = std::min({12, top_exponent(format), top_exponent(out)});
  if (!format.is_float() || from_double(1, format).inexact || largest_digit < 1)
    fail("cannot probe scales in {}; choose a float format that holds 1 and 2", format.name);
  for (const int side : {0, 1}) {
    Side scale = wiring().sides[side];
    const auto k = std::ranges::find(scale.axes, "k") - scale.axes.begin();
    scale.name = side == 0 ? "scale_a" : "scale_b";
    scale.axes[k] = "block";
    scale.shape[k] = ceil_div(scale.shape[k], scale_block);
    scale.format = format;
    scale_codes.emplace_back(scale.size() + 1, largest_digit);
    scales.push_back(scale);
  }
}

void Plan::add_opening() {
  const std::int64_t terms = wiring().terms;
  const std::int64_t step = ceil_div(terms, largest_sum / 2);
  const Call nothing{.coded = zero_fill};
  const Call gate{.end = terms, .coded = zero_fill};
  const Call coded{};
  calls = {nothing,
           nothing,
           nothing,
           gate,
           coded,
           coded,
           gate,
           {.end = terms, .step = step},
           nothing,
           {.end = terms, .step = 2 * step},
           {.first = step, .end = terms, .step = 2 * step},
           {.round = 0, .coded = zero_fill}};
}

void Plan::add_multiples(const Format& out) {
  for (const int side : {0, 1}) {
    for (const int factor : {2, 3, -1}) {
      if (from_double(factor, wiring().sides[side].format).inexact || from_double(factor, out).inexact)
        continue;
      multiples.push_back({.side = side, .factor = factor, .call = static_cast<int>(calls.size())});
      Call& call = calls.emplace_back(Call{.round = 0});
      (side == wiring().gate ? call.gate : call.coded).value = factor;
    }
  }
}

void Plan::add_windows() {
  const std::int64_t terms = wiring().terms;
  const auto length = static_cast<std::int64_t>(
      std::min(std::bit_ceil<std::uint64_t>(ceil_div(terms, 8)), std::bit_floor<std::uint64_t>(largest_sum)));
  const std::int64_t count = ceil_div(terms, length);
  checks = static_cast<int>(std::clamp<std::int64_t>(24 / count, 1, 3));
  require_probed_volume(count * (1 + checks), wiring().sides[0].size() + wiring().sides[1].size(),
                        output().size());
  for (std::int64_t first = 0; first < terms; first += length) {
    const std::int64_t end = std::min(first + length, terms);
    windows.push_back({.first = first, .end = end, .first_call = static_cast<int>(calls.size())});
    calls.push_back({.first = first, .end = end});
    for (int check = 0; check < checks; ++check) {
      const auto seed = static_cast<int>(2 * calls.size());
      calls.push_back({.first = first,
                       .end = end,
                       .gate = {Fill::Kind::coin, seed},
                       .coded = {Fill::Kind::coin, seed + 1}});
    }
  }
}

void Plan::add_rounds(int which, std::int64_t budget) {
  const Wiring& by = wirings[which];
  // Two terms that meet in one output still have an exact sum.
  const auto largest_digit = [&](int side) {
    return std::min(whole_numbers_needed(by.sides[side].format, 1), largest_sum / 2);
  };
  const Code of_lines(by.lines, largest_digit(by.gate));
  const Code of_elements(by.sides[by.coded()].size(), largest_digit(by.coded()));
  const std::int64_t wanted = std::max<std::int64_t>(ceil_div(by.terms * by.geometry.groups, by.lines), 8);
  const std::int64_t count = std::min(
      {wanted, by.terms, budget / (1 + of_lines.digits + of_elements.digits), rounds_in_memory(output())});
  codes.push_back({of_lines, of_elements});
  round_counts.push_back(count);
  for (std::int64_t number = 0; number < count; ++number) {
    const Call call{.wiring = which, .round = static_cast<int>(rounds.size())};
    rounds.push_back({.wiring = which, .number = number, .first_call = static_cast<int>(calls.size())});
    calls.push_back(call);
    for (int place = 0; place < of_lines.digits; ++place)
      calls.emplace_back(call).gate = {Fill::Kind::digit, place};
    for (int place = 0; place < of_elements.digits; ++place)
      calls.emplace_back(call).coded = {Fill::Kind::digit, place};
  }
}

void Plan::add_scale_rounds() {
  const std::int64_t count =
      std::min({ceil_div(wiring().terms, scale_block), rounds_in_memory(output()),
                std::int64_t{160} / (1 + scale_codes[0].digits + scale_codes[1].digits)});
  for (std::int64_t number = 0; number < count; ++number) {
    Call call{.round = static_cast<int>(rounds.size())};
    rounds.push_back({.number = number, .of_scales = true, .first_call = static_cast<int>(calls.size())});
    calls.push_back(call);
    for (call.scale = 0; call.scale < 2; ++call.scale) {
      for (call.scale_place = 0; call.scale_place < scale_codes[call.scale].digits; ++call.scale_place)
        calls.push_back(call);
    }
  }
}

std::int64_t Plan::term_of(const Round& round, std::int64_t line) const {
  const std::int64_t terms = wiring().terms;
  if (!round.of_scales)
    return terms - 1 - (line * round_counts[round.wiring] + round.number) % terms * term_step_ % terms;
  const std::int64_t first = (line + round.number) % ceil_div(terms, scale_block) * scale_block;
  return first + Random((round.number << 32) + line).below(std::min(scale_block, terms - first));
}

std::vector<std::int32_t> Plan::partners(const Round& round) const {
  const Wiring& by = wirings[round.wiring];
  std::vector<std::int32_t> found(output().size(), -1);
  std::vector<Wiring::Links> links;
  for (std::int64_t line = 0; line < by.lines; ++line) {
    by.find_links(by.gate_index(line, term_of(round, line)), links);
    for (const Wiring::Links& run : links) {
      for (std::int64_t i = 0; i < run.count; ++i)
        found[run.output + i * run.output_step] = static_cast<std::int32_t>(run.coded + i * run.coded_step);
    }
  }
  return found;
}

int Plan::gate_value(const Call& call, std::int64_t line, std::int64_t element) const {
  if (call.gate.kind == Fill::Kind::digit) return codes[call.wiring][0].digit(line, call.gate.value);
  return call.gate.kind == Fill::Kind::coin ? coin_at(call.gate.value, element) : call.gate.value;
}

int Plan::coded_value(const Call& call, std::int64_t element) const {
  if (call.coded.kind == Fill::Kind::digit) return codes[call.wiring][1].digit(element, call.coded.value);
  return call.coded.kind == Fill::Kind::coin ? coin_at(call.coded.value, element) : call.coded.value;
}

std::int64_t Plan::scale_index(int side, std::int64_t output_index, std::int64_t term) const {
  const std::int64_t columns = output().shape[1];
  const std::int64_t line = side == 0 ? output_index / columns : output_index % columns;
  const Side& scale = scales[side];
  return scale.axes[0] == "block" ? term / scale_block * scale.shape[1] + line
                                  : line * scale.shape[1] + term / scale_block;
}

// Calls `visit(line, term, element, value)` for each element of the gate that is not zero.
template <typename Visit>
void Plan::for_each_on(const Call& call, const Visit& visit) const {
  const Wiring& by = wirings[call.wiring];
  for (std::int64_t line = 0; line < by.lines; ++line) {
    const std::int64_t first = call.round < 0 ? call.first : term_of(rounds[call.round], line);
    const std::int64_t end = call.round < 0 ? call.end : first + 1;
    for (std::int64_t term = first; term < end; term += call.step) {
      const std::int64_t element = by.gate_index(line, term);
      if (const int value = gate_value(call, line, element); value != 0) visit(line, term, element, value);
    }
  }
}

std::vector<Tensor> Plan::inputs(const Call& call) const {
  const Wiring& by = wirings[call.wiring];
  const auto filled = [](const Side& side, const auto& value_at) {
    SmallCodes code_of(side.format);
    return map_codes(Tensor(side.format, side.shape), side.format,
                     [&](std::int64_t element, std::uint64_t) { return code_of(value_at(element)); });
  };
  std::vector<Tensor> tensors(2 + scales.size());
  tensors[by.coded()] =
      filled(by.sides[by.coded()], [&](std::int64_t element) { return coded_value(call, element); });
  Tensor& gate = tensors[by.gate] = Tensor(by.sides[by.gate].format, by.sides[by.gate].shape);
  SmallCodes code_of(gate.format());
  for_each_on(call, [&](std::int64_t, std::int64_t, std::int64_t element, int value) {
    gate.set_bits(element, code_of(value));
  });
  for (int side = 0; side < std::ssize(scales); ++side) {
    tensors[2 + side] = filled(scales[side], [&](std::int64_t element) {
      return call.scale == side ? 1 << scale_codes[side].digit(element + 1, call.scale_place) : 1;
    });
  }
  return tensors;
}

// Most of the work, so its loop runs over consecutive floats however the operands lie.
Answer Plan::gemm_range_answer(const Call& call) const {
  const Wiring& by = wirings[call.wiring];
  const std::int64_t width = by.geometry.images;
  std::vector<float> coded;
  coded.reserve(ceil_div(call.end - call.first, call.step) * width);
  for (std::int64_t term = call.first; term < call.end; term += call.step) {
    for (std::int64_t i = 0; i < width; ++i)
      coded.push_back(static_cast<float>(coded_value(call, by.offset(by.x, {i, term}))));
  }
  std::vector<float> by_line(output().size());
  for_each_on(call, [&](std::int64_t line, std::int64_t term, std::int64_t, int value) {
    const float* factors = &coded[(term - call.first) / call.step * width];
    float* sums = &by_line[line * width];
    for (std::int64_t i = 0; i < width; ++i) sums[i] += static_cast<float>(value) * factors[i];
  });
  Answer sums(by_line.size());
  for (std::int64_t line = 0; line < by.lines; ++line) {
    for (std::int64_t i = 0; i < width; ++i) sums[by.offset(by.y, {i, line})] = by_line[line * width + i];
  }
  return sums;
}

Answer Plan::right_answer(const Call& call) const {
  const Wiring& by = wirings[call.wiring];
  Answer sums(output().size());
  if (call.coded.kind == Fill::Kind::constant && call.coded.value == 0) return sums;
  if (by.is_gemm() && call.round < 0) return gemm_range_answer(call);
  std::vector<Wiring::Links> links;
  // A round reads few of the coded elements, and a window reads each many times.
  std::vector<float> coded(call.round < 0 ? by.sides[by.coded()].size() : 0);
  for (std::int64_t i = 0; i < std::ssize(coded); ++i) coded[i] = static_cast<float>(coded_value(call, i));
  for_each_on(call, [&](std::int64_t, std::int64_t term, std::int64_t element, int value) {
    by.find_links(element, links);
    for (const Wiring::Links& run : links) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const std::int64_t at = run.output + i * run.output_step;
        const std::int64_t partner = run.coded + i * run.coded_step;
        float factor = coded.empty() ? static_cast<float>(coded_value(call, partner)) : coded[partner];
        if (call.scale >= 0) {
          factor = std::ldexp(
              factor, scale_codes[call.scale].digit(scale_index(call.scale, at, term) + 1, call.scale_place));
        }
        sums[at] += static_cast<float>(value) * factor;
      }
    }
  });
  return sums;
}

}  // namespace lastbit::internal::probing
