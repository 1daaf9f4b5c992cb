#include "ptx/scalar/lanewise.hpp"

#include <algorithm>

namespace lastbit::ptx {

Handler lanewise(Kernel compute, Reg target, const std::vector<Reg>& sources) {
  std::array<Reg, most_sources> from{};
  std::ranges::copy(sources, from.begin());
  const bool overlaps = std::ranges::count(sources, target.row, &Reg::row) != 0;
  return [=](Warp& warp, Mask active) -> Mask {
    const Sources in{warp.row(from[0]), warp.row(from[1]), warp.row(from[2]), warp.row(from[3])};
    if (active == all_lanes && !overlaps) {
      compute(warp.row(target), in);
    } else {
      Row out;
      compute(&out, in);
      warp.write(target, active, &out);
    }
    return 0;
  };
}

void emit_lanewise(Decoder& d, Kernel compute, const Type& result, const std::vector<Type>& sources) {
  const Reg target = d.target(0, result);
  std::vector<Reg> from;
  from.reserve(sources.size());
  for (const Type& type : sources) from.push_back(d.source(from.size() + 1, type));
  d.emit(lanewise(compute, target, from));
}

}  // namespace lastbit::ptx
