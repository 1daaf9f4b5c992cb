// A libFuzzer target for one reader, which LASTBIT_FUZZ_FILE names by a file name such as "x.npz".
// The last byte of an input chooses the options, and the rest is the file.
#include <array>
#include <cstdlib>

#include "io/load.hpp"
#include "io/torch.hpp"
#include "lastbit/error.hpp"
#include "tensor/codes.hpp"

namespace {

using namespace lastbit;
using namespace lastbit::internal;

constexpr std::string_view file_name = LASTBIT_FUZZ_FILE;

// A zero leaves every option out.
LoadOptions options_for(std::uint8_t choice, std::string_view bytes) {
  constexpr std::array<std::optional<Format>, 8> wanted{std::nullopt,  formats::f16,  formats::f32,
                                                        formats::e2m1, formats::e8m0, formats::tf32,
                                                        formats::s64,  formats::u8};
  constexpr std::array for_text{"",
                                "bits",
                                "decimal-comma",
                                "decimal-point,skip-lines=1",
                                "nearest",
                                "packed",
                                "text,skip-lines=0,skip-columns=0",
                                "skip-columns=1"};
  constexpr std::array for_others{"", "bits", "packed", ""};
  LoadOptions options{.format = wanted.at(choice % 8)};
  const int words = choice / 8 % 8;
  options.read = file_name == "x.csv" ? for_text.at(words) : for_others.at(words % 4);
  if (choice >= 192) options.shape = {5, 8};
  // A raw file has no header, so its first words stand for what the user says of it.
  if (file_name == "x.bin" && bytes.size() >= 40) {
    const auto word = [&](int i) {
      return load_word<std::int64_t>(reinterpret_cast<const std::byte*>(bytes.data()), i);
    };
    options.shape = {word(0), word(1), word(2)};
    options.shape->resize(choice / 64);
    if (word(3) != 0) options.leading_dimension = word(3);
    if (word(4) != 0) options.offset = word(4) % 2 == 0 ? word(4) : word(4) / 2;
    if (words >= 4) options.read += ",big-endian";
  }
  return options;
}

template <typename Word>
std::string bytes_of(std::size_t value) {
  const auto word = static_cast<Word>(value);
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

// Most changes to a pickle inside a zip archive break the archive, so a bare one is given a sound archive.
// The members are deflated, if only in name: each then has memory of its own, whose end the sanitizer guards.
std::string archive_around(std::string_view pickle) {
  const auto two = bytes_of<std::uint16_t>;
  const auto four = bytes_of<std::uint32_t>;
  const auto zeros = [](std::size_t count) { return std::string(count, '\0'); };
  constexpr std::size_t storages = 4;
  std::string members;
  std::string directory;
  for (std::size_t i = 0; i <= storages; ++i) {
    const std::string name = i < storages ? "x/data/" + std::to_string(i) : "x/data.pkl";
    const std::string data = i < storages ? zeros(160) : std::string(pickle.substr(0, 0xffff));
    const std::string packed = '\1' + two(data.size()) + two(~data.size()) + data;
    directory += std::string("PK\1\2") + zeros(6) + two(8) + zeros(8) + four(packed.size()) +
                 four(data.size()) + two(name.size()) + zeros(12) + four(members.size()) + name;
    members += std::string("PK\3\4") + zeros(26) + packed;
  }
  return members + directory + "PK\5\6" + zeros(6) + two(storages + 1) + zeros(4) + four(members.size()) +
         zeros(2);
}

// Reading the far corners shows the sanitizer any view that leaves its file.
void touch(const Tensor& tensor) {
  for (std::int64_t i = 0; i < std::min<std::int64_t>(tensor.size(), 64); ++i) {
    (void)tensor.value(i);
    (void)tensor.value(tensor.size() - 1 - i);
  }
}

void require_agreement(const TensorInfo& listed, const Tensor& tensor) {
  if (listed.format != tensor.format() || listed.shape != tensor.shape()) std::abort();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  std::string content(data, data + size - 1);
  if (file_name == "x.pt" && !is_zip(content) && !is_legacy_torch(content)) content = archive_around(content);
  // A copy of the exact size, so that the byte after the file is out of bounds.
  const std::vector<char> bytes(content.begin(), content.end());
  const InputFile file{.bytes = {bytes.data(), bytes.size()}};
  const LoadOptions options = options_for(data[size - 1], file.bytes);
  FileSource source{.path = std::string(file_name)};
  try {
    const FileInfo found = info_from(file, source, options);
    if (found.tensors.empty()) return 0;
    const TensorInfo& listed = found.tensors[data[size - 1] % found.tensors.size()];
    if (found.tensors.size() > 1) source.key = listed.key;
    // A view may repeat its elements up to the stated limit, which takes seconds to convert.
    if (found.kind == "pt" && element_count(listed.shape) > 1 << 16 && element_count(listed.shape) <= 1 << 29)
      return 0;
    const Tensor tensor = load_from(file, source, options);
    touch(tensor);
    if (!options.format && options.read.empty()) require_agreement(listed, tensor);
  } catch (const InputError&) {
    return 0;  // Any other exception is a finding.
  }
  return 0;
}
