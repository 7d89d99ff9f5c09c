#include "taichi_lite/runtime/cuda/driver.h"

#include <dlfcn.h>

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

constexpr int first_version_with_mapping = 10020;
constexpr int first_version_with_graphs = 12000;
constexpr int first_version_with_context_events = 12050;

void* find_symbol(void* library, const char* symbol) {
  void* const address = dlsym(library, symbol);
  if (address == nullptr) {
    throw Error(ErrorKind::device,
                concatenate("the NVIDIA driver is too old: it has no ", symbol, "; update it"));
  }
  return address;
}

std::string_view advice(Status status) {
  switch (status) {
    case Status::not_initialized:
      return "This happens in the forked child of a process that has used CUDA; start workers "
             "with the 'spawn' method.";
    case Status::stub_library:
      return "The libcuda.so.1 that was found is the toolkit's stub; take its folder off "
             "LD_LIBRARY_PATH.";
    case Status::no_device:
      return "The driver sees no NVIDIA GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES.";
    case Status::system_driver_mismatch:
      return "The driver's library and its kernel module differ; reboot after updating a driver.";
    case Status::jit_compiler_not_found:
      return "The driver's libnvidia-ptxjitcompiler.so.1 is missing; reinstall the driver.";
    case Status::unsupported_ptx_version: return "The NVIDIA driver is too old; update it.";
    case Status::invalid_ptx: return "The driver rejected the PTX, which is a bug in taichi_lite.";
    case Status::launch_timeout:
      return "A kernel ran for longer than the display's watchdog allows. This process cannot use "
             "the GPU again.";
    case Status::ecc_uncorrectable:
      return "The GPU's memory has failed. This process cannot use the GPU again.";
    case Status::illegal_address:
    case Status::hardware_stack_error:
    case Status::illegal_instruction:
    case Status::misaligned_address:
    case Status::invalid_address_space:
    case Status::invalid_pc:
    case Status::launch_failed:
      return "A kernel faulted on the GPU, perhaps an earlier one, since launches are "
             "asynchronous. This process cannot use the GPU again; restart it with debug=True to "
             "find an index that is out of range.";
    default: return {};
  }
}

}  // namespace

Driver Driver::load() {
  // Never closed: the driver starts threads of its own, and they run its code until the exit.
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(ErrorKind::device, concatenate("no NVIDIA driver was found (", dlerror(), ")"));
  }
  Driver driver;
#define TAICHI_LITE_CUDA_REQUIRE(member, symbol, ...) \
  driver.member = reinterpret_cast<decltype(driver.member)>(find_symbol(library, #symbol));
  TAICHI_LITE_CUDA_FUNCTIONS(TAICHI_LITE_CUDA_REQUIRE)
  driver.check(driver.initialize(0), "start the NVIDIA driver");
  driver.check(driver.get_version(&driver.version), "read the NVIDIA driver's version");
  driver.has_mapping_functions = driver.version >= first_version_with_mapping;
  if (driver.has_mapping_functions) {
    TAICHI_LITE_CUDA_MAPPING_FUNCTIONS(TAICHI_LITE_CUDA_REQUIRE)
  }
#undef TAICHI_LITE_CUDA_REQUIRE
  // The rest only save time, so a driver that lacks one is still of use.
#define TAICHI_LITE_CUDA_FIND(member, symbol, ...)                                    \
  driver.member = reinterpret_cast<decltype(driver.member)>(dlsym(library, #symbol)); \
  has_all = has_all && driver.member != nullptr;
  bool has_all = driver.version >= first_version_with_graphs;
  TAICHI_LITE_CUDA_GRAPH_FUNCTIONS(TAICHI_LITE_CUDA_FIND)
  driver.has_graph_functions = has_all;
  has_all = driver.version >= first_version_with_context_events;
  TAICHI_LITE_CUDA_CONTEXT_EVENT_FUNCTIONS(TAICHI_LITE_CUDA_FIND)
  driver.has_context_event_functions = has_all;
#undef TAICHI_LITE_CUDA_FIND
  return driver;
}

void Driver::fail(Status status, std::string_view action, std::string_view details) const {
  std::string text = concatenate("cannot ", action, ": ");
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (get_error_name(status, &name) == Status::success &&
      get_error_string(status, &meaning) == Status::success) {
    text += concatenate(name, " (", meaning, ").");
  } else {
    text += concatenate("CUDA error ", static_cast<std::uint32_t>(status), ".");
  }
  if (const std::string_view next = advice(status); !next.empty()) text += concatenate(" ", next);
  if (!details.empty()) text += concatenate("\n", details);
  throw Error(status == Status::out_of_memory ? ErrorKind::out_of_memory : ErrorKind::device, text);
}

std::string version_text(int version) {
  return concatenate(version / 1000, ".", version % 1000 / 10);
}

}  // namespace taichi_lite::cuda
