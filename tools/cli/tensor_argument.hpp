// A file on the command line, with the flags that describe it.
#pragma once

#include <optional>
#include <string>

#include "command.hpp"
#include "lastbit/io.hpp"

namespace lastbit::cli {

using Text = std::optional<std::string>;

[[nodiscard]] std::optional<Format> optional_format(const Text& name);

/// A whole number in decimal, from 0 to `limit`. `flag` names it in the error.
[[nodiscard]] std::int64_t parse_count(const std::string& text, const std::string& flag, std::int64_t limit);

/// `128x64`.
[[nodiscard]] Shape parse_shape(std::string text);

struct TensorArgument {
  std::string source{};
  Text shape{};
  Text leading_dimension{};
  Text offset{};
  Text read{};
  /// What the flags of this file start with, as `--a-`.
  std::string prefix = "--";

  /// Declares the flags that describe the file. They are named after `shape_flag`, which ends in `shape`.
  void declare_raw(const Command& command, const std::string& shape_flag, const std::string& pitch_flag = {});
  /// Declares a file that may be left out, as `--bias`, and its flags, as `--bias-shape`.
  void declare_optional(const Command& command, const std::string& flag, const std::string& help,
                        const std::string& pitch_flag = {});

  /// Whether any flag describes the file.
  [[nodiscard]] bool is_described() const;

  /// `raw_format` is that of a file without types when no format is named.
  [[nodiscard]] LoadOptions options(const std::optional<Format>& format,
                                    const std::optional<Format>& raw_format = {}) const;
  [[nodiscard]] Tensor load(const std::optional<Format>& format,
                            const std::optional<Format>& raw_format = {}) const;
  /// Nothing if the file was left out. Throws InputError if it is described all the same.
  [[nodiscard]] std::optional<Tensor> load_if_given(const std::optional<Format>& format,
                                                    const std::optional<Format>& raw_format = {}) const;
};

}  // namespace lastbit::cli
