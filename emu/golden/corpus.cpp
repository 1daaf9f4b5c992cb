#include "golden/corpus.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <boost/crc.hpp>
#include <cerrno>
#include <system_error>

#include "inputs/patterns.hpp"
#include "io/input_file.hpp"
#include "io/output_file.hpp"
#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "support/held_signals.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view corpus_family = "# lastbit.golden/";
constexpr std::string_view corpus_tag = "# lastbit.golden/1";
constexpr std::string_view corpus_heading =
    "# Made by the model, not by a GPU. Each line: a set of vectors, the CRC-32 of its inputs, that of its "
    "outputs.";

struct SetDigests {
  std::string inputs;
  std::string outputs;
};

std::string digest_in_name_order(const NamedTensors& tensors) {
  boost::crc_32_type crc;
  for (const auto& entry : tensors) {
    const Tensor packed = entry.second.is_contiguous() ? entry.second : entry.second.copy();
    crc.process_bytes(packed.data(), packed.size() * packed.format().bytes());
  }
  return fmt::format("{:08x}", crc.checksum());
}

std::vector<SetDigests> compute_digests(const std::vector<VectorSet>& sets, Path path, int threads) {
  std::vector<SetDigests> digests(sets.size());
  parallel_for(std::ssize(sets), threads, [&]() -> Task {
    return [&](std::int64_t i) {
      digests[i] = about(sets[i].name, [&]() -> SetDigests {
        const NamedTensors inputs = sets[i].inputs(0);
        return {digest_in_name_order(inputs), digest_in_name_order(sets[i].outputs(inputs, path))};
      });
    };
  });
  return digests;
}

std::string corpus_file(const std::string& folder, const VectorSet& set) {
  return fmt::format("{}/{}.txt", folder, set.name.substr(0, set.name.find('/')));
}

void read_digests(const std::string& path, std::map<std::string, SetDigests>& digests) {
  std::string text(InputFile::map(path).bytes);
  std::erase(text, '\r');
  const std::vector<std::string> lines = split(text, '\n');
  if (!text.starts_with(corpus_family))
    fail("it is no file of a golden corpus; name the folder golden/model");
  if (lines[0] != corpus_tag) fail("it was written by a newer lastbit; upgrade this one");
  for (std::size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].empty() || lines[i][0] == '#') continue;
    const std::vector<std::string> words = split(lines[i], ' ');
    if (words.size() != 3 || !digests.try_emplace(words[0], words[1], words[2]).second) {
      fail("line {} is not a new name and two digests; restore the file", i + 1);
    }
  }
}

void make_output_folder(const std::string& folder) {
  if (mkdir(folder.c_str(), 0777) == 0 || errno == EEXIST) return;
  fail("cannot make the folder {}: {}", printable(folder, 200), std::generic_category().message(errno));
}

// One line for each position of the leading axes.
std::string readmemh_text(const Tensor& tensor, const std::string& heading) {
  constexpr std::int64_t longest_line = 256;
  const std::int64_t last = tensor.shape().back();
  const std::int64_t line = tensor.rank() > 1 && last <= longest_line ? last : 1;
  std::string text = heading;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    text += hex_code(tensor.bits(i), tensor.format()) + ((i + 1) % line == 0 ? '\n' : ' ');
  }
  return text;
}

}  // namespace

std::vector<VectorSet> vector_sets() {
  std::vector<VectorSet> sets;
  add_product_sets(sets);
  add_elementwise_sets(sets);
  std::ranges::sort(sets, {}, &VectorSet::name);
  return sets;
}

Tensor stack_patterns(std::uint64_t seed, const std::function<Tensor(GenerateOptions)>& make) {
  // Listed here, so that a new pattern changes no digest.
  using enum Pattern;
  constexpr std::array patterns{normal,     edges,    ties,     cancellation,
                                subnormals, overflow, specials, every_code};
  Tensor stack;
  std::int64_t filled = 0;
  for (const Pattern pattern : patterns) {
    const Tensor part =
        make({.pattern = pattern, .seed = part_seed(seed, static_cast<std::uint64_t>(pattern))});
    if (filled == 0) {
      Shape shape = part.shape();
      shape.insert(shape.begin(), std::ssize(patterns));
      stack = Tensor(part.format(), shape);
    }
    for_each_chunk(part, [&](std::int64_t first, auto codes) { write_codes(stack, filled + first, codes); });
    filled += part.size();
  }
  return stack;
}

CorpusDifferences verify_corpus(const std::string& folder, Path path, int threads) {
  const std::vector<VectorSet> sets = vector_sets();
  std::vector<std::string> files;
  for (const VectorSet& set : sets) add_once(files, corpus_file(folder, set));
  std::map<std::string, SetDigests> frozen;
  for (const std::string& file : files) about(printable(file, 200), [&] { read_digests(file, frozen); });

  const std::vector<SetDigests> digests = compute_digests(sets, path, threads);
  CorpusDifferences differences;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    const auto entry = frozen.extract(sets[i].name);
    if (entry.empty()) {
      differences.unlisted.push_back(sets[i].name);
    } else if (entry.mapped().inputs != digests[i].inputs) {
      differences.inputs_changed.push_back(sets[i].name);
    } else if (entry.mapped().outputs != digests[i].outputs) {
      differences.outputs_changed.push_back(sets[i].name);
    } else {
      ++differences.same;
    }
  }
  for (const auto& entry : frozen) differences.gone.push_back(printable(entry.first));
  return differences;
}

std::size_t regenerate_corpus(const std::string& folder, Path path, int threads) {
  const std::vector<VectorSet> sets = vector_sets();
  const std::vector<SetDigests> digests = compute_digests(sets, path, threads);
  std::map<std::string, std::string> texts;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    std::string& text = texts[corpus_file(folder, sets[i])];
    if (text.empty()) text = fmt::format("{}\n{}\n", corpus_tag, corpus_heading);
    text += fmt::format("{} {} {}\n", sets[i].name, digests[i].inputs, digests[i].outputs);
  }
  const HeldSignals held;  // A part of the files would pass for the whole.
  make_output_folder(folder);
  for (const auto& entry : texts) OutputFile::require_writable(entry.first);
  for (const auto& [file, text] : texts) write_file(file, text);
  return sets.size();
}

void export_vectors(const VectorSet& set, std::uint64_t seed, const std::string& folder) {
  const NamedTensors inputs = set.inputs(seed);
  const NamedTensors outputs = set.outputs(inputs, Path::tuned);
  std::string summary = fmt::format(
      "schema: lastbit.vectors/1\nset: {}\nseed: {}\norigin: the model, not a GPU\nevidence: {}: {}\n"
      "command: lastbit {}\n",
      set.name, seed, to_string(set.evidence.level), set.evidence.source, set.command);
  const HeldSignals held;  // A part of the files would pass for the whole.
  make_output_folder(folder);
  for (const auto& [role, tensors] : {std::pair("input", inputs), std::pair("output", outputs)}) {
    for (const auto& [name, tensor] : tensors) {
      const std::string line =
          fmt::format("{}: {} {} {}, {} words of {} bits, the last axis fastest\n", role, name,
                      bracketed(tensor.shape()), tensor.format().name, tensor.size(), tensor.format().bits());
      summary += line;
      const std::string stem = fmt::format("{}/{}", folder, name);
      save(stem + ".npy", tensor);
      write_file(stem + ".hex",
                 readmemh_text(tensor, fmt::format("// {}, from lastbit's model\n// {}", set.name, line)));
    }
  }
  write_file(folder + "/about.txt", summary);
}

}  // namespace lastbit::internal
