// Attention with the bits of a GPU kernel's order, and its check. docs/attention.md describes both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/check.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/hunt.hpp"

namespace lastbit {

struct AttentionOptions {
  /// Where the diagonal lies if there are more keys than queries, or fewer.
  enum class Align : std::uint8_t { bottom_right, top_left };
  enum class Layout : std::uint8_t { bhsd, bshd };

  /// The GPU or its architecture: `h100`, `sm90`. Required.
  std::string arch{};
  /// `flash2`, `flash3`, `torch-flash`, `torch-efficient` or `triton`. Default: `flash2`, but `flash3` for
  /// fp8 and `torch-efficient` with an additive mask. A check tries them all.
  std::string kernel{};
  std::optional<std::int64_t> block_n{};   ///< The keys in a block. Default: the kernel's own.
  std::optional<std::int64_t> block_m{};   ///< The queries in a block, which only causal `triton` shows.
  std::optional<std::int64_t> split_kv{};  ///< Default: 1. A check tries every count.
  std::optional<double> softmax_scale{};   ///< Rounded to f32. Default: 1 / sqrt(D).

  bool causal = false;  ///< A row sees no key to the right of the diagonal.
  Align align = Align::bottom_right;
  std::optional<std::int64_t> window_left{};  ///< It sees at most this many keys to the left of it.
  std::optional<std::int64_t> window_right{};
  /// Broadcast to [B,H,S,T]. Floats are added to the scaled scores. Integers are 1 to keep a key, or 0.
  std::optional<Tensor> mask{};
  /// For each batch, how many of the queries and keys are not padding. Default: all.
  std::vector<std::int64_t> q_lengths{};
  std::vector<std::int64_t> kv_lengths{};

  Layout layout = Layout::bhsd;
  /// Default: the inputs' format, or bf16 for fp8. In a check: that of the output under test.
  std::optional<Format> out_format{};
  /// Only this part of the output, with the bits that it has in the whole: a range for each axis.
  std::vector<Range> window{};

  int threads = 0;  ///< 0: one for each processor that the process may use.
  Path path = Path::tuned;
  Progress progress{};
};

struct AttentionResult {
  Tensor output{};  ///< [B,H,S,Dv], in the layout of Q.
  Tensor lse{};     ///< f32 [B,H,S]: the logarithm of each row's sum, as the kernel stores it.
};

/// Q is [B,H,S,D], K is [B,Hkv,T,D] and V is [B,Hkv,T,Dv]. B may be left out, and then H too. Query head h
/// reads KV head h / (H / Hkv). Rows that see no key, and rows of padding, are zero.
[[nodiscard]] AttentionResult attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                        const AttentionOptions& options);

/// Judges `got` as attention's output, and `lse` too if it is given. The inputs may also be f32 or tf32, and
/// the GPU AMD's, although no order is known for those. Rows of padding are not judged.
[[nodiscard]] Report check_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& got,
                                     const AttentionOptions& options, const CheckOptions& check = {},
                                     const std::optional<Tensor>& lse = {});

struct AttentionInputs {
  Tensor q{};
  Tensor k{};
  Tensor v{};
  /// u8 [S,T], or [1,T] beyond 2^24 elements. Some rows see no key, and some none of a block.
  Tensor mask{};
};

/// Seeded inputs with late maxima, large scores and the like. `shape` is {B, H, Hkv, S, T, D}.
[[nodiscard]] AttentionInputs generate_attention(const Format& format, const Shape& shape,
                                                 const GenerateOptions& options = {});

/// A check costs far more than one of a product, so this hunt draws and shrinks less.
[[nodiscard]] inline HuntOptions usual_attention_hunt() {
  return {.trials = 66, .accept = Verdict::plausible, .shrink_calls = 600};
}

/// Holds `function({q, k, v})` against `check_attention`. If `masked`, it gets a drawn mask as well.
/// Extents: {H / Hkv, Hkv, S, T, D}, up to {2, 2, 70, 300, 64}. D is always 64, unless `hunt` gives extents.
[[nodiscard]] HuntResult hunt_attention(const TensorFunction& function, const Format& format,
                                        const AttentionOptions& options,
                                        const HuntOptions& hunt = usual_attention_hunt(),
                                        bool masked = false);

}  // namespace lastbit
