#pragma once

#include "io/input_file.hpp"
#include "io/output_file.hpp"

namespace lastbit::internal {

[[nodiscard]] bool is_npy(std::string_view bytes);
/// Types that NumPy does not name (`V1`, `V2`, `f1`) come back as unsigned integers.
[[nodiscard]] Tensor read_npy(const InputFile& file);
void write_npy(OutputFile& file, const Tensor& tensor);

}  // namespace lastbit::internal
