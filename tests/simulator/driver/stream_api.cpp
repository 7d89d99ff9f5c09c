// Streams and events.
#include "driver/entry.h"

namespace simulator {

CUDA_ENTRY cuStreamCreate(Stream** stream, unsigned flags) {
  return with_context([&](Context& context) {
    if (flags > 1) fail(Status::invalid_value, "unknown flags");
    required(stream) = &context.streams.emplace_back();
  });
}

CUDA_ENTRY cuStreamDestroy_v2(Stream* stream) {
  return with_context(
      [&](Context& context) { context.streams.erase(find_handle(context.streams, stream)); });
}

CUDA_ENTRY cuStreamSynchronize(Stream* stream) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    context.synchronize();
  });
}

CUDA_ENTRY cuStreamQuery(Stream* stream) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    if (!context.poll(std::nullopt)) throw Failure(Status::not_ready, "");
  });
}

// With one queue, whatever follows an event already waits for it.
CUDA_ENTRY cuStreamWaitEvent(Stream* stream, Event* event, unsigned /*flags*/) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    find_handle(context.events, event);
  });
}

CUDA_ENTRY cuEventCreate(Event** event, unsigned flags) {
  constexpr unsigned disable_timing = 2;
  return with_context([&](Context& context) {
    required(event) = &context.events.emplace_back((flags & disable_timing) == 0);
  });
}

CUDA_ENTRY cuEventDestroy_v2(Event* event) {
  return with_context([&](Context& context) {
    const auto found = find_handle(context.events, event);
    context.wait_for(event->ticket);
    context.events.erase(found);
  });
}

CUDA_ENTRY cuEventRecord(Event* event, Stream* stream) {
  return with_context([&](Context& context) {
    context.check_stream(stream);
    find_handle(context.events, event);
    event->ticket = context.enqueue([event] { event->time = std::chrono::steady_clock::now(); });
  });
}

CUDA_ENTRY cuEventSynchronize(Event* event) {
  return with_context(
      [&](Context& context) { context.wait_for(find_handle(context.events, event)->ticket); });
}

CUDA_ENTRY cuEventQuery(Event* event) {
  return with_context([&](Context& context) {
    if (!context.poll(find_handle(context.events, event)->ticket)) {
      throw Failure(Status::not_ready, "");
    }
  });
}

// This is the time that simulating took, and says nothing about a GPU.
CUDA_ENTRY cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
  return with_context([&](Context& context) {
    for (Event* event : {start, end}) {
      if (!find_handle(context.events, event)->timed || event->ticket == 0) {
        fail(Status::invalid_handle, "an event is untimed or has not been recorded");
      }
      if (!context.poll(event->ticket)) throw Failure(Status::not_ready, "");
    }
    required(milliseconds) =
        std::chrono::duration<float, std::milli>(end->time - start->time).count();
  });
}

// Toolkits before 13.0 call this name.
CUDA_ENTRY cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}

}  // namespace simulator
