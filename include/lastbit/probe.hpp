// Inputs whose outputs show which elements a kernel multiplies into which result. See docs/probing.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/conv.hpp"

namespace lastbit {

/// What the kernel should compute. No GPU is named, since the right outputs are the same on all.
struct ProbeOptions {
  std::string op = "gemm";           ///< `gemm`, `conv`, `cast`, or an elementwise operation such as `add`.
  Shape shape{};                     ///< {M, N, K} for a GEMM, and otherwise the shape of the first operand.
  std::optional<Format> format{};    ///< Of the operands. Required.
  std::optional<Format> b_format{};  ///< Of a product's second operand alone.
  /// Required for a cast. For a product, the default is that of the function's result, or for `write_probes`
  /// any format that holds the whole numbers up to 256.
  std::optional<Format> out_format{};
  bool transpose_a = false;
  bool transpose_b = false;
  /// With these two, a GEMM's function also takes the block scales of A and B, as in `hunt_scaled_gemm`.
  std::optional<Format> scale_format{};
  std::int64_t scale_block = 0;
  Shape w_shape{};  ///< Of a convolution's second operand.
  Convolution convolution{};
};

struct ProbeResult {
  struct Finding {
    std::string id{};  ///< A cause of docs/diagnosis.md, or `not-linear`.
    std::string message{};
  };

  std::string subject{};  ///< `A [40,520] by B [520,40]`
  std::int64_t calls = 0;
  std::vector<Finding> causes{};        ///< Empty if, and only if, every output was right.
  std::vector<std::string> warnings{};  ///< What these probes could not have shown.
  /// The terms that were seen, in s32, one in each row: flat indices into the two operands and the output.
  /// For a cast or an operation: which operand, the flat index into it, and that into the output.
  Tensor terms{};
};

/// Calls `function` on each probe, with row-major tensors of its own. What it throws passes through.
/// Throws InputError, before allocating, if the shape is too large to probe.
[[nodiscard]] ProbeResult probe(const std::function<Tensor(const std::vector<Tensor>&)>& function,
                                const ProbeOptions& options);

/// For a kernel that runs elsewhere: writes the inputs and `probes.json` into a new or empty folder, and
/// returns the number of calls. The inputs are .npy files, or with `raw` bare elements.
std::int64_t write_probes(const std::string& folder, const ProbeOptions& options, bool raw = false);

/// Reads the outputs that the kernel has left in that folder.
[[nodiscard]] ProbeResult read_probes(const std::string& folder);

[[nodiscard]] std::string to_text(const ProbeResult& result);
[[nodiscard]] std::string to_json(const ProbeResult& result);

}  // namespace lastbit
