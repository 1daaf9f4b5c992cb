// Dumps of memory, which say nothing about themselves.
#pragma once

#include "io/contents.hpp"
#include "io/input_file.hpp"
#include "io/read_words.hpp"

namespace lastbit::internal {

/// Unsigned words of the size of `options.format`.
[[nodiscard]] FileContents raw_contents(const InputFile& file, const LoadOptions& options,
                                        const ReadWords& words);

}  // namespace lastbit::internal
