// Scaled dot-product attention with its arguments checked: what must be computed, in no particular order.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "isa/gpus.hpp"
#include "kernel/axis.hpp"
#include "lastbit/attention.hpp"
#include "tensor/matrix.hpp"

namespace lastbit::internal::sdpa {

/// One row of the output.
struct Query {
  std::int64_t batch = 0;
  std::int64_t head = 0;
  std::int64_t row = 0;
};

using Queries = std::vector<Query>;

inline constexpr std::int64_t max_head_size = 1024;

/// Cheap to copy. To try another mask, scale or map of heads, change the field.
struct Problem {
  const Gpu* gpu = nullptr;
  Tensor q{};                    ///< [B,H,S,D], whatever the layout was.
  Tensor k{};                    ///< [B,Hkv,T,D]
  Tensor v{};                    ///< [B,Hkv,T,Dv]
  std::optional<Tensor> mask{};  ///< [B,H,S,T]
  Shape kv_heads{};              ///< For each query head.
  Shape q_lengths{};             ///< These two have one for each batch.
  Shape kv_lengths{};
  /// How many keys a row sees on each side of its diagonal. A causal mask has 0 on the right.
  std::optional<std::int64_t> left{};
  std::optional<std::int64_t> right{};
  bool top_left = false;
  float scale = 1;
  Format out_format{};

  std::size_t rank = 4;          ///< Of the user's tensors.
  bool heads_inside = false;     ///< They are [B,S,H,D].
  std::array<Span, 4> window{};  ///< Of [B,H,S,Dv].

  [[nodiscard]] const Format& format() const { return q.format(); }
  [[nodiscard]] std::int64_t rows() const { return q.shape()[2]; }
  [[nodiscard]] std::int64_t keys() const { return k.shape()[2]; }
  [[nodiscard]] std::int64_t depth() const { return q.shape()[3]; }
  [[nodiscard]] std::int64_t columns() const { return v.shape()[3]; }
  [[nodiscard]] bool has_bias() const { return mask && mask->format().is_float(); }
  [[nodiscard]] bool is_padding(const Query& query) const { return query.row >= q_lengths[query.batch]; }

  /// The key on the row's diagonal, which may lie outside the keys.
  [[nodiscard]] std::int64_t diagonal(const Query& query) const {
    return query.row + (top_left ? 0 : kv_lengths[query.batch] - q_lengths[query.batch]);
  }
  /// The keys that the lengths, the causal mask and the window leave to a row.
  [[nodiscard]] Span band(const Query& query) const;

  [[nodiscard]] Matrix queries_of(const Query& query) const;
  [[nodiscard]] Matrix keys_of(const Query& query) const;
  [[nodiscard]] Matrix values_of(const Query& query) const;
  /// What the mask adds to the scaled scores of the keys from `first`: minus infinity where it hides one.
  void read_mask(const Query& query, std::int64_t first, std::span<double> addends) const;

  /// From the order [B,H,S,D] to the user's axes.
  [[nodiscard]] Shape in_layout(Shape axes) const;
  /// A view of one of the user's tensors as [B,H,S,D].
  [[nodiscard]] Tensor heads_first(const Tensor& tensor) const;
  [[nodiscard]] Shape whole_shape() const {
    return in_layout({q.shape()[0], q.shape()[1], rows(), columns()});
  }
  [[nodiscard]] Shape window_shape() const {
    return in_layout({window[0].count, window[1].count, window[2].count, window[3].count});
  }
};

[[nodiscard]] Problem make_problem(const Tensor& q, const Tensor& k, const Tensor& v,
                                   const AttentionOptions& options);

/// Of a tensor with four axes.
[[nodiscard]] Matrix matrix_at(const Tensor& tensor, std::int64_t batch, std::int64_t head);

/// The rows of the window that are not padding, in order.
[[nodiscard]] Queries window_queries(const Problem& problem);

/// Runs of at most `longest` of the queries, each of which reads one head of K and V.
[[nodiscard]] std::vector<Span> runs_of_one_head(const Problem& problem, std::span<const Query> queries,
                                                 std::int64_t longest);

}  // namespace lastbit::internal::sdpa
