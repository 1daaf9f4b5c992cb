// The golden corpus: named sets of seeded vectors, whose digests are frozen. See docs/golden.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lastbit/generate.hpp"
#include "lastbit/path.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::internal {

using NamedTensors = std::map<std::string, Tensor>;

struct VectorSet {
  std::string name{};     ///< Its first part names its file: `cast/f32/e4m3/rne/saturate`.
  std::string command{};  ///< That computes the outputs from the exported inputs, less `lastbit` and `-o`.
  Evidence evidence{};
  /// The seed is 0 in the corpus. Sets of the same formats and shapes have the same inputs.
  std::function<NamedTensors(std::uint64_t seed)> inputs{};
  std::function<NamedTensors(const NamedTensors& inputs, Path path)> outputs{};
};

/// Made from the tables of units, kernels, formats and operations, so a new row is a new set.
[[nodiscard]] std::vector<VectorSet> vector_sets();
void add_product_sets(std::vector<VectorSet>& sets);
void add_elementwise_sets(std::vector<VectorSet>& sets);

/// One tensor from each pattern, stacked along a new first axis.
[[nodiscard]] Tensor stack_patterns(std::uint64_t seed, const std::function<Tensor(GenerateOptions)>& make);

struct CorpusDifferences {
  std::int64_t same = 0;
  std::vector<std::string> outputs_changed{};
  std::vector<std::string> inputs_changed{};
  std::vector<std::string> gone{};      ///< In the folder, but not in this program.
  std::vector<std::string> unlisted{};  ///< The other way round.
};

/// Throws InputError if the folder has no corpus, or a damaged or newer one.
[[nodiscard]] CorpusDifferences verify_corpus(const std::string& folder, Path path, int threads);
/// Returns the number of sets.
std::size_t regenerate_corpus(const std::string& folder, Path path, int threads);

/// Writes each tensor as NAME.npy and as NAME.hex for `$readmemh`, and says in about.txt what they are.
void export_vectors(const VectorSet& set, std::uint64_t seed, const std::string& folder);

}  // namespace lastbit::internal
