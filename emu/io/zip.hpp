// The zip archives that NumPy and PyTorch write: stored or deflated, with or without zip64.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "io/input_file.hpp"

namespace lastbit::internal {

[[nodiscard]] bool is_zip(std::string_view bytes);

struct ZipMember {
  InputFile archive{};
  std::string_view name{};
  std::uint16_t flags = 0;
  std::uint16_t method = 0;
  std::uint32_t checksum = 0;
  std::uint64_t packed_size = 0;
  std::uint64_t size = 0;
  std::uint64_t header_offset = 0;

  /// All of it, checked against its checksum. A stored member is a view of the archive.
  [[nodiscard]] InputFile read() const;
  /// Its first `count` bytes or fewer, unchecked.
  [[nodiscard]] InputFile head(std::uint64_t count) const;
};

[[nodiscard]] std::vector<ZipMember> zip_members(const InputFile& archive);

}  // namespace lastbit::internal
