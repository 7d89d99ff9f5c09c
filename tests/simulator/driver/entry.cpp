#include "driver/entry.h"

#include <cstdio>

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

Status report(const Failure& failure, const std::source_location& entry) {
  if (*failure.what() == '\0') return failure.status;
  std::string_view name = entry.function_name();
  name = name.substr(0, name.find('('));
  name.remove_prefix(name.find_last_of(" :") + 1);
  std::fprintf(stderr, "PTX simulator: %s: %s\n", std::string(name).c_str(), failure.what());
  return failure.status;
}

}  // namespace simulator
