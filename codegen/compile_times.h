// Where the host's time goes while kernels are compiled.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace taichi_lite::codegen {

// Any thread may use it.
class CompileTimes {
 public:
  struct Total {
    int count = 0;
    double seconds = 0;
  };
  // The kernel's name and the stage, which is a pass or a step such as "code generation".
  using Key = std::pair<std::string, std::string>;
  using Totals = std::map<Key, Total>;

  // Adds the time for which it lives.
  class Timer {
   public:
    Timer(CompileTimes& times, std::string_view kernel, std::string_view stage)
        : times_(times), key_(kernel, stage) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { times_.add(key_, std::chrono::duration<double>(Clock::now() - start_).count()); }

   private:
    using Clock = std::chrono::steady_clock;

    CompileTimes& times_;
    Key key_;
    Clock::time_point start_ = Clock::now();
  };

  void add(const Key& key, double seconds) {
    const std::scoped_lock lock(mutex_);
    Total& total = totals_[key];
    ++total.count;
    total.seconds += seconds;
  }

  [[nodiscard]] Totals totals() const {
    const std::scoped_lock lock(mutex_);
    return totals_;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    totals_.clear();
  }

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace taichi_lite::codegen
