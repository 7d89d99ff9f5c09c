// The queues of a context, and the order that CUDA promises between them. No other order holds.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <thread>
#include <vector>

#include "failure.h"

namespace simulator {

struct Stream;

// It is reached once this much of a stream's work has run.
struct Point {
  Stream* stream;
  std::uint64_t ticket;
};

using Points = std::vector<Point>;

struct Stream {
  struct Work {
    std::function<void()> run;
    Points after;
  };

  Point end() { return {this, finished + queue.size()}; }

  bool is_blocking = false;   // it takes turns with the legacy default stream
  bool is_destroyed = false;  // its work still runs
  bool is_capturing = false;
  std::deque<Work> queue;
  std::uint64_t finished = 0;
  std::uint64_t last_use = 0;
};

// Work runs only once the host waits for it or for work that depends on it, which is as late as
// hardware could run it. A missing wait thus shows, and a fault is reported by a later call.
class Streams {
 public:
  Stream& create(bool is_blocking);
  // Null and CU_STREAM_LEGACY name the legacy default stream, and CU_STREAM_PER_THREAD this
  // thread's.
  Stream& find(const Stream* handle);

  Point enqueue(Stream& stream, std::function<void()> work, Points after = {});
  // All that is queued now.
  Points ends();
  // Work that is queued from now on, on any stream, runs after these.
  void hold_all_until(const Points& points);

  void wait_for(const Points& points);
  // Each poll lets one piece of work finish.
  bool poll(const Points& points);
  // Once a kernel has faulted, this throws for as long as the process lives.
  void check_for_fault() const;
  void refuse_any_capture() const;
  // Runs what is left, and forgets every stream.
  void reset();

 private:
  void run_until(Point point);
  // Runs the first piece of work that the point depends on.
  void step_towards(Point point);

  Stream legacy_;
  std::list<Stream> created_;
  std::map<std::thread::id, Stream*> per_thread_;
  Points barrier_;
  std::uint64_t uses_ = 0;
  Status fault_ = Status::success;
};

}  // namespace simulator
