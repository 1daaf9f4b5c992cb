// Sound kernels, written as people write them. Each takes 256 ints and fills 256, in two blocks of 128
// threads. The first word of its name says what it must give.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cstdio>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(const int* __restrict__ x, int* y)
#define T threadIdx.x
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

__device__ void last_warp(volatile int* s, int t) {
  for (int step = 32; step > 0; step /= 2) s[t] += s[t + step];
}

KERNEL(sum_with_a_volatile_tail) {
  __shared__ int s[128];
  s[T] = x[ID];
  __syncthreads();
  if (T < 64) s[T] += s[T + 64];
  __syncthreads();
  if (T < 32) last_warp(s, T);
  if (T == 0) y[blockIdx.x] = s[0];
}

KERNEL(sum_with_a_synchronised_tail) {
  __shared__ int s[128];
  s[T] = x[ID];
  __syncthreads();
  if (T < 32) {
    int v = s[T] + s[T + 32] + s[T + 64] + s[T + 96];
    for (int step = 16; step > 0; step /= 2) {
      s[T] = v;
      __syncwarp();
      v += s[T ^ step];
      __syncwarp();
    }
    if (T == 0) y[blockIdx.x] = v;
  }
}

__device__ int warp_sum(int v) {
  for (int step = warpSize / 2; step > 0; step /= 2) v += __shfl_down_sync(~0U, v, step);
  return v;
}

KERNEL(sum_by_shuffles) {
  static __shared__ int parts[32];
  int v = warp_sum(x[ID]);
  if (T % 32 == 0) parts[T / 32] = v;
  __syncthreads();
  v = T < blockDim.x / 32 ? parts[T % 32] : 0;
  if (T < 32) v = warp_sum(v);
  if (T == 0) atomicAdd(y + blockIdx.x, v);
}

KERNEL(sum_by_groups) {
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  const int v = cg::reduce(tile, x[ID], cg::plus<int>());
  cuda::atomic_ref<int, cuda::thread_scope_device> total(y[blockIdx.x]);
  if (tile.thread_rank() == 0) total.fetch_add(v, cuda::memory_order_relaxed);
}

KERNEL(sum_by_cub) {
  using Reduce = cub::BlockReduce<int, 128>;
  __shared__ Reduce::TempStorage scratch;
  const int v = Reduce(scratch).Sum(x[ID]);
  if (T == 0) y[blockIdx.x] = v;
}

KERNEL(sum_by_raking) {
  using Reduce = cub::BlockReduce<long long, 128, cub::BLOCK_REDUCE_RAKING>;
  __shared__ Reduce::TempStorage scratch;
  const long long v = Reduce(scratch).Sum(x[ID]);
  if (T == 0) y[blockIdx.x] = v;
}

KERNEL(sum_under_a_semaphore) {
  __shared__ cuda::binary_semaphore<cuda::thread_scope_block> lock;
  __shared__ int total;
  if (T == 0) {
    new (&lock) cuda::binary_semaphore<cuda::thread_scope_block>(1);
    total = 0;
  }
  __syncthreads();
  lock.acquire();
  total += x[ID];
  lock.release();
  __syncthreads();
  if (T == 0) y[blockIdx.x] = total;
}

KERNEL(sum_by_swapping_doubles) {
  __shared__ unsigned long long total;
  if (T == 0) total = 0;
  __syncthreads();
  unsigned long long old = total, assumed;
  do {
    assumed = old;
    old = atomicCAS(&total, assumed, __double_as_longlong(x[ID] + __longlong_as_double(assumed)));
  } while (assumed != old);
  __syncthreads();
  if (T == 0) y[blockIdx.x] = __longlong_as_double(total);
}

KERNEL(sum_by_swapping_in_global_memory) {
  int old = y[blockIdx.x], assumed;
  do {
    assumed = old;
    old = atomicCAS(y + blockIdx.x, assumed, assumed + x[ID]);
  } while (assumed != old);
}

KERNEL(total_by_swapping) {
  int old = *y, assumed;
  do {
    assumed = old;
    old = atomicCAS(y, assumed, assumed + x[ID]);
  } while (assumed != old);
}

KERNEL(total_under_a_lock) {
  static __device__ int lock;
  if (T % 8 != 0) return;
  int v = 0;
  for (int i = 0; i < 8; ++i) v += x[ID + i];
  while (atomicCAS(&lock, 0, 1) != 0) __nanosleep(20);
  __threadfence();
  *y += v;
  __threadfence();
  atomicExch(&lock, 0);
}

KERNEL(scan_with_two_buffers) {
  __shared__ int s[2][128];
  int out = 0;
  s[0][T] = x[ID];
  __syncthreads();
  for (int step = 1; step < 128; step *= 2, out ^= 1) {
    s[out ^ 1][T] = s[out][T] + (T >= step ? s[out][T - step] : 0);
    __syncthreads();
  }
  y[ID] = s[out][T];
}

KERNEL(scan_up_and_down) {
  extern __shared__ int tree[];
  tree[T] = x[ID];
  for (int step = 1; step < 128; step *= 2) {
    __syncthreads();
    if (const int i = (T + 1) * 2 * step - 1; i < 128) tree[i] += tree[i - step];
  }
  for (int step = 32; step > 0; step /= 2) {
    __syncthreads();
    if (const int i = (T + 1) * 2 * step - 1; i + step < 128) tree[i + step] += tree[i];
  }
  __syncthreads();
  y[ID] = tree[T];
}

KERNEL(scan_by_groups) {
  __shared__ cg::block_tile_memory<128> scratch;
  y[ID] = cg::inclusive_scan(cg::tiled_partition<128>(cg::this_thread_block(scratch)), x[ID]);
}

KERNEL(scan_by_cub) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage scratch;
  Scan(scratch).InclusiveSum(x[ID], y[ID]);
}

KERNEL(scan_by_warps_of_cub) {
  using Scan = cub::BlockScan<int, 128, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage scratch;
  int before;
  Scan(scratch).ExclusiveSum(x[ID], before);
  y[ID] = before + x[ID];
}

KERNEL(sort_bitonic) {
  __shared__ int s[128];
  s[T] = x[ID];
  __syncthreads();
  for (unsigned k = 2; k <= 128; k *= 2) {
    for (unsigned j = k / 2; j > 0; j /= 2) {
      if (const unsigned other = T ^ j; other > T && (s[T] > s[other]) == ((T & k) == 0))
        cuda::std::swap(s[T], s[other]);
      __syncthreads();
    }
  }
  y[ID] = s[T];
}

KERNEL(whole_sort_by_radix) {
  using Load = cub::BlockLoad<int, 128, 3, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, 128, 3>;
  using Store = cub::BlockStore<int, 128, 3, cub::BLOCK_STORE_WARP_TRANSPOSE>;
  __shared__ union {
    Load::TempStorage load;
    Sort::TempStorage sort;
    Store::TempStorage store;
  } scratch;
  if (blockIdx.x != 0) return;
  int keys[3];
  Load(scratch.load).Load(x, keys, 256, INT_MAX);
  __syncthreads();
  Sort(scratch.sort).Sort(keys);
  __syncthreads();
  Store(scratch.store).Store(y, keys, 256);
}

KERNEL(whole_sort_by_merging) {
  using Load = cub::BlockLoad<int, 128, 3, cub::BLOCK_LOAD_TRANSPOSE>;
  using Sort = cub::BlockMergeSort<int, 128, 3>;
  __shared__ Load::TempStorage loading;
  __shared__ Sort::TempStorage sorting;
  if (blockIdx.x != 0) return;
  int keys[3];
  Load(loading).Load(x, keys, 256);
  Sort(sorting).Sort(keys, cuda::std::less<int>(), 256, INT_MAX);
  cub::StoreDirectBlocked(T, y, keys, 256);
}

__device__ void quicksort(int* a, int low, int high) {
  if (low >= high) return;
  int middle = low;
  for (int i = low; i < high; ++i) {
    if (a[i] < a[high]) cuda::std::swap(a[i], a[middle++]);
  }
  cuda::std::swap(a[middle], a[high]);
  quicksort(a, low, middle - 1);
  quicksort(a, middle + 1, high);
}

KERNEL(sort_by_recursion) {
  int own[128];
  memcpy(own, x + 128 * blockIdx.x, sizeof own);
  quicksort(own, 0, 127);
  y[ID] = own[T];
}

KERNEL(histogram_in_shared_memory) {
  __shared__ unsigned bins[100];
  for (int i = T; i < 100; i += blockDim.x) bins[i] = 0;
  __syncthreads();
  atomicInc(&bins[x[ID]], ~0U);
  __syncthreads();
  for (int i = T; i < 100; i += blockDim.x) atomicAdd(y + i, bins[i]);
}

KERNEL(histogram_by_partitions) {
  const cg::coalesced_group alike = cg::labeled_partition(cg::coalesced_threads(), x[ID]);
  if (alike.thread_rank() == 0) atomicAdd(y + x[ID], alike.size());
}

KERNEL(histogram_by_cub) {
  using Histogram = cub::BlockHistogram<unsigned char, 128, 1, 128>;
  __shared__ Histogram::TempStorage scratch;
  __shared__ unsigned bins[128];
  unsigned char items[1] = {static_cast<unsigned char>(x[ID])};
  Histogram(scratch).Histogram(items, bins);
  __syncthreads();
  atomicAdd(y + T, bins[T]);
}

KERNEL(reverse_by_a_pipeline) {
  __shared__ int s[128];
  __pipeline_memcpy_async(s + T, x + ID, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  y[ID] = s[127 - T];
}

KERNEL(reverse_by_a_group) {
  __shared__ alignas(16) int s[128];
  const auto block = cg::this_thread_block();
  cg::memcpy_async(block, s, x + 128 * blockIdx.x, sizeof s);
  cg::wait(block);
  y[ID] = s[127 - T];
}

#pragma nv_diag_suppress static_var_with_dynamic_init

KERNEL(reverse_behind_a_barrier) {
  __shared__ alignas(16) int s[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> ready;
  const auto block = cg::this_thread_block();
  if (T == 0) init(&ready, block.size());
  block.sync();
  cuda::memcpy_async(block, s, x + 128 * blockIdx.x, cuda::aligned_size_t<16>(sizeof s), ready);
  ready.arrive_and_wait();
  y[ID] = s[127 - T];
}

KERNEL(reverse_in_stages) {
  __shared__ int s[2][32];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  for (int used = 0, fetched = 0; used < 4; ++used) {
    for (; fetched < 4 && fetched < used + 2; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, s[fetched % 2], x + 128 * blockIdx.x + 32 * fetched, sizeof s[0], pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    if (T / 32 == 3 - used) y[ID] = s[used % 2][31 - T % 32];
    pipeline.consumer_release();
  }
}

KERNEL(reverse_through_the_grid) {
  static __device__ int staged[256];
  staged[255 - ID] = x[ID];
  cg::this_grid().sync();
  y[ID] = staged[ID ^ 128];
}

KERNEL(reverse_on_the_heap) {
  __shared__ int* staged;
  if (T == 0) staged = static_cast<int*>(malloc(128 * sizeof(int)));
  __syncthreads();
  staged[T] = x[ID];
  __syncthreads();
  y[ID] = staged[127 - T];
  __syncthreads();
  if (T == 0) free(staged);
}

KERNEL(square_by_tiles) {
  __shared__ float a[8][17], b[16][17];
  const int row = T / 16, column = T % 16;
  a[row][column] = x[ID];
  for (int i = T; i < 256; i += 128) b[i / 16][i % 16] = x[i];
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 16; ++k) sum += a[row][k] * b[k][column];
  y[ID] = sum;
}

KERNEL(square_by_wmma) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) half a[256];
  __shared__ alignas(32) float c[256];
  for (int i = T; i < 256; i += 128) a[i] = __int2half_rn(x[i]);
  __syncthreads();
  if (T >= 32) return;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, a, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, 16, mem_row_major);
  __syncwarp();
  for (int i = T + 128 * blockIdx.x; i < 128 * (blockIdx.x + 1); i += 32) y[i] = c[i];
}

struct Shape {
  __device__ virtual int size() const = 0;
};
struct Pair : Shape {
  char tag;  // With padding after it.
  int side;
  __device__ explicit Pair(int v) : tag(2), side(v) {}
  __device__ int size() const override { return tag * side; }
};
struct Twice : Shape {
  short side;
  __device__ explicit Twice(int v) : side(v) {}
  __device__ int size() const override { return side + side; }
};

KERNEL(double_by_virtual_calls) {
  const Pair pair(x[ID]);
  const Twice twice(x[ID]);
  y[ID] = (T % 3 == 0 ? static_cast<const Shape&>(pair) : twice).size();
}

struct alignas(8) Padded {
  char tag;
  int value;
  short last;
};

__device__ __noinline__ Padded doubled(Padded given) {
  given.value *= 2;
  return given;
}

KERNEL(double_in_padded_structs) {
  static __device__ Padded kept[256];
  __shared__ Padded staged[128];
  Padded own[2];
  own[T % 2].tag = own[T % 2].last = 1;
  own[T % 2].value = x[ID];
  staged[T] = doubled(own[x[ID] < 0 ? 0 : T % 2]);
  __syncthreads();
  kept[ID ^ 1] = staged[T ^ 1];
  __syncthreads();
  y[ID] = kept[ID].value;
}

KERNEL(double_in_halves) {
  const half2 h = __hfma2(__float2half2_rn(x[ID]), __float2half2_rn(0.5F), __float2half2_rn(0));
  const __nv_bfloat162 b = __hmax2(__floats2bfloat162_rn(x[ID], -1), __float2bfloat162_rn(0));
  y[ID] = __half2int_rn(__hadd(h.x, h.y)) + __bfloat162int_rz(b.x + b.y);
}

KERNEL(double_in_bytes) {
  const unsigned four = x[ID] * 0x01010101U;
  y[ID] = __vsadu4(__vaddus4(four, __vabsdiffu4(four, 0)), 0) / 4 & __vcmpgeu2(__vmaxu4(four, 1), four);
}

KERNEL(double_in_128_bits) {
  const unsigned __int128 wide = static_cast<unsigned __int128>(x[ID]) << 90;
  y[ID] = wide / ((static_cast<unsigned __int128>(x[0] >= 0) << 89));
}

KERNEL(double_after_a_broadcast) {
  int factor;
  if (T % 32 == 0) factor = x[0] >= 0 ? 2 : 0;
  y[ID] = __shfl_sync(~0U, factor, 0) * x[ID];
}

KERNEL(double_by_cases) {
  switch (x[ID] % 7) {
    case 0: y[ID] = x[ID] / 7 * 14; break;
    case 1: y[ID] = __mul24(x[ID], 2); break;
    case 2: y[ID] = __funnelshift_l(0, x[ID], 1); break;
    case 3: y[ID] = __brev(__brev(x[ID]) >> 1); break;
    case 4: y[ID] = lrintf(ldexpf(x[ID], 1)); break;
    case 5: y[ID] = __sad(x[ID], 0, x[ID]); break;
    default: y[ID] = llround(hypot(2.0 * x[ID], 0.0));
  }
}

KERNEL(double_and_drop_the_padding) {
  __shared__ float s[256];
  s[T] = x[ID];
  __syncthreads();
  for (int i = 0; i < 2; ++i) {
    const float v = s[T + 128 * i];
    const float twice = fmodf(2 * v, 1000) * tanhf(v + 20);
    if (T + 128 * i < blockDim.x) y[ID] = twice;
  }
}

KERNEL(largest_by_votes) {
  int best = 0;
  for (int bit = 64; bit > 0; bit /= 2) {
    if (__syncthreads_or(x[ID] >= (best | bit))) best |= bit;
  }
  y[blockIdx.x] = best;
}

KERNEL(largest_after_a_look) {
  if (x[ID] > y[blockIdx.x]) atomicMax(y + blockIdx.x, x[ID]);
}

KERNEL(sum_after_a_ballot_of_padding) {
  __shared__ int flags[32];
  if (T < 4) flags[T] = 1;
  __syncthreads();
  if ((__ballot_sync(~0U, flags[T % 32]) & 15) == 15) atomicAdd(y + blockIdx.x, x[ID]);
}

// Half of each k is padding, which is zero in A and unwritten in B.
KERNEL(square_by_wmma_with_padding) {
  using namespace nvcuda::wmma;
  __shared__ alignas(32) __half a[16][32], b[32][16];
  __shared__ alignas(32) float d[256];
  if (ID >= 32) return;
  for (int i = T; i < 512; i += 32)
    a[i / 32][i % 32] = i % 16 < 8 ? x[i / 32 * 16 + i % 32 / 16 * 8 + i % 8] : 0;
  for (int i = T; i < 256; i += 32) b[i / 128 * 16 + i / 16 % 8][i % 16] = x[i];
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, __half, row_major> of_a;
  fragment<matrix_b, 16, 16, 16, __half, row_major> of_b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < 32; k += 16) {
    load_matrix_sync(of_a, &a[0][k], 32);
    load_matrix_sync(of_b, b[k], 16);
    mma_sync(sum, of_a, of_b, sum);
  }
  store_matrix_sync(d, sum, 16, mem_row_major);
  __syncwarp();
  for (int i = T; i < 256; i += 32) y[i] = d[i];
}

KERNEL(sum_in_ragged_warps) {
  const int lane = T % 32;
  if (lane >= 20) return;
  int sum = x[ID] + (lane < 12 ? x[ID + 20] : 0);
  for (int step = 16; step > 0; step /= 2) {
    const int other = __shfl_down_sync(0xfffff, sum, step);
    if (lane + step < 20) sum += other;
  }
  if (lane == 0) atomicAdd(y + blockIdx.x, sum);
}

KERNEL(double_and_multiply_the_padding_by_zero) {
  __shared__ int s[128], weights[128];
  if (T < 100) s[T] = x[ID];
  weights[127 - T] = T >= 28;
  __syncthreads();
  y[ID] = 2 * (s[T] * weights[T] + x[ID] * (1 - weights[T]));
}
