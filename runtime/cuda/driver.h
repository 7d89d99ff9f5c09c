// The part of NVIDIA's Driver API that the runtime calls, declared here so that building needs no
// toolkit. A test compares every declaration with cuda.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace taichi_lite::cuda {

// The results that get a message of their own. The driver has many more.
enum class Status : std::uint32_t {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  stub_library = 34,
  no_device = 100,
  ecc_uncorrectable = 214,
  invalid_ptx = 218,
  jit_compiler_not_found = 221,
  unsupported_ptx_version = 222,
  illegal_address = 700,
  launch_timeout = 702,
  hardware_stack_error = 714,
  illegal_instruction = 715,
  misaligned_address = 716,
  invalid_address_space = 717,
  invalid_pc = 718,
  launch_failed = 719,
  system_driver_mismatch = 803,
};

enum class DeviceAttribute : std::uint32_t {
  multiprocessor_count = 16,
  max_threads_per_multiprocessor = 39,
  compute_capability_major = 75,
  compute_capability_minor = 76,
  virtual_memory_management_supported = 102,
};

enum class FunctionAttribute : std::uint32_t {
  local_size_bytes = 3,
  max_dynamic_shared_size_bytes = 8
};

enum class Limit : std::uint32_t { stack_size = 0 };
enum class EventFlag : std::uint32_t { disable_timing = 2 };
enum class CaptureStatus : std::uint32_t { none = 0 };

enum class JitOption : std::uint32_t { error_log_buffer = 5, error_log_buffer_size_bytes = 6 };

enum class MemoryType : std::uint32_t { pinned = 1 };
enum class LocationType : std::uint32_t { device = 1 };
enum class Protection : std::uint32_t { readwrite = 3 };
enum class Granularity : std::uint32_t { minimum = 0 };

struct MemoryLocation {
  LocationType type = LocationType::device;
  int id = 0;
};

struct MemoryProperties {
  MemoryType type = MemoryType::pinned;
  std::uint32_t shareable_as = 0;
  MemoryLocation location;
  void* windows_attributes = nullptr;
  std::uint64_t flags = 0;
};

struct MemoryAccess {
  MemoryLocation location;
  Protection protection = Protection::readwrite;
};

using DeviceAddress = unsigned long long;
using DeviceHandle = int;
using MemoryHandle = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using NodeHandle = struct OpaqueNode*;
using InstanceHandle = struct OpaqueInstance*;  // of a graph that is ready to launch

struct KernelNode {
  FunctionHandle function = nullptr;
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  void** extra = nullptr;
  void* library_kernel = nullptr;
  ContextHandle context = nullptr;
};

struct FillNode {
  DeviceAddress address = 0;
  std::size_t pitch = 0;
  unsigned value = 0;
  unsigned element_bytes = 1;
  std::size_t width = 0;
  std::size_t height = 1;
};

// The symbols below, unlike their `_ptsz` variants, take a null stream for the legacy default one,
// which is also the default of PyTorch and CuPy.
inline constexpr OpaqueStream* legacy_stream = nullptr;

// Each row has a member's name, the exported symbol and its parameters. Where cuda.h maps a name to
// a `_v2` symbol, the plain symbol is an older function with other types.
#define TAICHI_LITE_CUDA_FUNCTIONS(ROW)                                                          \
  ROW(get_error_name, cuGetErrorName, Status, const char**)                                      \
  ROW(get_error_string, cuGetErrorString, Status, const char**)                                  \
  ROW(get_version, cuDriverGetVersion, int*)                                                     \
  ROW(initialize, cuInit, unsigned)                                                              \
  ROW(get_device_count, cuDeviceGetCount, int*)                                                  \
  ROW(get_device, cuDeviceGet, DeviceHandle*, int)                                               \
  ROW(get_device_name, cuDeviceGetName, char*, int, DeviceHandle)                                \
  ROW(get_device_attribute, cuDeviceGetAttribute, int*, DeviceAttribute, DeviceHandle)           \
  ROW(retain_primary_context, cuDevicePrimaryCtxRetain, ContextHandle*, DeviceHandle)            \
  ROW(push_context, cuCtxPushCurrent_v2, ContextHandle)                                          \
  ROW(pop_context, cuCtxPopCurrent_v2, ContextHandle*)                                           \
  ROW(synchronize_stream, cuStreamSynchronize, StreamHandle)                                     \
  ROW(synchronize_context, cuCtxSynchronize)                                                     \
  ROW(get_limit, cuCtxGetLimit, std::size_t*, Limit)                                             \
  ROW(set_limit, cuCtxSetLimit, Limit, std::size_t)                                              \
  ROW(get_capture_status, cuStreamIsCapturing, StreamHandle, CaptureStatus*)                     \
  ROW(create_event, cuEventCreate, EventHandle*, unsigned)                                       \
  ROW(destroy_event, cuEventDestroy_v2, EventHandle)                                             \
  ROW(record_event, cuEventRecord, EventHandle, StreamHandle)                                    \
  ROW(wait_for_event, cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                    \
  ROW(get_memory_info, cuMemGetInfo_v2, std::size_t*, std::size_t*)                              \
  ROW(allocate, cuMemAlloc_v2, DeviceAddress*, std::size_t)                                      \
  ROW(free, cuMemFree_v2, DeviceAddress)                                                         \
  ROW(set_bytes, cuMemsetD8Async, DeviceAddress, unsigned char, std::size_t, StreamHandle)       \
  ROW(set_words, cuMemsetD32Async, DeviceAddress, unsigned, std::size_t, StreamHandle)           \
  ROW(set_byte_rows, cuMemsetD2D8Async, DeviceAddress, std::size_t, unsigned char, std::size_t,  \
      std::size_t, StreamHandle)                                                                 \
  ROW(set_word_rows, cuMemsetD2D32Async, DeviceAddress, std::size_t, unsigned, std::size_t,      \
      std::size_t, StreamHandle)                                                                 \
  ROW(copy_from_host, cuMemcpyHtoD_v2, DeviceAddress, const void*, std::size_t)                  \
  ROW(queue_copy_from_host, cuMemcpyHtoDAsync_v2, DeviceAddress, const void*, std::size_t,       \
      StreamHandle)                                                                              \
  ROW(copy_to_host, cuMemcpyDtoH_v2, void*, DeviceAddress, std::size_t)                          \
  ROW(copy, cuMemcpyDtoDAsync_v2, DeviceAddress, DeviceAddress, std::size_t, StreamHandle)       \
  ROW(load_module, cuModuleLoadDataEx, ModuleHandle*, const void*, unsigned, JitOption*, void**) \
  ROW(unload_module, cuModuleUnload, ModuleHandle)                                               \
  ROW(get_function, cuModuleGetFunction, FunctionHandle*, ModuleHandle, const char*)             \
  ROW(get_function_attribute, cuFuncGetAttribute, int*, FunctionAttribute, FunctionHandle)       \
  ROW(set_function_attribute, cuFuncSetAttribute, FunctionHandle, FunctionAttribute, int)        \
  ROW(get_occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, int*, FunctionHandle, int,     \
      std::size_t)                                                                               \
  ROW(launch, cuLaunchKernel, FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned,  \
      unsigned, unsigned, StreamHandle, void**, void**)

// Virtual memory came with CUDA 10.2, so these may be missing.
#define TAICHI_LITE_CUDA_MAPPING_FUNCTIONS(ROW)                                                 \
  ROW(get_granularity, cuMemGetAllocationGranularity, std::size_t*, const MemoryProperties*,    \
      Granularity)                                                                              \
  ROW(reserve_addresses, cuMemAddressReserve, DeviceAddress*, std::size_t, std::size_t,         \
      DeviceAddress, unsigned long long)                                                        \
  ROW(free_addresses, cuMemAddressFree, DeviceAddress, std::size_t)                             \
  ROW(create_memory, cuMemCreate, MemoryHandle*, std::size_t, const MemoryProperties*,          \
      unsigned long long)                                                                       \
  ROW(release_memory, cuMemRelease, MemoryHandle)                                               \
  ROW(map, cuMemMap, DeviceAddress, std::size_t, std::size_t, MemoryHandle, unsigned long long) \
  ROW(unmap, cuMemUnmap, DeviceAddress, std::size_t)                                            \
  ROW(set_access, cuMemSetAccess, DeviceAddress, std::size_t, const MemoryAccess*, std::size_t)

// Graphs are older, but these forms of their functions came with CUDA 12.0.
#define TAICHI_LITE_CUDA_GRAPH_FUNCTIONS(ROW)                                                \
  ROW(create_graph, cuGraphCreate, GraphHandle*, unsigned)                                   \
  ROW(destroy_graph, cuGraphDestroy, GraphHandle)                                            \
  ROW(add_kernel_node, cuGraphAddKernelNode_v2, NodeHandle*, GraphHandle, const NodeHandle*, \
      std::size_t, const KernelNode*)                                                        \
  ROW(add_fill_node, cuGraphAddMemsetNode, NodeHandle*, GraphHandle, const NodeHandle*,      \
      std::size_t, const FillNode*, ContextHandle)                                           \
  ROW(instantiate_graph, cuGraphInstantiateWithFlags, InstanceHandle*, GraphHandle,          \
      unsigned long long)                                                                    \
  ROW(destroy_instance, cuGraphExecDestroy, InstanceHandle)                                  \
  ROW(update_kernel_node, cuGraphExecKernelNodeSetParams_v2, InstanceHandle, NodeHandle,     \
      const KernelNode*)                                                                     \
  ROW(launch_graph, cuGraphLaunch, InstanceHandle, StreamHandle)

// Events that stand for all the streams of a context came with CUDA 12.5.
#define TAICHI_LITE_CUDA_CONTEXT_EVENT_FUNCTIONS(ROW)                     \
  ROW(record_context_event, cuCtxRecordEvent, ContextHandle, EventHandle) \
  ROW(make_context_wait, cuCtxWaitEvent, ContextHandle, EventHandle)

struct Driver {
  // Opens libcuda.so.1, which then stays loaded, and initialises it. Throws an Error of kind
  // `device` that says what is missing.
  static Driver load();

  // Unless the status is success, throws an Error that explains it. `action` completes "cannot".
  void check(Status status, std::string_view action) const {
    if (status != Status::success) fail(status, action);
  }
  [[noreturn]] void fail(Status status, std::string_view action,
                         std::string_view details = {}) const;

  int version = 0;  // the newest CUDA that the driver supports, as 12040 for 12.4
  bool has_mapping_functions = false;
  bool has_graph_functions = false;
  bool has_context_event_functions = false;

#define TAICHI_LITE_CUDA_MEMBER(member, symbol, ...) Status (*member)(__VA_ARGS__) = nullptr;
  TAICHI_LITE_CUDA_FUNCTIONS(TAICHI_LITE_CUDA_MEMBER)
  TAICHI_LITE_CUDA_MAPPING_FUNCTIONS(TAICHI_LITE_CUDA_MEMBER)
  TAICHI_LITE_CUDA_GRAPH_FUNCTIONS(TAICHI_LITE_CUDA_MEMBER)
  TAICHI_LITE_CUDA_CONTEXT_EVENT_FUNCTIONS(TAICHI_LITE_CUDA_MEMBER)
#undef TAICHI_LITE_CUDA_MEMBER
};

// Makes a call of the driver. If that finds too little memory, it makes it again after `make_way`.
Status with_second_try(const auto& call, const auto& make_way) {
  if (const Status status = call(); status != Status::out_of_memory) return status;
  make_way();
  return call();
}

// "12.4" for 12040.
std::string version_text(int version);

}  // namespace taichi_lite::cuda
