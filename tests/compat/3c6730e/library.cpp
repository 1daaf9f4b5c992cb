// Every name of lastbit/lastbit.hpp. Initialisers name each field, so that the order of the fields is held
// too.
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "lastbit/cast.hpp"
#include "lastbit/check.hpp"
#include "lastbit/compare_archs.hpp"
#include "lastbit/conv.hpp"
#include "lastbit/error.hpp"
#include "lastbit/format.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/generate.hpp"
#include "lastbit/hunt.hpp"
#include "lastbit/io.hpp"
#include "lastbit/lastbit.hpp"
#include "lastbit/op.hpp"
#include "lastbit/path.hpp"
#include "lastbit/profile.hpp"
#include "lastbit/quantize.hpp"
#include "lastbit/replay.hpp"
#include "lastbit/report.hpp"
#include "lastbit/rounding.hpp"
#include "lastbit/schedule.hpp"
#include "lastbit/tensor.hpp"
#include "lastbit/unit.hpp"
#include "lastbit/warp.hpp"
#include "require.hpp"

namespace {

using namespace lastbit;
using namespace lastbit::formats;

Tensor ones(const Format& format, const Shape& shape) {
  return Tensor::from_values(format, shape, std::vector<double>(Tensor(format, shape).size(), 1));
}

void use_formats() {
  constexpr Format own{.name = "own",
                       .kind = Format::Kind::floating,
                       .exponent_bits = 4,
                       .fraction_bits = 3,
                       .bias = 7,
                       .specials = Specials::ieee,
                       .padding_bits = 0,
                       .unsigned_float = false,
                       .has_zero = true};
  static_assert(own.is_float() && own.is_signed() && own.has_nan() && own.has_infinity() &&
                own.has_negative_zero() && own.bits() == 8 && own.bytes() == 1 && own.min_exponent() == -6);
  use(Format::Kind::signed_integer, Format::Kind::unsigned_integer, Specials::nan_all_ones,
      Specials::nan_negative_zero, Specials::none, Specials::inf_nan_negative_zero,
      Specials::inf_nan_all_ones);
  for (const Format& format : {f64,      f32,  tf32, f16,  bf16, e4m3, e5m2,  e4m3fnuz, e5m2fnuz, e4m3b11fnuz,
                               e4m3ieee, e3m4, e3m2, e2m3, e2m1, e8m0, ue4m3, b1,       u2,       u4,
                               u8,       u16,  u32,  u64,  s2,   s4,   s8,    s16,      s32,      s64}) {
    require(parse_format(format.name) == format && std::ranges::count(all_formats(), format) == 1);
  }
  try {
    (void)parse_format("fp8");
    require(false);
  } catch (const InputError& error) {
    use<std::runtime_error>(error);
  }
}

void use_rounding() {
  using enum Rounding;
  for (const Rounding mode :
       {nearest_even, nearest_away, nearest_zero, toward_zero, up, down, to_odd, stochastic})
    require(parse_rounding(to_string(mode)) == mode);
  for (const Overflow policy : {Overflow::nonfinite, Overflow::saturate, Overflow::propagate, Overflow::wrap})
    require(parse_overflow(to_string(policy)) == policy);
  constexpr Number three{.kind = Number::Kind::finite, .negative = false, .exponent = 0, .significand = 3};
  static_assert(three.is_finite() && !three.is_infinite() && !three.is_nan() && !three.is_zero());
  static_assert(decode(0x7c00, f16).kind == Number::Kind::infinite);
  static_assert(decode(nan_code(f16), f16).kind == Number::Kind::nan);
  static_assert(encode(three, f16).code == 0x4200 && to_double(0x4200, f16) == 3);
  static_assert(!encode(three, f16, stochastic, Overflow::saturate, 1).inexact);
  static_assert(from_double(1e9, f16).overflowed && from_double(1e9, f16, up, Overflow::saturate).inexact);
  static_assert(is_subnormal(1, f16) && holds(f32, f16));
  use(Encoded{.code = 1, .inexact = false, .overflowed = false});
}

void use_tensors() {
  std::array<float, 4> memory{1, 2, 3, 4};
  Tensor view = Tensor::view(memory.data(), f32, {2, 2}, {1, 2}, std::shared_ptr<const void>());
  require(view.format() == f32 && view.shape() == Shape{2, 2} && view.strides() == Shape{1, 2});
  require(view.rank() == 2 && view.size() == 4 && !view.is_contiguous() &&
          view.data() == view.mutable_data());
  view.set_bits(0, Tensor::from_bits(f32, {1}, {0}).bits(0));
  require(view.transposed().slice(0, 0, 1).copy().value(1) == 2 && view.reinterpreted(u32).bits(0) == 0);
  require(Tensor::view(std::as_const(memory).data(), f32, {4}).value(3) == 4 && Tensor().size() == 0);
}

void use_files(const std::string& folder) {
  const LoadOptions options{.format = f16,
                            .shape = Shape{4, 160},
                            .leading_dimension = 160,
                            .offset = 0,
                            .read = "raw",
                            .default_format = f16};
  const Tensor a = load(folder + "/a.npy");
  require(compare(load(folder + "/a.bin", options), a).verdict == Verdict::exact);
  const std::string path = std::filesystem::temp_directory_path() / ("lastbit-" + std::to_string(getpid()));
  save(path, a);
  const FileInfo file = info(path);
  std::filesystem::remove(path);
  require(file.kind == "npy" && file.tensors.at(0).shape == a.shape());
  use(info(folder + "/a.bin", options),
      FileInfo{.kind = "",
               .tensors = {TensorInfo{.key = "", .type = "", .format = f16, .shape = {}}},
               .notes = {}});

  const Replay replayed = replay({folder + "/recordings/stored.lbrec"},
                                 ReplayOptions{.threads = 1, .path = Path::plain, .progress = Progress()});
  require(replayed.passed() && !to_text(replayed).empty() && !to_json(replayed).empty());
  require(replay({folder + "/recordings/registers.lbrec"}).recordings.at(0).elements == 128);
  use(Replay::Recording{.file = "",
                        .op = "",
                        .origin = "",
                        .device = "",
                        .source = "",
                        .method = "",
                        .unit = UnitInfo{},
                        .not_judged = "",
                        .elements = 0,
                        .mismatches = 0,
                        .first_mismatch = ""});
}

void use_units() {
  require(parse_arch("h100") == "sm90" && units().size() > units("sm90").size() && !kernels().empty());
  const Evidence evidence{.level = Evidence::Level::recorded, .source = ""};
  require(to_string(evidence.level) == "recorded");
  use(UnitInfo{.name = "",
               .arch = "",
               .instruction = "",
               .a = f16,
               .b = f16,
               .accumulator = f32,
               .shapes = {""},
               .arithmetic = "",
               .evidence = evidence,
               .scale_block = 0,
               .scale = e8m0,
               .sparse_group = 0},
      KernelInfo{.name = "", .summary = "", .evidence = evidence});
  for (const Vendor vendor :
       {Vendor::cuda, Vendor::hip, Vendor::torch, Vendor::ml_dtypes, Vendor::onnx, Vendor::intel}) {
    const Profile profile{.vendor = vendor, .version = std::nullopt};
    require(parse_profile(to_string(profile)) == profile && !evidence_of(profile).source.empty());
  }
  require(parse_profile("torch@2.12").is_before(2, 13) && !Profile{.vendor = Vendor::none}.is_before(1));
}

void use_casts() {
  const Tensor x = Tensor::from_values(f32, {1}, {1000});
  using Variant = Stochastic::Variant;
  const CastOptions options{
      .round = Rounding::stochastic,
      .overflow = Overflow::saturate,
      .nan = NanPolicy::canonical,
      .flush = Flush::none,
      .clamp = Clamp::none,
      .like = Profile{},
      .stochastic = {.variant = Variant::p3109a, .random = std::nullopt, .seed = 1, .bits = 8},
      .threads = 1,
      .path = Path::tuned};
  Tensor y = cast(x, e4m3, options);
  require(y.value(0) == 448 && check_cast(x, y, e4m3, options).verdict == Verdict::exact);
  cast_into(y, ones(f32, {1}));
  require(check_cast(ones(f32, {1}), y, e4m3).mismatches == 0 && cast(x, f16).value(0) == 1000);
  cast_into(y, x, options);
  require(parse_nan_policy("keep") == NanPolicy::keep && parse_flush("both") == Flush::both);
  require(parse_clamp("relu") == Clamp::relu && parse_stochastic_variant("amd") == Variant::amd);
  use(NanPolicy::zero, NanPolicy::max, NanPolicy::error, Flush::inputs, Flush::outputs, Clamp::sat,
      Variant::p3109b, Variant::p3109c, Variant::nvidia, Variant::hip, Variant::intel);
}

void use_operations() {
  using enum Promotion;
  for (const Promotion rule : {none, cpp, esimd, cntk, hipblaslt, torch})
    require(parse_promotion(to_string(rule)) == rule);
  const OpOptions options{.round = Rounding::up,
                          .overflow = Overflow::saturate,
                          .like = Profile{},
                          .promote = none,
                          .ftz = true,
                          .sat = false,
                          .relu = true,
                          .threads = 1,
                          .path = Path::plain};
  const Tensor x = ones(f32, {2});
  Tensor sum = op("add", {x, x}, options);
  op_into(sum, "add", {sum, x});
  op_into(sum, "add", {sum, x}, options);
  require(sum.value(1) == 4 && check_op("mul", {x, x}, x).verdict == Verdict::exact);
  require(check_op("exp", {x}, op("exp", {x}), {}, CheckOpOptions{.bound = "cuda"}).tolerance.has_value());
}

void use_block_formats() {
  const Tensor x = ones(f32, {2, 32});
  const Quantized q = quantize(x, "mxfp4",
                               QuantizeOptions{.axis = BlockAxis::last,
                                               .scale_rule = ScaleRule::floor,
                                               .tensor_scale = std::nullopt,
                                               .power_of_two = false});
  const Quantized same{.scheme = q.scheme,
                       .axis = q.axis,
                       .elements = unpack_nibbles(pack_nibbles(q.elements), e2m1),
                       .scales = unswizzle_scales(swizzle_scales(q.scales), q.scales.shape()),
                       .tensor_scale = q.tensor_scale};
  require(dequantize(same).value(63) == 1 && dequantize(quantize(x, "mxfp8"), f16).value(0) == 1);
  require(parse_scale_rule("rceil") == ScaleRule::rceil);
  use(ScaleRule::even, ScaleRule::ceil, BlockAxis::second_last);
}

void use_schedules() {
  using S = Schedule;
  const S every{.tf32 = S::Tf32::truncate,
                .k_tile = 64,
                .partial_tile = S::PartialTile::last,
                .warps_k = 1,
                .promote_every = 128,
                .promote_first = 32,
                .promote_form = S::PromoteForm::fused,
                .scale_order = S::ScaleOrder::together,
                .split_k = 2,
                .split_k_grain = 64,
                .split_k_deal = S::Deal::contiguous,
                .split_k_merge = S::Merge::parallel,
                .split_k_format = f32,
                .epilogue = S::Epilogue::fma_alpha};
  S one;
  one.set("split_k", "4");
  require(one != every && to_flags(one) == "--split-k 4");
  use(S::Tf32::rne, S::Tf32::rna, S::Tf32::split, S::PartialTile::first, S::PromoteForm::unfused,
      S::ScaleOrder::a_first, S::ScaleOrder::b_first, S::Deal::round_robin, S::Merge::serial,
      S::Merge::pairwise, S::Merge::butterfly, S::Merge::atomic, S::Epilogue::fma_alpha_zero,
      S::Epilogue::fma_beta, S::Epilogue::unfused);
}

void use_products() {
  const Tensor a = ones(f16, {2, 2});
  const Tensor c = ones(f32, {2, 2});
  const GemmOptions options{.arch = "h100",
                            .instruction = "mma",
                            .acc_format = f32,
                            .out_format = f32,
                            .out_round = Rounding::nearest_even,
                            .out_overflow = Overflow::nonfinite,
                            .transpose_a = true,
                            .transpose_b = true,
                            .acc_init = c,
                            .kernel = "",
                            .schedule = {},
                            .scale_a = ones(f32, {1}),
                            .scale_b = ones(f32, {1}),
                            .transpose_scales = false,
                            .alpha = 2,
                            .beta = 3,
                            .c = c,
                            .bias = c,
                            .relu = true,
                            .out_scale = 0.5,
                            .window = {Range{.first = 0, .end = 1}, {}},
                            .threads = 1,
                            .path = Path::tuned,
                            .progress = [](double /*share*/) {}};
  const Tensor row = gemm(a, a, options);
  require(row.shape() == Shape{1, 2} && row.value(1) == 5);
  const CheckOptions check{.proven_only = true, .sample = 0, .seed = 1, .search = false, .diagnose = false};
  GemmOptions below = options;
  below.window = {{1, 2}, {}};
  const Report report =
      merge(std::array{check_gemm(a, a, row, options, check), check_gemm(a, a, row, below)});
  require(report.elements == 4 && to_string(report.verdict) == "exact");
  static_assert(Verdict::exact < Verdict::plausible && Verdict::plausible < Verdict::wrong);
  for (const std::string& text : {to_text(report), to_json(report), to_html(report), to_html(report, "title"),
                                  to_html_fragment(report), to_html_fragment(report, "title"),
                                  to_junit(report, "name"), to_junit(report, "name", Verdict::plausible)}) {
    require(text.find("exact") != std::string::npos || text.find("<testcase") != std::string::npos);
  }
  Tensor d(f32, {2, 2});
  gemm_into(d, a, a, {.arch = "a100"});
  require(d.value(3) == 2 && compare_archs(a, a, {.arch = "a100"}, {.arch = "h100"}).mismatches == 0);
}

void use_convolutions() {
  using C = Convolution;
  const C convolution{.layout = C::Layout::nchw,
                      .direction = C::Direction::fprop,
                      .stride = {1},
                      .pad = {0},
                      .dilation = {1},
                      .groups = 1,
                      .size = {},
                      .k_order = C::Order::rsc};
  const Tensor x = ones(f16, {1, 2, 2, 2});
  const Tensor y = conv(x, x, convolution, {.arch = "h100"});
  require(y.value(0) == 8 && check_conv(x, x, y, convolution, {.arch = "h100"}).mismatches == 0);
  require(check_conv(x, x, y, {}, {.arch = "h100"}, CheckOptions{}).op == "conv");
  use(C::Layout::nhwc, C::Direction::dgrad, C::Direction::wgrad, C::Order::crs, C::Order::tiled);
}

void use_generators() {
  using enum Pattern;
  for (const Pattern pattern : {normal, edges, ties, cancellation, subnormals, overflow, specials, every_code,
                                counting, one_hot, mixed}) {
    require(parse_pattern(to_string(pattern)) == pattern && std::ranges::count(all_patterns(), pattern) == 1);
  }
  const GenerateOptions options{.pattern = counting, .seed = 1, .target = f16};
  const GemmInputs inputs = generate_gemm(f16, bf16, {2, 3, 4}, options);
  require(inputs.a.shape() == Shape{2, 4} && inputs.b.format() == bf16 &&
          ragged_shape({9, 9}, 1).size() == 2);
  use(generate(f16, {4}), generate(f16, {4}, options), generate_gemm(f16, f16, {1, 1, 1}),
      GemmInputs{.a = inputs.a, .b = inputs.b});
}

void use_hunts() {
  const HuntOptions brief{.seed = 1,
                          .trials = 1,
                          .patterns = {Pattern::normal},
                          .accept = Verdict::exact,
                          .largest = {},
                          .multiple = {},
                          .shrink_calls = 1};
  const GemmOptions gpu{.arch = "sm120"};
  const BinaryFunction product = [&](const Tensor& a, const Tensor& b) { return gemm(a, b, gpu); };
  const BinaryFunction filter = [&](const Tensor& x, const Tensor& w) { return conv(x, w, {}, gpu); };
  const TensorFunction scaled = [](const std::vector<Tensor>& in) {
    return gemm(in[0], in[1], {.arch = "sm120", .scale_a = in[2], .scale_b = in[3]});
  };
  const TensorFunction first = [](const std::vector<Tensor>& in) { return in[0]; };
  const UnaryFunction narrow = [](const Tensor& x) { return cast(x, f16); };
  for (const HuntResult& clean :
       {hunt_gemm(product, f16, f16, gpu, brief), hunt_conv(filter, f16, f16, {}, gpu, brief),
        hunt_scaled_gemm(scaled, e4m3, e4m3, e8m0, 32, gpu, brief), hunt_cast(narrow, f32, f16, {}, brief)}) {
    require(clean.trials == 1 && clean.calls == 1 && !clean.counterexample);
  }
  const HuntResult found = hunt_op(first, "neg", f16, {}, brief, CheckOpOptions{});
  require(found.counterexample.has_value() && !to_text(found).empty());
  use(HuntResult{.trials = 0,
                 .calls = 0,
                 .counterexample = Counterexample{
                     .inputs = {}, .got = {}, .report = {}, .terms = 0, .pattern = Pattern::mixed}});
  use(sizeof hunt_gemm(product, f16, f16, gpu), sizeof hunt_conv(filter, f16, f16, {}, gpu),
      sizeof hunt_scaled_gemm(scaled, e4m3, e4m3, e8m0, 32, gpu), sizeof hunt_op(first, "neg", f16),
      sizeof hunt_cast(narrow, f32, f16));
}

void use_warps() {
  constexpr std::string_view spelling = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32";
  const MmaInstruction mma("sm80", spelling, 0);
  require(mma.lanes() == 32 && mma.unit().a == f16 && mma.layout("A").registers == 4);
  require(layout("sm80", spelling, "B").columns == 8 &&
          layout("sm80", spelling, "D", 0).places.size() == 128);
  const std::vector<std::uint32_t> a(128, 0x3c003c00);
  std::vector<std::uint32_t> d(128);
  mma.execute(MmaOperands{.a = a,
                          .b = Registers(a).first(64),
                          .c = {},
                          .metadata = {},
                          .sparsity_selector = 0,
                          .scale_a = MmaOperands::Scales{.registers = {}, .byte_id = 0, .thread_id = 0},
                          .scale_b = {},
                          .shared = {},
                          .a_descriptor = std::nullopt,
                          .b_descriptor = std::nullopt,
                          .transpose_a = false,
                          .transpose_b = false,
                          .negate_a = false,
                          .negate_b = false},
              d);
  require(std::bit_cast<float>(d[127]) == 16);
  use(MmaInstruction("sm80", spelling),
      Layout{.operand = "",
             .lanes = 0,
             .registers = 0,
             .bits = 0,
             .blocks = 1,
             .rows = 0,
             .columns = 0,
             .span = 1,
             .places = {Layout::Place{
                 .lane = 0, .element = 0, .reg = 0, .bit = 0, .block = 0, .row = 0, .column = 0}},
             .evidence = {}});

  const MoveInstruction loads("sm90", "ldmatrix.sync.aligned.m8n8.x4.shared.b16");
  const MoveInstruction stores("sm90", "stmatrix.sync.aligned.m8n8.x4.shared.b16");
  const MoveInstruction turns("sm90", "movmatrix.sync.aligned.m8n8.trans.b16");
  using Kind = MoveInstruction::Kind;
  require(loads.kind() == Kind::load && stores.kind() == Kind::store && turns.kind() == Kind::transpose);
  std::vector<std::byte> shared(512);
  std::vector<std::uint32_t> addresses(32);
  for (std::uint32_t lane = 0; lane < 32; ++lane) addresses[lane] = 16 * lane;
  stores.store(shared, addresses, a);
  loads.load(shared, addresses, d);
  turns.transpose(Registers(a).first(32), std::span(d).first(32));
  require(d == a && loads.registers() == loads.layout().registers);
}

}  // namespace

int main(int argc, char** argv) {
  require(argc == 2);
  use_formats();
  use_rounding();
  use_tensors();
  use_files(argv[1]);
  use_units();
  use_casts();
  use_operations();
  use_block_formats();
  use_schedules();
  use_products();
  use_convolutions();
  use_generators();
  use_hunts();
  use_warps();
}
