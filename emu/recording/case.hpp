// One computation and its inputs. docs/recordings.md describes the stored form.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

/// Formats are names, since a case may have some that the model lacks.
struct CaseTensor {
  std::string format{};
  Shape shape{};
  std::string fill{};  ///< A recipe of fill.hpp; empty if the elements are stored.
  std::int64_t seed = 0;
  std::string crc32{};  ///< Empty if it is not known.
};

using Setting = std::variant<bool, std::int64_t, double, std::string, Shape>;

struct Case {
  std::string name{};
  std::string op{};      ///< `mma`, `gemm`, `conv`, `attention`, `op`, `cast`, `quantize` or `launch`.
  std::string runner{};  ///< What runs it on a GPU: see docs/capture.md.
  std::string arch{};    ///< Where it ran. A case of a suite has none,
  std::int64_t min_sm =
      0;  ///< but has the compute capabilities that can run it, as 90 for 9.0; 0 for no limit.
  std::int64_t max_sm = 0;
  std::string instruction{};
  std::map<std::string, Setting> settings{};  ///< Every other field.
  std::map<std::string, CaseTensor> inputs{};
  CaseTensor output{};
};

/// Throws InputError for damaged JSON or a newer version.
[[nodiscard]] Case parse_case(std::string_view text);
/// On one line.
[[nodiscard]] std::string case_json(const Case& description);

/// The CRC-32 of the elements in row-major order, as eight hexadecimal digits.
[[nodiscard]] std::string crc32_of(const Tensor& tensor);
/// Throws InputError if the operand has a digest, and another.
void require_digest(const Tensor& tensor, const CaseTensor& operand);

/// The bit patterns that an operand's fill and seed give, as unsigned integers.
[[nodiscard]] Tensor filled(const CaseTensor& operand);

}  // namespace lastbit::internal
