// CUDA's intrinsics on the plain path. To recheck a row, call the intrinsic in a kernel and read `nvcc -ptx`.
#include "sfu/intrinsic.hpp"

#include <algorithm>
#include <vector>

#include "sfu/f32.hpp"

namespace lastbit::sfu {
namespace {

constexpr std::uint32_t log2_10 = 0x40549a78;
constexpr std::uint32_t log_2 = 0x3f317218;
constexpr std::uint32_t log10_2 = 0x3e9a209b;

std::vector<Instruction> make_intrinsics() {
  using enum Function;
  using enum Instruction::Type;
  using Kind = Routine::Kind;
  std::vector<Instruction> rows;
  const auto add = [&](std::string_view name, Instruction::Type type, Function function,
                       const Routine& routine) {
    const auto division =
        routine.kind == Kind::division ? Instruction::Division::approx : Instruction::Division::none;
    rows.push_back(
        {.name = name, .function = function, .type = type, .division = division, .routine = routine});
    if (type != f32) return;
    rows.push_back(rows.back());
    rows.back().ftz = true;
  };
  // clang-format off
  add("__expf", f32, ex2, {.exact = "exp", .before = log2_e});
  add("__exp10f", f32, ex2, {.exact = "exp10", .before = log2_10});
  add("__logf", f32, lg2, {.exact = "log", .after = log_2});
  add("__log2f", f32, lg2, {.exact = "log2"});
  add("__log10f", f32, lg2, {.exact = "log10", .after = log10_2});
  add("__sinf", f32, sin, {.exact = "sin"});
  add("__cosf", f32, cos, {.exact = "cos"});
  add("__tanf", f32, sin, {.kind = Kind::tan, .exact = "tan"});
  add("__tanhf", f32, tanh, {.exact = "tanh"});
  add("__powf", f32, ex2, {.kind = Kind::pow, .exact = "pow"});
  add("__fdividef", f32, rcp, {.kind = Kind::division, .exact = "div"});
  add("expf", f32, ex2, {.kind = Kind::exp, .exact = "exp"});
  add("exp2f", f32, ex2, {.exact = "exp2"});
  add("rsqrtf", f32, rsqrt, {.exact = "rsqrt"});

  add("hexp", f16, ex2, {.exact = "exp", .before = log2_e,
      .corrections = {{{0x1f79, 0x9400}, {0x25cf, 0x9400}, {0xc13b, 0x0400}, {0xc1ef, 0x0200}}}});
  add("hexp2", f16, ex2, {.exact = "exp2", .nudged = true});
  add("hexp10", f16, ex2, {.exact = "exp10", .before = log2_10,
      .corrections = {{{0x34de, 0x9800}, {0x9766, 0x9000}, {0x9972, 0x1000}, {0xa5c4, 0x1000}, {0xbf0a, 0x8100}}}});
  add("hlog", f16, lg2, {.exact = "log", .after = log_2,
      .corrections = {{{0x160d, 0x9c00}, {0x3bfe, 0x8010}, {0x3c0b, 0x8080}, {0x6051, 0x1c00}}}});
  add("hlog2", f16, lg2, {.exact = "log2", .at_results = true, .corrections = {{{0xa2e2, 0x8080}, {0xbf46, 0x9400}}}});
  add("hlog10", f16, lg2, {.exact = "log10", .after = log10_2,
      .corrections = {{{0x338f, 0x1000}, {0x33f8, 0x9000}, {0x57e1, 0x9800}, {0x719d, 0x9c00}}}});

  add("hexp", bf16, ex2, {.exact = "exp", .before = log2_e + 1});
  add("hexp2", bf16, ex2, {.exact = "exp2"});
  add("hexp10", bf16, ex2, {.exact = "exp10", .before = log2_10, .corrections = {{{0xbc95, 0xbb80}}}});
  add("hlog", bf16, lg2, {.exact = "log", .after = log_2});
  add("hlog2", bf16, lg2, {.exact = "log2"});
  add("hlog10", bf16, lg2, {.exact = "log10", .after = log10_2});
  // clang-format on
  for (const Instruction::Type type : {f16, bf16}) {
    add("hrcp", type, rcp, {.exact = "rcp"});
    add("hrsqrt", type, rsqrt, {.exact = "rsqrt"});
    add("hsqrt", type, sqrt, {.exact = "sqrt"});
    add("__hdiv", type, rcp, {.kind = Kind::division, .exact = "div"});
  }
  return rows;
}

std::uint32_t scaled_function(const Instruction& intrinsic, std::uint32_t x) {
  const Routine& routine = *intrinsic.routine;
  if (routine.before != 0) x = f32_times(x, f32_value(routine.before), intrinsic.ftz);
  x = approx(intrinsic.function, x, intrinsic.ftz);
  return routine.after == 0 ? x : f32_times(x, f32_value(routine.after), intrinsic.ftz);
}

std::uint64_t narrow_function(const Instruction& intrinsic, std::uint64_t x) {
  const Routine& routine = *intrinsic.routine;
  const Format& format = intrinsic.format();
  std::uint32_t wide = scaled_function(intrinsic, f32_code(decode(x, format)));
  if (routine.nudged) wide = f32_fma(wide, f32_code(two_to(-24)), f32_value(wide));
  const std::uint64_t result = encode(f32_value(wide), format).code;
  for (const auto [at, addend] : routine.corrections) {
    if (addend != 0 && at == (routine.at_results ? result : x))
      return encode(internal::add(decode(result, format), decode(addend, format)), format).code;
  }
  return result;
}

// One step of Newton's method mends the smallest quotients.
std::uint64_t f16_quotient(std::uint32_t a, std::uint32_t b) {
  constexpr std::uint64_t mended_below = 0x8f;
  const std::uint32_t reciprocal = approx(Function::rcp, b, true);
  const std::uint32_t quotient = f32_times(a, f32_value(reciprocal));
  const std::uint64_t result = encode(f32_value(quotient), formats::f16).code;
  if (const std::uint64_t size = result & 0x7fff; size == 0 || size >= mended_below) return result;
  const std::uint32_t rest = f32_fma(b ^ f32_sign, quotient, f32_value(a));
  return encode(f32_value(f32_fma(reciprocal, rest, f32_value(quotient))), formats::f16).code;
}

std::uint64_t bf16_quotient(std::uint32_t a, std::uint32_t b) {
  const Number scale = two_to((b & ~f32_sign) >= f32_huge ? -2 : 0);
  return encode(f32_value(f32_times(divide(a, f32_times(b, scale), false, false), scale)), formats::bf16)
      .code;
}

}  // namespace

std::span<const Instruction> intrinsics() {
  static const std::vector<Instruction> rows = make_intrinsics();
  return rows;
}

const Instruction* find_intrinsic(std::string_view name, const Format& format, bool ftz) {
  const auto found = std::ranges::find_if(intrinsics(), [&](const Instruction& row) {
    return row.name == name && row.format() == format && row.ftz == ftz;
  });
  return found == intrinsics().end() ? nullptr : &*found;
}

std::uint32_t cuda_expf(std::uint32_t f32_bits) {
  std::uint32_t place = f32_fma(f32_bits, log2_e_over_252, two_to(-1));
  place = place > f32_infinity ? 0 : std::min(place, f32_one);  // Clamped to [0, 1], with NaN as 0.
  const Number steps = internal::multiply(f32_value(place), {.significand = 252});
  const int whole = static_cast<int>(encode(steps, formats::s32, Rounding::down).code) - 126;
  const Number minus_whole{.negative = whole > 0,
                           .significand = static_cast<std::uint64_t>(whole < 0 ? -whole : whole)};
  const std::uint32_t rest =
      f32_fma(f32_bits, rest_of_log2_e, f32_value(f32_fma(f32_bits, log2_e, minus_whole)));
  return f32_times(approx(Function::ex2, rest, true), two_to(whole));
}

std::uint64_t intrinsic_element(const Instruction& intrinsic, std::uint64_t a, std::uint64_t b) {
  const bool ftz = intrinsic.ftz;
  if (intrinsic.type != Instruction::Type::f32) {
    if (intrinsic.division == Instruction::Division::none) return narrow_function(intrinsic, a);
    const auto quotient = intrinsic.type == Instruction::Type::f16 ? f16_quotient : bf16_quotient;
    return quotient(f32_code(decode(a, intrinsic.format())), f32_code(decode(b, intrinsic.format())));
  }
  switch (intrinsic.routine->kind) {
    case Routine::Kind::tan:
      return divide(approx(Function::sin, a, ftz), approx(Function::cos, a, ftz), false, ftz);
    case Routine::Kind::pow:
      return approx(Function::ex2, f32_times(b, f32_value(approx(Function::lg2, a, ftz)), ftz), ftz);
    // A subnormal on the way leaves the result at 1, so only the last flush shows.
    case Routine::Kind::exp: return f32_flush(cuda_expf(a), ftz);
    case Routine::Kind::division: return divide(a, b, false, ftz);
    case Routine::Kind::scaled: break;
  }
  return scaled_function(intrinsic, a);
}

}  // namespace lastbit::sfu
