// CDNA2, whose adder tree is the processor's own arithmetic.

// An x86 is slow to produce a subnormal, which would be flushed anyway. The mode ends with the scope.
class QuickUnderflow {
#if HWY_ARCH_X86
 public:
  QuickUnderflow() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON); }
  QuickUnderflow(const QuickUnderflow&) = delete;
  QuickUnderflow& operator=(const QuickUnderflow&) = delete;
  ~QuickUnderflow() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#endif
};

void adder_tree(int step_products, int instruction_k, const Tile& tile) {
  [[maybe_unused]] const QuickUnderflow quick;
  const Tile local = tile;  // Lets the compiler see that no store changes it.
  for (int first = local.first; first < local.last; first += instruction_k) {
    for (int row = 0; row < local.rows; ++row) {
      float* accumulators = local.accumulators + row * width;
      Floats sums[4];
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q)
        sums[q] = flushed(hn::Load(floats, accumulators + q * lanes)) + hn::Zero(floats);
      for (int k = first; k < first + instruction_k; k += step_products) {
#pragma GCC unroll 4
        for (int q = 0; q < 4; ++q) {
          const auto p = [&](int i) HWY_ATTR {
            return flushed(hn::Set(floats, local.a.values[row * row_pitch + k + i]) *
                           hn::Load(floats, local.b.values + (k + i) * width + q * lanes));
          };
          Floats tree = flushed(p(0) + p(1));
          if (step_products == 4) tree = flushed(tree + flushed(p(2) + p(3)));
          sums[q] = flushed(sums[q] + tree);
        }
      }
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) hn::Store(sums[q], floats, accumulators + q * lanes);
    }
  }
}
