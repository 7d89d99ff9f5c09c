// Divergence, atomics, collectives, and synchronisation that must be refused.
#define KERNEL extern "C" __global__ void

KERNEL collatz(int* steps, unsigned* converged) {
  int count = 0;
  for (unsigned value = threadIdx.x + 1; value != 1; ++count) {
    value = value % 2 ? 3 * value + 1 : value / 2;
  }
  steps[threadIdx.x] = count;
  converged[threadIdx.x] = __activemask();
}

KERNEL racy_count(volatile int* total) { *total = *total + 1; }

KERNEL locked_count(int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  *total = *total + 1;
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL take_tickets(int* next, int* tickets) {
  tickets[blockIdx.x * blockDim.x + threadIdx.x] = atomicAdd(next, 1);
}

KERNEL swap_product(unsigned* product) {
  unsigned seen = *product;
  unsigned expected;
  do {
    expected = seen;
    seen = atomicCAS(product, expected, expected * (2 * threadIdx.x + 1));
  } while (seen != expected);
}

KERNEL block_sum(long long* total, const long long* values) {
  __shared__ long long partial[32];
  long long sum = values[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
#pragma unroll 1
  for (int warp = 1; warp < blockDim.x / 32; ++warp) sum += partial[warp];
  atomicAdd(reinterpret_cast<unsigned long long*>(total), sum);
}

KERNEL collectives(int* out, const int* in) {
  const int value = in[threadIdx.x];
  int same;
  out += 14 * threadIdx.x;
  out[0] = __shfl_up_sync(~0u, value, 3, 8);
  out[1] = __shfl_down_sync(~0u, value, 3, 16);
  out[2] = __shfl_xor_sync(~0u, value, 5);
  out[3] = __shfl_sync(~0u, value, 9, 4);
  out[4] = __ballot_sync(~0u, value > 0);
  out[5] = __all_sync(~0u, value > 0);
  out[6] = __any_sync(~0u, value > 0);
  const unsigned peers = __match_any_sync(~0u, value);
  out[7] = peers;
  out[8] = __match_all_sync(peers, value, &same);
  out[9] = same;
  out[10] = __reduce_add_sync(peers, value);
  out[11] = __reduce_min_sync(~0u, value);
  out[12] = __syncthreads_count(value > 0);
  out[13] = __syncthreads_and(value > 0) + 2 * __syncthreads_or(value > 0);
}

KERNEL shuffle_across_branches(int* out) {
  if (threadIdx.x % 2) {
    asm volatile("shfl.sync.bfly.b32 %0, 100, 1, 31, -1;" : "=r"(out[threadIdx.x]));
  } else {
    asm volatile("shfl.sync.bfly.b32 %0, 200, 1, 31, -1;" : "=r"(out[threadIdx.x]));
  }
}

KERNEL partial_shuffle(int* out, int lanes, unsigned mask, int from) {
  if (threadIdx.x < lanes) out[threadIdx.x] = __shfl_sync(mask, threadIdx.x, from);
}

KERNEL deadlock() {
  if (threadIdx.x < 16) {
    __syncwarp();
  } else {
    __syncthreads();
  }
}

KERNEL split_barrier() {
  if (threadIdx.x < 16) {
    asm volatile("bar.sync 0; // lower half");
  } else {
    asm volatile("bar.sync 0; // upper half");
  }
}
