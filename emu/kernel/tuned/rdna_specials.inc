// What RDNA3 and RDNA4 share: their NaNs, whose bits tell how they arose, and their three accumulators.

template <typename Tag>
class RdnaSpecials {
 public:
  using Vector = hn::Vec<Tag>;

  HWY_INLINE RdnaSpecials(Held held, bool one_nan)
      : of_factor_(nan(held == Held::f32   ? 0xffc00a3d
                       : held == Held::f16 ? 0xffc7a000
                                           : 0xfffd0000)),
        invalid_(one_nan ? of_factor_ : nan(0xffc00000)) {}

  // `finite` is the step's result where c and the products are finite.
  template <int Products>
  [[nodiscard]] HWY_INLINE Vector settle(Vector c, const StepOperands<Tag>& operands, Vector finite) const {
    Vector products = operands.product(0);
    Vector sizes = hn::Abs(operands.b(0));
    Vector row_sizes = hn::Abs(operands.a(0));
#pragma GCC unroll 8
    for (int i = 1; i < Products; ++i) {
      products = hn::MulAdd(operands.a(i), operands.b(i), products);
      sizes = sizes + hn::Abs(operands.b(i));
      row_sizes = row_sizes + hn::Abs(operands.a(i));
    }
    const Vector sum = c + products;
    const Vector nan = hn::IfThenElse(hn::AndNot(hn::IsNaN(products), hn::IsNaN(c)), c, invalid_);
    const Vector result = hn::IfThenElse(hn::IsNaN(sum), nan, hn::IfThenElse(hn::IsInf(sum), sum, finite));
    return hn::IfThenElse(hn::IsNaN(sizes + row_sizes), of_factor_, result);
  }

 private:
  static HWY_INLINE Vector nan(std::uint32_t bits) {
    HWY_ALIGN float values[lanes];
    hn::Store(floats_of(splat(bits)), floats, values);
    return load_as(Tag{}, values);
  }

  Vector of_factor_;
  Vector invalid_;
};

// After a narrow kernel. Its finite results cannot overflow, so they have no say in this.
template <int Products>
HWY_NOINLINE void add_rdna_specials(const FlooredGroups& rule, Held held, const Tile& tile) {
  const RdnaSpecials<hn::ScalableTag<float>> specials(held, rule.one_nan);
  run_steps<Products>(tile, {.swaps_middle_steps = rule.swaps_middle_steps}, tile.accumulators,
                      [&](Floats c, const auto& operands)
                          HWY_ATTR { return specials.template settle<Products>(c, operands, c); });
}

// A step's exponent is 2 above its largest product's, or c's own; its grid lies this far below that.
constexpr int rdna_places = 26;

// `step(c, operands)` is for finite numbers. With these limits every grid is at least 2^-126.
template <int Products, typename RunStep>
HWY_INLINE bool run_rdna_narrow(const FlooredGroups& rule, Held held, const Tile& tile, const RunStep& step) {
  const StepOptions options{.nominal_weight = 4, .swaps_middle_steps = rule.swaps_middle_steps};
  FiniteOperands finite;
  const auto run = [&](float* sums) HWY_ATTR {
    run_steps<Products>(finite.of(tile), options, sums, step);
    return true;
  };
  if (!has_close_products(tile, -76) || !run_narrow(tile, -100, held == Held::f16, run)) return false;
  if (!tile.a.finite || !tile.b.finite) add_rdna_specials<Products>(rule, held, tile);
  return true;
}

// From a step's sum in places of its grid. An f16 that overflows stays infinite, which run_narrow() then
// sees.
template <Held Accumulator>
HWY_INLINE Floats rdna_result(Ints places, Floats grid) {
  if constexpr (Accumulator == Held::f16) return round_to_half(to_odd(places) * grid) + hn::Zero(floats);
  const Floats sum = hn::MulAdd(hn::ConvertTo(floats, places), grid, hn::Zero(floats));
  return Accumulator == Held::bf16 ? floats_of(hn::And(bits_of(sum), splat(0xffff0000))) : sum;
}

// `step(c, operands)` gives the exact sum of finite numbers. With `flushes`, an f32 has no subnormals.
template <int Products, typename RunStep>
HWY_INLINE void run_rdna_wide(const FlooredGroups& rule, Held held, bool flushes, const Tile& tile,
                              const RunStep& step) {
  const Format& format = held == Held::f16 ? formats::f16 : formats::f32;
  const WideRounding rounding(format, flushes ? -500 : format.min_exponent());
  const Doubles smallest_normal = hn::Set(doubles, 0x1p-126);
  const RdnaSpecials<hn::ScalableTag<double>> specials(held, rule.one_nan);
  const Doubles kept =
      hn::BitCast(doubles, hn::Set(double_words, ~std::uint64_t{0} << (held == Held::bf16 ? 45 : 0)));
  const bool finite = tile.a.finite && tile.b.finite;
  const StepOptions options{.nominal_weight = 4, .swaps_middle_steps = rule.swaps_middle_steps};
  const auto rounded = [&](Doubles /*c*/, const auto& /*operands*/, Doubles sum)
                           HWY_ATTR { return rounding(sum); };
  const auto shortened = [&](Doubles /*c*/, const auto& /*operands*/, Doubles sum) HWY_ATTR {
    const auto subnormal = hn::Lt(hn::Abs(sum), smallest_normal);
    if (flushes) return hn::IfThenZeroElse(subnormal, hn::And(sum, kept));
    if (held != Held::bf16) return sum;
    // With this added, a subnormal has its last place where the others do.
    const Doubles lift = hn::IfThenElseZero(subnormal, smallest_normal);
    return hn::CopySignToAbs(hn::And(hn::Abs(sum) + lift, kept) - lift, sum);
  };
  const auto settled = [&](Doubles c, const auto& operands, Doubles sum) HWY_ATTR {
    return finite ? hn::IfThenElse(is_finite(c), sum, c)
                  : specials.template settle<Products>(c, operands, sum);
  };
  run_wide_steps<Products>(tile, options, step, rounded, shortened, settled);
}
