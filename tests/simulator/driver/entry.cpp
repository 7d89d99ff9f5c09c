#include "driver/entry.h"

#include <cstdio>
#include <utility>

#include "driver/settings.h"

namespace simulator {

Driver& Driver::instance() {
  // Never destroyed, since a program's own static destructors may still call the driver.
  static Driver& driver = *new Driver;
  return driver;
}

void Driver::require_initialized() const {
  if (!initialized) fail(Status::not_initialized, "cuInit has not succeeded");
}

void Driver::require_device(int device) const {
  require_initialized();
  if (device < 0 || device >= settings::device_count()) {
    fail(Status::invalid_device, "there is no device ", device);
  }
}

Context& Driver::primary_context(int device) {
  require_device(device);
  return contexts.try_emplace(device, device).first->second;
}

Context& Driver::current_context() {
  require_initialized();
  if (context_stack().empty()) fail(Status::invalid_context, "this thread has no current context");
  Context& context = *context_stack().back();
  if (context.references == 0) {
    fail(Status::context_is_destroyed, "the current context has been released");
  }
  return context;
}

std::vector<Context*>& context_stack() {
  // A pointer, because the main thread's objects are destroyed before static ones are.
  thread_local auto* stack = new std::vector<Context*>;
  return *stack;
}

void require_driver_version(int version) {
  if (settings::driver_version() < version) {
    fail(Status::not_supported, "a driver before version ", version, " has no such function");
  }
}

std::string_view entry_name(std::string_view signature) {
  const std::string_view name = signature.substr(0, signature.find('('));
  return name.substr(name.find_last_of(" :") + 1);
}

Status report(const Failure& failure, const std::source_location& entry) {
  if (*failure.what() == '\0') return failure.status;
  std::fprintf(stderr, "PTX simulator: %s: %s\n",
               std::string(entry_name(entry.function_name())).c_str(), failure.what());
  return failure.status;
}

// Not a part of CUDA. Writes a line of "name count" for each function that has been called since
// the last call of this one.
CUDA_ENTRY cuSimulatorTakeCalls(char* text, std::size_t capacity) {
  return with_driver([&](Driver& driver) {
    std::string lines;
    for (const auto& [signature, count] : std::exchange(driver.calls, {})) {
      const std::string name(entry_name(signature));
      if (name != "cuSimulatorTakeCalls") lines += name + " " + std::to_string(count) + "\n";
    }
    if (lines.size() >= capacity) fail(Status::invalid_value, "the buffer is too small");
    std::snprintf(&required(text), capacity, "%s", lines.c_str());
  });
}

}  // namespace simulator
