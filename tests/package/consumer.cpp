#include <iostream>
#include <lastbit/lastbit.hpp>
#include <lastbit/values.hpp>

int main() try {
  using lastbit::Tensor;
  const Tensor a = Tensor::from_values(lastbit::formats::e4m3, {1, 2}, {448, 0.125});
  const Tensor b = Tensor::from_values(lastbit::formats::e4m3, {2, 1}, {448, 1});
  lastbit::save("d.npy", lastbit::gemm(a, b, {.arch = "h100"}));
  const Tensor d = lastbit::load("d.npy");
  const lastbit::Report report = lastbit::check_gemm(a, b, d, {.arch = "h100"});
  std::cout << d.value(0) << ' ' << lastbit::to_string(report.verdict) << ' ' << log2(lastbit::bf16(1024))
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
