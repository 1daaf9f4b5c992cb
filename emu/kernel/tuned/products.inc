// The rules whose inner loop is an ordinary matrix product: multiply-add chains and integers.

// AVX-512 has twice the registers.
constexpr int rows_together = lanes == 16 ? 4 : 2;

// Adds `count` products, in order, to each sum of a few rows. A row of B or of the sums is four vectors.
template <int Rows, typename Tag, typename T, typename MulAdd>
HWY_INLINE void multiply_rows(Tag tag, const T* a, const T* b, int count, T* sums, const MulAdd& mul_add) {
  constexpr int size = static_cast<int>(hn::MaxLanes(Tag{}));
  hn::Vec<Tag> held[4 * Rows];
#pragma GCC unroll 16
  for (int v = 0; v < 4 * Rows; ++v) held[v] = hn::Load(tag, sums + v * size);
#pragma GCC unroll 1
  for (int k = 0; k < count; ++k) {
#pragma GCC unroll 16
    for (int v = 0; v < 4 * Rows; ++v) {
      held[v] =
          mul_add(hn::Set(tag, a[v / 4 * row_pitch + k]), hn::Load(tag, b + (4 * k + v % 4) * size), held[v]);
    }
  }
#pragma GCC unroll 16
  for (int v = 0; v < 4 * Rows; ++v) hn::Store(held[v], tag, sums + v * size);
}

template <typename T, typename MulAdd>
HWY_INLINE void multiply_all(const T* a, const T* b, int rows, int count, T* sums, const MulAdd& mul_add) {
  constexpr hn::ScalableTag<T> tag;
  constexpr int pitch = 4 * static_cast<int>(hn::MaxLanes(tag));
  int row = 0;
  for (; row + rows_together <= rows; row += rows_together)
    multiply_rows<rows_together>(tag, a + row * row_pitch, b, count, sums + row * pitch, mul_add);
  for (; row < rows; ++row) multiply_rows<1>(tag, a + row * row_pitch, b, count, sums + row * pitch, mul_add);
}

template <typename T>
HWY_NOINLINE void fma_chain(const T* a, const T* b, int rows, int count, T* sums) {
  multiply_all(a, b, rows, count, sums,
               [](auto x, auto y, auto z) HWY_ATTR { return fused_multiply_add(x, y, z); });
}

// For products and sums that an f32 holds exactly.
HWY_INLINE void exact_products(const float* a, const float* b, int rows, int count, float* sums) {
  std::fill_n(sums, rows * width, 0.0F);
#if HWY_NATIVE_FMA
  fma_chain(a, b, rows, count, sums);
#else
  multiply_all(a, b, rows, count, sums, [](Floats x, Floats y, Floats z) HWY_ATTR { return x * y + z; });
#endif
}

void integer_sum(const IntegerSum& rule, int step_products, const Tile& tile) {
  static_assert(tile_depth * 255 * 255 < 1 << 24);
  const int count = rule.saturates ? step_products : tile.last - tile.first;
  HWY_ALIGN float sums[tile_rows * width];
  for (int k = tile.first; k < tile.last; k += count) {
    exact_products(tile.a.values + k, tile.b.values + k * width, tile.rows, count, sums);
    for (int i = 0; i < tile.rows * width; i += lanes) {
      Floats sum = hn::Load(floats, sums + i);
      // Centred bits give 1/4 where they agree, and -1/4 where they differ.
      if (rule.exclusive_or) sum = hn::Set(floats, static_cast<float>(count) / 2) - (sum + sum);
      const Words term = hn::BitCast(words, truncate(sum));
      const Words c = bits_of(hn::Load(floats, tile.accumulators + i));
      Words total = hn::Add(c, term);
      if (rule.saturates) {
        const Ints wrapped = hn::BitCast(ints, hn::And(hn::Xor(total, c), hn::Xor(total, term)));
        total = hn::IfThenElse(hn::RebindMask(words, hn::Lt(wrapped, hn::Zero(ints))),
                               hn::Add(splat(0x7fffffff), hn::ShiftRight<31>(c)), total);
      }
      hn::Store(floats_of(total), floats, tile.accumulators + i);
    }
  }
}
