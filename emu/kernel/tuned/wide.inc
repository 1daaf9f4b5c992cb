// The fused rule in 64-bit lanes, which hold every product and every sum exactly. NaNs and infinities need no
// care of their own, since IEEE arithmetic combines them as the unit does.

// The two ends of a fused step: its exponent, and the rounding of its sum.
class WideResult {
 public:
  explicit WideResult(const Fused& rule)
      : floor_(power_of_two(rule.floor_exponent)),
        grid_(power_of_two(-rule.aligned_bits)),
        last_place_(power_of_two(-rule.result_bits)),
        smallest_normal_(power_of_two(rule.nearest ? -14 : -126)),
        overflow_(power_of_two(rule.nearest ? 16 : 128)),
        nearest_(rule.nearest) {}

  // 2^E, before the products have had their say.
  [[nodiscard]] HWY_INLINE Doubles top_of(Doubles c) const {
    return hn::Max(floor_, nominal_power(c, smallest_normal_));
  }

  // What turns a term into units of the grid.
  [[nodiscard]] HWY_INLINE Doubles scale_for(Doubles top) const { return reciprocal_of_power(top * grid_); }

  [[nodiscard]] HWY_INLINE Doubles finish(Doubles sum) const {
    const Doubles place = hn::Mul(hn::Min(hn::Max(binade_of(sum), smallest_normal_), overflow_), last_place_);
    const Doubles places = hn::Mul(sum, reciprocal_of_power(place));
    const Doubles rounded = hn::Mul(nearest_ ? hn::Round(places) : hn::Trunc(places), place);
    const Doubles infinity = hn::CopySignToAbs(hn::Inf(doubles), rounded);
    // Adding +0 turns -0 into +0.
    return hn::IfThenElse(hn::Ge(hn::Abs(rounded), overflow_), infinity, hn::Add(rounded, hn::Zero(doubles)));
  }

 private:
  Doubles floor_;
  Doubles grid_;
  Doubles last_place_;
  Doubles smallest_normal_;
  Doubles overflow_;
  bool nearest_;
};

class WideStep {
 public:
  explicit WideStep(const Step& step, const Tile& tile)
      : result_(step.rule),
        least_a_(power_of_two(tile.a.min_exponent)),
        least_b_(power_of_two(tile.b.min_exponent)),
        products_(step.rule.step_products),
        interleaved_(step.interleaved),
        sparse_group_(skips_specials(step, tile) ? step.sparse_group : 0),
        turned_(step.turned) {}

  // Here and in run(), the scales may be null.
  void load_panel(const float* b, const float* scales) {
    for (int i = 0; i < products_; ++i) {
      widen(b + Step::product(interleaved_, i) * width, width, least_b_, b_ + i * width,
            b_nominal_ + i * width);
    }
    for (int column = 0; sparse_group_ != 0 && turned_ && column < width; ++column)
      find_stored(b + column, width, stored_ + column);
    for (int i = 0; scales != nullptr && i < products_ * width; i += wide_lanes)
      apply_scale(load_wide(scales + i % width), b_ + i, b_nominal_ + i);
  }

  void run(const float* a, const float* scale, float* row) {
    // It may read past the step, into the padding of the packed row.
    widen(a, Step::product(interleaved_, products_), least_a_, a_, a_nominal_);
    for (int i = 0; scale != nullptr && i < products_; i += wide_lanes)
      apply_scale(hn::Set(doubles, *scale), a_ + i, a_nominal_ + i);
    if (sparse_group_ != 0 && !turned_) find_stored(a, 1, stored_);
    for (const int column : {0, width / 2})
      sparse_group_ != 0 ? run_half_row<true>(column, row) : run_half_row<false>(column, row);
  }

 private:
  // A sparse step comes with its zeros.
  static constexpr int max_products = 2 * max_fused_products;

  static HWY_INLINE void apply_scale(Doubles scale, double* values, double* nominal) {
    hn::Store(hn::Load(doubles, values) * scale, doubles, values);
    hn::Store(hn::Load(doubles, nominal) * nominal_power(scale, hn::Zero(doubles)), doubles, nominal);
  }

  // Marks with all ones the elements of one line that a sparse instruction stores.
  void find_stored(const float* values, int pitch, std::uint64_t* marks) const {
    for (int first = 0; first < products_; first += sparse_group_) {
      const unsigned stored = stored_in_group(values + first * pitch, pitch, sparse_group_);
      for (int i = 0; i < sparse_group_; ++i) marks[(first + i) * pitch] = -std::uint64_t{stored >> i & 1};
    }
  }

  template <bool Sparse>
  HWY_INLINE void run_half_row(int column, float* row) const {
    Doubles sum[4];
    Doubles top[4];
    Doubles scale[4];
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      sum[q] = load_wide(row + column + q * wide_lanes);
      top[q] = result_.top_of(sum[q]);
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
      scale[q] = result_.scale_for(top[q]);
      sum[q] = hn::Trunc(hn::Mul(sum[q], scale[q]));
    }
    for (int i = 0; i < products_; ++i) {
      const Doubles factor = hn::Set(doubles, a_[Step::product(interleaved_, i)]);
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const int at = i * width + column + q * wide_lanes;
        Doubles product = hn::Mul(factor, hn::Load(doubles, b_ + at));
        if constexpr (Sparse) {
          const auto stored =
              turned_ ? hn::Load(double_words, stored_ + at) : hn::Set(double_words, stored_[i]);
          product = hn::And(product, hn::BitCast(doubles, stored));
        }
        sum[q] = hn::Add(sum[q], hn::Trunc(hn::Mul(product, scale[q])));
      }
    }
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      store_narrowed(result_.finish(sum[q] * reciprocal_of_power(scale[q])), row + column + q * wide_lanes);
    }
  }

  WideResult result_;
  Doubles least_a_;
  Doubles least_b_;
  HWY_ALIGN double a_[max_products];
  HWY_ALIGN double a_nominal_[max_products];
  HWY_ALIGN double b_[max_products * width];
  HWY_ALIGN double b_nominal_[max_products * width];
  HWY_ALIGN std::uint64_t stored_[max_products * width];
  int products_;
  bool interleaved_;
  int sparse_group_;  // 0 unless what is not stored could meet a NaN or an infinity.
  bool turned_;
};

void fused_wide(const Step& step, const Tile& tile) {
  WideStep wide(step, tile);
  const int products = step.rule.step_products;
  for (int index = tile.first / products; index < tile.last / products; ++index) {
    const int k = step.start(index);
    // With scales, a step is one block.
    const bool scaled = tile.a.scales != nullptr;
    wide.load_panel(tile.b.values + k * width, scaled ? tile.b.scales + index * width : nullptr);
    for (int row = 0; row < tile.rows; ++row) {
      wide.run(tile.a.values + row * row_pitch + k,
               scaled ? tile.a.scales + row * max_blocks + index : nullptr, tile.accumulators + row * width);
    }
  }
}
