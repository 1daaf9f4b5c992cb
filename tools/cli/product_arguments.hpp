// What the commands on GEMMs and convolutions have in common.
#pragma once

#include <map>

#include "kernel/product.hpp"
#include "option_arguments.hpp"
#include "tensor_argument.hpp"

namespace lastbit::cli {

enum class ProductKind : std::uint8_t { gemm, conv };

class ProductArguments {
 public:
  struct Loaded {
    internal::Product product{};
    GemmOptions options{};

    [[nodiscard]] Format accumulator() const;
  };

  void declare(const Command& command, ProductKind kind);
  [[nodiscard]] Loaded load() const;

 private:
  void declare_tensors(const Command& command);
  [[nodiscard]] std::optional<Format> format_for(const internal::TensorOption& row) const;
  void load_tensors(Loaded& loaded) const;

  ProductKind kind_{};
  OptionArguments flags_;
  TensorArgument a_;
  TensorArgument b_;
  Text format_;
  Text a_format_;
  Text b_format_;
  // Both by keyword.
  std::map<std::string_view, TensorArgument> tensors_;
  std::map<std::string_view, Text> tensor_formats_;
};

}  // namespace lastbit::cli
