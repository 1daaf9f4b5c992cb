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
  constexpr std::string_view keyed = ".safetensors:";
  if (const std::size_t found = text.find(keyed); found != std::string::npos) {
    Destination destination{.kind = Destination::Kind::safetensors,
                            .path = text.substr(0, found + keyed.size() - 1),
                            .key = text.substr(found + keyed.size())};
    refuse_losing_tensors(destination);
    return destination;
  }
  const std::string extension = lowercase(std::filesystem::path(text).extension().string());
  if (extension == ".safetensors") return {.kind = Destination::Kind::safetensors, .path = text};
  if (extension == ".bin" || extension == ".raw") return {.kind = Destination::Kind::raw, .path = text};
  if (std::ranges::count(split(".npz .pt .pth .csv .tsv .txt .hex .mat .json .h5", ' '), extension) != 0) {
    fail("{}: cannot write {} files; name it .npy, .safetensors or .bin", text, extension);
  }
  return {.path = text};
}

}  // namespace

void internal::require_savable(const std::string& destination) {
  OutputFile::require_writable(parse_destination(destination).path);
}

void save(const std::string& destination, const Tensor& tensor) {
  const Destination parsed = parse_destination(destination);
  OutputFile file(parsed.path);
  switch (parsed.kind) {
    case Destination::Kind::npy: write_npy(file, tensor); break;
    case Destination::Kind::safetensors: write_safetensors(file, {{parsed.key, tensor}}); break;
    case Destination::Kind::raw: file.write(tensor); break;
  }
  file.commit();
}

}  // namespace lastbit
