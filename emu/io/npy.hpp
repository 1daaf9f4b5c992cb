// NumPy's .npy files, and the zip archives of them that it calls .npz.
#pragma once

#include "io/contents.hpp"
#include "io/input_file.hpp"
#include "io/output_file.hpp"

namespace lastbit::internal {

[[nodiscard]] bool is_npy(std::string_view bytes);
/// Types that NumPy does not name (`V1`, `V2`, `f1`) come back as unsigned integers.
[[nodiscard]] FileContents npy_contents(const InputFile& file);
[[nodiscard]] FileContents npz_contents(const InputFile& file);
void write_npy(OutputFile& file, const Tensor& tensor);

}  // namespace lastbit::internal
