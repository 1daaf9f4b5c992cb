// Arguments that several commands share.
#pragma once

#include <optional>
#include <string>

#include "command.hpp"
#include "lastbit/gemm.hpp"
#include "tensor_argument.hpp"

namespace lastbit::cli {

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
