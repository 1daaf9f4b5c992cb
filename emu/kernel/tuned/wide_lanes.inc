// What the wide kernels share. Their 64-bit lanes hold every product exactly, whatever its size.

HWY_INLINE Doubles power_of_two(int exponent) { return hn::Set(doubles, std::ldexp(1.0, exponent)); }

// 2^floor(log2 |x|); infinity if x is not finite.
HWY_INLINE Doubles binade_of(Doubles x) { return hn::And(x, hn::Inf(doubles)); }

HWY_INLINE Doubles reciprocal_of_power(Doubles x) {
  return hn::BitCast(doubles,
                     hn::Sub(hn::Set(double_words, std::uint64_t{2046} << 52), hn::BitCast(double_words, x)));
}

// 2^(nominal exponent), or 0 for a value that has no say in the alignment.
template <typename Vector>
HWY_INLINE Vector nominal_power(Vector x, Vector least) {
  const hn::DFromV<Vector> tag;
  return hn::IfThenElseZero(hn::AndNot(hn::Eq(x, hn::Zero(tag)), is_finite(x)),
                            hn::Max(hn::And(x, hn::Inf(tag)), least));
}

void widen(const float* values, int count, Doubles least, double* wide, double* nominal) {
  for (int i = 0; i < count; i += wide_lanes) {
    const Doubles x = load_wide(values + i);
    hn::Store(x, doubles, wide + i);
    hn::Store(nominal_power(x, least), doubles, nominal + i);
  }
}

// Rounds a finite number to a format, in the rounding mode to nearest. A zero comes out as +0.
class WideRounding {
 public:
  HWY_INLINE explicit WideRounding(const Format& format) : WideRounding(format, format.min_exponent()) {}
  HWY_INLINE WideRounding(const Format& format, int min_exponent)
      : least_(power_of_two(min_exponent)),
        bias_(hn::Set(doubles, std::ldexp(1.5, 52 - format.fraction_bits))),
        overflow_(power_of_two(1023 - format.bias)),
        back_(power_of_two(format.bias - 1023)) {}

  HWY_INLINE Doubles operator()(Doubles x) const {
    const Doubles bias = hn::Max(binade_of(x), least_) * bias_;
    return (x + bias - bias) * overflow_ * back_;
  }

  // One that underflows keeps its sign.
  [[nodiscard]] HWY_INLINE Doubles with_sign(Doubles x) const {
    return hn::CopySign((*this)(x), x + hn::Zero(doubles));
  }

 private:
  Doubles least_;
  Doubles bias_;
  Doubles overflow_;
  Doubles back_;
};
