// `load` and `info` for a file that is in memory already.
#pragma once

#include <optional>
#include <string>

#include "io/input_file.hpp"
#include "lastbit/io.hpp"

namespace lastbit::internal {

struct FileSource {
  std::string path{};  ///< Its ending is a hint at the kind of file.
  std::optional<std::string> key{};
};

[[nodiscard]] Tensor load_from(const InputFile& file, const FileSource& source, const LoadOptions& options);
[[nodiscard]] FileInfo info_from(const InputFile& file, const FileSource& source, const LoadOptions& options);

}  // namespace lastbit::internal
