#pragma once

#include <string>
#include <vector>

namespace lastbit::internal {

using Row = std::vector<std::string>;

/// Lines up the columns. Each letter of `alignment` is `l` or `r`; columns beyond it go left.
[[nodiscard]] std::string table_text(const std::vector<Row>& rows, std::string_view alignment = {},
                                     std::string_view indent = {});

}  // namespace lastbit::internal
