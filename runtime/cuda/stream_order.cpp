#include "taichi_lite/runtime/cuda/stream_order.h"

#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

constexpr std::string_view action = "order the work on the GPU with another library's";

// Work that is being captured runs later, or never, and the graph would lack ours.
void refuse_capture(const Driver& driver, StreamHandle stream) {
  if (stream == legacy_stream) return;
  CaptureStatus status = CaptureStatus::none;
  driver.check(driver.get_capture_status(stream, &status), action);
  if (status == CaptureStatus::none) return;
  throw Error(ErrorKind::device,
              "another library is capturing its stream into a CUDA graph, as torch.cuda.graph "
              "does, and that cannot include our work; make the call outside the capture");
}

}  // namespace

StreamOrder::~StreamOrder() {
  if (event_ != nullptr) context_.clean_up([&] { context_.driver().destroy_event(event_); });
}

EventHandle StreamOrder::event() {
  const Driver& driver = context_.driver();
  if (event_ == nullptr) {
    driver.check(driver.create_event(&event_, static_cast<unsigned>(EventFlag::disable_timing)),
                 action);
  }
  return event_;
}

void StreamOrder::chain(StreamHandle first, StreamHandle second) {
  if (first == second) return;
  const Context::Scope scope(context_);
  const Driver& driver = context_.driver();
  refuse_capture(driver, first);
  refuse_capture(driver, second);
  const std::scoped_lock lock(mutex_);
  driver.check(driver.record_event(event(), first), action);
  driver.check(driver.wait_for_event(second, event_, 0), action);
}

void StreamOrder::follow_all() {
  const Context::Scope scope(context_);
  const Driver& driver = context_.driver();
  if (!driver.has_context_event_functions) {
    return driver.check(driver.synchronize_context(), action);
  }
  const std::scoped_lock lock(mutex_);
  driver.check(driver.record_context_event(context_.handle(), event()), action);
  driver.check(driver.wait_for_event(legacy_stream, event_, 0), action);
}

void StreamOrder::precede_all() {
  const Context::Scope scope(context_);
  const Driver& driver = context_.driver();
  if (!driver.has_context_event_functions) {
    return driver.check(driver.synchronize_stream(legacy_stream), "finish the work on the GPU");
  }
  const std::scoped_lock lock(mutex_);
  driver.check(driver.record_event(event(), legacy_stream), action);
  driver.check(driver.make_context_wait(context_.handle(), event_), action);
}

}  // namespace taichi_lite::cuda
