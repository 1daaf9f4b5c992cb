#include "recording/recording.hpp"

#include <algorithm>
#include <filesystem>

#include "io/json.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view recording_version = "1";

const std::string& metadata_field(const Safetensors& file, const std::string& key) {
  const auto found = file.metadata().find(key);
  if (found == file.metadata().end()) {
    fail("is not a recording: its metadata lacks '{}'; see docs/recordings.md", key);
  }
  return found->second;
}

Safetensors open_recording(const std::string& path) {
  const InputFile input = InputFile::map(path);
  if (path.ends_with(".tar.xz")) fail("is an archive; unpack it with `tar xf`, and name the folder");
  if (!is_safetensors(input.bytes)) fail("is not a recording; tools/import converts published data into one");
  Safetensors file(input);
  const std::string& version = metadata_field(file, "lastbit_recording");
  if (version != recording_version) {
    fail("is a recording of version {}, and this lastbit reads version {}; upgrade lastbit",
         printable(version), recording_version);
  }
  return file;
}

Recording::Provenance read_provenance(const Json& json) {
  Recording::Provenance provenance{.origin = string_field(json, "origin"),
                                   .device = string_field(json, "device"),
                                   .source = string_field(json, "source"),
                                   .method = string_field(json, "method")};
  if (provenance.origin != "gpu" && provenance.origin != "model") {
    fail("has origin '{}'; it must be gpu or model", printable(provenance.origin));
  }
  if (const auto algorithm = json.find("algorithm"); algorithm != json.end() && algorithm->is_object()) {
    for (const auto& [key, value] : algorithm->items()) {
      if (value.is_number_integer()) provenance.algorithm[key] = value.get<std::int64_t>();
    }
  }
  return provenance;
}

std::vector<std::string> recordings_under(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> found;
  for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == recording_extension) found.push_back(entry->path().string());
  }
  if (error) fail("{}: cannot search it: {}", path, error.message());
  if (found.empty()) {
    fail("{}: holds no {} recording; convert published data first, with tools/import/import_recordings.py",
         path, recording_extension);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace

Recording::Recording(const std::string& path)
    : file_(open_recording(path)),
      description_(parse_case(metadata_field(file_, "case"))),
      provenance_(read_provenance(parse_json_object(metadata_field(file_, "provenance")))) {
  if (!file_.contains("d") && description_.output.crc32.empty()) {
    fail("has neither an output 'd' nor its digest; record it again");
  }
}

std::vector<std::string> Recording::input_names() const {
  std::vector<std::string> names = file_.keys();
  std::erase(names, "d");
  for (const auto& entry : description_.inputs) add_once(names, entry.first);
  std::ranges::sort(names);
  return names;
}

Tensor Recording::input(const std::string& name) const {
  const auto found = description_.inputs.find(name);
  if (found == description_.inputs.end()) return file_.tensor(name);
  const CaseTensor& operand = found->second;
  return about(fmt::format("input '{}'", printable(name)), [&] {
    Tensor tensor = operand.fill.empty() ? file_.tensor(name) : filled(operand);
    require_digest(tensor, operand);
    return tensor;
  });
}

std::optional<Tensor> Recording::output() const {
  if (!file_.contains("d")) return std::nullopt;
  return file_.tensor("d");
}

Shape Recording::output_shape() const {
  return file_.contains("d") ? file_.tensor("d").shape() : description_.output.shape;
}

void Recording::write_digest_only(const std::string& path, const Tensor& output) const {
  Json description = parse_json_object(file_.metadata().at("case"));
  description["output"] = {
      {"format", description_.output.format}, {"shape", output.shape()}, {"crc32", crc32_of(output)}};
  std::map<std::string, std::string> metadata = file_.metadata();
  metadata["case"] = description.dump();
  std::map<std::string, Tensor> stored;
  for (const std::string& key : file_.keys()) {
    if (key != "d") stored[key] = file_.tensor(key);
  }
  OutputFile file(path);
  write_safetensors(file, stored, metadata);
  file.commit();
}

std::vector<std::string> find_recordings(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    const std::vector<std::string> found = recordings_under(path);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

}  // namespace lastbit::internal
