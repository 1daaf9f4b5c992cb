// An element that a sparse operand does not store is no zero to a NaN or an infinity.

// Bit i says whether element i of the group is stored.
HWY_INLINE unsigned stored_in_group(const float* values, int pitch, int size) {
  unsigned nonzero = 0;
  for (int i = 0; i < size; ++i) nonzero |= unsigned{values[i * pitch] != 0} << i;
  return std::popcount(nonzero) == size / 2 && size < 8 ? nonzero
                                                        : stored_elements(nonzero, size).value_or(nonzero);
}

// Whether the tile has such a pair.
HWY_INLINE bool skips_specials(const Step& step, const Tile& tile) {
  return step.sparse_group != 0 && !(step.turned ? tile.a : tile.b).finite;
}

// An ordinary matrix product of the stored elements alone.
HWY_NOINLINE void stored_products(const Step& step, const Tile& tile, float* sums) {
  // In this copy of the sparse operand, -0 stands for an element that is not stored, and for no other.
  HWY_ALIGN float marked[std::max(tile_rows * row_pitch, tile_depth * width)];
  const float* const values = (step.turned ? tile.b : tile.a).values;
  const int pitch = step.turned ? width : 1;
  for (int line = 0; line < (step.turned ? width : tile.rows); ++line) {
    for (int k = tile.first; k < tile.last; k += step.sparse_group) {
      const int at = line * (step.turned ? 1 : row_pitch) + k * pitch;
      const unsigned stored = stored_in_group(values + at, pitch, step.sparse_group);
      for (int i = 0; i < step.sparse_group; ++i) {
        const float value = values[at + i * pitch];
        marked[at + i * pitch] = value != 0 ? value : (stored >> i & 1) != 0 ? 0.0F : -0.0F;
      }
    }
  }
  std::fill_n(sums, tile.rows * width, 0.0F);
  const auto add_if_stored = [](Floats of_sparse, Floats other, Floats sum) HWY_ATTR {
    const auto skipped = hn::RebindMask(floats, hn::Eq(bits_of(of_sparse), splat(1U << 31)));
    return hn::IfThenElse(skipped, sum, hn::MulAdd(of_sparse, other, sum));
  };
  const float* a = (step.turned ? tile.a.values : marked) + tile.first;
  const float* b = (step.turned ? marked : tile.b.values) + tile.first * width;
  if (!step.turned) return multiply_all(a, b, tile.rows, tile.last - tile.first, sums, add_if_stored);
  multiply_all(a, b, tile.rows, tile.last - tile.first, sums,
               [&](Floats x, Floats y, Floats sum) HWY_ATTR { return add_if_stored(y, x, sum); });
}
