#include "inputs/fill.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace lastbit::internal {
namespace {

using RecipeWords = std::vector<std::string>;
/// Gives the code of the element at an index within its part.
using Filler = std::function<std::uint64_t(std::int64_t)>;

constexpr std::uint64_t ones(int count) {
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

constexpr Format bare_bits(std::string_view name, int bits) {
  return {.name = name, .kind = Format::Kind::unsigned_integer, .fraction_bits = bits};
}

[[noreturn]] void refuse_recipe(const std::string& what) {
  throw InputError(what + "; see docs/recordings.md");
}

template <typename Integer>
Integer recipe_number(std::string_view word, int base) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value, base);
  if (error != std::errc{} || end != word.data() + word.size()) {
    refuse_recipe("a fill has a word that is not a number in base " + std::to_string(base));
  }
  return value;
}

std::uint64_t recipe_code(std::string_view word, const Format& format) {
  const auto code = recipe_number<std::uint64_t>(word, 16);
  if (code > ones(format.bits())) refuse_recipe("a fill has a code too wide for " + std::string(format.name));
  return code;
}

std::uint64_t from_fields(bool negative, std::int64_t exponent_field, std::uint64_t fraction,
                          const Format& format) {
  const std::uint64_t top =
      (std::uint64_t{negative} << format.exponent_bits) | static_cast<std::uint64_t>(exponent_field);
  return ((top << format.fraction_bits) | fraction) << format.padding_bits;
}

// Runs of ones and lone bits make ties and long carries.
std::uint64_t edge_fraction(Random& random, int bits) {
  const int place = static_cast<int>(random.below(bits));
  const std::array<std::uint64_t, 8> choices{0,
                                             0,
                                             1,
                                             ones(bits),
                                             std::uint64_t{1} << place,
                                             ones(place),
                                             ones(bits) - ones(place),
                                             random.next() & ones(bits)};
  return choices[random.below(choices.size())];
}

std::uint64_t hard_code(Random& random, const Format& format) {
  const auto top = static_cast<std::int64_t>(ones(format.exponent_bits));
  const int bias = format.bias;
  const std::array<std::int64_t, 12> fields{0,
                                            0,
                                            1,
                                            bias / 2,
                                            bias - format.fraction_bits - 1,
                                            bias - 1,
                                            bias,
                                            bias + 1,
                                            bias + bias / 2 + 1,
                                            top - 1,
                                            top,
                                            random.below(top)};
  const std::int64_t field = std::clamp<std::int64_t>(fields[random.below(fields.size())], 0, top);
  const std::uint64_t fraction = edge_fraction(random, format.fraction_bits);
  return from_fields(random.below(2) == 0, field, fraction, format);
}

std::uint64_t normal_code(Random& random, const Format& format) {
  return encode(near_normal(random), format, Rounding::nearest_even, Overflow::saturate).code;
}

Filler binades_filler(Random& random, const Format& format, int low, int high) {
  if (low > high) refuse_recipe("the fill 'binades' needs the lower exponent first");
  return [&random, format, low, high](std::int64_t) {
    const int bits = format.fraction_bits;
    const std::uint64_t fraction =
        random.below(2) == 0 ? random.next() & ones(bits) : edge_fraction(random, bits);
    const Number number{.negative = random.below(2) == 0,
                        .exponent = low + static_cast<int>(random.below(high - low + 1)) - bits,
                        .significand = random.below(16) == 0 ? 0 : (std::uint64_t{1} << bits) | fraction};
    return encode(number, format, Rounding::toward_zero, Overflow::saturate).code;
  };
}

// The midpoint above a code of the narrower format, and the codes on either side of it.
Filler ties_filler(const Format& format, const Format& narrower) {
  if (!narrower.is_float()) refuse_recipe("the fill 'ties' needs a float format");
  return [format, narrower](std::int64_t index) {
    // An odd factor visits every code, and spreads the first few over all binades.
    const std::uint64_t code = static_cast<std::uint64_t>(index / 3) * 0x9e3779b97f4a7c15;
    Number number = decode((code << narrower.padding_bits) & ones(narrower.bits()), narrower);
    if (number.is_nan()) number.kind = Number::Kind::infinite;
    number.significand = 2 * number.significand + 1;
    --number.exponent;
    return encode(number, format).code + (static_cast<std::uint64_t>(index % 3 - 1) << format.padding_bits);
  };
}

Filler only_filler(const RecipeWords& words, const Format& format, std::int64_t count) {
  std::map<std::int64_t, std::uint64_t> codes;
  for (std::size_t i = 1; i < words.size(); i += 2) {
    const auto index = recipe_number<std::int64_t>(words[i], 10);
    if (index < 0 || index >= count) refuse_recipe("the fill 'only' has an index beyond its elements");
    codes[index] = recipe_code(words[i + 1], format);
  }
  return [codes](std::int64_t index) { return codes.contains(index) ? codes.at(index) : 0; };
}

// Each field of `field_bits` in an element is one of the listed codes.
Filler choice_filler(Random& random, const RecipeWords& words, int element_bits, int field_bits) {
  std::vector<std::uint64_t> codes;
  for (std::size_t i = 1; i < words.size(); ++i)
    codes.push_back(recipe_code(words[i], bare_bits("its field", field_bits)));
  return [&random, codes, element_bits, field_bits](std::int64_t) {
    std::uint64_t code = 0;
    for (int bit = 0; bit < element_bits; bit += field_bits)
      code |= codes[random.below(std::ssize(codes))] << bit;
    return code;
  };
}

// An axis of a row-major tensor, folded so that its first position pairs with its last.
class Fold {
 public:
  explicit Fold(const RecipeWords& words)
      : stride_(recipe_number<std::int32_t>(words[1], 10)),
        extent_(recipe_number<std::int32_t>(words[2], 10)) {
    if (stride_ < 1 || extent_ < 1) refuse_recipe("a fill needs a positive stride and extent");
  }

  [[nodiscard]] std::int64_t partner(std::int64_t index) const {
    return index + (extent_ - 1 - 2 * (index / stride_ % extent_)) * stride_;
  }
  /// Both elements of a pair draw the same numbers from it.
  [[nodiscard]] Random pair_source(std::uint64_t key, std::int64_t index) const {
    return Random(key + static_cast<std::uint64_t>(std::min(index, partner(index))));
  }

 private:
  std::int64_t stride_;
  std::int64_t extent_;
};

Filler mirrored_filler(Random& random, const Format& format, const Fold& fold) {
  return [key = random.next(), format, fold](std::int64_t index) {
    Random pair = fold.pair_source(key, index);
    return normal_code(pair, format);
  };
}

// Against a mirrored operand, the large products cancel, and leave the roundings of the order behind.
Filler cancelling_filler(Random& random, const Format& format, const Fold& fold, int exponent) {
  return [&random, key = random.next(), format, fold, exponent](std::int64_t index) {
    Random pair = fold.pair_source(key, index);
    if (fold.partner(index) == index || pair.below(2) == 0) return normal_code(random, format);
    Number number = near_normal(pair);
    number.exponent += exponent;
    number.negative = number.negative != (fold.partner(index) < index);
    return encode(number, format, Rounding::nearest_even, Overflow::saturate).code;
  };
}

Filler float_filler(Random& random, const RecipeWords& words, const Format& format) {
  const std::string name = words.empty() || !format.is_float() ? "" : words[0];
  if (name == "normal" && words.size() == 1)
    return [&random, format](std::int64_t) { return normal_code(random, format); };
  if (name == "hard" && words.size() == 1)
    return [&random, format](std::int64_t) { return hard_code(random, format); };
  if (name == "spiked" && words.size() == 1) {
    return [&random, format](std::int64_t) {
      return (random.below(8) == 0 ? hard_code : normal_code)(random, format);
    };
  }
  if (name == "binades" && words.size() == 3) {
    return binades_filler(random, format, recipe_number<std::int16_t>(words[1], 10),
                          recipe_number<std::int16_t>(words[2], 10));
  }
  if (name == "mirrored" && words.size() == 3) return mirrored_filler(random, format, Fold(words));
  if (name == "cancelling" && words.size() == 4)
    return cancelling_filler(random, format, Fold(words), recipe_number<std::int16_t>(words[3], 10));
  if (name == "ties" && words.size() == 2) return ties_filler(format, fill_format(words[1]));
  refuse_recipe("a fill is unknown, has the wrong arguments, or does not suit " + std::string(format.name));
}

Filler make_filler(Random& random, const RecipeWords& words, const Format& format, std::int64_t count) {
  const std::string name = words.empty() ? "" : words[0];
  if (name == "bits" && words.size() == 1) return [&random](std::int64_t) { return random.next(); };
  if (name == "every" && words.size() == 1)
    return [](std::int64_t index) { return static_cast<std::uint64_t>(index); };
  if (name == "only" && words.size() % 2 == 1) return only_filler(words, format, count);
  if (name == "choose" && words.size() > 1) return choice_filler(random, words, format.bits(), format.bits());
  if (name == "nibbles" && words.size() > 1) return choice_filler(random, words, format.bits(), 4);
  return float_filler(random, words, format);
}

std::vector<RecipeWords> recipe_parts(std::string_view fill) {
  std::vector<RecipeWords> parts;
  std::istringstream text{std::string(fill) + ';'};
  for (std::string part; std::getline(text, part, ';');) {
    std::istringstream words(part);
    parts.emplace_back();
    for (std::string word; words >> word;) parts.back().push_back(word);
  }
  return parts;
}

}  // namespace

// Twelve uniform numbers from 0 to 1 have a sum of mean 6 and variance 1.
Number near_normal(Random& random) {
  std::int64_t sum = -(std::int64_t{6} << 32);
  for (int pair = 0; pair < 6; ++pair) {
    const std::uint64_t bits = random.next();
    sum += static_cast<std::int64_t>((bits >> 32) + (bits & 0xffffffff));
  }
  return {
      .negative = sum < 0, .exponent = -32, .significand = static_cast<std::uint64_t>(sum < 0 ? -sum : sum)};
}

Format fill_format(std::string_view name) {
  // clang-format off
  static constexpr std::array known{
      formats::f64, formats::f32, formats::tf32, formats::f16, formats::bf16, formats::e4m3, formats::e5m2,
      formats::e3m2, formats::e2m3, formats::e2m1,
      bare_bits("s32", 32), bare_bits("u32", 32), bare_bits("s8", 8), bare_bits("u8", 8), bare_bits("s4", 4),
      bare_bits("u4", 4), bare_bits("b1", 1), bare_bits("e8m0", 8), bare_bits("ue4m3", 8)};
  // clang-format on
  const auto* found = std::ranges::find(known, name, &Format::name);
  if (found == known.end()) refuse_recipe("a fill is for a format that has none");
  return *found;
}

void fill_elements(std::string_view format_name, std::string_view fill, std::uint64_t seed,
                   std::int64_t count, std::byte* out) {
  const Format format = fill_format(format_name);
  const std::vector<RecipeWords> parts = recipe_parts(fill);
  if (count % std::ssize(parts) != 0) refuse_recipe("the parts of a fill must share its elements evenly");
  const std::int64_t part_size = count / std::ssize(parts);
  const int bytes = format.bytes();
  Random random(seed);
  for (const RecipeWords& words : parts) {
    const Filler filler = make_filler(random, words, format, part_size);
    for (std::int64_t index = 0; index < part_size; ++index, out += bytes) {
      const std::uint64_t code = filler(index) & ones(format.bits());
      std::memcpy(out, &code, bytes);
    }
  }
}

}  // namespace lastbit::internal
