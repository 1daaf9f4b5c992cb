#include "io/save.hpp"

#include <algorithm>
#include <filesystem>

#include "io/npy.hpp"
#include "io/safetensors.hpp"
#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

using namespace internal;

struct Destination {
  enum class Kind : std::uint8_t { npy, safetensors, raw };

  Kind kind = Kind::npy;
  std::string path{};
  std::string key = "tensor";
};

// A key reads as "this one tensor of the file", yet the whole file is replaced.
void refuse_losing_tensors(const Destination& destination) {
  if (std::error_code ignored; std::filesystem::file_size(destination.path, ignored) == 0 || ignored) return;
  about(destination.path, [&] {
    for (const std::string& key : Safetensors(InputFile::map(destination.path)).keys()) {
      if (key != destination.key)
        fail("holds tensor '{}', which would be lost; write to a new file", printable(key));
    }
  });
}

Destination parse_destination(const std::string& text) {
  if (const std::string path = destination_path(text); path != text) {
    Destination destination{
        .kind = Destination::Kind::safetensors, .path = path, .key = text.substr(path.size() + 1)};
    refuse_losing_tensors(destination);
    return destination;
  }
  const std::string extension = lowercase(std::filesystem::path(text).extension().string());
  if (extension == ".safetensors") return {.kind = Destination::Kind::safetensors, .path = text};
  if (extension == ".bin" || extension == ".raw") return {.kind = Destination::Kind::raw, .path = text};
  if (is_listed(extension, ".npz .pt .pth .csv .tsv .txt .hex .mat .json .h5")) {
    fail("{}: cannot write {} files; name it .npy, .safetensors or .bin", text, extension);
  }
  return {.path = text};
}

}  // namespace

void internal::require_savable(const std::string& destination) {
  OutputFile::require_writable(parse_destination(destination).path);
}

std::string internal::destination_path(const std::string& destination) {
  constexpr std::string_view keyed = ".safetensors:";
  const std::size_t found = destination.find(keyed);
  return found == std::string::npos ? destination : destination.substr(0, found + keyed.size() - 1);
}

void internal::save_together(const std::vector<std::pair<std::string, Tensor>>& tensors) {
  std::list<OutputFile> files;
  for (const auto& [destination, tensor] : tensors) {
    const Destination parsed = parse_destination(destination);
    OutputFile& file = files.emplace_back(parsed.path);
    switch (parsed.kind) {
      case Destination::Kind::npy: write_npy(file, tensor); break;
      case Destination::Kind::safetensors: write_safetensors(file, {{parsed.key, tensor}}); break;
      case Destination::Kind::raw: file.write(tensor); break;
    }
  }
  OutputFile::commit_together(files);
}

void save(const std::string& destination, const Tensor& tensor) { save_together({{destination, tensor}}); }

}  // namespace lastbit
