#pragma once

#include <map>
#include <string>
#include <vector>

#include "io/contents.hpp"
#include "io/input_file.hpp"
#include "io/output_file.hpp"

namespace lastbit::internal {

[[nodiscard]] bool is_safetensors(std::string_view bytes);

class Safetensors {
 public:
  explicit Safetensors(InputFile file);

  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] bool contains(const std::string& key) const { return entries_.contains(key); }
  [[nodiscard]] Tensor tensor(const std::string& key) const;
  [[nodiscard]] TensorInfo describe(const std::string& key) const;
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const { return metadata_; }

 private:
  struct Entry {
    std::string type;
    Shape shape;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
  };

  [[nodiscard]] const Entry& entry(const std::string& key) const;

  InputFile file_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::string> metadata_;
};

[[nodiscard]] FileContents safetensors_contents(const InputFile& file);

/// Formats that safetensors lacks are written as unsigned integers, tf32 as F32 and ue4m3 as F8_E4M3. e2m1 is
/// F4 if its last axis is even.
void write_safetensors(OutputFile& file, const std::map<std::string, Tensor>& tensors,
                       const std::map<std::string, std::string>& metadata = {});

}  // namespace lastbit::internal
