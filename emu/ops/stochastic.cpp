#include "ops/stochastic.hpp"

#include "format/names.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/random.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace {

using Variant = Stochastic::Variant;

constexpr std::string_view variant_names = "p3109a p3109b p3109c nvidia amd hip intel";

Variant variant_of(Vendor vendor) {
  if (vendor == Vendor::cuda) return Variant::nvidia;
  if (vendor == Vendor::hip) return Variant::hip;
  return vendor == Vendor::intel ? Variant::intel : Variant::p3109c;
}

std::uint32_t reversed_half(std::uint32_t half) {
  std::uint32_t reversed = 0;
  for (int bit = 0; bit < 16; ++bit) reversed |= ((half >> bit) & 1) << (15 - bit);
  return reversed;
}

// The generator's word number `index`, without drawing those before it. The seed is mixed first, or seeds
// that differ by the generator's step would give one sequence, shifted.
std::uint32_t seeded_word(std::uint64_t seed, std::int64_t index) {
  const std::uint64_t start = internal::Random(seed).next();
  return internal::Random(start + static_cast<std::uint64_t>(index) * 0x9e3779b97f4a7c15).next() >> 32;
}

}  // namespace

Variant parse_stochastic_variant(std::string_view name) {
  return internal::parse_choice<Variant>(name, variant_names, "stochastic variant");
}

namespace internal {

Dithers::Dithers(const Tensor& input, const Format& to, const CastOptions& options)
    : source_(options.stochastic), variant_(source_.variant.value_or(variant_of(options.like.vendor))) {
  if (source_.random.has_value() == source_.seed.has_value()) {
    fail("stochastic rounding needs one source of random bits; give either --seed or --random");
  }
  evidence_ = {.level = Evidence::Level::published, .source = "the P3109 interim report"};
  if (variant_ <= Variant::p3109c) {
    bits_ = source_.bits.value_or(source_.random ? std::min(source_.random->format().bits(), 32) : 32);
    if (bits_ < 1 || bits_ > 32) fail("cannot use {} random bits; choose 1 to 32", bits_);
  } else {
    choose_vendor_bits(input.format(), to);
  }
  if (source_.random) check_random(input.shape());
}

std::string_view Dithers::variant_name() const { return choice_name(variant_, variant_names); }

void Dithers::choose_vendor_bits(const Format& from, const Format& to) {
  using namespace formats;
  const std::string_view name = variant_name();
  if (source_.bits) fail("the {} variant fixes how many random bits count; leave out --random-bits", name);
  const auto require = [&](bool known, std::string_view conversions, std::string_view source) {
    if (!known) {
      fail(
          "the {} variant is known for {}, not for {} to {}; choose --stochastic p3109a, which has the same "
          "rule",
          name, conversions, from.name, to.name);
    }
    evidence_.source = fmt::format("{}; stochastic rounding was never compared with a GPU", source);
  };
  const bool to_amd_fp8 = to == e4m3 || to == e5m2 || to == e4m3fnuz || to == e5m2fnuz;
  bits_ = from.fraction_bits - to.fraction_bits;
  if (variant_ == Variant::amd) {
    require(from == f32 && to_amd_fp8, "f32 to fp8", "the CDNA3 manual, as cited by rocjitsu");
  } else if (variant_ == Variant::hip) {
    require((from == f32 || from == f16) && to_amd_fp8, "f32 or f16 to fp8",
            "the software path of HIP's fp8 header");
  } else if (variant_ == Variant::intel) {
    require((from == f32 && to == f16) || (from == f16 && to == e5m2), "f32 to f16 and f16 to e5m2",
            "Intel's vISA documents");
  } else {
    // For e2m1, PTX does not say which bits serve which element.
    require(from == f32 && (to == f16 || to == bf16 || to == e4m3 || to == e5m2 || to == e3m2 || to == e2m3),
            "f32 to f16, bf16, e4m3, e5m2, e3m2 and e2m3",
            to == e4m3 ? "PTX ISA 9.1 and FlashInfer" : "PTX ISA 9.1");
    sharing_ = to.bits() == 16 ? 2 : 4;
    bits_ = to == f16 ? 13 : 16;
    if (sharing_ == 4 && to != e4m3) evidence_.level = Evidence::Level::assumed;
  }
}

void Dithers::check_random(const Shape& shape) const {
  const Format& format = source_.random->format();
  const int needed = variant_ == Variant::nvidia || variant_ == Variant::amd ? 32 : bits_;
  if (format.kind != Format::Kind::unsigned_integer || format.bits() < needed) {
    fail("the random bits are {}; save them as unsigned integers of {} bits or more", format.name, needed);
  }
  Shape words = shape;
  if (sharing_ > 1) {
    if (shape.empty() || shape.back() % sharing_ != 0) {
      fail("{} elements share a random word, so the last axis of {} must be a multiple of that; pad it",
           sharing_, bracketed(shape));
    }
    words.back() /= sharing_;
  }
  if (source_.random->shape() != words) {
    fail("mismatched shapes: the random bits are {}, but must be {}", bracketed(source_.random->shape()),
         bracketed(words));
  }
}

std::uint64_t Dithers::dither(std::uint32_t word, int place) const {
  if (variant_ == Variant::amd) word >>= 32 - bits_;
  // In memory the last operand of cvt comes first. Of four, two neighbours share half a word, and the later
  // one reads it backwards.
  if (2 * place >= sharing_) word >>= 16;
  if (sharing_ == 4 && place % 2 != 0) word = reversed_half(word);

  const std::uint64_t truncating = std::uint64_t{word} << (64 - bits_);
  if (variant_ != Variant::p3109b && variant_ != Variant::p3109c) return truncating;
  const std::uint64_t centred = truncating | (std::uint64_t{1} << (63 - bits_));
  // C first rounds the discarded part to nearest even, so a tie there reaches only an even word's threshold.
  return variant_ == Variant::p3109c ? centred - (word & 1) : centred;
}

void Dithers::fill(std::int64_t first, std::span<std::uint64_t> dithers) const {
  const std::span<std::uint64_t> words = dithers.first(ceil_div(std::ssize(dithers), sharing_));
  if (source_.random) {
    read_codes(*source_.random, first / sharing_, words);
  } else {
    std::int64_t index = first / sharing_;
    for (std::uint64_t& word : words) word = seeded_word(*source_.seed, index++);
  }
  // From the end, so that no word is overwritten before its last use.
  for (auto i = static_cast<int>(dithers.size()); i-- > 0;) {
    dithers[i] = dither(static_cast<std::uint32_t>(words[i / sharing_]), i % sharing_);
  }
}

}  // namespace internal
}  // namespace lastbit
