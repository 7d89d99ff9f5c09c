// Preloaded into a process, it stops a save at a chosen change to the file system.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static int remaining;
static int is_fatal;

// The call with this number, counted from 1, kills the process or fails.
void stop_at(int call, int fatal) {
  remaining = call;
  is_fatal = fatal;
}

int has_stopped(void) { return remaining == 0; }

static int fails(void) {
  if (remaining == 0 || --remaining > 0) return 0;
  if (is_fatal) raise(SIGKILL);
  errno = EIO;
  return 1;
}

int fsync(int file) { return fails() ? -1 : (int)syscall(SYS_fsync, file); }
int unlink(const char* path) { return fails() ? -1 : (int)syscall(SYS_unlink, path); }
int rename(const char* from, const char* to) {
  return fails() ? -1 : (int)syscall(SYS_rename, from, to);
}
