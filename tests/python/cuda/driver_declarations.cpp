// Compiles only if runtime/cuda/driver.h agrees with NVIDIA's cuda.h. test_header.py runs it.

#include <cuda.h>

#include <string_view>
#include <type_traits>

#include "driver.h"

namespace taichi_lite::cuda {

template <typename Ours>
struct Translate {
  using type = Ours;
};

template <typename Ours>
using Theirs = Translate<Ours>::type;

#define SAME_TYPE(ours, theirs)                                                               \
  static_assert(                                                                              \
      sizeof(ours) == sizeof(theirs) && std::is_pointer_v<ours> == std::is_pointer_v<theirs>, \
      #ours " is passed differently from " #theirs);                                          \
  template <>                                                                                 \
  struct Translate<ours> {                                                                    \
    using type = theirs;                                                                      \
  }

SAME_TYPE(Status, CUresult);
SAME_TYPE(DeviceAttribute, CUdevice_attribute);
SAME_TYPE(FunctionAttribute, CUfunction_attribute);
SAME_TYPE(JitOption, CUjit_option);
SAME_TYPE(ContextHandle, CUcontext);
SAME_TYPE(ModuleHandle, CUmodule);
SAME_TYPE(FunctionHandle, CUfunction);
SAME_TYPE(StreamHandle, CUstream);
SAME_TYPE(EventHandle, CUevent);
SAME_TYPE(GraphHandle, CUgraph);
SAME_TYPE(NodeHandle, CUgraphNode);
SAME_TYPE(InstanceHandle, CUgraphExec);
SAME_TYPE(Limit, CUlimit);
SAME_TYPE(CaptureStatus, CUstreamCaptureStatus);
SAME_TYPE(KernelNode, CUDA_KERNEL_NODE_PARAMS);
SAME_TYPE(FillNode, CUDA_MEMSET_NODE_PARAMS);
SAME_TYPE(Granularity, CUmemAllocationGranularity_flags);
SAME_TYPE(MemoryLocation, CUmemLocation);
SAME_TYPE(MemoryProperties, CUmemAllocationProp);
SAME_TYPE(MemoryAccess, CUmemAccessDesc);

#define SAME_MEMBER(record, ours, theirs)                                     \
  static_assert(offsetof(record, ours) == offsetof(Theirs<record>, theirs) && \
                    sizeof(record::ours) == sizeof(Theirs<record>::theirs),   \
                #ours " is not where " #theirs " is")

SAME_MEMBER(MemoryLocation, type, type);
SAME_MEMBER(MemoryLocation, id, id);
SAME_MEMBER(MemoryProperties, type, type);
SAME_MEMBER(MemoryProperties, shareable_as, requestedHandleTypes);
SAME_MEMBER(MemoryProperties, location, location);
SAME_MEMBER(MemoryProperties, windows_attributes, win32HandleMetaData);
SAME_MEMBER(MemoryProperties, flags, allocFlags);
SAME_MEMBER(MemoryAccess, location, location);
SAME_MEMBER(MemoryAccess, protection, flags);
SAME_MEMBER(KernelNode, function, func);
SAME_MEMBER(KernelNode, grid_x, gridDimX);
SAME_MEMBER(KernelNode, grid_y, gridDimY);
SAME_MEMBER(KernelNode, grid_z, gridDimZ);
SAME_MEMBER(KernelNode, block_x, blockDimX);
SAME_MEMBER(KernelNode, block_y, blockDimY);
SAME_MEMBER(KernelNode, block_z, blockDimZ);
SAME_MEMBER(KernelNode, shared_bytes, sharedMemBytes);
SAME_MEMBER(KernelNode, parameters, kernelParams);
SAME_MEMBER(KernelNode, extra, extra);
SAME_MEMBER(KernelNode, library_kernel, kern);
SAME_MEMBER(KernelNode, context, ctx);
SAME_MEMBER(FillNode, address, dst);
SAME_MEMBER(FillNode, pitch, pitch);
SAME_MEMBER(FillNode, value, value);
SAME_MEMBER(FillNode, element_bytes, elementSize);
SAME_MEMBER(FillNode, width, width);
SAME_MEMBER(FillNode, height, height);

template <typename Ours>
struct Translate<const Ours> {
  using type = const Theirs<Ours>;
};

template <typename Pointee>
struct Translate<Pointee*> {
  using type = Theirs<Pointee>*;
};

template <typename Returned, typename... Parameters>
struct Translate<Returned(Parameters...)> {
  using type = Theirs<Returned>(Theirs<Parameters>...);
};

#define QUOTE(text) #text
#define EXPAND_AND_QUOTE(text) QUOTE(text)

// A name that the header redefines is that of an older function, which the library still exports.
#define CHECK_FUNCTION(member, symbol, ...)                                            \
  static_assert(std::string_view(#symbol) == EXPAND_AND_QUOTE(symbol),                 \
                #symbol " has been superseded");                                       \
  static_assert(std::is_same_v<Theirs<decltype(Driver::member)>, decltype(&::symbol)>, \
                #symbol " has another signature");

TAICHI_LITE_CUDA_FUNCTIONS(CHECK_FUNCTION)
TAICHI_LITE_CUDA_MAPPING_FUNCTIONS(CHECK_FUNCTION)
TAICHI_LITE_CUDA_GRAPH_FUNCTIONS(CHECK_FUNCTION)
TAICHI_LITE_CUDA_CONTEXT_EVENT_FUNCTIONS(CHECK_FUNCTION)

}  // namespace taichi_lite::cuda
