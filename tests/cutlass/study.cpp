// Holds CUTLASS's GEMMs on the executor against `gemm`, in every bit and in time. See docs/cutlass.md.
// Takes the PTX files of sm80.cu and of sm90.cu.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <fstream>
#include <sstream>

#include "lastbit/gemm.hpp"
#include "lastbit/generate.hpp"
#include "products.hpp"

namespace lastbit::cutlass_study {
namespace {

template <typename Word>
std::span<const Word> words_of(const Tensor& tensor) {
  return {reinterpret_cast<const Word*>(tensor.data()), static_cast<std::size_t>(tensor.size())};
}

template <typename Work>
double cpu_seconds(const Work& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

struct Kernel {
  std::string arch;
  std::string preset;
  std::int64_t k_tile;
  ptx::Run (*run)(const ptx::Module&, const Product&);
  ptx::Module module;
};

ptx::Module module_in(const char* path, std::string_view arch) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return {text.str(), arch};
}

// The times are the best of the repeats.
bool agrees(const Kernel& kernel, Product product, Pattern pattern, int repeats = 1) {
  const auto [a, b] = generate_gemm(formats::f16, formats::f16, {product.m, product.n, product.k},
                                    {.pattern = pattern, .seed = 1});
  const Tensor rows = a.copy();
  const Tensor columns = b.transposed().copy();
  const Tensor c = generate(formats::f32, {product.m, product.n}, {.pattern = Pattern::normal, .seed = 2});
  std::vector<float> d(c.size());
  product.a = words_of<std::uint16_t>(rows);
  product.b = words_of<std::uint16_t>(columns);
  product.c = words_of<float>(c);
  product.d = d;
  GemmOptions options{
      .arch = kernel.arch, .kernel = kernel.preset, .alpha = product.alpha, .threads = product.threads};
  options.schedule.k_tile = kernel.k_tile;
  if (product.slices > 1) options.schedule.split_k = product.slices;
  if (product.beta != 0) {
    options.beta = product.beta;
    options.c = c;
    // Without a bias, nvcc 13.0 fuses alpha in both kernels, where the preset cutlass3 assumes beta.
    options.schedule.epilogue = Schedule::Epilogue::fma_alpha;
  }
  ptx::Run run;
  Tensor want;
  double executor = 1e9;
  double direct = 1e9;
  for (int i = 0; i < repeats; ++i) {
    executor = std::min(executor, cpu_seconds([&] { run = kernel.run(kernel.module, product); }));
    direct = std::min(direct, cpu_seconds([&] { want = gemm(a, b, options); }));
  }
  const Tensor got = Tensor::view(d.data(), formats::f32, want.shape());
  std::int64_t mismatches = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) mismatches += got.bits(i) != want.bits(i) ? 1 : 0;
  fmt::print("{} {}x{}x{} {}, alpha {}, beta {}, split {}: {} mismatches, {}", kernel.arch, product.m,
             product.n, product.k, to_string(pattern), product.alpha, product.beta, product.slices,
             mismatches, run.grade());
  if (repeats > 1) fmt::print("; {:.0f} ms, {:.1f} times gemm", 1000 * executor, executor / direct);
  fmt::print("\n");
  return mismatches == 0;
}

int failures_of(const Kernel& kernel) {
  std::vector<bool> passed{
      agrees(kernel, {.m = 200, .n = 136, .k = 328}, Pattern::cancellation),
      agrees(kernel, {.m = 200, .n = 136, .k = 328}, Pattern::subnormals),
      agrees(kernel, {.m = 384, .n = 264, .k = 136, .alpha = 0.3F, .beta = 1.7F, .threads = 3},
             Pattern::normal),
      agrees(kernel, {.m = 512, .n = 512, .k = 512}, Pattern::normal, 7)};
  if (kernel.arch == "sm80")
    passed.push_back(
        agrees(kernel, {.m = 136, .n = 128, .k = 768, .slices = 3, .threads = 2}, Pattern::normal));
  return static_cast<int>(std::ranges::count(passed, false));
}

}  // namespace
}  // namespace lastbit::cutlass_study

int main(int argc, char** argv) {
  using namespace lastbit::cutlass_study;
  try {
    if (argc != 3) throw lastbit::InputError("give the PTX files of sm80.cu and of sm90.cu");
    int failures = failures_of({"sm80", "cutlass2", 32, run_on_sm80, module_in(argv[1], "sm80")});
    failures += failures_of({"sm90", "cutlass3", 64, run_on_sm90, module_in(argv[2], "sm90")});
    return failures == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
