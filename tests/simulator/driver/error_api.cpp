// The names and descriptions of results.
#include "driver/entry.h"

namespace simulator {
namespace {

struct Description {
  Status status;
  const char* name;
  const char* text;
};

constexpr Description descriptions[]{
    {Status::success, "CUDA_SUCCESS", "no error"},
    {Status::invalid_value, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {Status::out_of_memory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {Status::not_initialized, "CUDA_ERROR_NOT_INITIALIZED", "the driver is not initialised"},
    {Status::no_device, "CUDA_ERROR_NO_DEVICE", "there is no CUDA device"},
    {Status::invalid_device, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {Status::invalid_context, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {Status::invalid_ptx, "CUDA_ERROR_INVALID_PTX", "the PTX did not compile"},
    {Status::unsupported_ptx_version, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
     "the PTX is newer than the driver"},
    {Status::invalid_handle, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {Status::illegal_state, "CUDA_ERROR_ILLEGAL_STATE", "the resource is in the wrong state"},
    {Status::not_found, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {Status::not_ready, "CUDA_ERROR_NOT_READY", "the device is not ready"},
    {Status::illegal_address, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {Status::launch_out_of_resources, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES",
     "the launch needs too many resources"},
    {Status::launch_timeout, "CUDA_ERROR_LAUNCH_TIMEOUT", "the launch timed out"},
    {Status::context_is_destroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "the context is destroyed"},
    {Status::illegal_instruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction"},
    {Status::misaligned_address, "CUDA_ERROR_MISALIGNED_ADDRESS", "misaligned address"},
    {Status::launch_failed, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {Status::not_supported, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
    {Status::stream_capture_unsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
     "operation not permitted while a stream is capturing"},
};

Status describe(Status status, const char** result, const char* Description::* field) {
  if (result == nullptr) return Status::invalid_value;
  const Description* found = std::ranges::find(descriptions, status, &Description::status);
  *result = found == std::end(descriptions) ? nullptr : found->*field;
  return *result ? Status::success : Status::invalid_value;
}

}  // namespace

CUDA_ENTRY cuGetErrorName(Status status, const char** name) {
  return describe(status, name, &Description::name);
}

CUDA_ENTRY cuGetErrorString(Status status, const char** text) {
  return describe(status, text, &Description::text);
}

}  // namespace simulator
