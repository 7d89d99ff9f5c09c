// Fills the slots of one launch. Python, the C++ kernel language and saved modules all call it:
//
//   ArgumentBinder binder(signature, stager);
//   binder.bind_array(0, array);  // once `faults_of` has found nothing
//   binder.value_slots(1)[0] = bits;
//   binder.bind_memory(fields);
//   binder.stage();
//   binder.launch(kernel.executable(binder.variant()), results);
#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "taichi_lite/runtime/array_argument.h"
#include "taichi_lite/runtime/device.h"
#include "taichi_lite/runtime/error.h"
#include "taichi_lite/runtime/staging.h"

namespace taichi_lite {

// The number of each memory parameter of a kernel, with the allocation that holds its fields.
using BoundMemory = std::vector<std::pair<int, std::shared_ptr<Allocation>>>;

// A value or an array whose slots were filled before its kernel was known.
struct PackedArgument {
  std::span<const Slot> slots;
  bool read_only = false;
  bool has_host_address = false;
};

// Parameters go by their numbers in the signature, and each is bound once. The signature, the
// stager and the memory of the arguments outlive the binder.
class ArgumentBinder {
 public:
  // `stager` is null where kernels reach the host's memory. With `memory` on the stack, a launch
  // that stages nothing allocates nothing.
  ArgumentBinder(const Signature& signature, Stager* stager,
                 std::pmr::memory_resource* memory = std::pmr::get_default_resource())
      : signature_(signature),
        stager_(stager),
        slots_(static_cast<std::size_t>(signature.argument_slots), memory),
        host_arrays_(memory) {}
  ArgumentBinder(const ArgumentBinder&) = delete;
  ArgumentBinder& operator=(const ArgumentBinder&) = delete;
  ~ArgumentBinder() = default;

  // To write a value into: one zeroed slot for each scalar, row by row.
  [[nodiscard]] std::span<Slot> value_slots(int number) {
    const Parameter& value = parameter(number);
    return {first_slot(value), static_cast<std::size_t>(value.slot_count())};
  }

  // The array has no faults.
  void bind_array(int number, const ArrayArgument& array) {
    Slot* next = first_slot(parameter(number));
    pack(array, parameter(number).rank, [&](Slot slot) { *next++ = slot; });
    if (stager_ != nullptr && array.has_host_address()) host_arrays_.push_back(number);
  }

  // Its type is the parameter's. Gives false, and binds nothing, if it is read-only and the kernel
  // writes to it.
  [[nodiscard]] bool bind_packed(int number, const PackedArgument& argument) {
    const Parameter& target = signature_.parameters.at(static_cast<std::size_t>(number));
    if (argument.read_only && target.written) return false;
    expect(static_cast<std::size_t>(target.slot) + argument.slots.size() <= slots_.size(),
           "an argument fits its slots");
    std::ranges::copy(argument.slots, first_slot(target));
    if (stager_ != nullptr && argument.has_host_address) host_arrays_.push_back(number);
    return true;
  }

  void bind_memory(const BoundMemory& memory) {
    for (const auto& [number, allocation] : memory) {
      *first_slot(parameter(number)) = reinterpret_cast<Slot>(allocation->address());
    }
  }

  // Gives the host's arrays room on a device that needs that, and points their slots there. It
  // comes after the last binding and before the choice of code, since it may change the variant.
  void stage() {
    if (!host_arrays_.empty()) staged_.emplace(*stager_, signature_, slots_, host_arrays_);
  }

  [[nodiscard]] std::span<const Slot> slots() const { return slots_; }
  [[nodiscard]] Variant variant() const { return jit_variant_for(signature_, slots_); }

  // Copies staged arrays to the device first, and back afterwards.
  void launch(Executable& executable, std::span<Slot> results) {
    if (staged_) return staged_->run(executable, results);
    expect(host_arrays_.empty(), "the host's arrays are staged before a launch");
    executable.launch(slots_, results);
  }

 private:
  [[nodiscard]] const Parameter& parameter(int number) const {
    return signature_.parameters[static_cast<std::size_t>(number)];
  }
  Slot* first_slot(const Parameter& target) { return slots_.data() + target.slot; }

  const Signature& signature_;
  Stager* stager_;
  std::pmr::vector<Slot> slots_;
  std::pmr::vector<int> host_arrays_;
  std::optional<StagedLaunch> staged_;  // points into `slots_`
};

}  // namespace taichi_lite
