#include "taichi_lite/codegen/aot/system_linker.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

#include "taichi_lite/runtime/module/files.h"
#include "taichi_lite/runtime/module/module_error.h"

namespace taichi_lite::aot {
namespace {

namespace fs = std::filesystem;

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::error_code error;
    const fs::path parent = fs::temp_directory_path(error);
    std::string pattern = (error ? "/tmp" : parent) / "taichi_lite-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw_system_error("create", pattern);
    path_ = pattern;
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  fs::path operator/(const std::string& name) const { return path_ / name; }

 private:
  fs::path path_;
};

// CC may hold several words, as in "ccache gcc".
std::vector<std::string> compiler_driver() {
  const char* const chosen = std::getenv("CC");
  std::istringstream stream(chosen == nullptr ? "" : chosen);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  if (words.empty()) words.emplace_back("cc");
  return words;
}

// Whether the command succeeded, as far as can be told.
bool run(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw ModuleError(concatenate("saving a CPU module needs a linker, but ", command[0],
                                  " cannot be run: ", std::generic_category().message(failure),
                                  ". Install gcc or clang, or name one in the variable CC."));
  }
  // A program that ignores SIGCHLD gets no status, and the linker's output then has to tell.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status == 0;
}

}  // namespace

std::string link_shared_library(std::span<const std::string_view> objects) {
  const TemporaryDirectory directory;
  const fs::path library = directory / "code.so";
  std::vector<std::string> command = compiler_driver();
  // With no start files, loading the library runs none of its code.
  command.insert(command.end(), {"-shared", "-nostartfiles", "-s", "-o", library,
                                 "-Wl,-z,defs,-z,noexecstack,--as-needed"});
  for (const std::string_view object : objects) {
    const fs::path path = directory / (std::to_string(command.size()) + ".o");
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    if (file.number() < 0 || !file.write(object)) throw_system_error("write", path);
    command.push_back(path);
  }
  command.emplace_back("-lm");
  std::error_code ignored;
  if (!run(command, directory / "log") || !fs::exists(library, ignored)) {
    throw ModuleError(concatenate(command[0], " could not link the module:\n",
                                  OpenFile(directory / "log").read()));
  }
  return OpenFile(library).read();
}

}  // namespace taichi_lite::aot
