// Initialisation, devices and contexts.
#include <cstdio>

#include "driver/entry.h"
#include "driver/settings.h"

namespace simulator {
namespace {

// The numbers are those of CUdevice_attribute.
int device_attribute(int attribute) {
  switch (attribute) {
    case 1:  // MAX_THREADS_PER_BLOCK
    case 2:  // MAX_BLOCK_DIM_X
    case 3:  // MAX_BLOCK_DIM_Y
      return settings::threads_per_block;
    case 4: return 64;         // MAX_BLOCK_DIM_Z
    case 5: return INT32_MAX;  // MAX_GRID_DIM_X
    case 6:                    // MAX_GRID_DIM_Y
    case 7:                    // MAX_GRID_DIM_Z
      return 65535;
    case 8: return settings::shared_bytes_per_block;
    case 10: return warp_size;
    case 16: return settings::multiprocessors();
    case 17:  // KERNEL_EXEC_TIMEOUT
    case 18:  // INTEGRATED
    case 20:  // COMPUTE_MODE
    case 83:  // MANAGED_MEMORY
      return 0;
    case 19:  // CAN_MAP_HOST_MEMORY
    case 41:  // UNIFIED_ADDRESSING
      return 1;
    case 39: return settings::threads_per_multiprocessor;
    case 75: return settings::compute_capability() / 10;
    case 76: return settings::compute_capability() % 10;
    case 81:  // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
    case 97:  // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
      return settings::shared_bytes_per_multiprocessor;
    case 102: return settings::has_virtual_memory() ? 1 : 0;
    case 106: return settings::blocks_per_multiprocessor;
    default: fail(Status::invalid_value, "device attribute ", attribute, " is not simulated");
  }
}

void require_stack_limit(int limit) {
  if (limit != 0) fail(Status::invalid_value, "only the limit on the stack is simulated");
}

Context* checked(Driver& driver, Context* handle) {
  driver.require_initialized();
  for (auto& [device, context] : driver.contexts) {
    if (&context == handle) return handle;
  }
  fail(Status::invalid_context, "there is no such context");
}

}  // namespace

CUDA_ENTRY cuInit(unsigned flags) {
  return with_driver([&](Driver& driver) {
    if (flags != 0) fail(Status::invalid_value, "the flags must be zero");
    if (settings::device_count() == 0) throw Failure(Status::no_device, "");
    driver.initialized = true;
  });
}

CUDA_ENTRY cuDriverGetVersion(int* version) {
  return with_driver([&](Driver&) { required(version) = settings::driver_version(); });
}

CUDA_ENTRY cuDeviceGetCount(int* count) {
  return with_driver([&](Driver& driver) {
    driver.require_initialized();
    required(count) = settings::device_count();
  });
}

CUDA_ENTRY cuDeviceGet(int* device, int ordinal) {
  return with_driver([&](Driver& driver) {
    driver.require_device(ordinal);
    required(device) = ordinal;
  });
}

CUDA_ENTRY cuDeviceGetName(char* name, int length, int device) {
  return with_driver([&](Driver& driver) {
    driver.require_device(device);
    if (length <= 0) fail(Status::invalid_value, "the buffer is empty");
    std::snprintf(&required(name), length, "PTX simulator");
  });
}

CUDA_ENTRY cuDeviceGetAttribute(int* value, int attribute, int device) {
  return with_driver([&](Driver& driver) {
    driver.require_device(device);
    required(value) = device_attribute(attribute);
  });
}

CUDA_ENTRY cuDeviceTotalMem_v2(std::size_t* bytes, int device) {
  return with_driver([&](Driver& driver) {
    driver.require_device(device);
    required(bytes) = settings::memory_bytes();
  });
}

CUDA_ENTRY cuDevicePrimaryCtxRetain(Context** handle, int device) {
  return with_driver([&](Driver& driver) {
    Context& context = driver.primary_context(device);
    required(handle) = &context;
    ++context.references;
  });
}

CUDA_ENTRY cuDevicePrimaryCtxRelease_v2(int device) {
  return with_driver([&](Driver& driver) {
    Context& context = driver.primary_context(device);
    if (context.references == 0) fail(Status::invalid_context, "the context is not retained");
    if (--context.references == 0) context.reset();
  });
}

CUDA_ENTRY cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return with_driver([&](Driver& driver) {
    required(active) = driver.primary_context(device).references > 0;
    required(flags) = 0;
  });
}

CUDA_ENTRY cuCtxSetCurrent(Context* context) {
  return with_driver([&](Driver& driver) {
    driver.require_initialized();
    if (context) checked(driver, context);
    if (!context_stack().empty()) context_stack().pop_back();
    if (context) context_stack().push_back(context);
  });
}

CUDA_ENTRY cuCtxGetCurrent(Context** context) {
  return with_driver([&](Driver& driver) {
    driver.require_initialized();
    required(context) = context_stack().empty() ? nullptr : context_stack().back();
  });
}

CUDA_ENTRY cuCtxPushCurrent_v2(Context* context) {
  return with_driver([&](Driver& driver) { context_stack().push_back(checked(driver, context)); });
}

CUDA_ENTRY cuCtxPopCurrent_v2(Context** context) {
  return with_driver([&](Driver& driver) {
    driver.require_initialized();
    if (context_stack().empty()) fail(Status::invalid_context, "this thread has no context to pop");
    if (context) *context = context_stack().back();
    context_stack().pop_back();
  });
}

CUDA_ENTRY cuCtxGetDevice(int* device) {
  return with_driver([&](Driver& driver) { required(device) = driver.current_context().device; });
}

CUDA_ENTRY cuCtxSynchronize() {
  return with_context([](Context& context) {
    context.streams.refuse_any_capture();
    context.synchronize_all();
  });
}

CUDA_ENTRY cuCtxGetLimit(std::size_t* value, int limit) {
  return with_context([&](Context& context) {
    require_stack_limit(limit);
    required(value) = context.stack_bytes();
  });
}

CUDA_ENTRY cuCtxSetLimit(int limit, std::size_t value) {
  return with_context([&](Context& context) {
    require_stack_limit(limit);
    if (value > 512 * 1024) fail(Status::invalid_value, "no thread can have such a stack");
    context.resize_stack(value);
  });
}

}  // namespace simulator
