// A softmax or a norm over the last axis, as rows of doubles.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/rounding.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit::norms {

using Values = std::vector<double>;

enum class Kind : std::uint8_t { softmax, rms_norm, layer_norm };

/// `rms-norm`.
[[nodiscard]] std::string_view name_of(Kind kind);
/// With `-` or `_`. Nothing for another name.
[[nodiscard]] std::optional<Kind> find_kind(std::string_view name);

/// The arguments, as the user gave them.
struct Call {
  Kind kind = Kind::softmax;
  Tensor x{};
  std::optional<Tensor> weight{};
  std::optional<Tensor> bias{};
  double eps = 0;
};

struct Problem {
  /// Throws InputError for a bad shape, format or eps.
  Problem(const Call& call, const Format& out_format);

  Kind kind;
  Tensor x;
  std::int64_t rows = 0;
  std::int64_t n = 0;
  bool has_weight;
  bool has_bias;
  Values weight{};  ///< Ones if there is none.
  Values bias{};    ///< Zeros if there is none.
  double eps;
  Format out;
  Format work;                      ///< The narrowest format in which a legal kernel computes.
  std::vector<Format> casts{};      ///< The narrower ones to which it may cast on the way.
  bool has_wider_operands = false;  ///< One of those casts would change the weight or the bias.

  [[nodiscard]] bool is_softmax() const { return kind == Kind::softmax; }
  [[nodiscard]] Values row(std::int64_t index) const;
  /// `7`, or `[1,3]` if there are several leading axes.
  [[nodiscard]] std::string row_name(std::int64_t index) const;
  /// What the row is divided by, in words: `variance`.
  [[nodiscard]] std::string_view spread_name() const;
};

/// Both throw InputError. `flag` names the format of `holder`.
void require_supported(const Format& format, std::string_view holder, std::string_view flag);
void require_short_row(std::int64_t n);

/// The output under test in its format. Throws InputError unless it has X's shape.
[[nodiscard]] Tensor output_under_test(const Call& call, const Tensor& got,
                                       const std::optional<Format>& format);

/// `format`, if it has every value of `got`: then a wider type only carries them.
[[nodiscard]] std::optional<Format> carried_format(const Tensor& got, const std::optional<Format>& format);

/// Consecutive elements from a flat index. Those outside the tensor are zero.
[[nodiscard]] Values read_values(const Tensor& tensor, std::int64_t first, std::int64_t count);

/// For the four formats of this layer.
[[nodiscard]] double rounded(double value, const Format& format, Rounding mode = Rounding::nearest_even);
/// Half the distance from 1 to the next value.
[[nodiscard]] double unit_roundoff(const Format& format);
[[nodiscard]] double least_normal(const Format& format);
[[nodiscard]] double largest_finite(const Format& format);
/// Equal bits, or two NaNs.
[[nodiscard]] bool same_value(double a, double b);

/// Calls `visit` on `count` rows from `first`, in no fixed order.
void for_rows(const Problem& problem, std::int64_t first, std::int64_t count, int threads,
              const std::function<void(std::int64_t)>& visit);

}  // namespace lastbit::norms
