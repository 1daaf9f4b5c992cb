// A case with what it gave. docs/recordings.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/safetensors.hpp"
#include "recording/case.hpp"

namespace lastbit::internal {

inline constexpr std::string_view recording_extension = ".lbrec";

/// Errors leave the path for the caller to add.
class Recording {
 public:
  struct Provenance {
    std::string origin{};
    std::string device{};
    std::string source{};
    std::string method{};
    std::map<std::string, std::int64_t> algorithm{};  ///< What a library says that it chose.
  };

  /// Throws InputError for a damaged file or a newer version.
  explicit Recording(const std::string& path);

  [[nodiscard]] const Case& description() const { return description_; }
  [[nodiscard]] const Provenance& provenance() const { return provenance_; }

  /// Those that are stored, and those that the case describes.
  [[nodiscard]] std::vector<std::string> input_names() const;
  /// As it is stored, or made again from its seed. Throws InputError if it has the wrong digest.
  [[nodiscard]] Tensor input(const std::string& name) const;
  /// Nothing if only its digest was kept.
  [[nodiscard]] std::optional<Tensor> output() const;
  [[nodiscard]] Shape output_shape() const;

  /// Writes the recording with a digest in place of `output`, which is the output in its own format.
  void write_digest_only(const std::string& path, const Tensor& output) const;

 private:
  Safetensors file_;
  Case description_;
  Provenance provenance_;
};

/// Each path is a recording, or a folder that is searched for them.
[[nodiscard]] std::vector<std::string> find_recordings(const std::vector<std::string>& paths);

}  // namespace lastbit::internal
