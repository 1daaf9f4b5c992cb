// The fused rule in 64-bit lanes, which hold every product and every sum exactly. NaNs and infinities need no
// care of their own, since IEEE arithmetic combines them as the unit does.

constexpr int wide_lanes = lanes / 2;
constexpr hn::Rebind<float, decltype(doubles)> narrowed;
constexpr hn::ScalableTag<std::uint64_t> double_words;

HWY_INLINE Doubles power_of_two(int exponent) { return hn::Set(doubles, std::ldexp(1.0, exponent)); }

// 2^floor(log2 |x|); infinity if x is not finite.
HWY_INLINE Doubles binade_of(Doubles x) { return hn::And(x, hn::Inf(doubles)); }

HWY_INLINE Doubles reciprocal_of_power(Doubles x) {
  return hn::BitCast(doubles,
                     hn::Sub(hn::Set(double_words, std::uint64_t{2046} << 52), hn::BitCast(double_words, x)));
}

// 2^(nominal exponent), or 0 for a value that has no say in the alignment.
HWY_INLINE Doubles nominal_power(Doubles x, Doubles least) {
  return hn::IfThenElseZero(hn::AndNot(hn::Eq(x, hn::Zero(doubles)), hn::IsFinite(x)),
                            hn::Max(binade_of(x), least));
}

HWY_INLINE void widen(const float* values, int count, Doubles least, double* wide, double* nominal) {
  for (int i = 0; i < count; i += wide_lanes) {
    const Doubles x = hn::PromoteTo(doubles, hn::LoadU(narrowed, values + i));
    hn::Store(x, doubles, wide + i);
    hn::Store(nominal_power(x, least), doubles, nominal + i);
  }
}

class WideStep {
 public:
  explicit WideStep(const Step& step, const Tile& tile)
      : floor_(power_of_two(step.rule.floor_exponent)),
        grid_(power_of_two(-step.rule.aligned_bits)),
        last_place_(power_of_two(-step.rule.result_bits)),
        smallest_normal_(power_of_two(step.rule.nearest ? -14 : -126)),
        overflow_(power_of_two(step.rule.nearest ? 16 : 128)),
        least_a_(power_of_two(tile.a.min_exponent)),
        least_b_(power_of_two(tile.b.min_exponent)),
        products_(step.rule.step_products),
        nearest_(step.rule.nearest),
        interleaved_(step.interleaved) {}

  void load_panel(const float* b) {
    for (int i = 0; i < products_; ++i) {
      widen(b + Step::product(interleaved_, i) * width, width, least_b_, b_ + i * width,
            b_nominal_ + i * width);
    }
  }

  void run(const float* a, float* row) {
    // It may read past the step, into the padding of the packed row.
    widen(a, Step::product(interleaved_, products_), least_a_, a_, a_nominal_);
    run_half_row(0, row);
    run_half_row(width / 2, row);
  }

 private:
  HWY_INLINE void run_half_row(int column, float* row) const {
    Doubles sum[4];
    Doubles top[4];
    Doubles scale[4];
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      sum[q] = hn::PromoteTo(doubles, hn::Load(narrowed, row + column + q * wide_lanes));
      top[q] = hn::Max(floor_, nominal_power(sum[q], smallest_normal_));
    }
    for (int i = 0; i < products_; ++i) {
      const Doubles factor = hn::Set(doubles, a_nominal_[Step::product(interleaved_, i)]);
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        top[q] = hn::Max(
            top[q], hn::Mul(factor, hn::Load(doubles, b_nominal_ + i * width + column + q * wide_lanes)));
      }
    }
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      scale[q] = reciprocal_of_power(hn::Mul(top[q], grid_));
      sum[q] = hn::Trunc(hn::Mul(sum[q], scale[q]));
    }
    for (int i = 0; i < products_; ++i) {
      const Doubles factor = hn::Set(doubles, a_[Step::product(interleaved_, i)]);
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const Doubles product = hn::Mul(factor, hn::Load(doubles, b_ + i * width + column + q * wide_lanes));
        sum[q] = hn::Add(sum[q], hn::Trunc(hn::Mul(product, scale[q])));
      }
    }
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      const Doubles result = finish(hn::Mul(sum[q], reciprocal_of_power(scale[q])));
      hn::Store(hn::DemoteTo(narrowed, result), narrowed, row + column + q * wide_lanes);
    }
  }

  [[nodiscard]] HWY_INLINE Doubles finish(Doubles sum) const {
    const Doubles place = hn::Mul(hn::Min(hn::Max(binade_of(sum), smallest_normal_), overflow_), last_place_);
    const Doubles places = hn::Mul(sum, reciprocal_of_power(place));
    const Doubles rounded = hn::Mul(nearest_ ? hn::Round(places) : hn::Trunc(places), place);
    const Doubles infinity = hn::CopySignToAbs(hn::Inf(doubles), rounded);
    // Adding +0 turns -0 into +0.
    return hn::IfThenElse(hn::Ge(hn::Abs(rounded), overflow_), infinity, hn::Add(rounded, hn::Zero(doubles)));
  }

  Doubles floor_;
  Doubles grid_;
  Doubles last_place_;
  Doubles smallest_normal_;
  Doubles overflow_;
  Doubles least_a_;
  Doubles least_b_;
  HWY_ALIGN double a_[max_fused_products];
  HWY_ALIGN double a_nominal_[max_fused_products];
  HWY_ALIGN double b_[max_fused_products * width];
  HWY_ALIGN double b_nominal_[max_fused_products * width];
  int products_;
  bool nearest_;
  bool interleaved_;
};

void fused_wide(const Step& step, const Tile& tile) {
  WideStep wide(step, tile);
  const int products = step.rule.step_products;
  for (int index = tile.first / products; index < tile.last / products; ++index) {
    const int k = step.start(index);
    wide.load_panel(tile.b.values + k * width);
    for (int row = 0; row < tile.rows; ++row)
      wide.run(tile.a.values + row * row_pitch + k, tile.accumulators + row * width);
  }
}
