#include "driver/streams.h"

#include <algorithm>
#include <cstdio>

namespace simulator {
namespace {

// The host blocks when a stream has this much queued.
constexpr std::size_t queue_depth = 256;

bool is_reached(Point point) { return point.stream->finished >= point.ticket; }

}  // namespace

Stream& Streams::create(bool is_blocking) {
  return created_.emplace_back(Stream{.is_blocking = is_blocking});
}

Stream& Streams::find(const Stream* handle) {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  if (number < 2) return legacy_;
  if (number == 2) {
    Stream*& own = per_thread_[std::this_thread::get_id()];
    if (own == nullptr) own = &create(true);
    return *own;
  }
  for (Stream& stream : created_) {
    if (&stream == handle && !stream.is_destroyed) return stream;
  }
  fail(Status::invalid_handle, "the current context has no such stream");
}

Point Streams::enqueue(Stream& stream, std::function<void()> work, Points after) {
  if (stream.is_capturing) fail(Status::not_supported, "capturing work is not simulated");
  if (stream.queue.size() == queue_depth) wait_for({{&stream, stream.finished + 1}});
  if (stream.is_blocking) after.push_back(legacy_.end());
  for (Stream& other : created_) {
    if (&stream == &legacy_ && other.is_blocking) after.push_back(other.end());
  }
  std::erase_if(barrier_, is_reached);
  after.insert(after.end(), barrier_.begin(), barrier_.end());
  stream.queue.push_back({std::move(work), std::move(after)});
  stream.last_use = ++uses_;
  return stream.end();
}

// The stream that was used last comes first, so that its work overtakes whatever it may.
Points Streams::ends() {
  Points points{legacy_.end()};
  for (Stream& stream : created_) points.push_back(stream.end());
  std::ranges::sort(points, std::greater(), [](Point point) { return point.stream->last_use; });
  return points;
}

void Streams::hold_all_until(const Points& points) {
  for (const Point point : points) {
    const auto same = std::ranges::find(barrier_, point.stream, &Point::stream);
    if (same == barrier_.end()) {
      barrier_.push_back(point);
    } else {
      same->ticket = std::max(same->ticket, point.ticket);
    }
  }
}

void Streams::step_towards(Point point) {
  Stream* stream = point.stream;
  while (true) {
    const Points& after = stream->queue.front().after;
    const auto open = std::ranges::find_if_not(after, is_reached);
    if (open == after.end()) break;
    stream = open->stream;
  }
  const std::function<void()> work = std::move(stream->queue.front().run);
  stream->queue.pop_front();
  ++stream->finished;
  if (fault_ != Status::success) return;
  try {
    work();
  } catch (const Failure& failure) {
    std::fprintf(stderr, "PTX simulator: %s\n", failure.what());
    fault_ = failure.status;
  }
}

// What later work depends on runs before the stream's earlier work, which it must not count on.
void Streams::run_until(Point point) {
  for (Point last = point; !is_reached(last); --last.ticket) {
    const Points after = last.stream->queue[last.ticket - last.stream->finished - 1].after;
    for (const Point needed : after) run_until(needed);
  }
  while (!is_reached(point)) step_towards(point);
}

void Streams::wait_for(const Points& points) {
  for (const Point point : points) run_until(point);
  check_for_fault();
}

bool Streams::poll(const Points& points) {
  const auto open = std::ranges::find_if_not(points, is_reached);
  if (open == points.end()) return true;
  step_towards(*open);
  check_for_fault();
  return false;
}

void Streams::check_for_fault() const {
  if (fault_ != Status::success) throw Failure(fault_, "");
}

void Streams::refuse_any_capture() const {
  if (std::ranges::any_of(created_, &Stream::is_capturing)) {
    fail(Status::stream_capture_unsupported, "a stream of the context is being captured");
  }
}

void Streams::reset() {
  for (const Point point : ends()) run_until(point);
  barrier_.clear();
  per_thread_.clear();
  created_.clear();
}

}  // namespace simulator
