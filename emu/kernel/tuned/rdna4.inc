// RDNA4: products are aligned in groups, and the groups with c, always rounding down.

template <int Products, int Size, Held Accumulator>
HWY_NOINLINE bool floored_groups_narrow(const FlooredGroups& rule, const Tile& tile) {
  return run_rdna_narrow<Products>(rule, Accumulator, tile, [](Floats c, const auto& operands) HWY_ATTR {
    const auto scale_for = [](Words top)
                               HWY_ATTR { return floats_of(splat(f32_power(127 + rdna_places)) - top); };
    Words top = exponent_of(c);
    if constexpr (Accumulator == Held::f16) top = hn::Max(top, splat(f32_power(-14)));
    Words tops[Products / Size];
#pragma GCC unroll 2
    for (int group = 0; group < Products / Size; ++group) {
      tops[group] = bits_of(operands.template top<Size>(group * Size));
      top = hn::Max(top, tops[group]);
    }
    const Floats of_c = c * scale_for(top);
    auto vanishes = hn::RebindMask(ints, hn::Lt(hn::Abs(of_c), hn::Set(floats, 1)));
    if constexpr (Accumulator == Held::f16)
      vanishes =
          hn::And(vanishes, hn::Gt(hn::BitCast(ints, top), hn::Set(ints, f32_power(rdna_places - 14))));
    Ints places = hn::IfThenZeroElse(vanishes, floor_to_int(of_c));
#pragma GCC unroll 2
    for (int group = 0; group < Products / Size; ++group) {
      const Floats scale = scale_for(tops[group]);
      Ints own = floor_to_int(operands.product(group * Size) * scale);
#pragma GCC unroll 4
      for (int i = 1; i < Size; ++i) own = own + floor_to_int(operands.product(group * Size + i) * scale);
      places =
          places + hn::Shr(own, hn::BitCast(ints, hn::Min(hn::ShiftRight<23>(top - tops[group]), splat(31))));
    }
    return rdna_result<Accumulator>(places, floats_of(top - splat(rdna_places << 23)));
  });
}

// Only f16 and bf16 operands, in steps of four, have 16-bit accumulators.
bool floored_groups_narrow(const FlooredGroups& rule, Held held, const Tile& tile) {
  if (held == Held::f16) return floored_groups_narrow<4, 2, Held::f16>(rule, tile);
  if (held == Held::bf16) return floored_groups_narrow<4, 2, Held::bf16>(rule, tile);
  if (rule.step_products == 2) return floored_groups_narrow<2, 2, Held::f32>(rule, tile);
  if (rule.step_products == 8) return floored_groups_narrow<8, 4, Held::f32>(rule, tile);
  return rule.group_products == 2 ? floored_groups_narrow<4, 2, Held::f32>(rule, tile)
                                  : floored_groups_narrow<4, 4, Held::f32>(rule, tile);
}

template <int Products, int Size>
HWY_NOINLINE void floored_groups_wide(const FlooredGroups& rule, Held held, const Tile& tile) {
  const Doubles least = hn::Set(doubles, held == Held::f16 ? 0x1p-14 : 0x1p-126);
  const Doubles place = hn::Set(doubles, 1.0 / (1 << rdna_places));
  run_rdna_wide<Products>(rule, held, false, tile, [&](Doubles c, const auto& operands) HWY_ATTR {
    Doubles grid = hn::Max(binade_of(c), least) * place;
    Doubles sums[Products / Size];
#pragma GCC unroll 2
    for (int group = 0; group < Products / Size; ++group) {
      // A group of zeros has a grid of 0, whose reciprocal comes out finite.
      const Doubles own_grid = operands.template top<Size>(group * Size) * place;
      const Doubles scale = reciprocal_of_power(own_grid);
      Doubles own = hn::Floor(operands.product(group * Size) * scale);
#pragma GCC unroll 4
      for (int i = 1; i < Size; ++i) own = own + hn::Floor(operands.product(group * Size + i) * scale);
      sums[group] = own * own_grid;
      grid = hn::Max(grid, own_grid);
    }
    const Doubles scale = reciprocal_of_power(grid);
    Doubles places =
        hn::IfThenZeroElse(hn::And(hn::Lt(hn::Abs(c), grid), hn::Gt(grid, least)), hn::Floor(c * scale));
#pragma GCC unroll 2
    for (const Doubles sum : sums) places = places + hn::Floor(sum * scale);
    return places * grid;
  });
}

void floored_groups_wide(const FlooredGroups& rule, Held held, const Tile& tile) {
  if (rule.step_products == 2) return floored_groups_wide<2, 2>(rule, held, tile);
  if (rule.step_products == 8) return floored_groups_wide<8, 4>(rule, held, tile);
  rule.group_products == 2 ? floored_groups_wide<4, 2>(rule, held, tile)
                           : floored_groups_wide<4, 4>(rule, held, tile);
}
