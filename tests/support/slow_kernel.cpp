#include "support/slow_kernel.hpp"

#include <cmath>

#include "inputs/generate.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"
#include "unit/dot.hpp"
#include "unit/select.hpp"

namespace lastbit::test {
namespace {

using Indices = std::vector<std::int64_t>;  // -1 is a zero.

float narrowed_to(const Format& format, float x) {
  return static_cast<float>(to_double(from_double(x, format).code, format));
}

class SlowElement {
 public:
  SlowElement(const Tensor& a, const Tensor& b, const GemmOptions& options, std::int64_t index)
      : a_(a),
        b_(b),
        o_(options),
        s_(options.schedule),
        index_(index),
        n_(b.shape()[1]),
        k_(a.shape()[1]),
        unit_(internal::select_instruction(o_.arch, o_.instruction, s_.widen.value_or(a.format()),
                                           s_.widen.value_or(b.format()), o_.acc_format)),
        tile_(s_.k_tile.value_or(64)),
        blocks_(o_.scale_a ? o_.scale_a->shape()[1] : 1) {}

  [[nodiscard]] float result() const {
    std::vector<float> sums;
    for (const Indices& slice : slices()) sums.push_back(slice_sum(slice, sums.empty()));
    float x = merged(sums);
    if (o_.relu && std::signbit(x) && !std::isnan(x)) x = 0;
    return o_.out_scale ? x * static_cast<float>(*o_.out_scale) : x;
  }

 private:
  [[nodiscard]] std::vector<Indices> slices() const {
    const std::int64_t count = s_.split_k.value_or(1);
    const std::int64_t grain = s_.split_k_grain.value_or(tile_);
    const std::int64_t pieces = (k_ + grain - 1) / grain;
    Indices owners(pieces);
    for (std::int64_t piece = 0; piece < pieces; ++piece) {
      owners[piece] = piece % count;
      if (s_.split_k_deal.value_or(Schedule::Deal::contiguous) == Schedule::Deal::contiguous)
        owners[piece] = piece / ((pieces + count - 1) / count);
      if (s_.split_k_deal == Schedule::Deal::rounded_down)
        owners[piece] = k_ / grain < count ? count - 1 : std::min(piece / (k_ / grain / count), count - 1);
    }
    // Each slice has as many pieces as when they are dealt in turn.
    if (s_.split_k_deal == Schedule::Deal::balanced) std::ranges::sort(owners);
    std::vector<Indices> all(count);
    for (std::int64_t k = 0; k < k_; ++k) all[owners[k / grain]].push_back(k);
    if (s_.split_k_merge != Schedule::Merge::butterfly && s_.split_k_merge != Schedule::Merge::folded)
      std::erase(all, Indices{});
    return all;
  }

  [[nodiscard]] float slice_sum(Indices terms, bool first) const {
    const std::int64_t partial = std::ssize(terms) % tile_;
    if (s_.partial_tile == Schedule::PartialTile::first && partial != 0 && std::ssize(terms) > tile_) {
      terms.insert(terms.begin() + partial, tile_ - partial, -1);
    }
    const std::int64_t warps = s_.warps_k.value_or(1);
    float sum = 0;
    for (std::int64_t warp = 0; warp < warps; ++warp) {
      Indices stripe;
      for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
        if (i % tile_ / (tile_ / warps) == warp) stripe.push_back(terms[i]);
      }
      const float part = stripe_sum(stripe, first && warp == 0 ? start() : 0);
      sum = warp == 0 ? part : sum + part;
    }
    const auto [value, factor] = scaled(sum, scales_at(Schedule::ScaleAt::slice), 0);
    return value * factor;
  }

  [[nodiscard]] bool scales_at(Schedule::ScaleAt place) const {
    return o_.scale_a && blocks_ == 1 && s_.scale_at.value_or(Schedule::ScaleAt::end) == place;
  }
  [[nodiscard]] bool starts_from(const std::optional<Tensor>& addend, Schedule::Epilogue form) const {
    return addend && (s_.epilogue == form || s_.epilogue == Schedule::Epilogue::both_first);
  }

  [[nodiscard]] float start() const {
    const bool from_c = starts_from(o_.c, Schedule::Epilogue::c_first);
    const bool from_bias = starts_from(o_.bias, Schedule::Epilogue::bias_first);
    if (!from_c && !from_bias) return element(o_.acc_init).value_or(0);
    return (from_c ? static_cast<float>(o_.beta.value_or(1)) * *element(o_.c) : -0.0F) +
           (from_bias ? *element(o_.bias) : -0.0F);
  }

  [[nodiscard]] float stripe_sum(std::span<const std::int64_t> terms, float total) const {
    const auto every = static_cast<std::size_t>(s_.promote_every.value_or(is_triton() ? tile_ : 0));
    if (every == 0) return chain(terms, from_double(total, unit_.accumulator()).code);
    for (std::size_t length = s_.promote_first.value_or(every); !terms.empty(); length = every) {
      const auto part = terms.first(std::min(length, terms.size()));
      terms = terms.subspan(part.size());
      const auto [value, factor] = blocks_ > 1
                                       ? scaled(chain(part, 0), true, part[0] / 128)
                                       : scaled(chain(part, 0), scales_at(Schedule::ScaleAt::promotion), 0);
      total = s_.promote_form == Schedule::PromoteForm::unfused ? total + value * factor
                                                                : std::fma(value, factor, total);
    }
    return total;
  }

  [[nodiscard]] std::pair<float, float> scaled(float sum, bool applies, std::int64_t block) const {
    if (!applies) return {sum, 1};
    const auto a = static_cast<float>(o_.scale_a->value(index_ / n_ * blocks_ + block));
    const auto b = static_cast<float>(o_.scale_b->value(block * n_ + index_ % n_));
    if (s_.scale_order == Schedule::ScaleOrder::a_first) return {sum * a, b};
    if (s_.scale_order == Schedule::ScaleOrder::b_first) return {sum * b, a};
    return {sum, a * b};
  }

  [[nodiscard]] bool is_triton() const { return s_.tf32 == Schedule::Tf32::split_triton; }

  [[nodiscard]] Number operand(const Tensor& tensor, std::int64_t at, bool small) const {
    if (s_.widen) return decode(from_double(tensor.value(at), *s_.widen).code, *s_.widen);
    if (!s_.tf32) return decode(tensor.bits(at), tensor.format());
    auto word = static_cast<std::uint32_t>(tensor.bits(at));
    const std::uint32_t big = (word + (is_triton() ? 0x1000 : 0)) & 0xffffe000;
    if (small) word = std::bit_cast<std::uint32_t>(std::bit_cast<float>(word) - std::bit_cast<float>(big));
    if (small != is_triton() || s_.tf32 == Schedule::Tf32::rna) word += 0x1000;
    if (s_.tf32 == Schedule::Tf32::rne) word += 0xfff + (word >> 13) % 2;
    return decode(word, tf32);
  }

  // Product 0 takes the small part of A, and product 1 that of B.
  [[nodiscard]] std::uint64_t run_products(std::span<const std::int64_t> terms, std::uint64_t c, int from,
                                           int to) const {
    const auto step = static_cast<std::size_t>(unit_.k);
    for (std::size_t first = 0; first < terms.size(); first += step) {
      for (int product = from; product <= to; ++product) {
        std::vector<Number> x(step);
        std::vector<Number> y(step);
        for (std::size_t i = first; i < std::min(first + step, terms.size()); ++i) {
          if (terms[i] < 0) continue;
          x[i - first] = operand(a_, index_ / n_ * k_ + terms[i], product == 0);
          y[i - first] = operand(b_, terms[i] * n_ + index_ % n_, product == 1);
        }
        c = internal::run_chain(unit_, x, y, c);
      }
    }
    return c;
  }

  [[nodiscard]] float chain(std::span<const std::int64_t> terms, std::uint64_t c) const {
    if (is_triton()) {
      c = run_products(terms, run_products(terms, c, 0, 0), 1, 1);
      if (std::isnan(to_double(c, f32))) c = 0;
    }
    c = run_products(terms, c, s_.tf32 == Schedule::Tf32::split ? 0 : 2, 2);
    return static_cast<float>(to_double(c, unit_.accumulator()));
  }

  [[nodiscard]] std::optional<float> element(const std::optional<Tensor>& tensor) const {
    return tensor ? std::optional(static_cast<float>(tensor->value(index_))) : std::nullopt;
  }

  [[nodiscard]] float linear(float sum, float beta, std::optional<float> c, std::optional<float> bias) const {
    const bool scales = scales_at(Schedule::ScaleAt::end);
    if (!scales && !o_.alpha && !c && !bias) return sum;
    auto [value, factor] = scaled(sum, scales, 0);
    factor *= static_cast<float>(o_.alpha.value_or(1));
    if (s_.epilogue == Schedule::Epilogue::fma_beta) {
      const float inner = bias ? std::fma(value, factor, *bias) : value * factor;
      return c ? std::fma(beta, *c, inner) : inner;
    }
    float x = value * factor;
    if (s_.epilogue == Schedule::Epilogue::cast_then_add) {
      x = c ? cast(cast(x) + beta * *c) : cast(x);
    } else if (c) {
      x = s_.epilogue == Schedule::Epilogue::unfused ? x + beta * *c : std::fma(value, factor, beta * *c);
    } else if (s_.epilogue == Schedule::Epilogue::fma_alpha_zero) {
      x = std::fma(value, factor, 0.0F);
    }
    if (s_.epilogue == Schedule::Epilogue::cast_then_bias) x = cast(x);
    return bias ? x + *bias : x;
  }

  [[nodiscard]] float cast(float x) const {
    const Format out = o_.out_format.value_or(f32);
    return static_cast<float>(to_double(from_double(x, out, o_.out_round, o_.out_overflow).code, out));
  }

  [[nodiscard]] float whole_epilogue(float sum) const {
    return linear(sum, static_cast<float>(o_.beta.value_or(1)),
                  starts_from(o_.c, Schedule::Epilogue::c_first) ? std::nullopt : element(o_.c),
                  starts_from(o_.bias, Schedule::Epilogue::bias_first) ? std::nullopt : element(o_.bias));
  }
  [[nodiscard]] float stored(float x) const { return narrowed_to(s_.split_k_format.value_or(f32), x); }

  [[nodiscard]] float merged_in_memory(std::vector<float> sums) const {
    if (s_.split_k_merge == Schedule::Merge::serial) {
      float total = stored(whole_epilogue(sums[0]));
      for (std::size_t i = 1; i < sums.size(); ++i) total = stored(linear(sums[i], 1, total, {}));
      return total;
    }
    internal::Random(index_).shuffle(std::span(sums));
    float total = stored(whole_epilogue(0));
    for (const float sum : sums) total = stored(total + stored(linear(sum, 1, {}, {})));
    return total;
  }

  [[nodiscard]] static std::vector<float> in_folded_order(const std::vector<float>& sums) {
    const std::size_t half = (sums.size() + 1) / 2;
    std::vector<float> addends{sums.back()};
    for (std::size_t i = 0; i + 1 < sums.size(); ++i) {
      if (i < half) {
        addends.push_back(sums[i]);
      } else {
        addends[1 + i - half] += sums[i];
      }
    }
    return addends;
  }

  [[nodiscard]] float merged(std::vector<float> sums) const {
    using enum Schedule::Merge;
    const Schedule::Merge merge = s_.split_k_merge.value_or(parallel);
    if (sums.size() > 1 && (merge == serial || merge == atomic)) return merged_in_memory(sums);
    for (float& sum : sums) sum = stored(sum);
    if (merge == folded) sums = in_folded_order(sums);
    while (sums.size() > 1) {
      const std::size_t half = sums.size() / 2;
      if (merge == butterfly) {
        for (std::size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
        sums.resize(half);
        continue;
      }
      for (std::size_t i = 0; i < (merge == pairwise ? half : 1); ++i) {
        sums[i] += sums[i + 1];
        sums.erase(sums.begin() + static_cast<std::ptrdiff_t>(i) + 1);
      }
    }
    return whole_epilogue(sums[0]);
  }

  const Tensor& a_;
  const Tensor& b_;
  const GemmOptions& o_;
  const Schedule& s_;
  std::int64_t index_;
  std::int64_t n_;
  std::int64_t k_;
  internal::Instruction unit_;
  std::int64_t tile_;
  std::int64_t blocks_;
};

template <typename Enum>
Enum draw_choice(Enum last) {
  return static_cast<Enum>(draw(0, static_cast<int>(last)));
}

bool draw_often() { return draw(0, 2) == 0; }

Schedule draw_schedule(std::int64_t step, bool block_scales, bool exact) {
  Schedule s{.promote_form = draw_choice(Schedule::PromoteForm::unfused),
             .scale_order = draw_choice(Schedule::ScaleOrder::b_first),
             .epilogue = draw_choice(Schedule::Epilogue::unfused)};
  if (draw(0, 1) == 0) {
    s.split_k_merge = draw(0, 4) == 0 ? Schedule::Merge::folded : draw_choice(Schedule::Merge::butterfly);
    s.split_k = s.split_k_merge == Schedule::Merge::butterfly ? 1 << draw(1, 3) : draw(2, 7);
    s.split_k_deal = draw_choice(Schedule::Deal::rounded_down);
    if (!exact && draw_often()) s.split_k_format = draw_from(std::vector{bf16, f16});
  }
  if (block_scales) {
    s.k_tile = 128;
    s.promote_every = 32 << draw(0, 2);
    return s;
  }
  if (draw_often()) s.warps_k = draw(2, 3);
  s.k_tile = step * draw(1, 4) * s.warps_k.value_or(1);
  s.partial_tile = draw_choice(Schedule::PartialTile::first);
  if (draw_often()) s.split_k_grain = (s.split_k_deal == Schedule::Deal::round_robin ? step : 1) * draw(1, 9);
  if (draw(0, 1) == 0) s.promote_every = step * draw(1, 12);
  if (s.promote_every && draw_often()) s.promote_first = step;
  return s;
}

}  // namespace

Tensor slow_kernel(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  Tensor d(options.out_format.value_or(options.acc_format.value_or(f32)), {a.shape()[0], b.shape()[1]});
  for (std::int64_t i = 0; i < d.size(); ++i) {
    d.set_bits(i, from_double(SlowElement(a, b, options, i).result(), d.format(), options.out_round,
                              options.out_overflow)
                      .code);
  }
  return d;
}

KernelCase draw_kernel_case(bool whole_numbers) {
  struct Kind {
    std::string arch;
    std::string instruction;
    Format input;
    Format accumulator;
    std::int64_t step;
  };
  const Kind kind = draw_from(std::vector<Kind>{{"sm90", "", bf16, f32, 16},
                                                {"sm90", "", e4m3, f32, 32},
                                                {"sm90", "mma", e5m2, f32, 32},
                                                {"sm80", "", f16, f16, 16},
                                                {"sm80", "mma", tf32, f32, 8},
                                                {"gfx942", "", f16, f32, 16},
                                                {"sm90", "fma", f32, f32, 1}});
  const auto filled = [&](const Format& format, const Shape& shape) {
    if (!whole_numbers)
      return internal::normal_tensor(format == tf32 ? f32 : format, shape, draw_seed()).reinterpreted(format);
    Tensor tensor(format, shape);
    internal::Random random(draw_seed());
    for (std::int64_t i = 0; i < tensor.size(); ++i)
      tensor.set_bits(i, from_double(static_cast<double>(random.below(5) - 2), format).code);
    return tensor;
  };
  const auto factor = [&] {
    return whole_numbers ? static_cast<double>(draw(1, 3)) : static_cast<float>(draw(-300, 300)) / 97;
  };
  // One long side, so that both ways of laying a block over the vectors are taken.
  const bool tall = draw(0, 1) == 0;
  const std::int64_t m = draw(1, tall ? 70 : 2);
  const std::int64_t n = draw(1, tall ? 2 : 70);
  const std::int64_t k = draw(1, 420);
  KernelCase one{filled(kind.input, {m, k}),
                 filled(kind.input, {k, n}),
                 {.arch = kind.arch, .instruction = kind.instruction, .acc_format = kind.accumulator}};

  GemmOptions& options = one.options;
  const std::int64_t blocks = draw_often() ? draw_from(std::vector<std::int64_t>{1, (k + 127) / 128}) : 0;
  if (blocks > 0) {
    options.scale_a = filled(f32, {m, blocks});
    options.scale_b = filled(f32, {blocks, n});
  }
  options.schedule = draw_schedule(kind.step, blocks > 1, whole_numbers);
  if (kind.input == tf32) options.schedule.tf32 = draw_choice(Schedule::Tf32::split_triton);
  if (kind.input.bytes() == 1 && draw_often()) options.schedule.widen = draw_from(std::vector{f16, bf16});
  if (draw_often()) options.acc_init = filled(kind.accumulator, {m, n});
  if (draw_often()) options.alpha = factor();
  if (draw_often()) options.c = filled(bf16, {m, n});
  if (options.c) options.beta = factor() + 4;
  if (draw_often()) options.bias = filled(f32, {m, n});
  if (draw_often()) options.out_scale = factor();
  options.relu = draw_often();
  options.out_format = whole_numbers ? f32 : draw_from(std::vector{f32, f32, bf16, f16, e4m3});
  options.out_round = draw_choice(Rounding::to_odd);
  options.out_overflow = draw_choice(Overflow::saturate);
  return one;
}

}  // namespace lastbit::test
