// mma, ldmatrix and their kin: the lanes' registers are gathered for the instructions of warp.hpp.
#include <map>

#include "cuda/fiber_block.hpp"
#include "isa/move_form.hpp"
#include "support/fail.hpp"

namespace lastbit::internal::cuda {
namespace {

using detail::LaneMma;
using Words = std::vector<std::uint32_t>;

// Parsing a spelling costs more than running it.
template <typename Instruction>
const Instruction& instruction_of(const Collective& collective) {
  thread_local std::map<const Gpu*, std::map<std::string, Instruction, std::less<>>> by_gpu;
  const Gpu& gpu = FiberBlock::running()->gpu();
  auto& known = by_gpu[&gpu];
  const auto found = known.find(collective.name);
  if (found != known.end()) return found->second;
  return known.emplace(collective.name, Instruction(gpu.name, collective.name)).first->second;
}

void require_registers(int lane, std::string_view operand, std::size_t bytes, int registers) {
  if (bytes == sizeof(std::uint32_t) * registers) return;
  blame(lane, "its {} is an array of {} bytes, and the instruction takes {}", operand, bytes, 4 * registers);
}

template <typename Operands, typename Bytes>
Words gather(const LaneOperands& given, Bytes Operands::* member, std::string_view operand, int registers) {
  Words words(static_cast<std::size_t>(warp_lanes) * registers);
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const Bytes bytes = given.at<Operands>(lane).*member;
    require_registers(lane, operand, bytes.size(), registers);
    std::memcpy(&words[lane * registers], bytes.data(), bytes.size());
  }
  return words;
}

template <typename Operands>
void scatter(const LaneOperands& given, const Words& words) {
  const int registers = static_cast<int>(words.size()) / warp_lanes;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const std::span<std::byte> d = given.at<Operands>(lane).d;
    require_registers(lane, "D", d.size(), registers);
    std::memcpy(d.data(), &words[lane * registers], d.size());
  }
}

void complete_mma(const Collective& collective, const LaneOperands& given) {
  if (!collective.name.starts_with("mma.sync.aligned.") && !collective.name.starts_with("mma.sp")) {
    fail("spell it as PTX does, starting with mma.sync.aligned or mma.sp");
  }
  const auto& instruction = instruction_of<MmaInstruction>(collective);
  const auto registers = [&](std::string_view operand) { return instruction.layout(operand).registers; };
  const Words a = gather(given, &LaneMma::a, "A", registers("A"));
  const Words b = gather(given, &LaneMma::b, "B", registers("B"));
  const Words c = gather(given, &LaneMma::c, "C", registers("C"));
  std::array<std::array<std::uint32_t, warp_lanes>, 3> extras{};
  auto& [metadata, scales_a, scales_b] = extras;
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const auto& own = given.at<LaneMma>(lane);
    metadata[lane] = own.metadata;
    scales_a[lane] = own.scale_a.word;
    scales_b[lane] = own.scale_b.word;
  }

  const auto& first = given.at<LaneMma>(0);
  MmaOperands operands{.a = a, .b = b, .c = c};
  if (first.form == LaneMma::Form::sparse) {
    operands.metadata = metadata;
    operands.sparsity_selector = first.selector;
  } else if (first.form == LaneMma::Form::scaled) {
    operands.scale_a = {scales_a, first.scale_a.byte_id, first.scale_a.thread_id};
    operands.scale_b = {scales_b, first.scale_b.byte_id, first.scale_b.thread_id};
  }
  Words d(static_cast<std::size_t>(warp_lanes) * registers("D"));
  instruction.execute(operands, d);
  scatter<LaneMma>(given, d);
}

struct LaneMove {
  MoveInstruction::Kind kind{};
  std::span<std::byte> d{};
  std::span<const std::byte> a{};
  const void* source = nullptr;
  void* target = nullptr;
};

constexpr std::size_t row_bytes = 16;

void require_row(int lane, const void* row) {
  const auto access = simt::AddressRange::of(row, row_bytes);
  FiberBlock::running()->shared_space_for(access).require_access(lane, access);
}

struct ParsedMove {
  ParsedMove(std::string_view arch, std::string_view spelling)
      : instruction(arch, spelling), form(parse_move_form(find_gpu(arch), spelling)) {}

  MoveInstruction instruction;
  MoveForm form;
};

// The rows are copied to or from a buffer, in which lane l's is the l-th.
void complete_move(const Collective& collective, const LaneOperands& given) {
  using Kind = MoveInstruction::Kind;
  const auto& [instruction, form] = instruction_of<ParsedMove>(collective);
  const Kind kind = given.at<LaneMove>(0).kind;
  if (instruction.kind() != kind) fail("pass the spelling to the wrapper of the same name");
  if (kind != Kind::transpose && !form.names_shared) {
    fail("add .shared, since the wrapper gives the instruction an address in that space");
  }
  const int registers = instruction.registers();
  const int rows = 8 * registers;
  std::array<std::byte, row_bytes * warp_lanes> buffer{};
  std::array<std::uint32_t, warp_lanes> offsets{};
  for (int lane = 0; lane < warp_lanes; ++lane) offsets[lane] = row_bytes * lane;
  Words d(static_cast<std::size_t>(warp_lanes) * registers);

  if (kind == Kind::store) {
    instruction.store(buffer, offsets, gather(given, &LaneMove::a, "source", registers));
    for (int lane = 0; lane < rows; ++lane) {
      require_row(lane, given.at<LaneMove>(lane).target);
      std::memcpy(given.at<LaneMove>(lane).target, &buffer[offsets[lane]], row_bytes);
    }
    return;
  }
  if (kind == Kind::load) {
    for (int lane = 0; lane < form.addressing_lanes; ++lane) {
      require_row(lane, given.at<LaneMove>(lane).source);
      std::memcpy(&buffer[offsets[lane]], given.at<LaneMove>(lane).source, row_bytes);
    }
    instruction.load(buffer, offsets, d);
  } else {
    instruction.transpose(gather(given, &LaneMove::a, "source", registers), d);
  }
  scatter<LaneMove>(given, d);
}

void move_with_warp(std::string_view spelling, LaneMove move, Site site) {
  FiberBlock::current(spelling).wait(
      {.name = spelling, .place = place_of(site), .operands = &move, .complete = complete_move});
}

}  // namespace
}  // namespace lastbit::internal::cuda

namespace lastbit::detail {

namespace cuda = internal::cuda;

void lane_mma(std::string_view spelling, LaneMma registers, Site site) {
  cuda::FiberBlock::current(spelling).wait({.name = spelling,
                                            .place = cuda::place_of(site),
                                            .operands = &registers,
                                            .complete = cuda::complete_mma});
}

void lane_ldmatrix(std::string_view spelling, std::span<std::byte> d, const void* row, Site site) {
  cuda::move_with_warp(spelling, {.kind = MoveInstruction::Kind::load, .d = d, .source = row}, site);
}

void lane_stmatrix(std::string_view spelling, void* row, std::span<const std::byte> a, Site site) {
  cuda::move_with_warp(spelling, {.kind = MoveInstruction::Kind::store, .a = a, .target = row}, site);
}

std::uint32_t lane_movmatrix(std::string_view spelling, std::uint32_t a, Site site) {
  const std::uint32_t source[]{a};
  std::uint32_t d[1]{};
  cuda::move_with_warp(
      spelling, {.kind = MoveInstruction::Kind::transpose, .d = bytes_of(d), .a = bytes_of(source)}, site);
  return d[0];
}

}  // namespace lastbit::detail
