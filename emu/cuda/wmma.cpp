// The wmma API. NVIDIA does not say which lane holds which element, so the layout here is our own.
#include "cuda/fiber_block.hpp"
#include "support/fail.hpp"
#include "unit/dot.hpp"
#include "unit/select.hpp"

namespace lastbit::internal::cuda {
namespace {

using detail::Fragment;

// Lanes take the elements in row-major order, and start again where the fragments hold more than the matrix.
int matrix_index(const Fragment& fragment, int lane, int element) {
  return (lane * fragment.count + element) % (fragment.rows * fragment.columns);
}

std::byte* element_of(const Fragment& fragment, int element) {
  return static_cast<std::byte*>(fragment.elements) + element * fragment.format->bytes();
}

void require_alike(int lane, const Fragment& own, const Fragment& first) {
  if (*own.format != *first.format || own.rows != first.rows || own.columns != first.columns ||
      own.count != first.count) {
    blame(lane, "its fragment has another type than lane 0's");
  }
}

struct Transfer {
  Fragment fragment{};
  const void* memory = nullptr;
  void* target = nullptr;  // The same, for a store.
  unsigned stride = 0;
  bool by_rows = false;
};

void complete_transfer(const Collective& /*collective*/, const LaneOperands& given) {
  const auto& first = given.at<Transfer>(0);
  const std::size_t bytes = first.fragment.format->bytes();
  for (int lane = 1; lane < warp_lanes; ++lane) {
    const auto& own = given.at<Transfer>(lane);
    require_alike(lane, own.fragment, first.fragment);
    if (own.memory != first.memory || own.stride != first.stride || own.by_rows != first.by_rows) {
      blame(lane, "its pointer, ldm or layout differs from lane 0's, and all lanes must give the same");
    }
  }
  if (first.memory == nullptr)
    throw simt::LaneFault(KernelError::Kind::out_of_bounds, 0, "its pointer is null");
  // CUDA's guide asks for 32 bytes, but lets every row after the first start at any multiple of 16. Tiles of
  // 8-bit integers do so too.
  simt::require_aligned(0, "pointer", reinterpret_cast<std::uintptr_t>(first.memory), 16);
  if (first.stride * bytes % 16 != 0)
    blame(0, "its ldm is {}, and must be a multiple of {}", first.stride, 16 / bytes);

  for (int lane = 0; lane < warp_lanes; ++lane) {
    const Fragment& fragment = given.at<Transfer>(lane).fragment;
    for (int i = 0; i < fragment.count; ++i) {
      const std::size_t row = matrix_index(fragment, lane, i) / fragment.columns;
      const std::size_t column = matrix_index(fragment, lane, i) % fragment.columns;
      const std::size_t offset =
          bytes * (first.by_rows ? row * first.stride + column : column * first.stride + row);
      if (first.target != nullptr) {
        std::memcpy(static_cast<std::byte*>(first.target) + offset, element_of(fragment, i), bytes);
      } else {
        std::memcpy(element_of(fragment, i), static_cast<const std::byte*>(first.memory) + offset, bytes);
      }
    }
  }
}

void transfer_with_warp(std::string_view name, Transfer transfer, Site site) {
  FiberBlock::current(name).wait(
      {.name = name, .place = place_of(site), .operands = &transfer, .complete = complete_transfer});
}

struct FragmentProduct {
  Fragment d{};
  Fragment a{};
  Fragment b{};
  Fragment c{};
  bool saturate = false;
};

// The codes of the whole matrix, by rows.
std::vector<std::uint64_t> assemble(const LaneOperands& given, Fragment FragmentProduct::* operand) {
  const Fragment& first = given.at<FragmentProduct>(0).*operand;
  std::vector<std::uint64_t> codes(static_cast<std::size_t>(first.rows) * first.columns);
  for (int lane = 0; lane < warp_lanes; ++lane) {
    const Fragment& fragment = given.at<FragmentProduct>(lane).*operand;
    require_alike(lane, fragment, first);
    for (int i = 0; i < fragment.count; ++i) {
      std::memcpy(&codes[matrix_index(fragment, lane, i)], element_of(fragment, i), first.format->bytes());
    }
  }
  return codes;
}

void complete_product(const Collective& /*collective*/, const LaneOperands& given) {
  const auto& first = given.at<FragmentProduct>(0);
  const int m = first.a.rows;
  const int n = first.b.columns;
  const int k = first.a.columns;
  if (first.saturate) fail("satf is not modelled; leave it out");
  const Instruction instruction =
      select_instruction(FiberBlock::running()->gpu().name, fmt::format("wmma.m{}n{}k{}", m, n, k),
                         *first.a.format, *first.b.format, *first.c.format);

  const std::vector<std::uint64_t> a = assemble(given, &FragmentProduct::a);
  const std::vector<std::uint64_t> b = assemble(given, &FragmentProduct::b);
  const std::vector<std::uint64_t> c = assemble(given, &FragmentProduct::c);
  std::vector<Number> rows(a.size());
  std::vector<Number> columns(b.size());
  for (int i = 0; i < m * k; ++i) rows[i] = decode(a[i], *first.a.format);
  for (int i = 0; i < k * n; ++i) columns[i % n * k + i / n] = decode(b[i], *first.b.format);

  for (int lane = 0; lane < warp_lanes; ++lane) {
    const Fragment& d = given.at<FragmentProduct>(lane).d;
    for (int i = 0; i < d.count; ++i) {
      const int index = matrix_index(d, lane, i);
      const std::uint64_t sum = run_chain(instruction, std::span(rows).subspan(index / n * k, k),
                                          std::span(columns).subspan(index % n * k, k), c[index]);
      std::memcpy(element_of(d, i), &sum, d.format->bytes());
    }
  }
}

}  // namespace
}  // namespace lastbit::internal::cuda

namespace lastbit::detail {

namespace cuda = internal::cuda;

void load_fragment(Fragment fragment, const void* memory, unsigned stride, bool by_rows, Site site) {
  cuda::transfer_with_warp("wmma::load_matrix_sync", {fragment, memory, nullptr, stride, by_rows}, site);
}

void store_fragment(Fragment fragment, void* memory, unsigned stride, bool by_rows, Site site) {
  cuda::transfer_with_warp("wmma::store_matrix_sync", {fragment, memory, memory, stride, by_rows}, site);
}

void multiply_fragments(Fragment d, Fragment a, Fragment b, Fragment c, bool saturate, Site site) {
  constexpr std::string_view name = "wmma::mma_sync";
  cuda::FragmentProduct product{d, a, b, c, saturate};
  cuda::FiberBlock::current(name).wait({.name = name,
                                        .place = cuda::place_of(site),
                                        .operands = &product,
                                        .complete = cuda::complete_product});
}

}  // namespace lastbit::detail
