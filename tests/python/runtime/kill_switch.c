// Preloaded into a process, it kills that process just before a chosen change to a file.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <sys/types.h>

static int changes_left = -1;

void kill_after(int changes) { changes_left = changes; }

static void* before_change(const char* function) {
  if (changes_left >= 0 && changes_left-- == 0) raise(SIGKILL);
  return dlsym(RTLD_NEXT, function);
}

ssize_t write(int file, const void* bytes, size_t count) {
  ssize_t (*real)(int, const void*, size_t) = before_change("write");
  // A short write is legal, and lets a kill fall in the middle of a file.
  return real(file, bytes, changes_left >= 0 && count > 1024 ? count / 2 + 512 : count);
}

int rename(const char* from, const char* to) {
  int (*real)(const char*, const char*) = before_change("rename");
  return real(from, to);
}

int unlink(const char* path) {
  int (*real)(const char*) = before_change("unlink");
  return real(path);
}
