#include "hunt/probe/side.hpp"

#include <fmt/core.h>

#include "diagnose/words.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::probing {

std::int64_t Side::size() const { return element_count(shape); }

std::string Side::element_text(std::int64_t index) const { return name + bracketed(unflatten(index, shape)); }

std::vector<std::vector<bool>> Side::box_of(const std::vector<std::int64_t>& indices) const {
  std::vector<std::vector<bool>> box;
  box.reserve(shape.size());
  for (const std::int64_t extent : shape) box.emplace_back(extent);
  for (std::int64_t index : indices) {
    for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
      box[axis][index % shape[axis]] = true;
  }
  return box;
}

std::string Side::box_text(const std::vector<std::int64_t>& indices) const {
  const std::vector<std::vector<bool>> box = box_of(indices);
  std::vector<std::string> parts;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<std::int64_t> positions;
    for (std::int64_t i = 0; i < shape[axis]; ++i) {
      if (box[axis][i]) positions.push_back(i);
    }
    if (std::ssize(positions) < shape[axis])
      parts.push_back(axes[axis] + " = " + diagnose::runs_text(positions));
  }
  return join(parts, "; ");
}

std::string Side::outputs_text(const std::vector<std::int64_t>& indices) const {
  if (std::ssize(indices) == size()) return "every output";
  const std::string box = box_text(indices);
  return fmt::format("{} ({})", counted(std::ssize(indices), "output"),
                     box.empty() ? "the first is " + bracketed(unflatten(indices[0], shape)) : box);
}

}  // namespace lastbit::internal::probing
