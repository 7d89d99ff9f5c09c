#include "driver/settings.h"

#include <charconv>
#include <cstdlib>

#include "failure.h"

namespace simulator::settings {
namespace {

std::optional<std::string> text(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

template <class T>
T number(const char* name, T fallback, T least = 0) {
  const std::optional<std::string> given = text(name);
  if (!given) return fallback;
  T value{};
  const char* end = given->data() + given->size();
  const auto parsed = std::from_chars(given->data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || value < least) {
    fail(Status::invalid_value, name, " must be a whole number of at least ", least, ", not '",
         *given, "'");
  }
  return value;
}

}  // namespace

std::uint64_t seed() { return number<std::uint64_t>("PTX_SIMULATOR_SEED", 1); }
int device_count() { return number("PTX_SIMULATOR_DEVICES", 1); }
int compute_capability() { return number("PTX_SIMULATOR_CAPABILITY", 90); }
int multiprocessors() { return number("PTX_SIMULATOR_MULTIPROCESSORS", 2, 1); }
int driver_version() { return number("PTX_SIMULATOR_DRIVER_VERSION", 13000); }
std::uint64_t memory_bytes() { return number("PTX_SIMULATOR_MEMORY", std::uint64_t{4} << 30); }
bool has_virtual_memory() {
  return number("PTX_SIMULATOR_VIRTUAL_MEMORY", 1) != 0 && driver_version() >= 10020;
}
std::optional<std::string> forced_compile_error() { return text("PTX_SIMULATOR_COMPILE_ERROR"); }
std::optional<std::string> dump_folder() { return text("PTX_SIMULATOR_DUMP"); }

}  // namespace simulator::settings
