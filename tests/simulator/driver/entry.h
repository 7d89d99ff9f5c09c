// What every exported function does first and last.
#pragma once

#include <mutex>
#include <source_location>

#include "driver/context.h"

// Precedes the name of an exported function.
#define CUDA_ENTRY extern "C" [[gnu::visibility("default")]] simulator::Status

namespace simulator {

using DeviceAddress = unsigned long long;

// The API has no parameter to carry this, so there is one for the process.
struct Driver {
  static Driver& instance();

  void require_initialized() const;
  void require_device(int device) const;
  Context& primary_context(int device);
  // Checks that the calling thread has a live context.
  Context& current_context();

  std::mutex mutex;
  bool initialized = false;
  std::map<int, Context> contexts;
  std::map<const char*, std::uint64_t> calls;  // by the signature of the exported function
};

// The calling thread's contexts, with the current one last.
std::vector<Context*>& context_stack();

// "cuInit" for the signature of that function.
std::string_view entry_name(std::string_view signature);

// Prints the reason for a failure, which a status alone does not give, and returns the status.
Status report(const Failure& failure, const std::source_location& entry);

template <class Body>
Status with_driver(Body body, std::source_location entry = std::source_location::current()) {
  Driver& driver = Driver::instance();
  const std::scoped_lock lock(driver.mutex);
  try {
    ++driver.calls[entry.function_name()];
    body(driver);
  } catch (const Failure& failure) {
    return report(failure, entry);
  } catch (const std::bad_alloc&) {
    return Status::out_of_memory;
  }
  return Status::success;
}

template <class Body>
Status with_context(Body body, std::source_location entry = std::source_location::current()) {
  return with_driver(
      [&](Driver& driver) {
        Context& context = driver.current_context();
        context.streams.check_for_fault();
        body(context);
      },
      entry);
}

// For a function that an older driver does not export.
void require_driver_version(int version);

// What a pointer parameter points to.
template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) fail(Status::invalid_value, "a pointer is null");
  return *pointer;
}

}  // namespace simulator
