// Probes as files, for a kernel that runs elsewhere.
#include <filesystem>

#include "hunt/probe/probe_set.hpp"
#include "io/input_file.hpp"
#include "io/json.hpp"
#include "io/output_file.hpp"
#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "support/interrupt.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace internal::probing {
namespace {

// The manifest holds only the options, so the version stands for the inputs that they give.
constexpr std::int64_t manifest_version = 1;
constexpr std::string_view manifest_name = "probes.json";

std::string probe_file(std::int64_t call, std::string_view name, bool raw) {
  return fmt::format("{:04}.{}.{}", call, name, raw ? "bin" : "npy");
}

OrderedJson write_inputs(const std::filesystem::path& folder, ProbeOptions options, const ProbeSet& probes,
                         bool raw, std::vector<std::filesystem::path>& written) {
  OrderedJson manifest{{"lastbit_probes", manifest_version}, {"op", options.op}};
  for (const Option& row : probe_options(options)) {
    if (const std::string value = row.print(); !value.empty()) manifest["options"][row.keyword()] = value;
  }
  manifest["output_shape"] = probes.result;
  for (std::int64_t call = 0; call < probes.calls; ++call) {
    Interruptible::poll();
    const std::vector<Tensor> inputs = probes.inputs(call);
    std::vector<std::string> files;
    files.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      files.push_back(probe_file(call, probes.names[i], raw));
      save(written.emplace_back(folder / files.back()), inputs[i]);
      manifest["inputs"][probes.names[i]] = {{"format", inputs[i].format().name},
                                             {"shape", inputs[i].shape()}};
    }
    manifest["calls"].push_back({{"inputs", files}, {"output", probe_file(call, "got", raw)}});
  }
  return manifest;
}

ProbeSet probes_of_manifest(const std::string& path) {
  const InputFile file = InputFile::map(path);
  if (file.bytes.size() > 1 << 22) fail("is too large for a manifest of probes");
  const Json manifest = parse_json_object(file.bytes);
  if (const std::int64_t version = count_field(manifest, "lastbit_probes"); version != manifest_version)
    fail("has version {}, but this lastbit reads {}; use the lastbit that wrote it", version,
         manifest_version);
  ProbeOptions options{.op = string_field(manifest, "op")};
  const Options rows = probe_options(options);
  const Json& stated = object_field(manifest, "options");
  for (const auto& entry : stated.items()) {
    const Option* row = find_option(rows, entry.key());
    if (row == nullptr) fail("has the unknown option '{}'; write the probes again", printable(entry.key()));
    row->set(string_field(stated, entry.key()));
  }
  ProbeSet probes = make_probes(options);
  const auto calls = manifest.find("calls");
  if (calls == manifest.end() || std::cmp_not_equal(calls->size(), probes.calls))
    fail("does not list the {} that its options give; write the probes again", counted(probes.calls, "call"));
  return probes;
}

}  // namespace
}  // namespace internal::probing

std::int64_t write_probes(const std::string& folder, const ProbeOptions& options, bool raw) {
  using namespace internal;
  namespace fs = std::filesystem;
  const probing::ProbeSet probes = probing::make_probes(options);
  if (raw && !probes.out_format) fail("a raw output does not say what it holds; give --out-format too");
  std::error_code error;
  const bool is_new = fs::create_directory(folder, error);
  if (error) fail("{}: cannot make this folder: {}", printable(folder, 200), error.message());
  // An output that was left from other probes would be read as an answer to these.
  if (!fs::is_empty(folder, error)) fail("{}: is not empty; name a new folder", printable(folder, 200));
  std::vector<fs::path> written;
  try {
    const OrderedJson manifest = probing::write_inputs(folder, options, probes, raw, written);
    write_file(fs::path(folder) / probing::manifest_name, json_text(manifest));
  } catch (...) {
    for (const fs::path& path : written) fs::remove(path, error);
    if (is_new) fs::remove(folder, error);
    throw;
  }
  return probes.calls;
}

ProbeResult read_probes(const std::string& folder) {
  using namespace internal;
  namespace fs = std::filesystem;
  const fs::path manifest = fs::path(folder) / probing::manifest_name;
  std::error_code error;
  if (!fs::exists(manifest, error))
    fail("{}: is missing; name a folder that `lastbit probe` has written", printable(manifest.string(), 200));
  const probing::ProbeSet probes =
      about(manifest.string(), [&] { return probing::probes_of_manifest(manifest); });

  std::vector<fs::path> paths;
  std::vector<std::string> missing;
  for (std::int64_t call = 0; call < probes.calls; ++call) {
    const fs::path npy = fs::path(folder) / probing::probe_file(call, "got", false);
    const fs::path raw = fs::path(folder) / probing::probe_file(call, "got", true);
    const bool is_raw = fs::exists(raw, error);
    if (is_raw && fs::exists(npy, error))
      fail("{} and {} are both there; remove one", npy.string(), raw.string());
    if (!is_raw && !fs::exists(npy, error)) missing.push_back(npy.stem());
    paths.push_back(is_raw ? raw : npy);
  }
  if (!missing.empty()) {
    fail("{}: lacks {} of the {} outputs, first {}.npy or .bin; run the kernel on each call that {} lists",
         folder, missing.size(), probes.calls, missing[0], probing::manifest_name);
  }
  std::vector<probing::Answer> answers;
  answers.reserve(paths.size());
  for (const fs::path& path : paths) {
    Interruptible::poll();
    const bool is_raw = path.extension() == ".bin";
    if (is_raw && !probes.out_format)
      fail("{}: a raw output does not say what it holds; save .npy, or write the probes with --out-format",
           path.string());
    const Tensor got =
        load(path, is_raw ? LoadOptions{.format = probes.out_format, .shape = probes.result, .read = "raw"}
                          : LoadOptions{});
    answers.push_back(about(path.string(), [&] { return probing::answer_of(got, probes); }));
  }
  return probes.read(answers);
}

}  // namespace lastbit
