// `cvt.rs`, which rounds two or four values with the bits of one random word.
#include <algorithm>

#include "lastbit/cast.hpp"
#include "ops/ptx_scalar.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"

namespace lastbit::ptx {

bool decode_stochastic(Decoder& d) {
  if (d.opcode() != "cvt" || !d.flag("rs")) return false;
  if (d.gpu().sm() / 10 != 10) fail("it is illegal on {}: only sm100 and sm103 have it", d.gpu().name);
  if (d.has("e2m1x4")) fail("which random bits each e2m1 takes is not documented");
  const std::string name = d.need("f16x2 bf16x2 e4m3x4 e5m2x4 e2m3x4 e3m2x4");
  const int count = name.back() - '0';
  const bool saturates = count == 4 ? !d.need("satfinite").empty() : d.flag("satfinite");
  const Type from = d.type("f32");
  // But for its rounding, it is the conversion of a pair.
  internal::PtxCast form = internal::cast_of(internal::parse_scalar_form(
      fmt::format("cvt.rn{}{}.{}2.f32", saturates ? ".satfinite" : "", d.flag("relu") ? ".relu" : "",
                  name.substr(0, name.size() - 1))));
  form.options.round = Rounding::stochastic;
  form.options.stochastic.variant = Stochastic::Variant::nvidia;
  form.options.threads = 1;
  const Reg target = d.target(0, b32);
  std::vector<Reg> values =
      count == 4 ? d.sources(1, from) : std::vector{d.source(1, from), d.source(2, from)};
  if (std::ssize(values) != count) fail("it takes a vector of four values");
  std::ranges::reverse(values);
  const Reg random = d.source(count == 4 ? 2 : 3, b32);
  d.instruction().taint = Taint::all;
  d.instruction().evidence = fmt::format(
      "cvt.rs.{}: assumed (which random bits each value takes has not been compared with a GPU)", name);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    std::array<u32, 4 * warp_size> codes{};
    for (int i = 0; i < count * warp_size; ++i) codes[i] = warp.u32(values[i % count])[i / count];
    CastOptions options = form.options;
    options.stochastic.random = Tensor::view(warp.u32(random), formats::u32, {warp_size});
    const Tensor results =
        cast(Tensor::view(codes.data(), formats::f32, {count * warp_size}), form.to, options);
    for (const int lane : Lanes{active}) {
      u64 packed = 0;
      for (int i = 0; i < count; ++i) packed |= results.bits(lane * count + i) << (32 / count * i);
      warp.set(target, lane, packed);
    }
    return 0;
  });
  return true;
}

}  // namespace lastbit::ptx
