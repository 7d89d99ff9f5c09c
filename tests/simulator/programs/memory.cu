// Addressing, state spaces, calls, and accesses that must be refused.
#define KERNEL extern "C" __global__ void

KERNEL saxpy(float* y, const float* __restrict__ x, float a, int count) {
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    y[i] += a * x[i];
  }
}

KERNEL coordinates(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] = 1000 * block + thread;
}

KERNEL widen(longlong2* out, const char4* in) {
  const char4 value = in[threadIdx.x];
  out[threadIdx.x] = {value.x + value.y, static_cast<long long>(value.z) * value.w};
}

__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int squares[4] = {0, 1, 4, 9};

__device__ __noinline__ int element(const int* values, int index) { return values[index & 3]; }

struct Table {
  int values[4];
};

KERNEL spaces(int* out, Table table) {
  __shared__ int tens[4];
  const int i = threadIdx.x;
  const int own[4] = {i, 2 * i, 3 * i, 4 * i};
  if (i < 4) tens[i] = 10 * i;
  __syncthreads();
  out[i] = element(own, i) + element(tens, i) + element(squares, i) + primes[i & 3] +
           table.values[i & 3];
}

KERNEL reverse(int* values, bool synchronize) {
  extern __shared__ int staged[];
  staged[threadIdx.x] = values[threadIdx.x];
  if (synchronize) __syncthreads();
  values[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

KERNEL shared_size(unsigned* out) { asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(*out)); }

KERNEL load(int* out, const int* from) { *out = *from; }

KERNEL load_shared(int* out, int index) {
  __shared__ volatile int values[8];
  *out = values[index];
}

KERNEL load_local(int* out, int index) {
  volatile int values[8];
  *out = values[index];
}

KERNEL read_only_copy(char* to, const char* from) { to[2 * threadIdx.x] = __ldg(from); }

KERNEL write_then_read_only(int* to, const int* from, int* out) {
  *to = 1;
  __syncthreads();
  *out = __ldg(from);
}

KERNEL trap() { __trap(); }
