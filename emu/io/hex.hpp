// Bit patterns as hex words, as Verilog's $readmemh takes them.
#pragma once

#include "io/contents.hpp"
#include "io/input_file.hpp"
#include "io/read_words.hpp"

namespace lastbit::internal {

/// Unsigned words of the size of `options.format`, or without one of the longest word.
[[nodiscard]] FileContents hex_contents(const InputFile& file, const LoadOptions& options,
                                        const ReadWords& words);

}  // namespace lastbit::internal
