// A device's primary context, and what it owns.
#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <list>
#include <optional>

#include "failure.h"
#include "machine/global_memory.h"
#include "machine/kernel.h"

namespace simulator {

struct Module {
  std::vector<Kernel> kernels;
  std::map<std::string, Allocation*> variables;
};

struct Stream {};

struct Event {
  bool timed = true;
  std::uint64_t ticket = 0;  // how much work had been queued when it was recorded, itself included
  std::chrono::steady_clock::time_point time;
};

class Context {
 public:
  explicit Context(int device);

  // Work runs only once the host waits for it, which is as late as hardware could run it. A missing
  // synchronisation thus shows, and a fault is reported by a later call. All streams share a queue.
  std::uint64_t enqueue(std::function<void()> work);
  void wait_for(std::uint64_t ticket);
  void synchronize() { wait_for(finished_ + queue_.size()); }
  // Each poll lets one piece of work finish.
  bool poll(std::optional<std::uint64_t> ticket);

  // Once a kernel has faulted, this throws for as long as the process lives.
  void check_for_fault() const;
  void check_stream(const Stream* stream);
  std::uint64_t free_bytes() const;
  // Frees all that the context owns.
  void reset();

  int device;
  int references = 0;
  std::uint64_t launches = 0;
  Random random;
  GlobalMemory memory;
  std::list<Module> modules;
  std::list<Stream> streams;
  std::list<Event> events;

 private:
  void run_next();

  std::deque<std::function<void()>> queue_;
  std::uint64_t finished_ = 0;
  Status fault_ = Status::success;
};

// Finds what a handle points to without trusting the pointer.
template <class T>
typename std::list<T>::iterator find_handle(std::list<T>& owned, const T* handle) {
  const auto found = std::ranges::find(owned, handle, [](const T& item) { return &item; });
  if (found == owned.end()) fail(Status::invalid_handle, "the current context has no such handle");
  return found;
}

}  // namespace simulator
