// Kernels without faults. test_ptx_cuda.py holds each against NumPy.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include <cstdio>

__device__ int launches;
__constant__ int primes[4] = {2, 3, 5, 7};

extern "C" __global__ void block_sums(const int* x, int* sums, int n) {
  extern __shared__ int partial[];
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  partial[threadIdx.x] = at < n ? x[at] : 0;
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

// The edge tiles load words that nothing wrote, and drop them.
__global__ void transpose(const __half* x, __half* y, int rows, int columns) {
  __shared__ __half tile[16][17];
  int row = blockIdx.y * 16 + threadIdx.y;
  int column = blockIdx.x * 16 + threadIdx.x;
  if (row < rows && column < columns) tile[threadIdx.y][threadIdx.x] = x[row * columns + column];
  __syncthreads();
  const unsigned short bits = *reinterpret_cast<volatile unsigned short*>(&tile[threadIdx.x][threadIdx.y]);
  row = blockIdx.y * 16 + threadIdx.x;
  column = blockIdx.x * 16 + threadIdx.y;
  if (row < rows && column < columns) y[column * rows + row] = __ushort_as_half(bits);
}

extern "C" __global__ void float_total(const float* x, float* total) {
  atomicAdd(total, x[blockIdx.x * blockDim.x + threadIdx.x]);
}

extern "C" __global__ void last_block_sums(int* parts, unsigned* count, int* total) {
  __shared__ bool is_last;
  parts[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(count, 1) == gridDim.x - 1;
  __syncthreads();
  if (!is_last || threadIdx.x != 0) return;
  for (unsigned i = 0; i < gridDim.x * blockDim.x; ++i) *total += parts[i];
  *count = 0;
}

// Every lane takes the lock, so lanes of one warp wait for each other.
extern "C" __global__ void locked_count(int* lock, int* count) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *count += 1;
  __threadfence();
  atomicExch(lock, 0);
}

extern "C" __global__ void grid_barrier(int* values, unsigned* arrived, int* out) {
  if (threadIdx.x == 32) values[blockIdx.x] = blockIdx.x + 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicAdd(arrived, 1);
    while (*static_cast<volatile unsigned*>(arrived) < gridDim.x) {
    }
    __threadfence();
  }
  __syncthreads();
  if (threadIdx.x == 33) out[blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

struct Pair {
  int low;
  long long high;
};

__device__ __noinline__ Pair collatz(int n) {
  Pair result{0, n};
  for (; n != 1; ++result.low) {
    n = n % 2 != 0 ? 3 * n + 1 : n / 2;
    if (n > result.high) result.high = n;
  }
  return result;
}
__device__ __noinline__ int doubled(int n) { return 2 * n; }
__device__ __noinline__ int squared(int n) { return n * n; }
__device__ int (*functions[2])(int) = {doubled, squared};

extern "C" __global__ void calls(int* out) {
  const int t = threadIdx.x;
  int table[16];
  for (int i = 0; i < 16; ++i) table[(i * 5 + t) % 16] = i;
  const Pair pair = collatz(t + 1);
  out[3 * t] = pair.low + 1000 * static_cast<int>(pair.high);
  out[3 * t + 1] = functions[t % 2](t) + primes[t % 4];
  out[3 * t + 2] = table[(pair.low % 16 * 5 + t) % 16];
  if (t == 0) out[3 * blockDim.x] = ++launches;
}

struct Job {
  const double* x;
  float scale;
  double* y;
};

extern "C" __global__ void mathematics(Job job) {
  const double x = job.x[threadIdx.x];
  const float narrow = static_cast<float>(x);
  double* y = job.y + 8 * threadIdx.x;
  y[0] = sin(x * 1e12);
  y[1] = exp(x);
  y[2] = pow(x, 1.7);
  y[3] = log(x) / sqrt(x);
  y[4] = sinf(narrow * job.scale);
  y[5] = erff(narrow);
  y[6] = powf(narrow, 1.7F);
  y[7] = tanhf(narrow);
}

extern "C" __global__ void greet() {
  if (threadIdx.x == 1) printf("block %d: %*.*f %s %llx%%\n", blockIdx.x, 5, 2, 1.5, "text", 1ULL << 40);
}

extern "C" __global__ void pipelined_sum(const int4* x, int* out, int tiles) {
  __shared__ int4 stages[2][64];
  const auto fetch = [&](int tile) {
    const unsigned to = __cvta_generic_to_shared(&stages[tile % 2][threadIdx.x]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(x + tile * 64 + threadIdx.x),
                 "r"(tile < tiles ? 16 : 0));
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  int sum = 0;
  fetch(0);
  for (int tile = 0; tile <= tiles; ++tile) {
    fetch(tile + 1);
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    __syncthreads();
    sum += stages[tile % 2][63 - threadIdx.x].w;
    __syncthreads();
  }
  out[threadIdx.x] = sum;
}

__device__ void wait_for(unsigned barrier, int parity) {
  asm volatile(
      "{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra W; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

extern "C" __global__ void producer_and_consumer(int* out, int rounds) {
  __shared__ int slot[32];
  __shared__ long long barriers[2];
  const unsigned full = __cvta_generic_to_shared(barriers);
  const unsigned empty = full + 8;
  if (threadIdx.x < 2)
    asm volatile("mbarrier.init.shared.b64 [%0], 32;" ::"r"(full + 8 * threadIdx.x) : "memory");
  __syncthreads();
  const bool consumes = threadIdx.x < 32;
  for (int round = 0; round < rounds; ++round) {
    wait_for(consumes ? full : empty, (round + !consumes) % 2);
    if (consumes) out[threadIdx.x] += slot[31 - threadIdx.x];
    if (!consumes) slot[threadIdx.x - 32] = round * threadIdx.x;
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(consumes ? empty : full) : "memory");
  }
}

extern "C" __global__ void __cluster_dims__(4) neighbours(int* out) {
  __shared__ int own[64];
  own[threadIdx.x] = blockIdx.x * 100 + threadIdx.x;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  const int* next = static_cast<int*>(__cluster_map_shared_rank(own, (__clusterRelativeBlockRank() + 1) % 4));
  out[blockIdx.x * 64 + threadIdx.x] = next[63 - threadIdx.x];
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}

// A tile that is wider than a warp keeps its scratch in the driver's share of shared memory.
extern "C" __global__ void wide_tiles(int* out) {
  const auto tile = cooperative_groups::tiled_partition<64>(cooperative_groups::this_thread_block());
  out[threadIdx.x] = tile.shfl(threadIdx.x, 40);
}

extern "C" __global__ void early_return(int* out) {
  __shared__ int words[96];
  words[threadIdx.x] = threadIdx.x;
  if (threadIdx.x >= 40) return;
  __syncthreads();
  out[threadIdx.x] = words[95 - threadIdx.x];
}

extern "C" __global__ void __cluster_dims__(2) total_in_a_neighbour(int* out, bool waits) {
  __shared__ int total;
  __shared__ unsigned long long barrier;
  const unsigned own = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) {
    total = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(own) : "memory");
  }
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  asm volatile("red.async.relaxed.cluster.mbarrier::complete_tx::bytes.add.s32 [%0], %1, [%2];" ::"l"(
                   __cluster_map_shared_rank(&total, 1 - blockIdx.x)),
               "r"(blockIdx.x * 1000 + threadIdx.x), "l"(__cluster_map_shared_rank(&barrier, 1 - blockIdx.x))
               : "memory");
  if (threadIdx.x != 0) return;
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(own), "r"(4 * blockDim.x)
               : "memory");
  if (waits) {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(own)
        : "memory");
  }
  out[blockIdx.x] = total;
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
}
