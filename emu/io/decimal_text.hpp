// Tables of numbers: CSV, numpy.savetxt and the CUTLASS profiler's .mat.
#pragma once

#include "io/contents.hpp"
#include "io/input_file.hpp"
#include "io/read_words.hpp"

namespace lastbit::internal {

/// Values in `options.format`, or without one in f64; or unsigned words, if the numbers are bit patterns.
[[nodiscard]] FileContents text_contents(const InputFile& file, const LoadOptions& options,
                                         const ReadWords& words);

}  // namespace lastbit::internal
