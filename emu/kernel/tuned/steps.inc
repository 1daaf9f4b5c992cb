// The loops around a rule that is written as one step on one vector, for both widths of lane.

// A step's operands, for one row and one vector of columns.
template <typename Tag>
struct StepOperands {
  using T = hn::TFromD<Tag>;
  const T* of_a;
  const T* a_nominal;
  const T* of_b;
  const T* b_nominal;

  [[nodiscard]] HWY_INLINE auto a(int i) const { return hn::Set(Tag{}, of_a[i]); }
  [[nodiscard]] HWY_INLINE auto b(int i) const { return hn::Load(Tag{}, of_b + i * width); }
  [[nodiscard]] HWY_INLINE auto product(int i) const { return a(i) * b(i); }

  // The largest nominal power among `Count` products; 0 if all are zero.
  template <int Count, int Stride = 1>
  [[nodiscard]] HWY_INLINE auto top(int first) const {
    const auto nominal = [&](int i) HWY_ATTR {
      return hn::Set(Tag{}, a_nominal[i]) * hn::Load(Tag{}, b_nominal + i * width);
    };
    auto largest = nominal(first);
#pragma GCC unroll 8
    for (int i = 1; i < Count; ++i) largest = hn::Max(largest, nominal(first + i * Stride));
    return largest;
  }
};

struct StepOptions {
  double weight = 1;          // On every product,
  double nominal_weight = 1;  // and on every nominal power.
  bool swaps_middle_steps = false;
};

// Replaces each vector c of `sums` by `step(c, operands)`, for each step in turn. Any later stages are
// called as `stage(c, operands, result)`. Each runs on four vectors before the next, which hides its latency.
template <int Products, typename T, typename RunStep, typename... Stages>
HWY_INLINE void run_steps(const Tile& tile, const StepOptions& options, T* HWY_RESTRICT sums,
                          const RunStep& step, const Stages&... stages) {
  constexpr hn::ScalableTag<T> tag;
  constexpr int size = static_cast<int>(hn::MaxLanes(tag));
  constexpr int depth = 16;
  HWY_ALIGN T a[2][tile_rows * depth];  // Values, and nominal powers.
  HWY_ALIGN T b[2][Products * width];
  const Tile local = tile;  // Lets the compiler see that no store changes it.
  const auto set = [tag](double x) HWY_ATTR { return hn::Set(tag, static_cast<T>(x)); };
  const auto least_a = set(std::ldexp(1.0, local.a.min_exponent));
  const auto least_b = set(std::ldexp(1.0, local.b.min_exponent));
  for (int first = local.first; first < local.last; first += depth) {
    for (int i = 0; i < local.rows * depth; i += size) {
      // It may read past the instruction, into the padding of the packed row.
      const auto x = load_as(tag, local.a.values + i / depth * row_pitch + first + i % depth);
      hn::Store(x * set(options.weight), tag, a[0] + i);
      hn::Store(nominal_power(x, least_a) * set(options.nominal_weight), tag, a[1] + i);
    }
    for (int turn = 0; turn < std::min(depth, local.last - first) / Products; ++turn) {
      const int k = (options.swaps_middle_steps ? turn % 2 * 2 + turn / 2 : turn) * Products;
      for (int i = 0; i < Products * width; i += size) {
        const auto x = load_as(tag, local.b.values + (first + k) * width + i);
        hn::Store(x, tag, b[0] + i);
        hn::Store(nominal_power(x, least_b), tag, b[1] + i);
      }
      for (std::ptrdiff_t row = 0; row < local.rows; ++row) {
#pragma GCC unroll 1
        for (int start = 0; start < width; start += 4 * size) {
          T* const at = sums + row * width + start;
          hn::Vec<decltype(tag)> results[4];
          const auto on_each = [&](const auto& work) HWY_ATTR {
#pragma GCC unroll 4
            for (int v = 0; v < 4; ++v) {
              const StepOperands<hn::ScalableTag<T>> operands{a[0] + row * depth + k, a[1] + row * depth + k,
                                                              b[0] + start + v * size,
                                                              b[1] + start + v * size};
              results[v] = work(hn::Load(tag, at + v * size), operands, v);
            }
          };
          on_each([&](auto c, const auto& operands, int /*v*/) HWY_ATTR { return step(c, operands); });
          (on_each([&](auto c, const auto& operands, int v)
                       HWY_ATTR { return stages(c, operands, results[v]); }),
           ...);
#pragma GCC unroll 4
          for (int v = 0; v < 4; ++v) hn::Store(results[v], tag, at + v * size);
        }
      }
    }
  }
}

// The same in f64, on the tile's own accumulators.
template <int Products, typename... Stages>
HWY_INLINE void run_wide_steps(const Tile& tile, const StepOptions& options, const Stages&... stages) {
  HWY_ALIGN double sums[tile_rows * width];
  for (int i = 0; i < tile.rows * width; i += wide_lanes)
    hn::Store(load_wide(tile.accumulators + i), doubles, sums + i);
  run_steps<Products>(tile, options, sums, stages...);
  for (int i = 0; i < tile.rows * width; i += wide_lanes)
    store_narrowed(hn::Load(doubles, sums + i), tile.accumulators + i);
}
