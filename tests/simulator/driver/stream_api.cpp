// Streams and events.
#include "driver/entry.h"

namespace simulator {
namespace {

constexpr int first_version_with_context_events = 12050;

void require_current(const Context& context, const Context* handle) {
  require_driver_version(first_version_with_context_events);
  if (handle != &context) fail(Status::invalid_context, "only the current context is simulated");
  context.streams.refuse_any_capture();
}

void require_ready(bool is_ready) {
  if (!is_ready) throw Failure(Status::not_ready, "");
}

}  // namespace

CUDA_ENTRY cuStreamCreate(Stream** stream, unsigned flags) {
  return with_context([&](Context& context) {
    if (flags > 1) fail(Status::invalid_value, "unknown flags");
    required(stream) = &context.streams.create(flags == 0);
  });
}

CUDA_ENTRY cuStreamDestroy_v2(Stream* stream) {
  return with_context([&](Context& context) {
    if (&context.streams.find(stream) != stream) {
      fail(Status::invalid_handle, "a default stream cannot be destroyed");
    }
    stream->is_destroyed = true;
  });
}

CUDA_ENTRY cuStreamSynchronize(Stream* stream) {
  return with_context([&](Context& context) { context.synchronize(stream); });
}

CUDA_ENTRY cuStreamQuery(Stream* stream) {
  return with_context([&](Context& context) {
    require_ready(context.streams.poll({context.streams.find(stream).end()}));
  });
}

// It waits for the event as last recorded, whatever becomes of the event afterwards.
CUDA_ENTRY cuStreamWaitEvent(Stream* stream, Event* event, unsigned flags) {
  return with_context([&](Context& context) {
    if (flags != 0) fail(Status::invalid_value, "the flags must be zero");
    context.streams.enqueue(
        context.streams.find(stream), [] {}, find_handle(context.events, event)->recorded);
  });
}

// A capture can begin and end, but takes no work and gives no graph.
CUDA_ENTRY cuStreamBeginCapture_v2(Stream* stream, int /*mode*/) {
  return with_context([&](Context& context) {
    if (&context.streams.find(stream) != stream) {
      fail(Status::stream_capture_unsupported, "a default stream cannot be captured");
    }
    if (stream->is_capturing) fail(Status::illegal_state, "it is being captured already");
    stream->is_capturing = true;
  });
}

CUDA_ENTRY cuStreamEndCapture(Stream* stream, Graph** graph) {
  return with_context([&](Context& context) {
    bool& is_capturing = context.streams.find(stream).is_capturing;
    if (!is_capturing) fail(Status::illegal_state, "it is not being captured");
    is_capturing = false;
    required(graph) = nullptr;
  });
}

CUDA_ENTRY cuStreamIsCapturing(Stream* stream, int* status) {
  return with_context([&](Context& context) {
    required(status) = context.streams.find(stream).is_capturing ? 1 : 0;
  });
}

CUDA_ENTRY cuEventCreate(Event** event, unsigned flags) {
  constexpr unsigned disable_timing = 2;
  return with_context([&](Context& context) {
    required(event) = &context.events.emplace_back((flags & disable_timing) == 0);
  });
}

CUDA_ENTRY cuEventDestroy_v2(Event* event) {
  return with_context(
      [&](Context& context) { context.events.erase(find_handle(context.events, event)); });
}

CUDA_ENTRY cuEventRecord(Event* event, Stream* stream) {
  return with_context([&](Context& context) {
    find_handle(context.events, event);
    const auto time = std::make_shared<Event::Time>();
    event->recorded = {
        context.enqueue(stream, [time] { *time = std::chrono::steady_clock::now(); })};
    event->time = time;
  });
}

CUDA_ENTRY cuCtxRecordEvent(Context* handle, Event* event) {
  return with_context([&](Context& context) {
    require_current(context, handle);
    find_handle(context.events, event)->recorded = context.streams.ends();
    event->time = nullptr;
  });
}

CUDA_ENTRY cuCtxWaitEvent(Context* handle, Event* event) {
  return with_context([&](Context& context) {
    require_current(context, handle);
    context.streams.hold_all_until(find_handle(context.events, event)->recorded);
  });
}

CUDA_ENTRY cuEventSynchronize(Event* event) {
  return with_context([&](Context& context) {
    context.streams.wait_for(find_handle(context.events, event)->recorded);
  });
}

CUDA_ENTRY cuEventQuery(Event* event) {
  return with_context([&](Context& context) {
    require_ready(context.streams.poll(find_handle(context.events, event)->recorded));
  });
}

// This is the time that simulating took, and says nothing about a GPU.
CUDA_ENTRY cuEventElapsedTime_v2(float* milliseconds, Event* start, Event* end) {
  return with_context([&](Context& context) {
    for (Event* event : {start, end}) {
      if (!find_handle(context.events, event)->timed || !event->time) {
        fail(Status::invalid_handle, "an event is untimed or has not been recorded on a stream");
      }
      require_ready(context.streams.poll(event->recorded));
    }
    required(milliseconds) =
        std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}

// Toolkits before 13.0 call this name.
CUDA_ENTRY cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}

}  // namespace simulator
