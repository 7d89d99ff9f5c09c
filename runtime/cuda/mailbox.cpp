#include "taichi_lite/runtime/cuda/mailbox.h"

#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "taichi_lite/runtime/cuda/kernel_abi.h"
#include "taichi_lite/runtime/error.h"

namespace taichi_lite::cuda {
namespace {

// Output reaches the sink in pieces of about this size, so that its text is never all in memory.
constexpr std::size_t piece_bytes = std::size_t{1} << 20;

struct Counters {
  std::uint64_t stopped;
  std::uint64_t printed;
  std::uint64_t stored;
};
static_assert(sizeof(Counters) == offsetof(Mailbox, failure));

// The GPU writes these words, so a kernel's stray store can leave anything in them.
void require_intact(bool holds) {
  if (holds) return;
  throw Error(ErrorKind::device,
              "a kernel overwrote its own messages; use debug=True to find an index that is out "
              "of range");
}

struct Record {
  const Message& message;
  std::span<const Bits> values;
};

Record first_record(const Signature& signature, std::span<const Bits> words) {
  require_intact(words.front() < signature.messages.size());
  const Message& message = signature.messages[words.front()];
  require_intact(message.value_count() < words.size());
  return {message, words.subspan(1, message.value_count())};
}

}  // namespace

void Mail::clear(const Driver& driver, DeviceAddress mailbox) {
  driver.check(driver.set_bytes(mailbox, 0, sizeof(Counters), legacy_stream),
               "clear a kernel's messages");
}

Mail Mail::collect(const Driver& driver, DeviceAddress mailbox) {
  Counters counters{};
  driver.check(driver.copy_to_host(&counters, mailbox, sizeof(counters)), "finish a kernel");
  require_intact(counters.stored <= Mailbox::print_capacity);
  const auto read = [&](std::size_t offset, std::size_t count) {
    std::vector<Bits> words(count);
    if (count == 0) return words;
    driver.check(driver.copy_to_host(words.data(), mailbox + offset, count * sizeof(Bits)),
                 "read a kernel's messages");
    return words;
  };
  Mail mail;
  mail.prints_ = read(offsetof(Mailbox, prints), counters.stored);
  if (counters.stopped != 0) {
    mail.failure_ = read(offsetof(Mailbox, failure), Mailbox::failure_capacity);
  }
  mail.dropped_output_ = counters.printed > counters.stored;
  return mail;
}

void Mail::deliver(const Signature& signature, const PrintSink& sink) const {
  std::string output;
  for (std::span<const Bits> rest = prints_; !rest.empty();) {
    if (output.size() >= piece_bytes) sink(std::exchange(output, {}));
    const Record record = first_record(signature, rest);
    output += format(record.message, record.values);
    rest = rest.subspan(1 + record.values.size());
  }
  if (dropped_output_) {
    output += concatenate("[taichi_lite: the kernel ", signature.name, " printed more than the ",
                          Mailbox::print_capacity, " items that a launch on the GPU can hold; ",
                          "the rest was dropped]\n");
  }
  if (!output.empty()) sink(output);
  if (failure_.empty()) return;
  const Record record = first_record(signature, failure_);
  throw_failure(record.message, record.values);
}

}  // namespace taichi_lite::cuda
