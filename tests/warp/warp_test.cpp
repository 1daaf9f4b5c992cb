// The layouts themselves are judged in test_layouts.py. Here they place the operands.
#include <cmath>
#include <cstring>
#include <random>

#include "isa/warp_form.hpp"
#include "support/testing.hpp"

namespace lastbit::test::warp {
namespace {

using Words = std::vector<std::uint32_t>;

constexpr const char* dense_f16 = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32";

Words zeros_for(const Layout& layout) {
  return Words(static_cast<std::size_t>(layout.lanes) * layout.registers);
}

void put(Words& words, const Layout& layout, const Layout::Place& place, std::uint64_t code) {
  const int word = place.lane * layout.registers + place.reg;
  words[word] |= static_cast<std::uint32_t>(code << place.bit);
  if (layout.bits == 64) words[word + 1] = static_cast<std::uint32_t>(code >> 32);
}

Words scatter(const Layout& layout, const Tensor& tensor) {
  const int shift = tensor.format() == e2m1 && layout.bits == 8 ? 2 : 0;
  Words words = zeros_for(layout);
  for (const Layout::Place& place : layout.places) {
    const int index = (place.block * layout.rows + place.row) * layout.columns + place.column;
    put(words, layout, place, tensor.bits(index) << shift);
  }
  return words;
}

Words run(const MmaInstruction& instruction, const MmaOperands& operands) {
  Words d = zeros_for(instruction.layout("D"));
  instruction.execute(operands, d);
  return d;
}

Tensor drawn(const Format& format, const Shape& shape, const std::function<double()>& value) {
  Tensor tensor(format, shape);
  std::vector<double> values(tensor.size());
  std::ranges::generate(values, value);
  return Tensor::from_values(format, shape, values);
}

// Floats lie between 1/2 and 2, so that every term counts, unless they are `wild`.
Tensor random_codes(const Format& format, const Shape& shape, std::mt19937_64& random, bool wild = false) {
  Tensor tensor(format, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const std::uint64_t bits = random();
    const Number near_one{.negative = bits % 2 != 0, .exponent = -62, .significand = bits >> 1 | 1ULL << 61};
    tensor.set_bits(
        i, wild || !format.is_float() ? bits >> (64 - format.bits()) : encode(near_one, format).code);
  }
  return tensor;
}

void expect_bits_of_gemm(const std::string& arch, const std::string& name, int wave,
                         std::mt19937_64& random) {
  const MmaInstruction instruction(arch, name, wave);
  const internal::WarpForm form = internal::parse_matrix_form(arch, name, wave);
  for (const bool wild : {false, true}) {
    const Tensor a = random_codes(form.a, {form.blocks, form.m, form.k}, random, wild);
    const Tensor b = random_codes(form.b, {form.blocks, form.k, form.n}, random, wild);
    const Tensor c = random_codes(form.c, {form.blocks, form.m, form.n}, random, wild);
    GemmOptions options{.arch = arch, .instruction = name};
    options.acc_init = c;
    options.threads = 1;
    options.path = Path::plain;
    EXPECT_EQ(run(instruction, {.a = scatter(instruction.layout("A"), a),
                                .b = scatter(instruction.layout("B"), b),
                                .c = scatter(instruction.layout("C"), c)}),
              scatter(instruction.layout("D"), gemm(a, b, options)))
        << arch << " " << name;
  }
}

TEST(Warp, EveryDenseInstructionGivesTheBitsOfGemm) {
  std::mt19937_64 random(1);
  for (const std::string arch : {"sm70", "sm75", "sm80", "sm89", "sm90", "sm100", "sm120", "gfx908", "gfx90a",
                                 "gfx942", "gfx1100", "gfx1201"}) {
    for (const std::string& name : internal::matrix_instructions(arch)) {
      const internal::WarpForm form = internal::parse_matrix_form(arch, name, 0);
      if (form.sparse || form.scales != 0 || form.lanes == 128) continue;
      if (arch == "sm100" && name.find("kind::") != std::string::npos) continue;
      expect_bits_of_gemm(arch, name, 0, random);
      if (arch.starts_with("gfx1")) expect_bits_of_gemm(arch, name, 64, random);
    }
  }
  for (const char* name : {"mma.m8n8k4.col.row.f32.f16.f16.f16", "mma.m8n8k4.row.row.f16.f16.f16.f16"}) {
    expect_bits_of_gemm("sm70", name, 0, random);
  }
  for (const char* name :
       {"mma.m16n8k32.kind::f8f6f4.f32.e2m1.e3m2.f32", "mma.m16n8k32.satfinite.s32.u8.s8.s32",
        "mma.m16n8k256.s32.b1.b1.s32.and.popc", "mma.m8n8k4.f64.f64.f64.f64.rm"}) {
    expect_bits_of_gemm("sm120", name, 0, random);
  }
  expect_bits_of_gemm("gfx1201", "v_wmma_i32_16x16x16_iu8 neg_lo:[1,0,0]", 0, random);
  expect_bits_of_gemm("gfx1201", "v_wmma_i32_16x16x32_iu4 neg_lo:[0,1,0] clamp", 64, random);
}

// For inputs so small that no unit rounds.
Tensor exact_product(const Format& format, int m, int n, int depth,
                     const std::function<double(int, int, int)>& term) {
  std::vector<double> sums(static_cast<std::size_t>(m) * n);
  for (int i = 0; i < m * n; ++i) {
    for (int k = 0; k < depth; ++k) sums[i] += term(i / n, i % n, k);
  }
  return Tensor::from_values(format, {m, n}, sums);
}

// One choice for each group of A: its field of metadata, and the k that this keeps.
struct Kept {
  std::uint32_t field = 0;
  std::vector<int> k{};
};

Kept draw_kept(int group, std::mt19937_64& random) {
  if (group == 2) return random() % 2 == 0 ? Kept{0b0100, {0}} : Kept{0b1110, {1}};
  const auto first = static_cast<int>(random() % 4);
  const auto second = static_cast<int>((first + 1 + random() % 3) % 4);
  return {static_cast<std::uint32_t>(first + 4 * second),
          group == 4 ? std::vector{first, second}
                     : std::vector{2 * first, 2 * first + 1, 2 * second, 2 * second + 1}};
}

void expect_sparse_product(const char* name, int selectors, std::mt19937_64& random) {
  const MmaInstruction instruction("sm80", name);
  const Layout& of_a = instruction.layout("A");
  const Layout& of_e = instruction.layout("E");
  const int depth = of_a.columns;
  const auto small = [&] { return static_cast<double>(random() % 9) - 4; };
  const Tensor a = drawn(instruction.unit().a, {16, depth}, small);
  const Tensor b = drawn(instruction.unit().b, {depth, 8}, small);
  std::vector<Kept> groups(16 * depth / of_a.span);
  for (Kept& kept : groups) kept = draw_kept(of_a.span, random);
  const auto kept_at = [&](int row, int k) -> const Kept& { return groups[(row * depth + k) / of_a.span]; };
  Words stored = zeros_for(of_a);
  for (const Layout::Place& place : of_a.places) {
    const int k = place.column + kept_at(place.row, place.column).k[place.element % (of_a.span / 2)];
    put(stored, of_a, place, a.bits(place.row * depth + k));
  }
  const Tensor wanted = exact_product(instruction.unit().accumulator, 16, 8, depth, [&](int i, int j, int k) {
    return std::ranges::count(kept_at(i, k).k, k % of_a.span) * a.value(i * depth + k) * b.value(k * 8 + j);
  });
  for (int selector = 0; selector < selectors; ++selector) {
    Words metadata = zeros_for(of_e);  // Zero is invalid, so the other lanes must be ignored.
    for (const Layout::Place& place : of_e.places) {
      if (place.lane % 4 * selectors / 4 == selector)
        put(metadata, of_e, place, kept_at(place.row, place.column).field);
    }
    const Words of_b = scatter(instruction.layout("B"), b);
    EXPECT_EQ(run(instruction, {.a = stored, .b = of_b, .metadata = metadata, .sparsity_selector = selector}),
              scatter(instruction.layout("D"), wanted))
        << name;
  }
}

TEST(Warp, MetadataChoosesWhatMeetsB) {
  std::mt19937_64 random(2);
  expect_sparse_product("mma.sp.m16n8k16.row.col.f32.f16.f16.f32", 4, random);
  expect_sparse_product("mma.sp.m16n8k32.row.col.f32.bf16.bf16.f32", 2, random);
  expect_sparse_product("mma.sp.m16n8k8.row.col.f32.tf32.tf32.f32", 4, random);
  expect_sparse_product("mma.sp.m16n8k16.row.col.f32.tf32.tf32.f32", 2, random);
  expect_sparse_product("mma.sp.m16n8k32.row.col.s32.s8.s8.s32", 2, random);
  expect_sparse_product("mma.sp.m16n8k128.row.col.s32.s4.s4.s32", 1, random);
}

TEST(Warp, BadMetadataNamesItsLane) {
  const Words four(128);
  const auto with = [&](const char* name, std::uint32_t word, int selector = 0) {
    Words metadata(32, 0x44444444);
    metadata[5] = word;
    return run(MmaInstruction("sm80", name),
               {.a = four, .b = four, .metadata = metadata, .sparsity_selector = selector});
  };
  const char* any_order = "mma.sp.m16n8k32.row.col.f32.f16.f16.f32";
  EXPECT_REFUSED(with(any_order, 0x444444a4),
                 "lane 5 has the bad sparsity metadata 0b1010 in bits 7:4, for A[1,20-23]");
  EXPECT_EQ(with(any_order, 0x44444441), four);
  EXPECT_REFUSED(with("mma.sp::ordered_metadata.m16n8k32.row.col.f32.f16.f16.f32", 0x44444441),
                 "must be less");
  EXPECT_REFUSED(with("mma.sp.m16n8k16.row.col.f32.tf32.tf32.f32", 0x44444448), "0b0100 or 0b1110");
  EXPECT_REFUSED(with(any_order, 0x44444444, 2), "selector is 2; it must be from 0 to 1");
  EXPECT_REFUSED(run(MmaInstruction("sm80", any_order), {.a = four, .b = four}), "E has 0 for each lane");
  EXPECT_REFUSED(run(MmaInstruction("sm80", dense_f16), {.metadata = four}), "takes no metadata");
}

// The rule for lanes and bytes is the one that tensor-mirror probed on an RTX 5070 Ti.
void expect_scaled_product(const char* name, int count, std::mt19937_64& random) {
  const MmaInstruction instruction("sm120", name);
  const int depth = instruction.layout("A").columns;
  const auto small = [&] { return static_cast<double>(random() % 7) - 3; };
  const auto power = [&] { return std::ldexp(1.0, static_cast<int>(random() % 4)); };
  const Tensor a = drawn(instruction.unit().a, {16, depth}, small);
  const Tensor b = drawn(instruction.unit().b, {depth, 8}, small);
  const Tensor bytes = drawn(instruction.unit().scale, {2, 32, 4}, power);
  Words scales(64);
  std::memcpy(scales.data(), bytes.data(), 256);
  const Words of_a = scatter(instruction.layout("A"), a);
  const Words of_b = scatter(instruction.layout("B"), b);
  for (int byte = 0; byte < 4; byte += count) {
    for (int thread = 0; thread < 4; ++thread) {
      const MmaOperands::Scales for_a{std::span(scales).first(32), byte, thread % 2};
      const MmaOperands::Scales for_b{std::span(scales).last(32), 4 - count - byte, thread};
      const Tensor wanted = exact_product(f32, 16, 8, depth, [&](int i, int j, int k) {
        const int block = k * count / depth;
        const int lane_a = 4 * (i % 8) + 2 * for_a.thread_id + i / 8;
        const int lane_b = 4 * j + for_b.thread_id;
        return a.value(i * depth + k) * bytes.value(4 * lane_a + for_a.byte_id + block) * b.value(k * 8 + j) *
               bytes.value(128 + 4 * lane_b + for_b.byte_id + block);
      });
      EXPECT_EQ(run(instruction, {.a = of_a, .b = of_b, .scale_a = for_a, .scale_b = for_b}),
                scatter(instruction.layout("D"), wanted))
          << name;
    }
  }
  const Registers one = std::span(scales).first(32);
  EXPECT_REFUSED(run(instruction, {.a = of_a, .b = of_b, .scale_a = {one, 0, 2}}),
                 "thread-id of A's scales is 2");
  EXPECT_REFUSED(run(instruction, {.a = of_a, .b = of_b, .scale_a = {one, 5 - count}}), "byte-id of A's");
  EXPECT_REFUSED(run(instruction, {.a = of_a, .b = of_b, .scale_a = {one}, .scale_b = {scales}}),
                 "SFB has 2");
}

TEST(Warp, SelectorsChooseTheScales) {
  std::mt19937_64 random(3);
  expect_scaled_product("mma.m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e2m1.f32.ue8m0", 1, random);
  expect_scaled_product("mma.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", 2, random);
  expect_scaled_product(
      "mma.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", 4, random);
}

TEST(Warp, TheBitsBelowAnE2m1InAByteCount) {
  const MmaInstruction instruction("sm120", "mma.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e2m1.f32");
  Words a(128);
  Words b(64);
  a[0] = 0b11'0010'01;  // 1, and an eighth.
  b[0] = 0b00'0010'00;
  EXPECT_EQ(run(instruction, {.a = a, .b = b})[0], std::bit_cast<std::uint32_t>(1.125F));
}

// Stores [rows, k] as the PTX ISA's table of canonical layouts has it, and returns the descriptor.
std::uint64_t store_tile(std::vector<std::byte>& shared, const Tensor& tile, int start, int mode,
                         bool transposed) {
  constexpr int lbo = 2048;
  const int sbo = mode == 0 ? 128 : transposed ? 1024 : 2048 >> mode;
  const int chunks = mode == 0 ? 1 : 16 >> mode;
  const int size = tile.format().bytes();
  const int t = 16 / size;
  for (int i = 0; i < tile.size(); ++i) {
    const auto row = static_cast<int>(i / tile.shape()[1]);
    const auto k = static_cast<int>(i % tile.shape()[1]);
    int at = start;
    if (!transposed)
      at += row % 8 * chunks * 16 + row / 8 * sbo + k % t * size + k / t * (mode == 0 ? lbo : 16);
    if (transposed && mode == 0) at += row % t * size + row / t * sbo + k % 8 * 16 + k / 8 * lbo;
    if (transposed && mode != 0)
      at += row % (t * chunks) * size + row / (t * chunks) * lbo + k % 8 * chunks * 16 + k / 8 * sbo;
    const std::uint64_t code = tile.bits(i);
    std::memcpy(&shared.at(at ^ (at / 128 % chunks * 16)), &code, size);
  }
  return start / 16 | lbo / 16 << 16 | std::uint64_t{sbo / 16U} << 32 |
         static_cast<std::uint64_t>(mode) << 62;
}

void expect_warpgroup_product(const std::string& name, bool transposed, std::mt19937_64& random) {
  const MmaInstruction instruction("sm90", name);
  const UnitInfo& unit = instruction.unit();
  const int depth = instruction.layout("A").columns;
  const int width = instruction.layout("D").columns;
  const Tensor a = random_codes(unit.a, {64, depth}, random);
  const Tensor b = random_codes(unit.b, {depth, width}, random);
  GemmOptions options{.arch = "sm90", .instruction = name};
  options.acc_init = random_codes(unit.accumulator, {64, width}, random);
  const Words wanted = scatter(instruction.layout("D"), gemm(a, b, options));
  const Words c = scatter(instruction.layout("C"), *options.acc_init);
  const Words of_a = scatter(instruction.layout("A"), a);
  for (int mode = 0; mode < 4; ++mode) {
    std::vector<std::byte> shared(1 << 15, std::byte{0x7f});
    // A kernel steps along k inside a swizzled row by adding to the start.
    const int step = mode == 1 && !transposed ? 96 : 0;
    MmaOperands operands{.a = of_a, .c = c, .shared = shared, .transpose_b = transposed};
    operands.b_descriptor = store_tile(shared, b.transposed(), 16384 + step, mode, transposed);
    EXPECT_EQ(run(instruction, operands), wanted) << name << " " << mode;
    operands.a = {};
    operands.a_descriptor = store_tile(shared, a, 1024 + step, mode, transposed);
    operands.transpose_a = transposed;
    operands.negate_a = operands.negate_b = unit.a.is_float();
    EXPECT_EQ(run(instruction, operands), wanted) << name << " " << mode;
    operands.negate_a = false;
    EXPECT_EQ(run(instruction, operands) != wanted, unit.a.is_float());
  }
}

TEST(Warp, WgmmaFollowsItsDescriptors) {
  std::mt19937_64 random(4);
  expect_warpgroup_product("wgmma.mma_async.sync.aligned.m64n24k16.f32.bf16.bf16", false, random);
  expect_warpgroup_product("wgmma.mma_async.sync.aligned.m64n72k16.f16.f16.f16", true, random);
  expect_warpgroup_product("wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32", false, random);
  expect_warpgroup_product("wgmma.mma_async.sync.aligned.m64n16k32.f32.e4m3.e5m2", false, random);
  expect_warpgroup_product("wgmma.mma_async.sync.aligned.m64n16k32.s32.s8.u8", false, random);

  const MmaInstruction fp8("sm90", "wgmma.m64n8k32.f32.e4m3.e4m3");
  const Words a(512);
  const std::vector<std::byte> shared(256);
  EXPECT_REFUSED(run(fp8, {.a = a, .b = a}), "reads B from shared memory");
  EXPECT_REFUSED(run(fp8, {.a = a, .shared = shared, .b_descriptor = 9 << 16}),
                 "shared memory ends at 0x100");
  EXPECT_REFUSED(run(fp8, {.a = a, .shared = shared, .b_descriptor = 1ULL << 49}), "base offset");
  EXPECT_REFUSED(run(fp8, {.a = a, .shared = shared, .b_descriptor = 1ULL << 62 | 7}),
                 "from offset 112 leave");
  EXPECT_REFUSED(run(fp8, {.a = a, .shared = shared, .b_descriptor = 1 << 14}), "reserved bits 0x4000");
  EXPECT_REFUSED(run(fp8, {.a = a, .shared = shared, .b_descriptor = 0, .transpose_b = true}),
                 "only f16 and bf16");
}

TEST(Warp, MovesFollowTheirLayouts) {
  std::mt19937_64 random(5);
  const Tensor matrices = random_codes(u16, {4, 8, 8}, random);
  std::vector<std::byte> shared(1024);
  Words addresses(32);
  for (std::size_t row = 0; row < 32; ++row) {
    addresses[row] = row * 5 % 32 * 32;
    std::memcpy(&shared[addresses[row]], matrices.data() + 16 * row, 16);
  }
  for (const std::string form : {".x1", ".x2.trans", ".x4", ".x4.trans"}) {
    const MoveInstruction load("sm75", "ldmatrix.sync.aligned.m8n8" + form + ".shared.b16");
    Words d = zeros_for(load.layout());
    load.load(shared, addresses, d);
    EXPECT_EQ(d, scatter(load.layout(), matrices)) << form;
    std::vector<std::byte> stored(1024);
    MoveInstruction("sm90", "stmatrix.m8n8" + form + ".b16").store(stored, addresses, d);
    EXPECT_EQ(stored == shared, load.registers() == 4);
  }
  const MoveInstruction one("sm80", "ldmatrix.m8n8.x1.b16");
  Words d = scatter(one.layout(), matrices);
  MoveInstruction("sm80", "movmatrix.sync.aligned.m8n8.trans.b16").transpose(d, d);
  EXPECT_EQ(d, scatter(one.layout(), matrices.transposed()));

  addresses[8] = 1;
  one.load(shared, addresses, d);
  EXPECT_REFUSED(MoveInstruction("sm75", "ldmatrix.m8n8.x1.b16").load(shared, addresses, d), "lane 8");
  addresses[7] = 8;
  EXPECT_REFUSED(one.load(shared, addresses, d), "lane 7 gives the misaligned address 0x8");
  addresses[7] = 1024;
  EXPECT_REFUSED(one.load(shared, addresses, d), "lane 7 gives the address 0x400");
  EXPECT_REFUSED(one.transpose(d, d), "call load");
  EXPECT_REFUSED(MoveInstruction("sm89", "stmatrix.m8n8.x1.b16"), "needs sm90 or later");
  EXPECT_REFUSED(MoveInstruction("sm90", "ldmatrix.m8n8.x2.x2.b16"), "only ldmatrix.m8n8");
}

TEST(Warp, WrongRegistersAreRefusedAndLeaveDAlone) {
  const MmaInstruction instruction("sm80", dense_f16);
  const Words ones(128, 0x3c003c00);
  const Registers two = std::span(ones).first(64);
  Words d(128, 0x3f800000);
  EXPECT_REFUSED(instruction.execute({.a = two, .b = two}, d),
                 "A has 2 for each lane; the instruction takes 4 registers");
  EXPECT_REFUSED(instruction.execute({.a = ones, .b = two.first(63)}, d), "B has 63 words in all");
  EXPECT_REFUSED(instruction.execute({.a = ones, .b = two, .c = two}, d), "C has 2");
  EXPECT_REFUSED(instruction.execute({.a = ones, .b = two}, std::span(d).first(32)), "D has 1");
  instruction.execute({.a = ones, .b = two, .c = d}, d);
  EXPECT_EQ(d, Words(128, std::bit_cast<std::uint32_t>(17.0F)));

  Words copied(256);
  copied[8 * 19] = 1;
  EXPECT_REFUSED(run(MmaInstruction("gfx1100", "v_wmma_f32_16x16x16_f16"), {.a = copied, .b = copied}),
                 "lane 19 holds another A than lane 3");
}

TEST(Warp, IllegalInstructionsAreRefused) {
  const std::vector<std::array<const char*, 3>> cases{
      {"sm75", dense_f16, "illegal on sm75: it needs sm80 or later"},
      {"sm86", "mma.m16n8k32.row.col.f32.e4m3.e4m3.f32", "needs sm89"},
      {"sm100", "wgmma.m64n8k16.f32.f16.f16", "it needs sm90;"},
      {"sm75", "mma.m8n8k128.row.col.s32.b1.b1.s32.and.popc", "use .xor.popc"},
      {"sm80", "mma.m16n8k32.row.col.f32.f16.f16.f32", "choose from m8n8k4, m16n8k8, m16n8k16"},
      {"sm80", "mma.m16n8k16.col.row.f32.f16.f16.f32", "use .row.col"},
      {"sm80", "mma.m16n8k16.row.col.f16.bf16.bf16.f16", "cannot accumulate bf16 in f16"},
      {"sm80", "mma.m16n8k16.row.col.f32.f16.bf16.f32", "does not multiply f16 by bf16"},
      {"sm80", "mma.m16n8k16.row.col.f32.f16.f16.f16", "give them one type"},
      {"sm80", "mma.m16n8k16.row.col.satfinite.f32.f16.f16.f32", "'.satfinite' does not belong"},
      {"sm120", "mma.m16n8k32.row.col.f32.e2m1.e2m1.f32", "use mma.kind::f8f6f4"},
      {"sm120", "mma.m16n8k64.kind::mxf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue8m0", "scale_vec::2X"},
      {"sm90", "wgmma.m64n40k32.s32.s8.s8", "N is 40"},
      {"sm90", "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", "does not say which lane"},
      {"sm90", "v_mfma_f32_32x32x8_f16", "not one of sm90's"},
      {"gfx90a", "v_mfma_f32_32x32x8_f16", "spells it v_mfma_f32_32x32x8f16"},
      {"gfx908", "v_mfma_f64_16x16x4f64", "it needs gfx90a"},
      {"gfx942", "v_mfma_f32_32x32x8_f16 blgp:1", "'blgp:1' is not modelled"},
      {"gfx942", "", "not one of gfx942's"},
      {"sm90", "mma.sp.m16n8k16.row.col.f32.f16.f16.f32",
       "legal on sm90, but no source gives its arithmetic"},
      {"pvc", "dpas.8x8.f32.f16.f16", "arithmetic of Intel's DPAS is unknown"},
  };
  for (const auto& one : cases) EXPECT_REFUSED(MmaInstruction(one[0], one[1]), one[2]);
  EXPECT_REFUSED(MmaInstruction("gfx942", "v_mfma_f32_32x32x8_f16", 32), "no wave of 32");
  EXPECT_EQ(MmaInstruction("gfx942", "v_mfma_f32_32x32x8f16").unit().name,
            MmaInstruction("gfx942", "v_mfma_f32_32x32x8_f16").unit().name);
}

}  // namespace
}  // namespace lastbit::test::warp
