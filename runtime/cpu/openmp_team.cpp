#include "taichi_lite/runtime/cpu/openmp_team.h"

#include <dlfcn.h>

#include <atomic>
#include <fstream>
#include <sstream>
#include <thread>

#include "taichi_lite/runtime/cpu/waiting.h"

namespace taichi_lite::cpu {
namespace {

struct Region {
  const void* job;
  OpenMpTeam::Call call;
  int width;
  std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> next_worker = 1;
};

void enter(void* erased) {
  Region& region = *static_cast<Region*>(erased);
  const int thread = std::this_thread::get_id() == region.caller ? 0 : region.next_worker++;
  if (thread < region.width) region.call(region.job, thread);
}

// The fork may have come before this library was loaded, so only the system knows of it.
bool may_be_forked() {
  constexpr unsigned forked_without_exec = 0x40;  // PF_FORKNOEXEC
  constexpr int fields_before_flags = 6;          // after the name, which may hold any character
  std::ifstream file("/proc/self/stat");
  std::string text;
  std::getline(file, text, '\0');
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  for (int field = 0; field < fields_before_flags; ++field) fields >> text;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & forked_without_exec) != 0;
}

}  // namespace

OpenMpTeam::OpenMpTeam(Parallel parallel) : parallel_(parallel), generation_(fork_generation()) {}

std::optional<OpenMpTeam> OpenMpTeam::of(const std::string& library) {
  if (may_be_forked()) return std::nullopt;
  // The handle stays open, so that the runtime stays loaded.
  void* const handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  // The search is the dynamic linker's own for that library: global symbols come first.
  void* const own = dlsym(handle, "GOMP_parallel");
  if (own == nullptr) return std::nullopt;
  void* const global = dlsym(RTLD_DEFAULT, "GOMP_parallel");
  return OpenMpTeam(reinterpret_cast<Parallel>(global != nullptr ? global : own));
}

bool OpenMpTeam::is_usable() const { return generation_ == fork_generation(); }

void OpenMpTeam::run(int threads, int width, const void* job, Call call) const {
  Region region{job, call, width};
  parallel_(enter, &region, static_cast<unsigned>(threads), 0);
}

}  // namespace taichi_lite::cpu
