// Arguments that several commands share.
#pragma once

#include <optional>
#include <string>

#include "command.hpp"
#include "lastbit/gemm.hpp"

namespace lastbit::cli {

using Text = std::optional<std::string>;

[[nodiscard]] std::optional<Format> optional_format(const Text& name);

/// A whole number in decimal, from 0 to `limit`. `flag` names it in the error.
[[nodiscard]] std::int64_t parse_count(const std::string& text, const std::string& flag, std::int64_t limit);

/// A tensor to read, with the flags that describe a raw file.
struct TensorArgument {
  std::string source{};
  Text shape{};
  Text leading_dimension{};

  /// Declares the flag for the shape and, if given, the one for the leading dimension.
  void declare_raw(const Command& command, const std::string& shape_flag, const std::string& pitch_flag = {});

  /// `raw_format` is that of a raw file when no format is named.
  [[nodiscard]] Tensor load(const std::optional<Format>& format,
                            const std::optional<Format>& raw_format = {}) const;
};

struct RunArguments {
  std::string threads = "0";
  std::string path = "tuned";

  void declare(const Command& command);
  [[nodiscard]] int thread_count() const;
  [[nodiscard]] Path chosen_path() const;
};

/// What `gemm` and `check gemm` have in common.
struct GemmArguments {
  struct Loaded {
    Tensor a{};
    Tensor b{};
    GemmOptions options{};
  };

  void declare(const Command& command);
  [[nodiscard]] Loaded load() const;

  TensorArgument a{};
  TensorArgument b{};
  Text acc_init{};
  Text acc_init_shape{};
  Text acc_init_pitch{};
  std::string arch{};
  std::string instruction{};
  Text format{};
  Text a_format{};
  Text b_format{};
  Text acc_format{};
  Text out_format{};
  std::string out_round = "rne";
  std::string out_overflow = "nonfinite";
  bool transpose_a = false;
  bool transpose_b = false;
  RunArguments run{};
};

}  // namespace lastbit::cli
