// The kernels of cuda_kernels.py as a CUDA programmer would first write them. Each has a grid-stride
// loop, along its first axis if it has several, so that what does not change stays out of the loop.
// Sizes are arguments where the other version takes arrays, and constants where it takes fields.

#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define ALONG(axis) static_cast<int>(blockIdx.axis * blockDim.axis + threadIdx.axis)
#define FOR_EACH(i, axis, begin, end) \
  for (int i = (begin) + ALONG(axis); i < (end); i += gridDim.axis * blockDim.axis)

using In = const float* __restrict__;
using Out = float* __restrict__;
using Index = const int* __restrict__;

KERNEL saxpy(Out y, In x, int n) {
  FOR_EACH(i, x, 0, n) y[i] = 2.5f * x[i] + y[i];
}

KERNEL elementwise_3d(Out out, In a, In b, int n, int m, int p) {
  FOR_EACH(i, x, 0, n * m * p) out[i] = a[i] * b[i] + 1.0f;
}

KERNEL broadcast_3d(Out out, In a, In scale, In shift, int n, int m, int p) {
  const int j = ALONG(y), k = ALONG(x);
  if (j >= m || k >= p) return;
  FOR_EACH(i, z, 0, n) {
    const int at = (i * m + j) * p + k;
    out[at] = a[at] * scale[k] + shift[i];
  }
}

KERNEL sigmoid(Out out, In x, int n) {
  FOR_EACH(i, x, 0, n) out[i] = 1.0f / (1.0f + expf(-x[i]));
}

KERNEL move_particles(float3* __restrict__ x, const float3* __restrict__ v, int n) {
  FOR_EACH(i, x, 0, n) {
    const float3 p = x[i], u = v[i];
    x[i] = make_float3(p.x + 0.01f * u.x, p.y + 0.01f * u.y, p.z + 0.01f * u.z);
  }
}

KERNEL transpose(Out out, In a, int n, int m) {
  const int j = ALONG(x);
  if (j >= m) return;
  FOR_EACH(i, y, 0, n) out[i * m + j] = a[j * n + i];
}

KERNEL stencil_2d(Out out, In u, int n, int m) {
  const int j = 1 + ALONG(x);
  if (j >= m - 1) return;
  FOR_EACH(i, y, 1, n - 1) {
    const int at = i * m + j;
    out[at] = 0.25f * (u[at - m] + u[at + m] + u[at - 1] + u[at + 1]);
  }
}

KERNEL stencil_3d(Out out, In u) {
  constexpr int n = STENCIL_SIDE;
  const int j = 1 + ALONG(y), k = 1 + ALONG(x);
  if (j >= n - 1 || k >= n - 1) return;
  FOR_EACH(i, z, 1, n - 1) {
    const int at = (i * n + j) * n + k;
    out[at] = u[at - n * n] + u[at + n * n] + u[at - n] + u[at + n] + u[at - 1] + u[at + 1] -
              6.0f * u[at];
  }
}

KERNEL clamped_blur(Out out, In u, int n, int m) {
  const int j = ALONG(x);
  if (j >= m) return;
  FOR_EACH(i, y, 0, n) {
    float total = 0.0f;
    for (int di = -1; di <= 1; ++di) {
      for (int dj = -1; dj <= 1; ++dj)
        total += u[min(max(i + di, 0), n - 1) * m + min(max(j + dj, 0), m - 1)];
    }
    out[i * m + j] = total * 0.125f;
  }
}

KERNEL guarded_stencil_3d(Out out, In u, int n, int m, int p) {
  const int j = ALONG(y), k = ALONG(x);
  if (j < 1 || j >= m - 1 || k < 1 || k >= p - 1) return;
  FOR_EACH(i, z, 1, n - 1) {
    const int at = (i * m + j) * p + k;
    out[at] = u[at - m * p] + u[at + m * p] + u[at - p] + u[at + p] + u[at - 1] + u[at + 1];
  }
}

KERNEL matrix_product(Out c, In a, In b, int n, int m) {
  const int j = ALONG(x);
  if (j >= m) return;
  FOR_EACH(i, y, 0, n) {
    float total = 0.0f;
    for (int k = 0; k < n; ++k) total += a[i * n + k] * b[k * m + j];
    c[i * m + j] = total;
  }
}

KERNEL dot(Out total, In x, In y, int n) {
  float sum = 0.0f;
  FOR_EACH(i, x, 0, n) sum += x[i] * y[i];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// The integer atomic is right because no magnitude is negative.
KERNEL largest_magnitude(Out largest, In x, int n) {
  float most = 0.0f;
  FOR_EACH(i, x, 0, n) most = fmaxf(most, fabsf(x[i]));
  for (int distance = 16; distance > 0; distance /= 2)
    most = fmaxf(most, __shfl_down_sync(~0u, most, distance));
  if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<int*>(largest), __float_as_int(most));
}

KERNEL row_sums(Out sums, In a, int n, int m) {
  const int j = ALONG(x);
  if (j >= m) return;
  FOR_EACH(i, y, 0, n) atomicAdd(&sums[i], a[i * m + j]);
}

KERNEL gather(Out out, In table, Index index, int n) {
  FOR_EACH(i, x, 0, n) out[i] = table[index[i]];
}

KERNEL scatter_add(Out out, In values, Index index, int n) {
  FOR_EACH(i, x, 0, n) atomicAdd(&out[index[i]], values[i]);
}

KERNEL scatter_add_f16(__half* __restrict__ out, const __half* __restrict__ values, Index index,
                       int n) {
  FOR_EACH(i, x, 0, n) atomicAdd(&out[index[i]], values[i]);
}

KERNEL histogram(int* __restrict__ counts, Index bins, int n) {
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  FOR_EACH(i, x, 0, n) atomicAdd(&own[bins[i]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
}

KERNEL nbody(float3* __restrict__ force, const float4* __restrict__ bodies, int n) {
  FOR_EACH(i, x, 0, n) {
    const float4 here = bodies[i];
    float3 sum = make_float3(0.0f, 0.0f, 0.0f);
    for (int j = 0; j < n; ++j) {
      const float4 there = bodies[j];
      const float dx = there.x - here.x, dy = there.y - here.y, dz = there.z - here.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
      const float pull = there.w * inverse * inverse * inverse;
      sum.x += dx * pull;
      sum.y += dy * pull;
      sum.z += dz * pull;
    }
    force[i] = sum;
  }
}

KERNEL particle_to_grid(Out grid, In x, In v, In affine, int n) {
  constexpr int side = GRID_SIDE;
  FOR_EACH(p, x, 0, n) {
    int base[3];
    float inside[3], weights[3][3];
    for (int d = 0; d < 3; ++d) {
      const float place = x[3 * p + d] * side;
      base[d] = static_cast<int>(place - 0.5f);
      const float f = inside[d] = place - base[d];
      weights[0][d] = 0.5f * (1.5f - f) * (1.5f - f);
      weights[1][d] = 0.75f - (f - 1.0f) * (f - 1.0f);
      weights[2][d] = 0.5f * (f - 0.5f) * (f - 0.5f);
    }
#pragma unroll
    for (int node = 0; node < 27; ++node) {
      const int a = node / 9, b = node / 3 % 3, c = node % 3;
      const float weight = weights[a][0] * weights[b][1] * weights[c][2];
      const float dx = a - inside[0], dy = b - inside[1], dz = c - inside[2];
      float* cell = grid + 4 * (((base[0] + a) * side + base[1] + b) * side + base[2] + c);
      for (int d = 0; d < 3; ++d) {
        const float* row = affine + 9 * p + 3 * d;
        atomicAdd(cell + d, weight * (v[3 * p + d] + (row[0] * dx + row[1] * dy + row[2] * dz)));
      }
      atomicAdd(cell + 3, weight);
    }
  }
}
