#include "lastbit/profile.hpp"

#include <algorithm>
#include <charconv>
#include <vector>

#include "format/names.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

constexpr std::string_view vendor_names = "none cuda hip torch ml_dtypes onnx intel";

// The versions that we know something of. One outside them is refused, not taken for the nearest.
struct KnownVersions {
  Vendor vendor;
  std::array<int, 2> first;
  std::array<int, 2> last;
  std::string_view text;
};

constexpr std::array<KnownVersions, 5> known_versions{{
    {Vendor::cuda, {13, 0}, {13, 0}, "13.0"},
    {Vendor::hip, {2024, 0}, {2024, 0}, "2024, the year of the older source"},
    {Vendor::torch, {2, 1}, {2, 13}, "2.1 to 2.13"},
    {Vendor::ml_dtypes, {0, 5}, {0, 7}, "0.5 to 0.7"},
    {Vendor::onnx, {19, 0}, {25, 0}, "the opsets 19 to 25"},
}};

std::array<int, 2> parse_version(std::string_view text, Vendor vendor) {
  const std::string_view name = internal::choice_name(vendor, vendor_names);
  const auto* known = std::ranges::find(known_versions, vendor, &KnownVersions::vendor);
  if (known == known_versions.end()) internal::fail("profile {} has no versions; leave out the @", name);
  const std::vector<std::string> parts = internal::split(text, '.');
  std::array<int, 3> numbers{};  // A patch level is allowed, and changes nothing.
  bool valid = parts.size() <= numbers.size();
  for (std::size_t i = 0; valid && i < parts.size(); ++i) {
    const char* end = parts[i].data() + parts[i].size();
    const auto parsed = std::from_chars(parts[i].data(), end, numbers.at(i));
    valid = parsed.ec == std::errc{} && parsed.ptr == end && numbers.at(i) >= 0;
  }
  const std::array version{numbers[0], numbers[1]};
  if (!valid || version < known->first || version > known->last) {
    internal::fail("version '{}' of {} is not known; choose {}, or leave it out for the newest known",
                   internal::printable(text), name, known->text);
  }
  return version;
}

}  // namespace

Profile parse_profile(std::string_view name) {
  const std::size_t at = name.find('@');
  std::string vendor = internal::lowercase(name.substr(0, at));
  if (vendor == "pytorch") vendor = "torch";
  Profile profile{.vendor = internal::parse_choice<Vendor>(vendor, vendor_names, "profile")};
  if (at != std::string_view::npos) profile.version = parse_version(name.substr(at + 1), profile.vendor);
  return profile;
}

std::string to_string(const Profile& profile) {
  std::string name(internal::choice_name(profile.vendor, vendor_names));
  if (!profile.version) return name;
  const auto [major, minor] = *profile.version;
  return minor == 0 ? fmt::format("{}@{}", name, major) : fmt::format("{}@{}.{}", name, major, minor);
}

Evidence evidence_of(const Profile& profile) {
  const auto published = [](const char* source) {
    return Evidence{.level = Evidence::Level::published, .source = source};
  };
  switch (profile.vendor) {
    case Vendor::cuda: return published("PTX ISA 9.1 and the host code of the CUDA 13.0 headers");
    case Vendor::hip: return published("the software path of HIP's fp8 header; never compared with a GPU");
    case Vendor::torch:
      return published(profile.is_before(2, 13)
                           ? "PyTorch 2.13 on an x86 CPU, and torchao's account of older versions"
                           : "PyTorch 2.13 on an x86 CPU, for contiguous tensors");
    case Vendor::ml_dtypes: return published("ml_dtypes and NumPy on an x86 CPU");
    case Vendor::onnx:
      return published("the ONNX operator specification, which leaves the bits of a NaN open");
    case Vendor::intel:
      return published(
          "Intel's vISA documents, which leave the bits of a NaN open; never compared with a GPU");
    case Vendor::none: break;
  }
  return published("IEEE 754, with lastbit's own choice of NaN");
}

}  // namespace lastbit
