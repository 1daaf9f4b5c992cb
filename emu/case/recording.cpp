#include "case/recording.hpp"

#include <algorithm>

#include "io/json.hpp"
#include "io/safetensors.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"
#include "unit/select.hpp"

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

Recording::Provenance read_provenance(const Json& json) {
  Recording::Provenance provenance{.origin = string_field(json, "origin"),
                                   .device = string_field(json, "device"),
                                   .source = string_field(json, "source"),
                                   .method = string_field(json, "method")};
  if (provenance.origin != "gpu" && provenance.origin != "model") {
    fail("has origin '{}'; it must be gpu or model", printable(provenance.origin));
  }
  return provenance;
}

// Ignoring a field or a tensor would replay some other computation.
void require_understood(const Json& description, const Safetensors& file) {
  const std::vector<std::string> known = split(
      "op arch instruction a_format b_format acc_format out_format transpose_a transpose_b a b acc_init d",
      ' ');
  std::vector<std::string> present = file.keys();
  for (const auto& item : description.items()) present.push_back(item.key());
  for (const std::string& name : present) {
    if (std::ranges::count(known, name) == 0) fail("'{}' is not modelled", printable(name));
  }
}

void read_gemm(const Json& description, const Safetensors& file, Recording& recording) {
  const auto flag = [&](const std::string& key) {
    return description.contains(key) && bool_field(description, key);
  };
  GemmOptions options{.arch = string_field(description, "arch"),
                      .instruction = string_field(description, "instruction"),
                      .transpose_a = flag("transpose_a"),
                      .transpose_b = flag("transpose_b")};
  const std::string a_name = string_field(description, "a_format");
  const std::string b_name = string_field(description, "b_format");
  const std::string acc_name = string_field(description, "acc_format");
  const std::string out_name = string_field(description, "out_format");
  try {
    require_understood(description, file);
    options.acc_format = parse_format(acc_name);
    options.out_format = parse_format(out_name);
    (void)select_instruction(options.arch, options.instruction, parse_format(a_name), parse_format(b_name),
                             options.acc_format);
  } catch (const InputError& error) {
    recording.not_modelled = error.what();
    return;
  }
  if (file.contains("acc_init")) options.acc_init = file.tensor("acc_init");
  recording.gemm = {.a = interpret(file.tensor("a"), parse_format(a_name)),
                    .b = interpret(file.tensor("b"), parse_format(b_name)),
                    .options = options};
}

}  // namespace

Recording read_recording(const std::string& path) {
  const InputFile input = InputFile::map(path);
  if (!is_safetensors(input.bytes)) fail("is not a recording; tools/import converts published data into one");
  const Safetensors file(input);
  const std::string& version = metadata_field(file, "lastbit_recording");
  if (version != recording_version) {
    fail("is a recording of version {}, and this lastbit reads version {}; upgrade lastbit",
         printable(version), recording_version);
  }
  const Json description = parse_json_object(metadata_field(file, "case"));
  Recording recording{.op = string_field(description, "op"),
                      .provenance = read_provenance(parse_json_object(metadata_field(file, "provenance"))),
                      .output = file.tensor("d")};
  if (recording.op == "mma" || recording.op == "gemm") {
    read_gemm(description, file, recording);
  } else {
    recording.not_modelled = fmt::format("the operation '{}' is not modelled", printable(recording.op));
  }
  return recording;
}

}  // namespace lastbit::internal
