// Function attributes, occupancy and launches.
#include <cstring>

#include "driver/commands.h"
#include "driver/settings.h"

namespace simulator {
namespace {

// The values are those of CUfunction_attribute.
enum class FunctionAttribute : int {
  most_threads = 0,
  shared_bytes = 1,
  local_bytes = 3,
  ptx_version = 5,
  binary_version = 6,
  dynamic_shared_limit = 8,
};

Module& module_of(Context& context, const Kernel* handle) {
  for (Module& module : context.modules) {
    for (const Kernel& kernel : module.kernels) {
      if (&kernel == handle) return module;
    }
  }
  fail(Status::invalid_handle, "the current context has no such function");
}

Kernel& checked(Context& context, Kernel* handle) {
  module_of(context, handle);
  return *handle;
}

int most_threads(const Kernel& kernel) {
  const int declared = std::max(kernel.most_threads, kernel.required_threads);
  return declared > 0 ? std::min(declared, settings::threads_per_block)
                      : settings::threads_per_block;
}

int blocks_per_multiprocessor(const Kernel& kernel, int threads, std::size_t dynamic_shared_bytes) {
  if (threads > most_threads(kernel) || dynamic_shared_bytes > kernel.dynamic_shared_limit)
    return 0;
  const int warps = (threads + warp_size - 1) / warp_size;
  const int shared = static_cast<int>(kernel.shared.bytes + dynamic_shared_bytes);
  return std::min({settings::blocks_per_multiprocessor,
                   settings::threads_per_multiprocessor / warp_size / warps,
                   settings::shared_bytes_per_multiprocessor / std::max(shared, 1)});
}

void check_shape(const Kernel& kernel, Extent grid, Extent block, unsigned dynamic_shared_bytes) {
  if (grid.volume() == 0 || grid.x > INT32_MAX || std::max(grid.y, grid.z) > 65535) {
    fail(Status::invalid_value, "bad grid size ", grid.x, " x ", grid.y, " x ", grid.z);
  }
  const std::uint64_t threads = block.volume();
  const std::uint64_t most = most_threads(kernel);
  if (threads == 0 || threads > most || std::max(block.x, block.y) > most || block.z > 64 ||
      (kernel.required_threads != 0 && threads != most)) {
    fail(Status::invalid_value, "bad block size ", block.x, " x ", block.y, " x ", block.z, " for ",
         kernel.name, ", whose limit is ", most);
  }
  if (dynamic_shared_bytes > kernel.dynamic_shared_limit) {
    fail(Status::invalid_value, dynamic_shared_bytes, " bytes of dynamic shared memory exceed ",
         kernel.name, "'s limit of ", kernel.dynamic_shared_limit);
  }
}

std::vector<std::byte> packed_parameters(const Kernel& kernel, void** extra) {
  constexpr std::uintptr_t buffer_pointer = 1;
  constexpr std::uintptr_t buffer_size = 2;
  const std::byte* buffer = nullptr;
  std::size_t size = 0;
  for (; *extra != nullptr; extra += 2) {
    const auto key = reinterpret_cast<std::uintptr_t>(extra[0]);
    if (key == buffer_pointer) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else if (key == buffer_size) {
      size = required(static_cast<const std::size_t*>(extra[1]));
    } else {
      fail(Status::invalid_value, "unknown key ", key, " in extra");
    }
  }
  if (size != kernel.parameters.bytes) {
    fail(Status::launch_out_of_resources, kernel.name, " takes ", kernel.parameters.bytes,
         " bytes of parameters, not ", size);
  }
  if (size == 0) return {};
  return {&required(buffer), buffer + size};
}

std::vector<std::byte> gather_parameters(const Kernel& kernel, void** pointers, void** extra) {
  if (pointers && extra) fail(Status::invalid_value, "both kernelParams and extra are given");
  if (extra) return packed_parameters(kernel, extra);
  std::vector<std::byte> bytes(kernel.parameters.bytes);
  for (const Segments::Segment& parameter : kernel.parameters.segments) {
    const auto* value = static_cast<const std::byte*>(required(pointers));
    std::memcpy(bytes.data() + parameter.start, &required(value), parameter.bytes);
    ++pointers;
  }
  return bytes;
}

int function_attribute(const Kernel& kernel, FunctionAttribute attribute) {
  switch (attribute) {
    case FunctionAttribute::most_threads: return most_threads(kernel);
    case FunctionAttribute::shared_bytes: return static_cast<int>(kernel.shared.bytes);
    case FunctionAttribute::local_bytes: return static_cast<int>(kernel.local.bytes);
    case FunctionAttribute::ptx_version: return kernel.target;
    case FunctionAttribute::binary_version: return settings::compute_capability();
    case FunctionAttribute::dynamic_shared_limit:
      return static_cast<int>(kernel.dynamic_shared_limit);
  }
  fail(Status::invalid_value, "function attribute ", static_cast<int>(attribute),
       " is not simulated");
}

}  // namespace

Command prepare_launch(Context& context, const LaunchRequest& request) {
  const std::weak_ptr<bool> life = module_of(context, request.kernel).life;
  const Kernel& kernel = *request.kernel;
  const unsigned shared_bytes = request.dynamic_shared_bytes;
  check_shape(kernel, request.grid, request.block, shared_bytes);
  const int multiprocessors = settings::multiprocessors();
  const int threads = static_cast<int>(request.block.volume());
  Launch launch{
      .kernel = &kernel,
      .grid = request.grid,
      .block = request.block,
      .dynamic_shared_bytes = shared_bytes,
      .parameters = gather_parameters(kernel, request.parameters, request.extra),
      .number = 0,
      .multiprocessors = multiprocessors,
      .resident_blocks = multiprocessors * blocks_per_multiprocessor(kernel, threads, shared_bytes),
      .memory = &context.memory,
      .random = &context.random};
  const auto run = [&context, life, launch = std::move(launch)]() mutable {
    if (life.expired()) fail(Status::illegal_instruction, "a queued kernel's module is unloaded");
    launch.number = ++context.launches;
    run_grid(launch);
  };
  return {run, kernel.local.bytes};
}

void submit(Context& context, const Stream* stream, Command command) {
  if (command.local_bytes > context.stack_bytes()) context.resize_stack(command.local_bytes);
  context.enqueue(stream, std::move(command.run));
}

CUDA_ENTRY cuFuncGetAttribute(int* value, FunctionAttribute attribute, Kernel* kernel) {
  return with_context([&](Context& context) {
    required(value) = function_attribute(checked(context, kernel), attribute);
  });
}

CUDA_ENTRY cuFuncSetAttribute(Kernel* kernel, FunctionAttribute attribute, int value) {
  return with_context([&](Context& context) {
    const std::uint64_t fixed = checked(context, kernel).shared.bytes;
    if (attribute != FunctionAttribute::dynamic_shared_limit) {
      fail(Status::invalid_value, "only the limit on dynamic shared memory can be set");
    }
    if (value < 0 || fixed + value > settings::shared_bytes_per_multiprocessor) {
      fail(Status::invalid_value, "the device has too little shared memory");
    }
    kernel->dynamic_shared_limit = value;
  });
}

CUDA_ENTRY cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel* kernel, int threads,
                                                       std::size_t dynamic_shared_bytes) {
  return with_context([&](Context& context) {
    if (threads <= 0) fail(Status::invalid_value, "the block size must be positive");
    required(blocks) =
        blocks_per_multiprocessor(checked(context, kernel), threads, dynamic_shared_bytes);
  });
}

CUDA_ENTRY cuLaunchKernel(Kernel* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned dynamic_shared_bytes, Stream* stream, void** parameters,
                          void** extra) {
  return with_context([&](Context& context) {
    const Extent grid{grid_x, grid_y, grid_z};
    const Extent block{block_x, block_y, block_z};
    submit(context, stream,
           prepare_launch(context, {kernel, grid, block, dynamic_shared_bytes, parameters, extra}));
  });
}

}  // namespace simulator
