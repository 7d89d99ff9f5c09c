// Loading PTX.
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "driver/entry.h"
#include "driver/settings.h"
#include "ptx/kernel_builder.h"

namespace simulator {
namespace {

// The name comes from the text, so that a module that is loaded again is kept once.
void dump(const std::filesystem::path& folder, std::string_view text) {
  const std::string name = std::to_string(std::hash<std::string_view>()(text));
  const std::filesystem::path draft = folder / (name + "." + std::to_string(getpid()));
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const bool written = !(std::ofstream(draft) << text << std::flush).fail();
  if (written) std::filesystem::rename(draft, folder / (name + ".ptx"), error);
  if (!written || error) fail(Status::invalid_value, "cannot write PTX to ", folder);
}

// CUDA 11.0 brought PTX 7.0, and most minor releases since have added one to both.
int newest_ptx_version(int driver_version) {
  const int major = driver_version / 1000;
  const int minor = driver_version % 1000 / 10;
  if (major < 11) return major == 10 ? 63 + minor : 60;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6 ? 1 : 0);
}

void check_versions(const ModuleSyntax& syntax) {
  if (syntax.version > newest_ptx_version(settings::driver_version())) {
    fail(Status::unsupported_ptx_version, "the driver does not support .version ",
         syntax.version / 10, ".", syntax.version % 10);
  }
  if (syntax.target > settings::compute_capability()) {
    fail(Status::invalid_ptx, ".target sm_", syntax.target, " is newer than the device");
  }
  const std::map<int, int> first_versions{{75, 63}, {80, 70}, {86, 71},
                                          {87, 74}, {89, 78}, {90, 78}};
  const auto first = first_versions.find(syntax.target);
  if (first != first_versions.end() && syntax.version < first->second) {
    fail(Status::invalid_ptx, "the .version is too old for .target sm_", syntax.target);
  }
}

Allocation& define_variable(Context& context, const Variable& variable) {
  const std::size_t element = variable.type.width / 8;
  const std::size_t initialized = variable.initializer.size() * element;
  const std::size_t size = variable.bytes == 0 ? initialized : variable.bytes;
  if (size == 0 || initialized > size) {
    fail(Status::invalid_ptx, "line ", variable.line, ": ", variable.name, " has a bad size");
  }
  std::vector<std::byte> bytes(size);
  for (std::size_t index = 0; index < variable.initializer.size(); ++index) {
    const auto bits = literal_bits(variable.initializer[index], variable.type);
    if (!bits) fail(Status::invalid_ptx, "line ", variable.line, ": bad initializer");
    std::memcpy(&bytes[index * element], &*bits, element);
  }
  const auto kind =
      variable.space == Space::constant ? Allocation::Kind::constant : Allocation::Kind::variable;
  Allocation& allocation = context.memory.allocate(kind, size, context.random);
  std::ranges::copy(bytes, allocation.bytes.get());
  return allocation;
}

void free_variables(Context& context, const Module& module) {
  for (const auto& [name, allocation] : module.variables) context.memory.free(*allocation);
}

Module compile(Context& context, std::string_view text) {
  if (const auto folder = settings::dump_folder()) dump(*folder, text);
  if (const auto message = settings::forced_compile_error()) fail(Status::invalid_ptx, *message);
  const ModuleSyntax syntax = parse(text);
  check_versions(syntax);
  Module module;
  try {
    Symbols globals;
    for (const Variable& variable : syntax.variables) {
      if (variable.space != Space::global && variable.space != Space::constant) continue;
      Allocation& allocation = define_variable(context, variable);
      module.variables[variable.name] = &allocation;
      globals[variable.name] = {.space = variable.space, .address = allocation.address};
    }
    for (const Function& function : syntax.functions) {
      if (function.is_entry)
        module.kernels.push_back(KernelBuilder::build(syntax, globals, function));
    }
  } catch (const Failure&) {
    free_variables(context, module);
    throw;
  }
  return module;
}

// The values are those of CUjit_option. Each size that follows a buffer is also a result.
enum class JitOption : int { information_log = 3, error_log = 5 };

void write_log(std::span<const int> options, void** values, JitOption log, const char* text) {
  const auto buffer = std::ranges::find(options, static_cast<int>(log));
  const auto size = std::ranges::find(options, static_cast<int>(log) + 1);
  if (buffer == options.end() || size == options.end()) return;
  void*& size_value = values[size - options.begin()];
  const auto capacity = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(size_value));
  if (capacity == 0) return;
  char* destination = &required(static_cast<char*>(values[buffer - options.begin()]));
  std::snprintf(destination, capacity, "%s", text);
  size_value = reinterpret_cast<void*>(std::strlen(destination));
}

}  // namespace

CUDA_ENTRY cuModuleLoadDataEx(Module** module, const void* image, unsigned count, int* options,
                              void** values) {
  return with_context([&](Context& context) {
    if (count > 0 && (!options || !values)) fail(Status::invalid_value, "the options are null");
    write_log({options, count}, values, JitOption::information_log, "");
    try {
      const char* text = &required(static_cast<const char*>(image));
      required(module) = &context.modules.emplace_back(compile(context, text));
    } catch (const Failure& failure) {
      write_log({options, count}, values, JitOption::error_log, failure.what());
      throw;
    }
    write_log({options, count}, values, JitOption::error_log, "");
  });
}

CUDA_ENTRY cuModuleLoadData(Module** module, const void* image) {
  return cuModuleLoadDataEx(module, image, 0, nullptr, nullptr);
}

// NVIDIA does not promise that this waits, so a kernel that is still queued faults.
CUDA_ENTRY cuModuleUnload(Module* module) {
  return with_context([&](Context& context) {
    const auto found = find_handle(context.modules, module);
    free_variables(context, *found);
    context.modules.erase(found);
  });
}

CUDA_ENTRY cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
  return with_context([&](Context& context) {
    std::vector<Kernel>& kernels = find_handle(context.modules, module)->kernels;
    const auto found = std::ranges::find(kernels, &required(name), &Kernel::name);
    if (found == kernels.end()) fail(Status::not_found, "the module has no entry ", name);
    required(kernel) = &*found;
  });
}

CUDA_ENTRY cuModuleGetGlobal_v2(DeviceAddress* address, std::size_t* size, Module* module,
                                const char* name) {
  return with_context([&](Context& context) {
    const auto& variables = find_handle(context.modules, module)->variables;
    const auto found = variables.find(&required(name));
    if (found == variables.end()) fail(Status::not_found, "the module has no variable ", name);
    if (address) *address = found->second->address;
    if (size) *size = found->second->size;
  });
}

}  // namespace simulator
