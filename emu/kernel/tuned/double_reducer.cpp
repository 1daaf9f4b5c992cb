// The tuned path for f64, which is the processor's own multiply-add.
#include "kernel/tuned/double_reducer.hpp"

#include <bit>
#include <cfenv>
#include <cmath>
#include <memory>

#include "kernel/tuned/scratch.hpp"
#include "support/integer.hpp"
#include "unit/rules.hpp"

namespace lastbit::internal::tuned {
namespace {

class DoubleReducer {
 public:
  DoubleReducer(const Instruction& instruction, const Kernels& kernels)
      : kernels_(kernels), instruction_k_(instruction.k), width_(kernels.width / 2) {
    const Rounding mode = std::get<FmaChain>(instruction.unit->arithmetic).rounding;
    mode_ = mode == Rounding::toward_zero ? FE_TOWARDZERO
            : mode == Rounding::down      ? FE_DOWNWARD
            : mode == Rounding::up        ? FE_UPWARD
                                          : FE_TONEAREST;
  }

  void run(const Chain& chain, std::span<std::uint64_t> codes) {
    const std::int64_t rows = chain.a.rows;
    const std::int64_t columns = chain.b.columns;
    double* sums = sums_.reserve(rows * round_up(columns, width_));  // [panel][row][width]
    const auto for_each_sum = [&](const auto& visit) {
      for (std::int64_t first = 0; first < columns; first += width_) {
        for (std::int64_t row = 0; row < rows; ++row) {
          for (std::int64_t i = 0; i < std::min(width_, columns - first); ++i)
            visit(codes[row * columns + first + i], sums[first * rows + row * width_ + i]);
        }
      }
    };
    for_each_sum([](std::uint64_t code, double& sum) { sum = std::bit_cast<double>(code); });
    std::fesetround(mode_);
    for (std::int64_t k = 0; k < chain.a.columns; k += tile_depth) {
      const std::int64_t count = std::min<std::int64_t>(tile_depth, chain.a.columns - k);
      const std::int64_t depth = round_up(count, instruction_k_);
      const double* a = pack(chain.a.window(0, k, rows, count), rows, row_pitch, a_);
      for (std::int64_t first = 0; first < columns; first += width_) {
        const double* b =
            pack(chain.b.window(k, first, count, std::min(width_, columns - first)), depth, width_, b_);
        kernels_.fma_doubles(a, b, static_cast<int>(rows), static_cast<int>(depth), sums + first * rows);
      }
    }
    std::fesetround(FE_TONEAREST);
    for_each_sum([](std::uint64_t& code, double sum) {
      code = std::isnan(sum) ? rules::default_nan(formats::f64) : std::bit_cast<std::uint64_t>(sum);
    });
  }

 private:
  // Pads with zeros to `rows` of `pitch`.
  static const double* pack(const Matrix& matrix, std::int64_t rows, std::int64_t pitch,
                            Scratch<double>& scratch) {
    double* values = scratch.reserve(rows * pitch);
    std::fill_n(values, rows * pitch, 0.0);
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      matrix.read_row(row, std::span(values + row * pitch, matrix.columns),
                      [](std::uint64_t code) { return std::bit_cast<double>(code); });
    }
    return values;
  }

  Kernels kernels_;
  int instruction_k_;
  std::int64_t width_;
  int mode_;
  Scratch<double> sums_;
  Scratch<double> a_;
  Scratch<double> b_;
};

}  // namespace

Reducer double_reducer(const Instruction& instruction, const Kernels& kernels) {
  return std::bind_front(&DoubleReducer::run, std::make_shared<DoubleReducer>(instruction, kernels));
}

}  // namespace lastbit::internal::tuned
