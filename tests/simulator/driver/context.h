// A device's primary context, and what it owns.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <list>
#include <memory>

#include "driver/streams.h"
#include "failure.h"
#include "machine/global_memory.h"
#include "machine/kernel.h"

namespace simulator {

struct Module {
  std::vector<Kernel> kernels;
  std::map<std::string, Allocation*> variables;
  std::shared_ptr<bool> life = std::make_shared<bool>();  // tells queued work of its unloading
};

struct Event {
  using Time = std::chrono::steady_clock::time_point;

  bool timed = true;
  Points recorded;             // empty until it is
  std::shared_ptr<Time> time;  // of the last recording, which may outlive the event
};

// A launch or a fill that has been checked, and that may run any number of times.
struct Command {
  std::function<void()> run;
  std::uint64_t local_bytes = 0;  // for each thread
};

struct Node {
  bool is_kernel = false;
  Command command;
  std::vector<std::size_t> dependencies;  // the positions of earlier nodes
};

struct Graph {
  std::list<Node> nodes;
  std::uint64_t number = 0;  // unlike its address, never used again
};

struct GraphInstance {
  std::uint64_t graph = 0;  // its number
  std::vector<Node> nodes;
};

class Context {
 public:
  // The driver starts with this much local memory for each thread.
  static constexpr std::uint64_t first_stack_bytes = 1024;

  explicit Context(int device);

  Point enqueue(const Stream* stream, std::function<void()> work) {
    return streams.enqueue(streams.find(stream), std::move(work));
  }
  void synchronize(const Stream* stream) { streams.wait_for({streams.find(stream).end()}); }
  void synchronize_all() { streams.wait_for(streams.ends()); }

  std::uint64_t free_bytes() const;
  std::uint64_t stack_bytes() const { return stack_bytes_; }
  // Sets local memory aside for every thread that the device holds, or fails for lack of memory.
  void resize_stack(std::uint64_t bytes);
  // Frees all that the context owns.
  void reset();

  int device;
  int references = 0;
  std::uint64_t launches = 0;
  std::uint64_t graphs_made = 0;
  Random random;
  GlobalMemory memory;
  Streams streams;
  std::list<Module> modules;
  std::list<Event> events;
  std::list<Graph> graphs;
  std::list<GraphInstance> instances;

 private:
  std::uint64_t stack_bytes_ = first_stack_bytes;
};

// Finds what a handle points to without trusting the pointer.
template <class T>
typename std::list<T>::iterator find_handle(std::list<T>& owned, const T* handle) {
  const auto found = std::ranges::find(owned, handle, [](const T& item) { return &item; });
  if (found == owned.end()) fail(Status::invalid_handle, "the current context has no such handle");
  return found;
}

}  // namespace simulator
