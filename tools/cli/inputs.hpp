// Arguments that several commands share.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "command.hpp"
#include "kernel/problem.hpp"
#include "tensor_argument.hpp"

namespace lastbit::cli {

struct RunArguments {
  std::string threads = "0";
  std::string path = "tuned";

  void declare(const Command& command);
  [[nodiscard]] int thread_count() const;
  [[nodiscard]] Path chosen_path() const;
};

/// What the commands on GEMMs and convolutions have in common.
struct ProductArguments {
  struct Loaded {
    Tensor a{};
    Tensor b{};
    GemmOptions options{};

    [[nodiscard]] Format accumulator() const;
  };

  /// Declares all but the two operands' own names.
  void declare_options(const Command& command);
  [[nodiscard]] Loaded load() const;

  TensorArgument a{};
  TensorArgument b{};
  TensorArgument acc_init{};
  TensorArgument c{};
  TensorArgument bias{};
  TensorArgument scale_a{};
  TensorArgument scale_b{};
  std::string arch{};
  std::string instruction{};
  Text format{};
  Text a_format{};
  Text b_format{};
  Text c_format{};
  Text bias_format{};
  Text scale_format{};
  Text acc_format{};
  Text out_format{};
  std::string out_round = "rne";
  std::string out_overflow;
  bool transpose_a = false;
  bool transpose_b = false;
  Text transpose_scales{};
  std::string kernel{};
  std::map<std::string, Text> schedule{};
  Text alpha{};
  Text beta{};
  Text out_scale{};
  bool relu = false;
  Text window{};
  RunArguments run{};
};

struct GemmArguments : ProductArguments {
  void declare(const Command& command);
};

struct ConvArguments : ProductArguments {
  void declare(const Command& command);
  [[nodiscard]] Convolution convolution() const;

  std::string layout = "nchw";
  std::string direction = "fprop";
  std::string stride = "1";
  std::string pad = "0";
  std::string dilation = "1";
  std::string groups = "1";
  Text size{};
  Text k_order{};
};

/// Prints which schedule a named kernel stands for here, and how we know it.
void announce_kernel(const internal::Problem& problem);

}  // namespace lastbit::cli
