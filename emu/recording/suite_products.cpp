#include "recording/suite_products.hpp"

#include <fmt/core.h>

namespace lastbit::internal {

Case kernel_case(const std::string& op, const Runs& runs, const std::string& label,
                 const Settings& settings) {
  const bool fp8 = runs.a.starts_with('e');
  return {.name = fmt::format("{}.{}.{}.{}.{}.{}", runs.runner, op, runs.out, runs.a, runs.b, label),
          .op = op,
          .runner = runs.runner,
          .min_sm = fp8                                  ? 89
                    : runs.a == "f16" || runs.a == "f32" ? 75
                                                         : 80,
          .settings = settings};
}

Case gemm_case(const Runs& runs, const std::string& label, std::array<std::int64_t, 3> sizes,
               Settings settings, const std::string& fill) {
  const auto [m, n, k] = sizes;
  const bool transposed = std::get<bool>(settings.try_emplace("transpose_b", true).first->second);
  Case one = kernel_case("gemm", runs, fmt::format("{}x{}x{}{}", m, n, k, label), settings);
  one.inputs = {{"a", {runs.a, {m, k}, fill}}, {"b", {runs.b, transposed ? Shape{n, k} : Shape{k, n}, fill}}};
  one.output = {runs.out, {m, n}};
  return one;
}

}  // namespace lastbit::internal
