// Hard inputs for attention. The first element of each query and key sets the shape of a row's scores.
#include <cmath>

#include "inputs/generate.hpp"
#include "inputs/patterns.hpp"
#include "lastbit/attention.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace {

using namespace internal;

// What is added to the scaled score of one key.
double score_offset(Pattern pattern, std::int64_t key, std::int64_t keys, std::uint64_t seed) {
  const bool turned = seed % 2 == 1;
  const double place = static_cast<double>(turned ? keys - 1 - key : key) / static_cast<double>(keys);
  switch (pattern) {
    case Pattern::edges: return 12 * place;
    case Pattern::subnormals: return -120;
    case Pattern::overflow: return 100 + 40 * place;
    case Pattern::specials: return key == (turned ? keys - 1 : 0) ? 12 : 0;
    case Pattern::every_code: return static_cast<double>(Random(part_seed(seed, key)).below(200)) / 2;
    default: return 0;
  }
}

double value_under(Pattern pattern, double normal, std::int64_t key, std::int64_t column,
                   std::int64_t columns) {
  switch (pattern) {
    case Pattern::cancellation: return normal + (key % 2 == 0 ? 16 : -16);
    case Pattern::counting: return static_cast<double>(key % 128 + 1);
    case Pattern::one_hot: return key % columns == column ? 1 : 0;
    default: return normal;
  }
}

Tensor drawn_mask(std::int64_t rows, std::int64_t keys, std::uint64_t seed) {
  Tensor mask(formats::u8, {rows, keys});
  Random random(seed);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t kind = random.below(8);
    const std::int64_t edge = random.below(keys + 1);
    for (std::int64_t key = 0; key < keys; ++key) {
      const bool keeps = kind == 0   ? false
                         : kind <= 2 ? key >= edge
                         : kind <= 4 ? key < edge
                                     : random.below(kind) > 0;
      mask.set_bits(row * keys + key, keeps ? 1 : 0);
    }
  }
  return mask;
}

}  // namespace

AttentionInputs generate_attention(const Format& format, const Shape& shape, const GenerateOptions& options) {
  if (shape.size() != 6 || std::ranges::min(shape) < 1 || shape[1] % shape[2] != 0)
    fail("attention's shape is B, H, Hkv, S, T and D, each at least 1, where Hkv divides H; not {}",
         bracketed(shape));
  if (!format.is_float() || !format.is_signed()) fail("attention takes signed floats, not {}", format.name);
  const DefaultFloatEnvironment environment;
  const std::int64_t keys = shape[4];
  const std::int64_t depth = shape[5];
  const auto pattern_of = [&](std::int64_t kv_head) {
    return options.pattern != Pattern::mixed
               ? options.pattern
               : static_cast<Pattern>(part_seed(options.seed, kv_head) % mixed_patterns);
  };
  // `value` takes the KV head, the row, the column and a normal number.
  const auto make = [&](std::uint64_t part, std::int64_t heads, std::int64_t rows, const auto& value) {
    const Tensor normals =
        normal_tensor(formats::f32, {shape[0], heads, rows, depth}, part_seed(options.seed, part));
    return map_codes(normals, format, [&](std::int64_t at, std::uint64_t code) {
      const double x = value(at / depth / rows / (heads / shape[2]), at / depth % rows, at % depth,
                             to_double(code, formats::f32));
      return from_double(x, format, Rounding::nearest_even, Overflow::saturate).code;
    });
  };
  constexpr double lever = 8;
  const double root = std::sqrt(static_cast<double>(depth));
  const auto query = [&](std::int64_t head, std::int64_t, std::int64_t column, double normal) {
    return pattern_of(head) == Pattern::ties ? 0 : column == 0 ? lever : normal;
  };
  const auto key = [&](std::int64_t head, std::int64_t row, std::int64_t column, double normal) {
    return column == 0
               ? (score_offset(pattern_of(head), row, keys, part_seed(~options.seed, head)) * root + normal) /
                     lever
               : normal;
  };
  const auto value = [&](std::int64_t head, std::int64_t row, std::int64_t column, double normal) {
    return value_under(pattern_of(head), normal, row, column, depth);
  };
  // A mask is quadratic in the lengths, so a long sequence gets one that all rows share.
  const std::int64_t mask_rows = shape[3] > (1 << 24) / keys ? 1 : shape[3];
  return {make(1, shape[1], shape[3], query), make(2, shape[2], keys, key), make(3, shape[2], keys, value),
          drawn_mask(mask_rows, keys, part_seed(options.seed, 4))};
}

}  // namespace lastbit
